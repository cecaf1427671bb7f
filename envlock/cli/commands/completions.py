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
    script = kind(ctx.find_root().command, {}, "envlock", "_ENVLOCK_COMPLETE").source()
    lines = script.split("\n")
    if shell == "zsh":  # Its first line has to stay first.
        lines.insert(1, "(( $+functions[compdef] )) || { autoload -U compinit && compinit -i }")
    print("\n".join(lines))
