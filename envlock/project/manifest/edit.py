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

_LASTING = ("extras", "env-markers", "index", "channel")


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
        key = next(iter(_keys_for(table, name, keys)), name)
        if isinstance(value, str):
            table[key] = value
        else:
            table[key] = tomlkit.inline_table()
            table[key].update(value)

    def extend(self, keys: Sequence[str], values: Mapping[str, object]) -> None:
        """Add new keys, with any tables among their values inline."""
        if values:
            table = self.table(keys)
            for key, item in tomlkit.parse(
                "".join(f"{toml_key(k)} = {toml_value(v)}\n" for k, v in values.items())
            ).items():
                table[key] = item

    def has(self, keys: Sequence[str], name: str) -> bool:
        return bool(_keys_for(self.table(keys, create=False), name, keys))

    def merge(self, keys: Sequence[str], name: str, value: str | Mapping[str, object]) -> None:
        """As `set`, but an entry keeps its extras, markers and origin unless new ones are given."""
        table = self.table(keys)
        old = next((table[key] for key in _keys_for(table, name, keys)), "*")
        new: dict[str, object] = {"version": value} if isinstance(value, str) else dict(value)
        kept = {key: item for key, item in old.items() if key in _LASTING} if isinstance(old, Mapping) else {}
        if new.keys() & {"path", "url", "git"}:
            kept.pop("index", None)
        if isinstance(added := new.get("extras"), list):
            new["extras"] = sorted({*added, *kept.get("extras", [])})
        if value != "*" or old == "*":
            self.set(keys, name, new | kept | new if kept else value)

    def _standard_lists(self, feature: str | None) -> list[Any]:
        """Where a pyproject.toml itself lists a feature's requirements."""
        document: Any = self.document if self._path.name == "pyproject.toml" else {}
        project = document.get("project", {})
        tables = [project.get("optional-dependencies", {}), document.get("dependency-groups", {})]
        return [
            table[key] for table in (tables if feature else [project]) if (key := feature or "dependencies") in table
        ]

    def declare(self, text: str, feature: str | None) -> bool:
        """Put a requirement in the standard list, if there is one, in place of any with the same marker."""
        from envlock.project.requirements.pypi_parsing import requirement

        new = requirement(text)
        for listed in self._standard_lists(feature)[:1] if "://" in (new.url or "://") else ():
            for number, old in enumerate(listed):
                if (
                    isinstance(old, str)
                    and project_name(old) == project_name(text)
                    and requirement(str(old)).marker == new.marker
                ):
                    merged = copy(new if new.specifier or new.url else requirement(str(old)))
                    merged.extras = new.extras | requirement(str(old)).extras
                    listed[number] = str(merged)
                    return True
            listed.append(text)
            return True
        return False

    def remove_declared(self, name: str, feature: str | None) -> bool:
        lists = self._standard_lists(feature)
        found = [
            (each, t) for each in lists for t in each if isinstance(t, str) and project_name(t) == project_name(name)
        ]
        for each, text in found:
            each.remove(text)
        return bool(found)

    def remove(self, tables: Sequence[Sequence[str]], name: str) -> None:
        found = [self.table(keys, create=False) for keys in tables]
        matches = [(t, key) for t, keys in zip(found, tables, strict=True) for key in _keys_for(t, name, keys)]
        if not matches:
            hint = did_you_mean(name, (key for t in found for key in t), "name its --feature or --platform")
            raise EnvlockError(f"{self._path.name}: {name} is not under [{'.'.join(tables[0])}]", hint)
        for table, key in matches:
            del table[key]


def _keys_for(table: Mapping[str, Any], name: str, keys: Sequence[str]) -> list[str]:
    fold = project_name if keys[-1].startswith("pypi") else str.lower
    return [key for key in table if fold(key) == fold(name)]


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


def pypi_entry(text: str, editable: bool = False) -> tuple[str, str | dict[str, object]]:
    """A PEP 508 requirement as a manifest's key and value."""
    from envlock.project.requirements.pypi_parsing import direct, requirement

    parsed = requirement(text)
    table: dict[str, object] = {"version": str(parsed.specifier) or "*"}
    if parsed.url:
        place = direct(parsed.url)
        table = {"path": place.location} if "://" not in place.location else {"url": parsed.url}
        if place.kind == "git":
            table = {"git": place.location, "rev": place.ref, "subdirectory": place.subdirectory}
        table["editable"] = place.kind == "editable" or (editable and place.kind == "path")
    table |= {"extras": sorted(parsed.extras), "env-markers": str(parsed.marker or "")}
    table = {key: value for key, value in table.items() if value}
    if editable and "editable" not in table:
        raise EnvlockError(f"{text} is not a folder, so it cannot be editable", 'write it as "NAME @ ./PATH"')
    return parsed.name, str(table["version"]) if list(table) == ["version"] else table


def new_manifest(
    folder: Path, channels: Sequence[str], platforms: Sequence[str], pythons: Sequence[str]
) -> dict[str, Any]:
    name = re.sub(r"[^\w.-]+", "-", folder.name).strip("-") or "project"
    tables: dict[str, object] = {"workspace": {"name": name, "channels": list(channels), "platforms": list(platforms)}}
    if pythons:
        tables["matrix"] = {"python": list(pythons)}
    return tables | {"dependencies": {}}
