"""`add` and `remove`. Nothing is written until the new manifest has a lock."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from envlock.activate.state_folder import own_folder
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.base.locks import file_lock
from envlock.base.trust import Ask
from envlock.project.load import load_project, parse_project
from envlock.project.manifest.edit import Draft, conda_entry, pypi_entry, scope_keys
from envlock.project.manifest.secrets import SecretRemover
from envlock.project.model import Project
from envlock.project.platforms import selectors
from envlock.workspace.workspace import ManifestChanged, Workspace

_MOST_ATTEMPTS = 8


@contextmanager
def one_edit_at_a_time(root: Path) -> Iterator[None]:
    """The lock is in the project, since two commands that edit it may have different stores."""
    with file_lock(Path(own_folder(str(root), "locks")) / "manifest"):
        yield


def edit(workspace: Workspace, change: Callable[[Draft], None]) -> None:
    """Each edit starts from what others wrote. An editor takes no lock, so its change starts this one again."""
    with one_edit_at_a_time(workspace.project.root):
        for _ in range(_MOST_ATTEMPTS - 1):
            with suppress(ManifestChanged):
                return _edit(workspace, change)
        return _edit(workspace, change)


def _edit(workspace: Workspace, change: Callable[[Draft], None]) -> None:
    if read_text(workspace.project.path) != workspace.project.text:
        workspace.project = load_project(workspace.project.root)
    workspace.reload_lock()
    draft = Draft(workspace.project.path, workspace.project.text)
    change(draft)
    project = parse_project(workspace.project.path, draft.text())
    typed = _typed_asks(workspace, project)
    workspace.trust.grant_for_now(typed)
    workspace.adopt(project, workspace.resolve(project))
    if typed:
        workspace.trust.grant(typed)


def _typed_asks(workspace: Workspace, edited: Project) -> set[Ask]:
    """What the user typed needs no trust, now or later."""
    before = workspace.project

    def direct_requirements(project: Project) -> set[str]:
        return {text for request in project.requests().values() for text in request.pypi if "@" in text}

    if edited.secret_urls == before.secret_urls and direct_requirements(edited) <= direct_requirements(before):
        return set()
    from envlock.workspace.trust import asks_of  # It takes longer to import than most edits take.

    return asks_of(edited, workspace.trust) - asks_of(before, workspace.trust)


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
    secrets = SecretRemover(workspace.project.text)
    specs = secrets.cleaned(list(specs), is_channel=not pypi)
    for url in secrets.replaced:
        workspace.context.client.credentials.learn(url, own=True)

    def change(draft: Draft) -> None:
        seen: set[str] = set()
        for spec in specs:
            name, value = pypi_entry(spec, editable) if pypi else conda_entry(spec)
            if pypi and not (platform or editable or draft.has(keys, name)) and draft.declare(spec, feature):
                continue
            if name.lower() in seen:
                raise EnvlockError(f"{name} is given twice, and has one entry", "vary it by [feature] or [target]")
            seen.add(name.lower())
            draft.merge(keys, name, value)

    edit(workspace, change)
    secrets.warn()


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

    def change(draft: Draft) -> None:
        for name in dict.fromkeys(names):
            wheels = [*scope, "pypi-dependencies"]
            if not pypi and any(draft.has(keys, name) for keys in conda):
                draft.remove(conda, name)
            elif not draft.remove_declared(name, feature) or draft.has(wheels, name):
                if any(draft.has(keys, name) for keys in conda) and not draft.has(wheels, name):
                    raise EnvlockError(f"{name} is a conda dependency", "leave out --pypi")
                draft.remove([wheels] if pypi else [*conda, wheels], name)

    edit(workspace, change)
