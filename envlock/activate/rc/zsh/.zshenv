__envlock_rc=$ZDOTDIR
if [[ -n $ENVLOCK_ZDOTDIR ]]; then ZDOTDIR=$ENVLOCK_ZDOTDIR; else unset ZDOTDIR; fi
unset ENVLOCK_ZDOTDIR
__envlock_activate() {
    eval "$("$ENVLOCK_EXE" -C "$ENVLOCK_PROJECT_ROOT" shell-hook --frozen --quiet --shell zsh "$ENVLOCK_ENVIRONMENT")"
}
if [[ -f ${ZDOTDIR:-$HOME}/.zshenv ]]; then source "${ZDOTDIR:-$HOME}/.zshenv"; fi
if [[ -o interactive ]]; then
    __envlock_zdotdir=${ZDOTDIR-}
    ZDOTDIR=$__envlock_rc
else
    __envlock_activate
fi
