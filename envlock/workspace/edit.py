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
    if platform and platform not in _selectors(workspace.project):
        raise EnvlockError(f"no environment is for {platform}", "add it to platforms first")
    secrets = SecretRemover(workspace.project.text)
    specs = secrets.cleaned(list(specs), is_channel=not pypi)
    for url in secrets.replaced:
        workspace.context.client.credentials.learn(url, own=True)

    def change(draft: Draft) -> None:
        seen: set[str] = set()
        for spec in specs:
            name, value = pypi_entry(spec, editable) if pypi else conda_entry(spec)
            is_plain_requirement = pypi and not (platform or editable or draft.has(keys, name))
            if is_plain_requirement and draft.declare(spec, feature):  # In pyproject.toml's own tables.
                continue
            if name.lower() in seen:
                raise EnvlockError(f"{name} is given twice, and has one entry", "vary it by [feature] or [target]")
            seen.add(name.lower())
            draft.merge(keys, name, value)

    edit(workspace, change)
    secrets.warn()


def _selectors(project: Project) -> set[str]:
    """All that can follow `target.` in this manifest."""
    requests = project.requests().items()
    return {name for target, request in requests for name in selectors(target.platform, request.subdir)}


def remove(
    workspace: Workspace,
    names: Sequence[str],
    feature: str | None = None,
    platform: str | None = None,
    pypi: bool = False,
) -> None:
    """A name is looked for among conda packages, then among PyPI ones; with `pypi`, only there."""
    scope = scope_keys(feature, platform)

    def change(draft: Draft) -> None:
        for name in dict.fromkeys(names):
            _remove_one(draft, name, scope, feature, pypi)

    edit(workspace, change)


def _remove_one(draft: Draft, name: str, scope: list[str], feature: str | None, only_pypi: bool) -> None:
    conda = [[*scope, table] for table in ("dependencies", "host-dependencies", "build-dependencies")]
    pypi = [*scope, "pypi-dependencies"]
    is_conda = any(draft.has(keys, name) for keys in conda)
    if is_conda and not only_pypi:
        draft.remove(conda, name)
        return
    was_declared = draft.remove_declared(name, feature)
    if draft.has(pypi, name):
        draft.remove([pypi], name)
    elif is_conda and not was_declared:
        raise EnvlockError(f"{name} is a conda dependency", "leave out --pypi")
    elif not was_declared:
        draft.remove([pypi] if only_pypi else [*conda, pypi], name)  # It fails, and names those that are there.
