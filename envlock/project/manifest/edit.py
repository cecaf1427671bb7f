"""Changing a manifest's text while keeping its comments and layout."""

import re
from collections.abc import Mapping, MutableMapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import tomlkit

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.toml_text import toml_key, toml_value
from envlock.project.load import table_keys
from envlock.project.requirements.conda import spec_name, split_channel
from envlock.project.requirements.conda_matching import match_spec
from envlock.project.requirements.pypi import project_name

_LASTING = ("extras", "env-markers", "index", "channel")  # Keys that an entry keeps when it is added again.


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
                table[key] = _new_table(table, holds_only_tables=depth < len(keys))
            table = table[key]
        return table  # type: ignore[no-any-return]

    def set(self, keys: Sequence[str], name: str, value: str | Mapping[str, object]) -> None:
        table = self.table(keys)
        existing = _keys_for(table, name, keys)
        key = existing[0] if existing else name
        if isinstance(value, str):
            table[key] = value
        else:
            table[key] = tomlkit.inline_table()
            table[key].update(value)

    def extend(self, keys: Sequence[str], values: Mapping[str, object]) -> None:
        """Add new keys, with any tables among their values inline."""
        if not values:
            return
        table = self.table(keys)
        lines = [f"{toml_key(key)} = {toml_value(value)}\n" for key, value in values.items()]
        for key, item in tomlkit.parse("".join(lines)).items():
            table[key] = item

    def has(self, keys: Sequence[str], name: str) -> bool:
        return bool(_keys_for(self.table(keys, create=False), name, keys))

    def merge(self, keys: Sequence[str], name: str, value: str | Mapping[str, object]) -> None:
        """As `set`, but an entry keeps its extras, markers and origin unless new ones are given."""
        table = self.table(keys)
        existing = _keys_for(table, name, keys)
        old = table[existing[0]] if existing else "*"
        if value == "*" and old != "*":  # A bare name says nothing new.
            return
        self.set(keys, name, _merged_entry(old, value))

    def _standard_lists(self, feature: str | None) -> list[Any]:
        """Where a pyproject.toml itself lists a feature's requirements."""
        if self._path.name != "pyproject.toml":
            return []
        project = self.document.get("project", {})
        if not feature:
            return [project["dependencies"]] if "dependencies" in project else []
        tables = [project.get("optional-dependencies", {}), self.document.get("dependency-groups", {})]
        return [table[feature] for table in tables if feature in table]

    def declare(self, text: str, feature: str | None) -> bool:
        """Put a requirement in the standard list, if there is one, in place of any with the same marker."""
        from envlock.project.requirements.pypi_parsing import requirement

        new = requirement(text)
        lists = self._standard_lists(feature)
        is_bare_path = new.url and "://" not in new.url  # Other tools would refuse it there.
        if not lists or is_bare_path:
            return False
        listed = lists[0]
        for number, entry in enumerate(listed):
            if not _is_entry_for(entry, text):
                continue
            old = requirement(str(entry))
            if old.marker == new.marker:
                merged = copy(new if new.specifier or new.url else old)
                merged.extras = new.extras | old.extras
                listed[number] = str(merged)
                return True
        listed.append(text)
        return True

    def remove_declared(self, name: str, feature: str | None) -> bool:
        removed = False
        for listed in self._standard_lists(feature):
            entries = [entry for entry in listed if _is_entry_for(entry, name)]
            for entry in entries:
                listed.remove(entry)
                removed = True
        return removed

    def remove(self, tables: Sequence[Sequence[str]], name: str) -> None:
        if not any(self.has(keys, name) for keys in tables):
            known = [key for keys in tables for key in self.table(keys, create=False)]
            hint = did_you_mean(name, known, "name its --feature or --platform")
            raise EnvlockError(f"{self._path.name}: {name} is not under [{'.'.join(tables[0])}]", hint)
        for keys in tables:
            table = self.table(keys, create=False)
            for key in _keys_for(table, name, keys):
                del table[key]


def _new_table(parent: object, holds_only_tables: bool) -> object:
    if isinstance(parent, tomlkit.items.InlineTable):
        return tomlkit.inline_table()
    return tomlkit.table(is_super_table=holds_only_tables)


def _keys_for(table: Mapping[str, Any], name: str, keys: Sequence[str]) -> list[str]:
    """The ways in which a table spells a name."""
    fold = project_name if keys[-1] == "pypi-dependencies" else str.lower
    return [key for key in table if fold(key) == fold(name)]


def _is_entry_for(entry: object, requirement: str) -> bool:
    """A dependency group can also hold tables, which include other groups."""
    return isinstance(entry, str) and project_name(entry) == project_name(requirement)


def _merged_entry(old: object, value: str | Mapping[str, object]) -> str | Mapping[str, object]:
    if not isinstance(old, Mapping):
        return value
    new: dict[str, object] = {"version": value} if isinstance(value, str) else dict(value)
    kept = {key: item for key, item in old.items() if key in _LASTING}
    if new.keys() & {"path", "url", "git"}:
        kept.pop("index", None)
    if not kept:
        return value
    added_extras = new.get("extras")
    if isinstance(added_extras, list):
        new["extras"] = sorted({*added_extras, *kept.get("extras", [])})
    for key, item in kept.items():
        new.setdefault(key, item)
    return new


def scope_keys(feature: str | None, platform: str | None) -> list[str]:
    keys = []
    if feature and feature != "default":
        keys += ["feature", feature]
    if platform:
        keys += ["target", platform]
    return keys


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
    return spec_name(spec), _shortest(table)


def pypi_entry(text: str, editable: bool = False) -> tuple[str, str | dict[str, object]]:
    """A PEP 508 requirement as a manifest's key and value."""
    from envlock.project.requirements.pypi_parsing import direct, requirement

    parsed = requirement(text)
    table: dict[str, object] = {"version": str(parsed.specifier) or "*"}
    if parsed.url:
        source = direct(parsed.url)
        if source.kind == "git":
            table = {"git": source.location, "rev": source.ref, "subdirectory": source.subdirectory}
        elif "://" in source.location:
            table = {"url": parsed.url}
        else:
            table = {"path": source.location}
        table["editable"] = source.kind == "editable" or (editable and source.kind == "path")
    table |= {"extras": sorted(parsed.extras), "env-markers": str(parsed.marker or "")}
    table = {key: value for key, value in table.items() if value}
    if editable and "editable" not in table:
        raise EnvlockError(f"{text} is not a folder, so it cannot be editable", 'write it as "NAME @ ./PATH"')
    return parsed.name, _shortest(table)


def _shortest(entry: dict[str, object]) -> str | dict[str, object]:
    """A version alone needs no table."""
    if list(entry) == ["version"]:
        return str(entry["version"])
    return entry


def new_manifest(
    folder: Path, channels: Sequence[str], platforms: Sequence[str], pythons: Sequence[str]
) -> dict[str, Any]:
    name = re.sub(r"[^\w.-]+", "-", folder.name).strip("-") or "project"
    tables: dict[str, object] = {"workspace": {"name": name, "channels": list(channels), "platforms": list(platforms)}}
    if pythons:
        tables["matrix"] = {"python": list(pythons)}
    return tables | {"dependencies": {}}
