"$ENVLOCK_EXE" -C "$ENVLOCK_PROJECT_ROOT" shell-hook --frozen --quiet --shell fish "$ENVLOCK_ENVIRONMENT" </dev/null | source
if status is-interactive
    functions --copy fish_prompt __envlock_prompt
    function fish_prompt
        # The user's prompt runs first, so that it sees the last command's status.
        set -l prompt (__envlock_prompt | string collect)
        printf '(%s) %s' $ENVLOCK_ENVIRONMENT "$prompt"
    end
end
