"""Changing a manifest's text while keeping its comments and layout."""

import re
from collections.abc import Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.project.load import table_keys
from envlock.project.matching import match_spec
from envlock.project.specs import spec_name, split_channel


def fold(name: str) -> str:
    return name.lower()


class Draft:
    """A manifest being edited. Nothing is written here."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._crlf = "\r\n" in text
        self.document = tomlkit.parse(text.replace("\r\n", "\n"))

    def text(self) -> str:
        text = self.document.as_string()
        return text.replace("\n", "\r\n") if self._crlf else text

    def table(self, keys: Sequence[str], create: bool = True) -> MutableMapping[str, Any]:
        table: Any = self.document
        keys = [*table_keys(self._path, self.document), *keys]
        for depth, key in enumerate(keys, 1):
            if key not in table:
                if not create:
                    return {}
                inline = isinstance(table, tomlkit.items.InlineTable)
                table[key] = tomlkit.inline_table() if inline else tomlkit.table(depth < len(keys))
            table = table[key]
        return table  # type: ignore[no-any-return]

    def set(self, keys: Sequence[str], name: str, value: str | Mapping[str, object]) -> None:
        table = self.table(keys)
        key = next((key for key in table if fold(key) == fold(name)), name)
        if isinstance(value, str):
            table[key] = value
        else:
            table[key] = tomlkit.inline_table()
            table[key].update(value)

    def has(self, keys: Sequence[str], name: str) -> bool:
        return fold(name) in map(fold, self.table(keys, create=False))

    def remove(self, tables: Sequence[Sequence[str]], name: str) -> None:
        found = [self.table(keys, create=False) for keys in tables]
        matches = [(table, key) for table in found for key in table if fold(key) == fold(name)]
        if not matches:
            hint = did_you_mean(name, (key for t in found for key in t), "name its --feature or --platform")
            raise EnvlockError(f"{self._path.name}: {name} is not under [{'.'.join(tables[0])}]", hint)
        for table, key in matches:
            del table[key]


def scope_keys(feature: str | None, platform: str | None) -> list[str]:
    keys = ["feature", feature] if feature and feature != "default" else []
    return [*keys, "target", platform] if platform else keys


def conda_entry(spec: str) -> tuple[str, str | dict[str, object]]:
    """A requirement as it is typed on a command line, as a manifest's key and value."""
    parsed = match_spec(spec.strip())
    fields = {
        "version": parsed.version or "*",
        "build": parsed.build,
        "build-number": parsed.build_number,
        "channel": split_channel(spec.strip())[0],
        "subdir": parsed.subdir,
        "md5": parsed.md5 and parsed.md5.hex(),
        "sha256": parsed.sha256 and parsed.sha256.hex(),
    }
    table: dict[str, object] = {key: str(value) for key, value in fields.items() if value}
    return spec_name(spec), table if len(table) > 1 else str(table["version"])


def new_manifest(folder: Path, channels: Sequence[str], platforms: Sequence[str], pythons: Sequence[str]) -> str:
    name = re.sub(r"[^\w.-]+", "-", folder.name).strip("-") or "project"
    tables: dict[str, object] = {"workspace": {"name": name, "channels": list(channels), "platforms": list(platforms)}}
    if pythons:
        tables["matrix"] = {"python": list(pythons)}
    return tomlkit.dumps(tables | {"dependencies": {}})
