"""The variables and scripts that an environment's packages bring."""

import shlex
from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError
from envlock.project.manifest.validation import VARIABLE


def package_activation(prefix: Path) -> tuple[dict[str, str], list[str]]:
    """The variables that an environment's packages set, and their scripts."""
    variables: dict[str, str] = {}
    for path in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        try:
            variables |= msgspec.json.decode(path.read_bytes(), type=dict[str, str])
        except msgspec.DecodeError as error:
            raise EnvlockError(f"{path} is not a table of variables: {error}") from None
    allowed = {
        name: value
        for name, value in variables.items()
        if VARIABLE.fullmatch(name) and name != "PATH" and value != "***unset***" and "\0" not in value
    }
    return allowed, sorted(map(str, prefix.glob("etc/conda/activate.d/*.sh")))


def activation_script(prefix: Path, seen_at: str) -> str:
    """Shell text that runs the packages' scripts, for a command that sees the environment at `seen_at`."""
    scripts = (seen_at + script.removeprefix(str(prefix)) for script in package_activation(prefix)[1])
    return "".join(f". {shlex.quote(script)}; set +aeu\n" for script in scripts)
