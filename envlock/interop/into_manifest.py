"""Adding what was imported to a manifest, without changing anything that it already says."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.interop.imported import Imported, Scope
from envlock.project.manifest.edit import Draft, conda_entry, pypi_entry, scope_keys
from envlock.project.platforms import FAMILIES, selectors
from envlock.project.requirements.conda import channel_text
from envlock.project.requirements.pypi import project_name


def merge(draft: Draft, imported: Imported, feature: str = "") -> None:
    """With `feature`, everything goes into a new environment of that name."""
    workspace = draft.table(["project" if "project" in draft.table([]) else "workspace"])
    own = draft.table(["feature", feature]) if feature else workspace
    if channels := _new_channels(workspace, imported.channels):
        own.setdefault("channels", []).extend(channels)
    if not feature:
        workspace["platforms"].extend(_new_platforms(workspace, imported.platforms))
    elif imported.platforms:
        own.setdefault("platforms", imported.platforms)
    _add_dependencies(draft, imported, feature)
    keys = scope_keys(feature, None)
    _add(draft, [*keys, "pypi-options"], imported.pypi_options, project_name)
    _add(draft, [*keys, "system-requirements"], imported.system, str.lower)
    _add(draft, [*keys, "activation", "env"], imported.variables, str)
    _add_environments(draft, imported, feature)


def feature_name(feature: str, category: str) -> str:
    """The manifest's feature, and environment, for one category of the file."""
    return "-".join(filter(None, [feature, category]))


def _new_channels(workspace: Mapping[str, Any], channels: list[str]) -> list[str]:
    listed = {channel_text(each if isinstance(each, str) else each["channel"]) for each in workspace["channels"]}
    by_text = {channel_text(channel): channel for channel in channels}
    return [channel for text, channel in by_text.items() if text not in listed]


def _new_platforms(workspace: Mapping[str, Any], platforms: list[str]) -> list[str]:
    listed = [each if isinstance(each, str) else each.get("platform") for each in workspace["platforms"]]
    return [platform for platform in platforms if platform not in listed]


def _add_dependencies(draft: Draft, imported: Imported, feature: str) -> None:
    def keys_of(scope: Scope) -> list[str]:
        return scope_keys(feature_name(feature, scope.category), scope.platform)

    for scope, specs in _in_widest_scopes(imported.conda):
        _add(draft, [*keys_of(scope), "dependencies"], _conda_entries(specs), str.lower)
    for scope, texts in _in_widest_scopes(imported.pypi):
        _add(draft, [*keys_of(scope), "pypi-dependencies"], _pypi_entries(texts, imported.index_of), project_name)


def _in_widest_scopes(requirements: Mapping[Scope, list[str]]) -> Iterator[tuple[Scope, list[str]]]:
    """Each requirement under the widest target, such as `unix`, that holds for just the platforms that have it."""
    for category in dict.fromkeys(scope.category for scope in requirements):
        scopes = sorted(scope for scope in requirements if scope.category == category)
        unplaced = {scope.platform: dict.fromkeys(requirements[scope]) for scope in scopes}
        for target in dict.fromkeys(["", *FAMILIES, *unplaced]):
            covered = [texts for platform, texts in unplaced.items() if _covers(target, platform)]
            if covered:
                yield Scope(category, target), _take_common(covered)


def _covers(target: str, platform: str) -> bool:
    if not target:
        return True
    return bool(platform) and target in selectors(platform, platform)


def _take_common(groups: list[dict[str, None]]) -> list[str]:
    """Remove what all these ordered sets hold, and give it."""
    common = [text for text in groups[0] if all(text in group for group in groups)]
    for group in groups:
        for text in common:
            del group[text]
    return common


def _conda_entries(specs: Iterable[str]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in map(conda_entry, specs):
        old = entries.get(name, "*")
        if old == "*":
            entries[name] = value
        elif value in ("*", old):
            continue
        elif isinstance(old, str) and isinstance(value, str) and "|" not in old + value:
            entries[name] = f"{old},{value}"
        else:
            raise EnvlockError(f"{name} is listed twice, in ways that cannot be joined", "keep one")
    return entries


def _pypi_entries(texts: Iterable[str], index_of: dict[str, str]) -> dict[str, Any]:
    entries: dict[str, list[Any]] = defaultdict(list)
    for name, value in map(pypi_entry, texts):
        if index := index_of.get(project_name(name)):
            table = {"version": value} if isinstance(value, str) else value
            value = table | {"index": index}
        entries[project_name(name)].append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in entries.items()}


def _add_environments(draft: Draft, imported: Imported, feature: str) -> None:
    """One for each category, the main one included if it has a feature of its own."""
    categories = {scope.category for scope in (*imported.conda, *imported.pypi)}
    for category in sorted(categories | {""}):
        name = feature_name(feature, category)
        if not name:
            continue
        draft.table(["feature", name])  # It has to be there, even if it is empty.
        environment: object = [name]
        if feature:
            environment = {"features": list(dict.fromkeys([name, feature])), "no-default-feature": True}
        _add(draft, ["environments"], {name: environment}, str.lower)


def _add(draft: Draft, keys: list[str], values: Mapping[str, Any], normalise: Callable[[str], str]) -> None:
    """Add to a table the names that it lacks. Two names are the same if they `normalise` alike."""
    old = {normalise(name): value for name, value in draft.table(keys, create=False).items()}
    new = {}
    for name, value in values.items():
        if normalise(name) not in old:
            new[name] = value
        elif value not in (old[normalise(name)], "*"):
            report.warn(f"[{'.'.join(keys)}] keeps its own {name}, and not the file's {value}")
    draft.extend(keys, new)
