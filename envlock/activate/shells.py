"""What bash, zsh and fish are told. Part of the fast path."""

import os

SHELLS = ("bash", "zsh", "fish")
_RC = os.path.join(os.path.dirname(__file__), "rc")


def hook(shell: str, caller: dict[str, str], variables: dict[str, str], always: dict[str, str]) -> str:
    """Commands that turn the caller's variables into `variables`."""
    lines = []
    for name in sorted(caller.keys() | variables.keys()):
        value = variables.get(name)
        if value == caller.get(name) and name not in always:
            continue
        lines.append(_fish_line(name, value) if shell == "fish" else _posix_line(name, value))
    if shell == "fish":
        lines.append("true")
    return "\n".join(lines) + "\n"


def _fish_line(name: str, value: str | None) -> str:
    if value is None:
        return f"set -e {name};"
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"set -gx {name} '{escaped}';"


def _posix_line(name: str, value: str | None) -> str:
    if value is None:
        return f"unset {name}"
    escaped = value.replace("'", "'\\''")
    return f"export {name}='{escaped}'"


def calling_shell() -> str:
    """bash and zsh read the same hook, so only fish has to be told apart."""
    try:
        with open(f"/proc/{os.getppid()}/comm", "rb") as file:
            return "fish" if file.read() == b"fish\n" else "bash"
    except OSError:
        return "bash"


def shell_command(chosen: str, variables: dict[str, str]) -> list[str]:
    """The user's start-up files may change PATH, so the shell activates again after them."""
    program = chosen or variables.get("SHELL", "")
    kind = os.path.basename(program)
    if kind not in SHELLS:
        program = kind = "bash"
    if kind == "fish":
        variables["ENVLOCK_RC"] = f"{_RC}/config.fish"
        return [program, "--init-command", "source $ENVLOCK_RC; set -e ENVLOCK_RC"]
    if kind == "zsh":
        variables["ENVLOCK_ZDOTDIR"] = variables.get("ZDOTDIR", "")
        variables["ZDOTDIR"] = f"{_RC}/zsh"
        return [program]
    return [program, "--rcfile", f"{_RC}/bashrc"]
