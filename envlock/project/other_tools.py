"""Tables in which uv, Poetry, PDM and Rye say where packages come from. envlock does not read them yet.

Passing over one would give a private name to the public index, so each is an error until the manifest says the same.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from envlock import inputs
from envlock.base.errors import EnvlockError, some
from envlock.base.files import read_text
from envlock.base.schema import parse_toml
from envlock.project.model import Project, Request
from envlock.project.pypi import location_text, project_name


def check_other_tools_tables(project: Project) -> None:
    """Those beside the manifest, for the environments that take requirements from there."""
    path = project.root / "pyproject.toml"
    requests = [request for request in project.requests().values() if request.pypi]
    if project.path != path:
        requests = [r for r in requests if any(text.endswith((" @ .", " @ .#editable")) for text in r.pypi)]
    if not requests:
        return
    tools = _tools(path)
    named = {place for request in requests for place in _places(request)}
    for table, url in _indexes(tools, project.root / "uv.toml"):
        if location_text(url) not in named and not _is_public(url):
            hint = f'say the same under [pypi-options], as extra-index-urls = ["{location_text(url)}"]'
            raise EnvlockError(f"{path.parent}: {table} is not supported yet, and names an index", hint)
    for request in requests:
        _check_sources(path, tools, request.pypi, request)


def check_dependencys_sources(folder: Path, requires: Iterable[str], request: Request) -> None:
    """uv also follows the sources of a project that it depends on by path or git."""
    _check_sources(folder / "pyproject.toml", _tools(folder / "pyproject.toml"), requires, request)


def _check_sources(path: Path, tools: Any, requires: Iterable[str], request: Request) -> None:
    sources = _at(tools, "uv", "sources")
    if not isinstance(sources, dict):
        return
    rules = request.pypi_rules
    placed = {*rules.index_of, *(project_name(text) for text in (*request.pypi, *rules.overrides) if "@" in text)}
    asks_for_extras = any("[" in text for text in request.pypi)
    needed = {
        project_name(text) for text in requires if "@" not in text and (asks_for_extras or "extra ==" not in text)
    }
    if unplaced := sorted(needed.intersection(map(project_name, sources)) - placed):
        hint = f'say the same under [pypi-dependencies], such as {unplaced[0]} = {{ path = "..." }}'
        raise EnvlockError(
            f"{path}: [tool.uv.sources] is not supported yet, and says where to get {some(unplaced)}", hint
        )


def _tools(path: Path) -> Any:
    return parse_toml(read_text(path), str(path)).get("tool") if inputs.is_file(path) else None


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _indexes(tools: Any, uv_toml: Path) -> Iterator[tuple[str, str]]:
    """One that is used only for packages that name it is left to the check of sources."""
    found = {f"[tool.{tool}.{key}]": _at(tools, tool, key) for tool, key in _INDEX_TABLES}
    if inputs.is_file(uv_toml):
        own = parse_toml(read_text(uv_toml), str(uv_toml))
        found |= {f"{key} in uv.toml": own.get(key) for tool, key in _INDEX_TABLES if tool == "uv"}
    for table, value in found.items():
        for entry in value if isinstance(value, list) else [value]:
            url = entry if isinstance(entry, str) else _at(entry, "url")
            if isinstance(url, str) and not _at(entry, "explicit"):
                yield table, url


_INDEX_TABLES = (
    *(("uv", key) for key in ("index", "index-url", "extra-index-url", "find-links")),
    ("poetry", "source"),
    ("pdm", "source"),
    ("rye", "sources"),
)


def _places(request: Request) -> list[str]:
    rules = request.pypi_rules
    return [*rules.indexes, *rules.find_links, *rules.index_of.values()]


def _is_public(url: str) -> bool:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return url.rstrip("/") == PYPI_SIMPLE_ENDPOINT.rstrip("/")
