"""What a project's [tool.cibuildwheel] says of building and testing on Linux."""

import re
import shlex
from typing import Any, NamedTuple

import msgspec

from envlock.base.errors import EnvlockError
from envlock.base.schema import convert
from envlock.project.manifest.build_schema import WheelTestTable

_OTHER_SYSTEMS = ("macos", "windows", "pyodide", "android", "ios")
_Words = str | list[str]


class _Settings(msgspec.Struct, rename="kebab"):
    config_settings: str | dict[str, _Words] = {}
    environment: str | dict[str, str | int] = {}
    test_command: _Words = ""
    test_environment: str | dict[str, str | int] = {}
    test_extras: _Words = ""
    test_groups: _Words = ""
    test_requires: _Words = ""
    test_skip: _Words = ""
    test_sources: _Words = ""


class Cibuildwheel(NamedTuple):
    config_settings: dict[str, Any]
    assignments: str  # Shell text, as cibuildwheel evaluates its variables.
    test: WheelTestTable | None
    test_requires: list[str]  # pip's arguments.
    unread: list[str]


def read_cibuildwheel(table: dict[str, Any], where: str) -> Cibuildwheel:
    linux = table.get("linux")
    merged = {key: value for key, value in table.items() if key not in (*_OTHER_SYSTEMS, "linux")}
    merged |= linux if isinstance(linux, dict) else {}
    settings = convert(merged, _Settings, where, "tool.cibuildwheel")
    unread = sorted(merged.keys() - set(_Settings.__struct_encode_fields__))
    try:
        config_settings = _config_settings(settings.config_settings)
        requires = _words(settings.test_requires)
        return Cibuildwheel(config_settings, _assignments(settings.environment), _test(settings), requires, unread)
    except ValueError as error:
        raise EnvlockError(f"{where}: tool.cibuildwheel: {error}") from None


def _words(value: _Words) -> list[str]:
    return shlex.split(value) if isinstance(value, str) else value


def _config_settings(value: str | dict[str, _Words]) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    values: dict[str, list[str]] = {}
    for word in shlex.split(value):
        key, _, text = word.partition("=")
        values.setdefault(key, []).append(text)
    return {key: texts[0] if len(texts) == 1 else texts for key, texts in values.items()}


def _assignments(value: str | dict[str, str | int]) -> str:
    if isinstance(value, dict):
        return " ".join(f'{name}="{text}"' for name, text in value.items())
    return " ".join(line.strip().removesuffix("\\") for line in value.splitlines()).strip()


def _test(settings: _Settings) -> WheelTestTable | None:
    commands = [settings.test_command] if isinstance(settings.test_command, str) else settings.test_command
    if not any(commands):
        return None
    variables = (_assignments(settings.environment), _assignments(settings.test_environment))
    lines = [f"export {assignments}" for assignments in variables if assignments]
    for path in _words(settings.test_sources):
        lines.append(f'(cd "$PROJECT" && cp -r --parents {shlex.quote(path)} "$OLDPWD")')
    script = " && ".join(commands)
    # Each may stand inside quotes or outside, and the sandbox's paths have no space.
    for placeholder, variable in (("project", "PROJECT"), ("package", "PROJECT"), ("wheel", "WHEEL")):
        script = script.replace(f"{{{placeholder}}}", f"${{{variable}}}")
    extras = [extra for word in _words(settings.test_extras) for extra in re.findall(r"[\w.-]+", word)]
    return WheelTestTable(
        "\n".join([*lines, script]), extras=extras, groups=_words(settings.test_groups), skip=_words(settings.test_skip)
    )
