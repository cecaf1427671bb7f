"""How one Python project is built, as a request holds it."""

import re
from collections.abc import Iterator
from typing import Any

from envlock.base.errors import EnvlockError
from envlock.base.schema import Table
from envlock.project.manifest.dependency_schema import BuildKeys
from envlock.project.requirements.conda import spec_text

ConfigSettings = dict[str, str | tuple[str, ...]]
COMPILERS = ("gcc", "clang", "none")


class BuildOptions(Table, frozen=True):
    config_settings: ConfigSettings = {}
    env: dict[str, str] = {}
    assignments: str = ""  # Shell text that sets more variables, from [tool.cibuildwheel].
    dependencies: tuple[str, ...] = ()  # Conda's.
    compiler: str = ""
    sources: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()
    lfs: bool = True
    sdist: bool = False


NO_OPTIONS = BuildOptions()


def options_of(keys: BuildKeys, lfs: bool = True) -> BuildOptions:
    return BuildOptions(
        config_settings=dict(_settings(keys.config_settings)),
        env=keys.env,
        dependencies=tuple(sorted(spec_text(name, spec) for name, spec in keys.build_dependencies.items())),
        compiler=_compiler(keys.compiler),
        sources=tuple(keys.sources),
        files=tuple(keys.files),
        environments=tuple(keys.environments),
        lfs=lfs,
    )


def _settings(table: dict[str, Any], start: str = "") -> Iterator[tuple[str, str | tuple[str, ...]]]:
    """TOML makes tables of a dotted key that has no quotes."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{start}{key}.")
        elif isinstance(value, list):
            yield start + key, tuple(_setting_text(start + key, item) for item in value)
        else:
            yield start + key, _setting_text(start + key, value)


def _setting_text(key: str, value: object) -> str:
    if not isinstance(value, str | int):
        raise EnvlockError(f"config-settings.{key}: a value is text, or a list of texts", "put it in quotes")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _compiler(text: str) -> str:
    """As `NAME` or `NAME VERSION`."""
    match = re.fullmatch(r"([a-z]+)(?:[ =-]*(\d[\d.]*?)(?:\.\*)?)?", text.strip())
    if text and not (match and match[1] in COMPILERS):
        raise EnvlockError(f"compiler: {text!r} is not one", 'write "gcc", "clang" or "none", or as in "gcc 13"')
    return " ".join(filter(None, match.groups())) if match else ""
