"""A project together with this machine's store."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

import msgspec

from envlock import inputs
from envlock.base.errors import EnvlockError, some
from envlock.base.files import read_text, remove_leftovers, write_atomic
from envlock.base.settings import CacheTable, settings_path
from envlock.base.trust import ProjectTrust
from envlock.context import Context
from envlock.lockfile.model import Lock, Pins
from envlock.lockfile.read import parse_lock
from envlock.lockfile.write import lock_text
from envlock.project.builds.source_pins import SourcePin
from envlock.project.load import load_project, parse_project
from envlock.project.manifest.other_tools import check_other_tools_tables
from envlock.project.manifest.validation import check_specs, located
from envlock.project.model import LockTarget, Project, Request
from envlock.store.memos import remember, remembered
from envlock.store.substitutes import Substitutes
from envlock.workspace.local_archives import has_local_archives, rebuilt_files, without_rebuilt_files

# What to do about a stale lock: bring it up to date, fail, or use it as it is.
Mode = Literal["update", "locked", "frozen"]


class ManifestChanged(EnvlockError):
    pass


class _Verdict(msgspec.Struct):
    """What the text of a lock says of its freshness."""

    reasons: list[tuple[str, str]]
    names_local_files: bool


class Workspace:
    def __init__(
        self, folder: str | os.PathLike[str] = ".", *, offline: bool = False, project: Project | None = None
    ) -> None:
        """`project` stands in for a manifest that is not written yet."""
        with inputs.Recording(apart=True) as self._project_record:
            self.project = project or load_project(Path(folder))
            self.context = Context(offline, self.project.secret_urls, self.project.path)
        self.context.forbidding += self.project.workspace.forbidden_means_missing
        tables: list[tuple[CacheTable, Path]] = [
            (table, self.project.root) for table in self.project.manifest.caches.values()
        ]
        tables += [(table, settings_path().parent) for table in self.context.settings.caches.values()]
        self.context.use_caches(tables, self._open_caches)
        self.lock_text: str | None = None
        self._lock: Lock | None = None
        self.reload_lock()

    @property
    def trust(self) -> ProjectTrust:
        assert isinstance(self.context.trust, ProjectTrust)
        return self.context.trust

    def _open_caches(self) -> Substitutes:
        from envlock.cache.reading import Caches  # For cryptography and httpx.

        return Caches(self.context, self.context.cache_tables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.context.__exit__(kind, error, trace)

    def include_own_wheels(self, mode: Mode) -> None:
        """For a project whose lock has so far done without the environments that build them."""
        if self.project.projects:
            return
        project = parse_project(self.project.path, self.project.text, to_build=True)
        if project.projects and mode == "update":
            self.project = project
        elif project.projects and not self.project.manifest.steps:
            raise EnvlockError("the lock has no way to build the project's wheels", "run a plain `envlock build` once")

    def reload_lock(self) -> None:
        self.lock_text = self._lock = None
        with inputs.Recording(apart=True) as self._lock_record, suppress(FileNotFoundError):
            self.lock_text = read_text(self.project.lock_path)

    def record_loaded_files(self) -> None:
        """The manifest, the settings and the lock count as read by whatever is being recorded."""
        inputs.include(self._project_record)
        inputs.include(self._lock_record)

    @property
    def is_conflicted(self) -> bool:
        return "\n<<<<<<<" in f"\n{self.lock_text}"

    def read_lock(self) -> Lock:
        """The lock as it is, current or not."""
        if self.lock_text is None:
            raise EnvlockError(f"there is no lock at {self.project.lock_path}", "run `envlock lock`")
        if self.is_conflicted:
            raise EnvlockError(f"{self.project.lock_path} has git conflict markers", "run `envlock lock` to repair it")
        if self._lock is None:
            self._lock = parse_lock(self.lock_text, self.project.lock_path)
        return self._lock

    def pins(self, target: LockTarget) -> Pins:
        return self.read_lock().pins(target)

    def stale(self, entering: bool = False) -> dict[str, str]:
        """Why each target or source no longer answers the manifest. Empty if the lock is current."""
        check_other_tools_tables(self.project)
        verdict = remembered(self.context.store, _Verdict, self._judge, *self._judged())
        if verdict.reasons or not verdict.names_local_files:
            return dict(verdict.reasons)
        reasons = rebuilt_files(self.context, self.project, self.read_lock())
        if reasons or not self.read_lock().has_local_projects():
            return reasons
        from envlock.workspace.resolve import changed_projects  # For py-rattler.

        changed = changed_projects(self.context, self.project, self.read_lock(), entering)
        return {str(target): reason for target, reason in changed.items()}

    def _judged(self) -> tuple[str | None, list[tuple[LockTarget, Request]], dict[str, SourcePin]]:
        return self.lock_text, sorted(self.project.requests().items()), self.project.sources

    def _judge(
        self, text: str | None, requests: list[tuple[LockTarget, Request]], sources: dict[str, SourcePin]
    ) -> _Verdict:
        from envlock.lockfile.freshness import stale_sources, stale_targets  # For py-rattler.

        _check_specs(self.project)
        lock = self.read_lock()  # That of `text`, parsed once.
        reasons = {str(target): reason for target, reason in stale_targets(dict(requests), lock).items()}
        reasons |= stale_sources(sources, lock)
        return _Verdict(list(reasons.items()), _names_local_files(lock))

    def _is_current(self, entering: bool = False) -> bool:
        return self.lock_text is not None and not self.is_conflicted and not self.stale(entering)

    def check(self, entering: bool = False) -> None:
        if reasons := self.stale(entering):
            message = f"{self.project.lock_path.name} is stale:\n{_by_cause(reasons)}"
            raise EnvlockError(message, "run `envlock lock`")

    def lock(self, update: Collection[str] | None = None) -> bool:
        """Bring the lock up to date, and say whether it changed.

        `update` names packages to move to their newest versions; empty, it moves them all.
        """
        if update is None and self._is_current():
            return False
        return self.adopt(self.project, self.resolve(self.project, update))

    def resolve(self, project: Project, update: Collection[str] | None = None) -> Lock:
        from envlock.workspace.resolve import resolve, starting_lock  # For py-rattler.

        _check_specs(project)
        check_other_tools_tables(project)
        if self.lock_text is None or self.is_conflicted:
            old = starting_lock(self.context, project, self.lock_text)
        else:
            old = self.read_lock()
        # The lock stands for all that the search read.
        with inputs.Recording(apart=True):
            return resolve(self.context, project, without_rebuilt_files(self.context, project, old), update)

    def adopt(self, project: Project, lock: Lock) -> bool:
        """Write a lock, and the manifest that it answers if that is new. Says whether the lock changed."""
        text = lock_text(lock)
        changed = text != self.lock_text
        if changed:
            self.trust.require_path(project.lock_path, writes=True)
            remove_leftovers(project.lock_path.parent, project.lock_path.name, seconds=60)
        with self._manifest_written(project):
            if changed:
                write_atomic(project.lock_path, text.encode())
        self.project = project
        self.reload_lock()
        if self.lock_text == text:
            self._lock = lock
            remember(self.context.store, _Verdict([], _names_local_files(lock)), self._judge, *self._judged())
        return changed

    @contextmanager
    def _manifest_written(self, project: Project) -> Iterator[None]:
        """It is put back as it was if the lock cannot follow."""
        remove_leftovers(project.root, project.path.name, seconds=60)
        existed = project.path.exists()
        if existed and project.text == self.project.text:
            yield
            return
        if existed and read_text(project.path) != self.project.text:
            raise ManifestChanged(f"{project.path} was changed meanwhile, so nothing was written", "run this again")
        write_atomic(project.path, project.text.encode())
        try:
            yield
        except OSError:
            if existed:
                write_atomic(project.path, self.project.text.encode())
            else:
                project.path.unlink()
            raise

    def ensure_lock(self, mode: Mode, entering: bool = False) -> None:
        if mode == "update":
            with inputs.Recording(apart=True) as first_look:
                is_current = self._is_current(entering)
            if is_current:
                inputs.include(first_look)
                return
            self.adopt(self.project, self.resolve(self.project))
            if self.stale(entering):  # A new lock can rest on other files than the old one did.
                inputs.spoil()
        elif mode == "locked":
            self.check(entering)


def _by_cause(reasons: dict[str, str]) -> str:
    causes: dict[str, list[str]] = {}
    for label, reason in reasons.items():
        causes.setdefault(reason, []).append(label)
    return "\n".join(f"  {some(labels, 3)}: {reason}" for reason, labels in causes.items())


def _names_local_files(lock: Lock) -> bool:
    return lock.has_local_projects() or has_local_archives(lock)


def _check_specs(project: Project) -> None:
    with located(str(project.path)):
        check_specs(project)
