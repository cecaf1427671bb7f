"""`init`, `add` and `remove`. Nothing is written until the new manifest has a lock."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from envlock.base import host
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text, write_atomic
from envlock.project.discovery import manifest_in
from envlock.project.edit import Draft, conda_entry, new_manifest, scope_keys
from envlock.project.load import load_project, parse_project
from envlock.project.platforms import selectors
from envlock.workspace.workspace import Workspace


def init(
    folder: Path, channels: Sequence[str] = (), platforms: Sequence[str] = (), pythons: Sequence[str] = ()
) -> Path:
    folder = folder.resolve()
    if found := manifest_in(str(folder)):
        raise EnvlockError(f"{found} is already there", "change it with `envlock add`")
    path = folder / "envlock.toml"
    text = new_manifest(folder, channels or ["conda-forge"], platforms or [host.subdir()], pythons)
    parse_project(path, text)
    write_atomic(path, text.encode())
    return path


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


def add(workspace: Workspace, specs: Sequence[str], feature: str | None = None, platform: str | None = None) -> None:
    keys = [*scope_keys(feature, platform), "dependencies"]
    targets = {name for p, r in workspace.project.requests().items() for name in selectors(p.platform, r.subdir)}
    if platform and platform not in targets:
        raise EnvlockError(f"no environment is for {platform}", "add it to platforms first")
    with editing(workspace) as draft:
        for spec in specs:
            name, value = conda_entry(spec)
            if value != "*" or not draft.has(keys, name):
                draft.set(keys, name, value)


def remove(workspace: Workspace, names: Sequence[str], feature: str | None = None, platform: str | None = None) -> None:
    tables = ("dependencies", "host-dependencies", "build-dependencies")
    with editing(workspace) as draft:
        for name in dict.fromkeys(names):
            draft.remove([[*scope_keys(feature, platform), table] for table in tables], name)
