"""Adding what was imported to a manifest, without changing anything that it already says."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.interop.imported import Imported, Scope
from envlock.project.manifest.edit import Draft, conda_entry, pypi_entry, scope_keys
from envlock.project.platforms import FAMILIES, selectors
from envlock.project.requirements.conda import channel_text
from envlock.project.requirements.pypi import project_name


def _by_target(entries: Mapping[Scope, list[str]]) -> Iterator[tuple[str, str, list[str]]]:
    """Each entry under the widest target that holds for just the platforms that have it."""
    for feature in dict.fromkeys(feature for feature, _ in entries):
        left = {
            platform: dict.fromkeys(found) for (each, platform), found in sorted(entries.items()) if each == feature
        }
        for target in dict.fromkeys(["", *FAMILIES, *left]):
            if own := [left[p] for p in left if not target or (p and target in selectors(p, p))]:
                shared = [text for text in own[0] if all(text in other for other in own)]
                for other in own:
                    for text in shared:
                        del other[text]
                yield feature, target, shared


def _conda_entries(specs: Iterable[str]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in map(conda_entry, specs):
        old = entries.setdefault(name, value)
        if old == "*" or value in ("*", old):
            entries[name] = value if old == "*" else old
        elif isinstance(old, str) and isinstance(value, str) and "|" not in old + value:
            entries[name] = f"{old},{value}"
        else:
            raise EnvlockError(f"{name} is listed twice, in ways that cannot be joined", "keep one")
    return entries


def _pypi_entries(texts: Iterable[str], index_of: dict[str, str]) -> dict[str, Any]:
    entries: dict[str, list[Any]] = defaultdict(list)
    for name, value in map(pypi_entry, texts):
        if index := index_of.get(project_name(name)):
            value = ({"version": value} if isinstance(value, str) else value) | {"index": index}
        entries[project_name(name)].append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in entries.items()}


def merge(draft: Draft, imported: Imported, feature: str = "") -> None:
    """With `feature`, everything goes into a new environment of that name."""
    workspace = draft.table(["project" if "project" in draft.table([]) else "workspace"])
    own = draft.table(["feature", feature]) if feature else workspace
    known = {channel_text(each if isinstance(each, str) else each["channel"]) for each in workspace["channels"]}
    if channels := list({channel_text(c): c for c in imported.channels if channel_text(c) not in known}.values()):
        own.setdefault("channels", []).extend(channels)
    if imported.platforms and feature:
        own.setdefault("platforms", imported.platforms)
    elif not feature:
        listed = [each if isinstance(each, str) else each.get("platform") for each in workspace["platforms"]]
        workspace["platforms"].extend(platform for platform in imported.platforms if platform not in listed)
    for table, entries in (("dependencies", imported.conda), ("pypi-dependencies", imported.pypi)):
        for category, target, texts in _by_target(entries):
            values = _conda_entries(texts) if table == "dependencies" else _pypi_entries(texts, imported.index_of)
            _add(draft, [*scope_keys(feature_name(feature, category), target), table], values)
    scope = scope_keys(feature, None)
    _add(draft, [*scope, "pypi-options"], imported.pypi_options)
    _add(draft, [*scope, "system-requirements"], imported.system)
    _add(draft, [*scope, "activation", "env"], imported.variables)
    for category in sorted({category for category, _ in (*imported.conda, *imported.pypi)} | {""}):
        if name := feature_name(feature, category):
            names = list(dict.fromkeys(filter(None, [name, feature])))
            draft.table(["feature", name])
            _add(draft, ["environments"], {name: {"features": names, "no-default-feature": True} if feature else names})


def feature_name(feature: str, category: str) -> str:
    return "-".join(filter(None, [feature, category]))


def _add(draft: Draft, keys: list[str], values: Mapping[str, Any]) -> None:
    fold = str if keys[-1] == "env" else project_name if keys[-1].startswith("pypi") else str.lower
    old = {fold(key): value for key, value in draft.table(keys, create=False).items()}
    for name, value in values.items():
        if fold(name) in old and value not in (old[fold(name)], "*"):
            report.warn(f"[{'.'.join(keys)}] keeps its own {name}, and not the file's {value}")
    draft.extend(keys, {name: value for name, value in values.items() if fold(name) not in old})
