"""Telling gc what a project uses."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envlock.activate.state_folder import own_folder
from envlock.base.digest import key_of
from envlock.store.gc.roots import add_passing_root, add_root
from envlock.workspace.workspace import Workspace


def keep(workspace: Workspace, label: str, names: list[str]) -> None:
    """Hold objects for as long as the project is there."""
    folder = Path(own_folder(str(workspace.project.root), "roots"))
    add_root(workspace.context.store, folder / label, key_of(names), names)


@contextmanager
def keeping_build_environments(workspace: Workspace) -> Iterator[None]:
    """Hold those that are used meanwhile for gc's grace period, since the next edit will need them again."""
    try:
        yield
    finally:
        used = workspace.context.build_environments
        with suppress(OSError):
            for name in sorted(used):
                folder = Path(own_folder(str(workspace.project.root), "roots"))
                add_passing_root(workspace.context.store, folder / "build-environments", name)
        used.clear()
