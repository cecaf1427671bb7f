"""Tables in which uv, Poetry, PDM and Rye say where packages come from. envlock does not read them yet.

Passing over one would give a private name to the public index, so each is an error until the manifest says the same.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from envlock import inputs
from envlock.base.errors import EnvlockError, some
from envlock.base.files import read_text
from envlock.base.schema import parse_toml
from envlock.net.urls import default_index_url
from envlock.project.model import Project, Request
from envlock.project.requirements.pypi import DEFAULT_INDEX, location_text, project_name


def check_other_tools_tables(project: Project) -> None:
    """Those beside the manifest, for the environments that take requirements from there."""
    path = project.root / "pyproject.toml"
    requests = [request for request in project.requests().values() if request.pypi]
    if project.path != path:
        requests = [r for r in requests if any(text.endswith((" @ .", " @ .#editable")) for text in r.pypi)]
    if not requests:
        return
    tools = _tools(path)
    for table, value in _index_settings(tools, project.root / "uv.toml").items():
        if lacking := _not_said(table, value, requests):
            hint = f"say the same under [pypi-options], as {lacking}"
            raise EnvlockError(f"{path.parent}: {table} is not supported yet, and says where packages come from", hint)
    for request in requests:
        _check_sources(path, tools, request.pypi, request)


def check_dependencys_sources(folder: Path, requires: Iterable[str], request: Request) -> None:
    """uv also follows the sources of a project that it depends on by path or git."""
    _check_sources(folder / "pyproject.toml", _tools(folder / "pyproject.toml"), requires, request)


def _check_sources(path: Path, tools: Any, requires: Iterable[str], request: Request) -> None:
    rules = request.pypi_rules
    placed = {*rules.index_of, *(project_name(text) for text in (*request.pypi, *rules.overrides) if "@" in text)}
    asks_for_extras = any("[" in text for text in request.pypi)
    needed = {
        project_name(text) for text in requires if "@" not in text and (asks_for_extras or "extra ==" not in text)
    }
    for table, names in _names_with_a_source(tools).items():
        if unplaced := sorted(needed.intersection(map(project_name, names)) - placed):
            hint = f"say the same under [pypi-dependencies], by giving {unplaced[0]} a `path`, `git`, `url` or `index`"
            raise EnvlockError(f"{path}: {table} is not supported yet, and says where to get {some(unplaced)}", hint)


def _names_with_a_source(tools: Any) -> dict[str, list[str]]:
    found = {"[tool.uv.sources]": list(_table(tools, "uv", "sources"))}
    poetry = {"dependencies": _table(tools, "poetry", "dependencies")}
    for group in _table(tools, "poetry", "group"):
        poetry[f"group.{group}.dependencies"] = _table(tools, "poetry", "group", group, "dependencies")
    for key, dependencies in poetry.items():
        found[f"a source in [tool.poetry.{key}]"] = [
            name
            for name, value in dependencies.items()
            if any(_at(entry, kind) for entry in _entries(value) for kind in ("path", "git", "url", "file"))
        ]
    return found


def _tools(path: Path) -> Any:
    return parse_toml(read_text(path), str(path)).get("tool") if inputs.is_file(path) else None


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _table(table: Any, *keys: str) -> dict[str, Any]:
    found = _at(table, *keys)
    return found if isinstance(found, dict) else {}


def _entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _index_settings(tools: Any, uv_toml: Path) -> dict[str, Any]:
    """Each by a name that ends in its key."""
    found = {f"tool.{tool}.{key}": _at(tools, tool, key) for tool, key in _INDEX_TABLES}
    uv_tables = {"tool.uv.": _at(tools, "uv")}
    if inputs.is_file(uv_toml):
        uv_tables["uv.toml's "] = parse_toml(read_text(uv_toml), str(uv_toml))
    for start, table in uv_tables.items():
        for key in _UV_KEYS:
            found[f"{start}{key}"] = _at(table, key)
            found[f"{start}pip.{key}"] = _at(table, "pip", key)
    return found


_INDEX_TABLES = (("poetry", "source"), ("pdm", "source"), ("rye", "sources"))
_UV_KEYS = ("index", "index-url", "extra-index-url", "find-links", "no-index")


def _not_said(setting: str, value: Any, requests: list[Request]) -> str | None:
    """The manifest's line for a setting, unless it has one."""
    rules = [request.pypi_rules for request in requests]
    if setting.endswith("no-index"):
        return "no-index = true" if value and any(DEFAULT_INDEX in rule.indexes for rule in rules) else None
    named = {place for rule in rules for place in rule.find_links}
    is_flat = setting.endswith("find-links")
    if not is_flat:
        named |= {place for rule in rules for place in (*rule.indexes, *rule.index_of.values())}
    for entry in _entries(value):
        url = entry if isinstance(entry, str) else _at(entry, "url")
        # One that is used only for packages that name it is left to the check of sources.
        if not isinstance(url, str) or _at(entry, "explicit"):
            continue
        if location_text(url) not in named and not _is_public(url):
            return f'{"find-links" if is_flat else "extra-index-urls"} = ["{location_text(url)}"]'
    return None


def _is_public(url: str) -> bool:
    return url.rstrip("/") == default_index_url()
