"""The store's folders, and the rules for writing to them.

An object is staged and then renamed in, so writers that race leave one whole copy. Locks only
spare double work: nothing breaks where they fail.
"""

import errno
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.base.files import remove
from envlock.base.locks import file_lock
from envlock.store.leases import Lease
from envlock.store.location import FORMAT_FOLDER


class ObjectKind(StrEnum):
    """Each kind has a folder. An object's name is its path from the store's top, such as "downloads/sha256-..."."""

    ENVIRONMENT = "envs"
    STEP = "steps"
    TREE = "trees"
    DOWNLOAD = "downloads"

    def named(self, key: str) -> str:
        return f"{self}/{key}"

    def includes(self, name: str) -> bool:
        return name.partition("/")[0] == self


class TreeKind(StrEnum):
    """A package's tree is named for its download, and a content tree for what it holds."""

    CONDA = "conda"
    WHEEL = "wheel"
    SOURCE = "source"
    CONTENT = "content"

    def named(self, key: str) -> str:
        return ObjectKind.TREE.named(f"{self}-{key}")

    def includes(self, name: str) -> bool:
        return name.startswith(self.named(""))


KINDS = tuple(kind.value for kind in ObjectKind)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.top = folder / FORMAT_FOLDER
        self._lease: Lease | None = None
        self._leasing = threading.Lock()

    def path(self, name: str) -> Path:
        return self.top / name

    def objects(self, kind: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [f"{kind}/{name}" for name in sorted(os.listdir(self.top / kind))]
        return []

    def lease(self) -> Lease:
        with self._leasing:
            if self._lease is None:
                try:
                    self._lease = Lease(self.top / "work")
                except OSError as error:
                    if isinstance(error, PermissionError | NotADirectoryError) or error.errno == errno.EROFS:
                        raise ReadOnlyStore(self.folder, error) from None
                    raise
            return self._lease

    def hold(self, names: Iterable[str]) -> None:
        """Keep objects from gc until `close`. Call it before looking whether they exist."""
        try:
            self.lease().hold(names)
        except ReadOnlyStore:
            return
        except OSError as error:
            # What is already here must stay usable on a full disk.
            if not is_disk_full(error):
                raise

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A free path on the store's file system. Whatever is left there is removed."""
        path = self.lease().folder / os.urandom(6).hex()
        try:
            yield path
        finally:
            remove(path)

    def publish(self, staged: Path, name: str) -> bool:
        """Rename a finished object in. False if another process got there first."""
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.rename(self.path(name))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        return True

    def retire(self, name: str, bin_path: Path) -> None:
        """Take an object out of sight in one step."""
        path = self.path(name)
        with suppress(FileNotFoundError):
            if path.is_dir():
                path.chmod(0o755)  # Moving a folder rewrites its `..`.
            path.rename(bin_path)

    def discard(self, name: str) -> None:
        with self.scratch() as bin_path:
            self.retire(name, bin_path)

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Wait for whoever else is making `name`."""
        return file_lock(self.top / "locks" / name.replace("/", "-"))

    def close(self) -> None:
        if self._lease:
            self._lease.release()
            self._lease = None


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


class ReadOnlyStore(EnvlockError):
    def __init__(self, folder: Path, error: OSError) -> None:
        hint = "set ENVLOCK_STORE to a folder of your own, or ask the store's owner to run this"
        super().__init__(f"cannot write to the store {folder}: {error.strerror}", hint)
