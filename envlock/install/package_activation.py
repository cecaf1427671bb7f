"""The variables and scripts that an environment's packages bring."""

import shlex
from pathlib import Path
from typing import NamedTuple

import msgspec

from envlock.base.errors import EnvlockError
from envlock.project.manifest.validation import VARIABLE


class PackageActivation(NamedTuple):
    variables: dict[str, str]
    scripts: list[str]


def package_activation(prefix: Path) -> PackageActivation:
    variables: dict[str, str] = {}
    for path in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        try:
            variables |= msgspec.json.decode(path.read_bytes(), type=dict[str, str])
        except msgspec.DecodeError as error:
            raise EnvlockError(f"{path} is not a table of variables: {error}") from None
    allowed = {name: value for name, value in variables.items() if _may_set(name, value)}
    scripts = sorted(map(str, prefix.glob("etc/conda/activate.d/*.sh")))
    return PackageActivation(allowed, scripts)


def _may_set(name: str, value: str) -> bool:
    if name == "PATH" or not VARIABLE.fullmatch(name):
        return False
    return value != "***unset***" and "\0" not in value


def activation_script(prefix: Path, seen_at: str) -> str:
    """Shell text that runs the packages' scripts, for a command that sees the environment at `seen_at`."""
    scripts = (seen_at + script.removeprefix(str(prefix)) for script in package_activation(prefix).scripts)
    return "".join(f". {shlex.quote(script)}; set +aeu\n" for script in scripts)
