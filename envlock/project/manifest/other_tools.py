"""Tables in which uv, Poetry, PDM and Rye say where packages come from. envlock does not read them yet.

Passing over one would give a private name to the public index, so each is an error until the manifest says the same.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from envlock import inputs
from envlock.base.errors import EnvlockError, some
from envlock.base.files import read_text
from envlock.base.schema import parse_toml
from envlock.net.urls import default_index_url
from envlock.project.model import Project, Request
from envlock.project.requirements.pypi import DEFAULT_INDEX, is_direct, is_own_project, location_text, project_name

_INDEX_TABLES = {"poetry": "source", "pdm": "source", "rye": "sources"}
_UV_KEYS = ("index", "index-url", "extra-index-url", "find-links", "no-index")


class _IndexSetting(msgspec.Struct, frozen=True):
    table: str  # How a message names it, up to the key.
    key: str
    value: Any


def check_other_tools_tables(project: Project) -> None:
    """Those beside the manifest, for the environments that take requirements from there."""
    path = project.root / "pyproject.toml"
    requests = [request for request in project.requests().values() if request.pypi]
    if project.path != path:
        requests = [request for request in requests if any(map(is_own_project, request.pypi))]
    if not requests:
        return
    tools = _tools(path)
    for setting in _index_settings(tools, project.root / "uv.toml"):
        line = _missing_line(setting, requests)
        if line:
            problem = f"{setting.table}{setting.key} is not supported yet, and says where packages come from"
            raise EnvlockError(f"{path.parent}: {problem}", f"say the same under [pypi-options], as {line}")
    for request in requests:
        _check_sources(path, tools, request.pypi, request)


def check_dependencys_sources(folder: Path, requires: Iterable[str], request: Request) -> None:
    """uv also follows the sources of a project that it depends on by path or git."""
    _check_sources(folder / "pyproject.toml", _tools(folder / "pyproject.toml"), requires, request)


def _check_sources(path: Path, tools: Any, requires: Iterable[str], request: Request) -> None:
    from_any_index = _asked_of_an_index(requires, request) - _given_a_source(request)
    for table, names in _names_with_a_source(tools).items():
        lacking = sorted(from_any_index.intersection(map(project_name, names)))
        if lacking:
            hint = f"say the same under [pypi-dependencies], by giving {lacking[0]} a `path`, `git`, `url` or `index`"
            raise EnvlockError(f"{path}: {table} is not supported yet, and says where to get {some(lacking)}", hint)


def _asked_of_an_index(requires: Iterable[str], request: Request) -> set[str]:
    texts = [text for text in requires if not is_direct(text)]
    asks_for_extras = any("[" in text for text in request.pypi)
    if not asks_for_extras:
        texts = [text for text in texts if "extra ==" not in text]
    return set(map(project_name, texts))


def _given_a_source(request: Request) -> set[str]:
    """The projects for which the manifest names an index, a path or an address."""
    rules = request.pypi_rules
    direct = {project_name(text) for text in (*request.pypi, *rules.overrides) if is_direct(text)}
    return direct.union(rules.index_of)


def _names_with_a_source(tools: Any) -> dict[str, list[str]]:
    found = {"[tool.uv.sources]": list(_table(tools, "uv", "sources"))}
    poetry = {"dependencies": _table(tools, "poetry", "dependencies")}
    for group in _table(tools, "poetry", "group"):
        poetry[f"group.{group}.dependencies"] = _table(tools, "poetry", "group", group, "dependencies")
    for key, dependencies in poetry.items():
        names = [name for name, value in dependencies.items() if _has_poetry_source(value)]
        found[f"a source in [tool.poetry.{key}]"] = names
    return found


def _has_poetry_source(dependency: Any) -> bool:
    return any(_at(entry, key) for entry in _entries(dependency) for key in ("path", "git", "url", "file"))


def _tools(path: Path) -> Any:
    if not inputs.is_file(path):
        return None
    return parse_toml(read_text(path), str(path)).get("tool")


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _table(table: Any, *keys: str) -> dict[str, Any]:
    found = _at(table, *keys)
    return found if isinstance(found, dict) else {}


def _entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _index_settings(tools: Any, uv_toml: Path) -> list[_IndexSetting]:
    settings = [_IndexSetting(f"tool.{tool}.", key, _at(tools, tool, key)) for tool, key in _INDEX_TABLES.items()]
    uv_tables = {"tool.uv.": _at(tools, "uv")}
    if inputs.is_file(uv_toml):
        uv_tables["uv.toml's "] = parse_toml(read_text(uv_toml), str(uv_toml))
    for name, table in uv_tables.items():
        for key in _UV_KEYS:
            settings.append(_IndexSetting(name, key, _at(table, key)))
            settings.append(_IndexSetting(f"{name}pip.", key, _at(table, "pip", key)))
    return settings


def _missing_line(setting: _IndexSetting, requests: list[Request]) -> str | None:
    """The manifest's line for a setting, unless it has one."""
    rules = [request.pypi_rules for request in requests]
    if setting.key == "no-index":
        asks_default_index = any(DEFAULT_INDEX in rule.indexes for rule in rules)
        return "no-index = true" if setting.value and asks_default_index else None
    is_flat = setting.key == "find-links"
    named: set[str] = set()
    for rule in rules:
        named.update(rule.find_links)
        if not is_flat:
            named.update(rule.indexes, rule.index_of.values())
    for url in _urls_for_any_package(setting.value):
        if location_text(url) not in named and not _is_public(url):
            key = "find-links" if is_flat else "extra-index-urls"
            return f'{key} = ["{location_text(url)}"]'
    return None


def _urls_for_any_package(value: Any) -> list[str]:
    """An index that is used only for packages that name it is left to the check of sources."""
    urls = []
    for entry in _entries(value):
        url = entry if isinstance(entry, str) else _at(entry, "url")
        if isinstance(url, str) and not _at(entry, "explicit"):
            urls.append(url)
    return urls


def _is_public(url: str) -> bool:
    return url.rstrip("/") == default_index_url()
