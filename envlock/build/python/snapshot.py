"""A copy of a project's view for its backend to work in, and what was read there."""

import os
from pathlib import Path

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.build.place import Place
from envlock.build.python.repository import show_objects, write_repository
from envlock.inputs import traces
from envlock.inputs.files import KEY_SIZES, file_digest
from envlock.inputs.git import repository_of
from envlock.inputs.history import History
from envlock.inputs.record import signature, size_in
from envlock.inputs.selection import parents_of
from envlock.inputs.view import every_file, is_own
from envlock.sources.paths import copy_unchanged, without_keys
from envlock.sources.project_view import ProjectView
from envlock.store.contents import copy_out
from envlock.store.listing import FIXED_TIME, Entry

_LARGEST_COPIED = 32 << 20  # A larger file is data, most likely, and is shown through a link.


class Snapshot:
    """Paths are from the view's top. A file outside the project's folder is hashed only if the build reads it."""

    def __init__(self, project: ProjectView, copy: Path, own: list[Entry] | None = None) -> None:
        """`own` are the project's files, where a key already stands for them."""
        self.folder, self.inner, self.copy, self._own = project.top, project.inner, copy, own
        with inputs.Recording(apart=True):
            self.files = every_file(project.view)
            self._signatures = {name: signature(f"{self.folder}/{name}", False) for name in self.files}
            repository = repository_of(self.folder) if project.is_in_repository else None
            self.history = History(repository) if repository else None
        self._entries: dict[str, tuple[str, bytes]] = {}
        self._unkeyed = [name for name in self.files if own is None or not is_own(self.inner, name)]
        self._large = {name for name in self._unkeyed if size_in(self._signatures[name]) > _LARGEST_COPIED}

    def write(self) -> None:
        small = [name for name in self._unkeyed if name not in self._large]
        hashed = {name for name in small if self._must_hash(name)}
        checked = without_keys(self.folder, ((name, *self.entry(name)) for name in sorted(hashed)))
        links = [Entry(name, "link", content=os.fsencode(f"{self.folder}/{name}")) for name in self._large]
        copy_unchanged(self.folder, [*(self._own or ()), *checked, *links], self.copy)
        copy_out(Path(self.folder), [self._plain_entry(name) for name in small if name not in hashed], self.copy)
        if self.history:
            write_repository(self.history, self.copy)
        for name in self._watched():
            if os.path.lexists(self.copy / name):
                os.utime(self.copy / name, (FIXED_TIME, FIXED_TIME), follow_symlinks=False)

    def _must_hash(self, name: str) -> bool:
        may_be_a_key = size_in(self._signatures[name]) in KEY_SIZES
        return is_own(self.inner, name) or self.files[name] == "link" or may_be_a_key

    def _plain_entry(self, name: str) -> Entry:
        mode = self._signatures[name][-1]
        return Entry(name, "program" if mode & 0o100 else "file")

    def show(self, place: Place) -> None:
        """What the copy links to."""
        for name in self._large:
            place.show(f"{self.folder}/{name}")
        if self.history:
            show_objects(place, self.history)

    def _watched(self) -> list[str]:
        """Their access times tell what programs other than Python read."""
        outer = {name for name in self.files if not is_own(self.inner, name)}
        return [*outer, *(parents_of(outer) - parents_of({f"{self.inner}/"})), *self._heads()]

    def _heads(self) -> list[str]:
        """git opens HEAD before anything else, and so does any program that reads a repository by itself."""
        heads = []
        waiting = [("", self.history)] if self.history else []
        for folder, history in waiting:
            heads.append(f"{folder}.git/HEAD")
            waiting += [(f"{folder}{path}/", inner) for path, inner in history.submodules.items()]
        return heads

    def accessed(self) -> set[str] | None:
        """Those outside the project's folder, and ".git". None where the file system keeps no access times."""
        if not _keeps_access_times(self.copy):
            return None
        found = {name for name in self._watched() if _was_accessed(self.copy / name)}
        heads = found.intersection(self._heads())
        return (found - heads) | {".git"} if heads else found

    def holds_as_copied(self, name: str) -> bool:
        """Whether a path in the copy is one of the view's files, and the backend left it alone."""
        if name not in self.files:
            return False
        path = self.copy / name
        if not is_own(self.inner, name) and path.lstat().st_mtime == FIXED_TIME:
            return True
        return path.is_symlink() or file_digest(path) == self.entry(name)[1]

    def entry(self, name: str) -> tuple[str, bytes]:
        """As the backend saw it."""
        if name not in self._entries:
            with inputs.Recording(apart=True):
                self._entries[name] = inputs.entry(f"{self.folder}/{name}")
            if signature(f"{self.folder}/{name}", False) != self._signatures[name] or not self._entries[name][0]:
                raise EnvlockError(f"{self.folder}/{name} changed during the build", "run it again")
        return self._entries[name]

    def content_seen(self, trace: traces.Trace) -> bytes:
        history = self.history.digest() if self.history and trace[4] else b""
        return traces.content_seen(trace, self.inner, self.files, self.entry, history)


def _was_accessed(path: Path) -> bool:
    try:
        return path.lstat().st_atime != FIXED_TIME
    except OSError:
        return False


def _keeps_access_times(folder: Path) -> bool:
    """A network file system may answer a read from its cache, so only a trial tells."""
    trial = folder.parent / f".{os.urandom(6).hex()}"
    trial.write_bytes(b"x")
    os.utime(trial, (FIXED_TIME, FIXED_TIME))
    trial.read_bytes()
    kept = _was_accessed(trial)
    trial.unlink()
    return kept
