if [[ -n $__envlock_zdotdir ]]; then ZDOTDIR=$__envlock_zdotdir; else unset ZDOTDIR; fi
if [[ $HISTFILE == $__envlock_rc/* ]]; then HISTFILE=${ZDOTDIR:-$HOME}/${HISTFILE:t}; fi
if [[ -f ${ZDOTDIR:-$HOME}/.zshrc ]]; then source "${ZDOTDIR:-$HOME}/.zshrc"; fi
__envlock_activate
unalias python python3 pip pip3 2>/dev/null

# Run before each prompt, since prompt themes set PS1 afresh.
__envlock_prompt() {
    [[ $PS1 == *"($ENVLOCK_ENVIRONMENT) "* ]] || PS1="($ENVLOCK_ENVIRONMENT) $PS1"
}
precmd_functions+=(__envlock_prompt)
