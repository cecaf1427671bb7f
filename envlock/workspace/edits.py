"""`init`, `add` and `remove`. Nothing is written until the new manifest has a lock."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import tomlkit

from envlock.base import host, report
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text, write_atomic
from envlock.base.schema import convert, parse_toml
from envlock.inputs.discovery import manifest_in
from envlock.project.edit import Draft, conda_entry, new_manifest, pypi_entry, scope_keys
from envlock.project.load import load_project, parse_project
from envlock.project.platforms import selectors
from envlock.project.pyproject import Pyproject
from envlock.workspace.workspace import Workspace


def init(
    folder: Path, channels: Sequence[str] = (), platforms: Sequence[str] = (), pythons: Sequence[str] = ()
) -> Path:
    folder = folder.resolve()
    if found := manifest_in(str(folder)):
        raise EnvlockError(f"{found} is already there", "change it with `envlock add`")
    tables = new_manifest(folder, channels or ["conda-forge"], platforms or [host.subdir()], pythons)
    path, text = folder / "envlock.toml", tomlkit.dumps(tables)
    if (folder / "pyproject.toml").exists():
        path = folder / "pyproject.toml"
        text = _extended_pyproject(path, tables, has_matrix=bool(pythons))
    parse_project(path, text)
    write_atomic(path, text.encode())
    return path


def _extended_pyproject(path: Path, tables: dict[str, object], has_matrix: bool) -> str:
    text = read_text(path)
    pyproject = convert(parse_toml(text, str(path)), Pyproject, str(path))
    line_end = "\r\n" if "\r\n" in text else "\n"
    draft = Draft(path, text + f"\n{tomlkit.dumps({'tool': {'envlock': tables}})}".replace("\n", line_end))
    if not has_matrix and not (pyproject.project and pyproject.project.requires_python):
        draft.set(["dependencies"], "python", "*")
    if pyproject.project and pyproject.build_system:
        report.note(f"{pyproject.project.name} is added as an editable dependency")
        draft.set(["workspace"], "name", pyproject.project.name)
        draft.set(["pypi-dependencies"], pyproject.project.name, {"path": ".", "editable": True})
    return draft.text()


@contextmanager
def editing(workspace: Workspace) -> Iterator[Draft]:
    # Two edits at once would lose one, so each starts from what the other wrote.
    with workspace.site.store.lock(f"edit-{key_of(bytes(workspace.project.path))}"):
        if read_text(workspace.project.path) != workspace.project.text:
            workspace.project = load_project(workspace.project.root)
        workspace.reload_lock()
        draft = Draft(workspace.project.path, workspace.project.text)
        yield draft
        project = parse_project(workspace.project.path, draft.text())
        workspace.adopt(project, workspace.resolve(project))


def add(
    workspace: Workspace,
    specs: Sequence[str],
    feature: str | None = None,
    platform: str | None = None,
    pypi: bool = False,
    editable: bool = False,
) -> None:
    keys = [*scope_keys(feature, platform), "pypi-dependencies" if pypi else "dependencies"]
    targets = {name for p, r in workspace.project.requests().items() for name in selectors(p.platform, r.subdir)}
    if platform and platform not in targets:
        raise EnvlockError(f"no environment is for {platform}", "add it to platforms first")
    seen: set[str] = set()
    with editing(workspace) as draft:
        for spec in specs:
            name, value = pypi_entry(spec, editable) if pypi else conda_entry(spec)
            if pypi and not (platform or editable or draft.has(keys, name)) and draft.declare(spec, feature):
                continue
            if name.lower() in seen:
                raise EnvlockError(f"{name} is given twice, and has one entry", "vary it by [feature] or [target]")
            seen.add(name.lower())
            draft.merge(keys, name, value)


def remove(
    workspace: Workspace,
    names: Sequence[str],
    feature: str | None = None,
    platform: str | None = None,
    pypi: bool = False,
) -> None:
    """A name is looked for among conda packages, then among PyPI ones; with `pypi`, only there."""
    scope = scope_keys(feature, platform)
    conda = [[*scope, table] for table in ("dependencies", "host-dependencies", "build-dependencies")]
    with editing(workspace) as draft:
        for name in dict.fromkeys(names):
            wheels = [*scope, "pypi-dependencies"]
            if not pypi and any(draft.has(keys, name) for keys in conda):
                draft.remove(conda, name)
            elif not draft.remove_declared(name, feature) or draft.has(wheels, name):
                if any(draft.has(keys, name) for keys in conda) and not draft.has(wheels, name):
                    raise EnvlockError(f"{name} is a conda dependency", "leave out --pypi")
                draft.remove([wheels] if pypi else [*conda, wheels], name)
