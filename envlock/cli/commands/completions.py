"""`completions`."""

import click
from click.shell_completion import get_completion_class

from envlock.activate.shells import SHELLS


@click.command()
@click.argument("shell", type=click.Choice(SHELLS))
@click.pass_context
def completions(ctx: click.Context, shell: str) -> None:
    """Load it with eval "$(envlock completions bash)", or in fish with envlock completions fish | source."""
    kind = get_completion_class(shell)
    assert kind is not None
    first, _, rest = kind(ctx.find_root().command, {}, "envlock", "_ENVLOCK_COMPLETE").source().partition("\n")
    set_up = ["(( $+functions[compdef] )) || { autoload -U compinit && compinit -i }"] if shell == "zsh" else []
    print("\n".join([first, *set_up, rest]))
