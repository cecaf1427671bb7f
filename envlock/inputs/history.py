"""What a build can learn from git of the repository that a project is in."""

import time

from envlock.inputs.git import Repository, repository_of
from envlock.inputs.record import derived, fingerprint, of_path, signature, spoil_if_changed_since

SUBMODULE_MODE = "160000"


@of_path
def _untouched(path: str, follow: bool) -> tuple[int, ...]:
    """git reads the file, so there is no need to hash it here too."""
    return signature(path, follow)


class History:
    """Other branches and remotes are left out: they differ between machines, and move with each fetch."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.branch = self._ask("symbolic-ref", "--quiet", "HEAD").strip()
        self.commit = self._ask("rev-parse", "--quiet", "--verify", "HEAD").strip()
        self.tags = self._ask("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        self.shallow = repository.shallow_commits()
        self.object_folders = repository.object_folders()
        self.index = self._ask("ls-files", "-z", "--stage")
        modified = self._ask(*repository.without_own_filters(), "ls-files", "-z", "--modified", "--exclude-standard")
        self.modified = sorted(set(modified.split("\0")) - {""})
        self.tracked: dict[str, str] = {}  # The mode of each path.
        for line in filter(None, self.index.split("\0")):
            facts, _, path = line.partition("\t")
            self.tracked[path] = facts.partition(" ")[0]
        self.submodules = {path: History(inner) for path, inner in self._inner_repositories().items()}

    def _ask(self, *arguments: str) -> str:
        return self.repository.ask(self.repository.top, *arguments) or ""

    def _inner_repositories(self) -> dict[str, Repository]:
        found = {}
        for path in (path for path, mode in self.tracked.items() if mode == SUBMODULE_MODE):
            inner = repository_of(f"{self.repository.top}/{path}")
            if inner and inner.top == f"{self.repository.top}/{path}":
                found[path] = inner
        return found

    def digest(self) -> bytes:
        """Which files are edited is no part of it, so that only the first edit changes it."""
        inner = [(path, each.digest()) for path, each in self.submodules.items()]
        return fingerprint([self.branch, self.commit, self.tags, self.shallow, self.index, bool(self.modified), inner])

    def record(self) -> None:
        self.repository.record_refs()
        self.repository.record_index()
        # While one file stays edited, the others cannot make the tree clean.
        for path in self.modified[:1] or self.tracked:
            _untouched(f"{self.repository.top}/{path}", False)
        for inner in self.submodules.values():
            inner.record()


@derived
def history_digest(top: str) -> bytes:
    started = time.time_ns()
    repository = repository_of(top)
    if repository is None:
        return b""
    history = History(repository)
    history.record()
    spoil_if_changed_since(started)
    return history.digest()
