"""Placing one package's files in an environment that is being made."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from envlock.base.errors import EnvlockError
from envlock.install.entry_point_text import parse_entry_point
from envlock.install.spec import Python
from envlock.store.listing import FIXED_TIME, Entry, encode_listing, read_chunks, write_file

_NO_HARD_LINK = (errno.EXDEV, errno.EMLINK, errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS)


class Target(msgspec.Struct, frozen=True):
    staged: str
    prefix: str  # Where the environment will be seen.
    python: Python | None
    copy: bool = False  # Make no hard links.
    only: frozenset[str] | None = None  # Set when a package is asked again for the paths that it won.


class Placed(msgspec.Struct):
    """Links are only listed: they are made last, so that no package writes through another's."""

    listing: bytes
    paths: list[str]
    links: dict[str, str]
    folders: set[str]


class Linker:
    """Packages are linked side by side. A path that is taken is skipped here and settled later."""

    def __init__(self, target: Target, package: str, source: str = "/") -> None:
        self.target = target
        self.package = package
        self._entries: list[Entry] = []
        self._paths: list[str] = []
        self._links: dict[str, str] = {}
        self._folders = {""}
        self._with_bytecode: set[str] = set()
        self._caches_bytecode = bool(target.python and not target.python.is_python2)
        # Names are looked up from open folders, which spares the kernel most of each path.
        self._top = os.open(target.staged, os.O_RDONLY)
        self._source = os.open(source, os.O_RDONLY)
        self.source = source

    def python(self) -> Python:
        if self.target.python is None:
            raise EnvlockError(f"{self.package} needs Python", "add python to the dependencies")
        return self.target.python

    def interpreter(self) -> str:
        """The path that scripts start with."""
        return f"{self.target.prefix}/{self.python().program}"

    def read(self, entry: Entry) -> Iterator[bytes]:
        return read_chunks(f"{self.source}/{entry.path}")

    def folder(self, path: str) -> None:
        if path in self._folders:
            return
        self.folder(path.rpartition("/")[0])
        try:
            os.mkdir(path, dir_fd=self._top)
        except FileExistsError:
            if not os.path.isdir(f"{self.target.staged}/{path}"):
                raise folder_clash(path, self.package) from None
        self._folders.add(path)

    def _claim(self, path: str) -> bool:
        """Note a path as this package's and make its folder, unless it is to be passed over."""
        if self.target.only is not None and path not in self.target.only:
            return False
        self._paths.append(path)
        parent = path.rpartition("/")[0]
        if parent not in self._folders:
            self.folder(parent)
        # Folders are sealed, so the place for bytecode has to be there already.
        if path.endswith(".py") and self._caches_bytecode and parent not in self._with_bytecode:
            self._with_bytecode.add(parent)
            self.folder(f"{parent}/__pycache__".lstrip("/"))
        return True

    def share(self, path: str, entry: Entry) -> None:
        """Hard-link a file of the package's tree, or copy it where that cannot be done."""
        if not self._claim(path):
            return
        self._entries.append(entry if path == entry.path else msgspec.structs.replace(entry, path=path))
        if self.target.copy:
            self._copy(path, entry)
            return
        try:
            os.link(entry.path, path, src_dir_fd=self._source, dst_dir_fd=self._top)
        except FileExistsError:
            pass
        except OSError as error:
            if error.errno not in _NO_HARD_LINK:
                raise
            self._copy(path, entry)

    def _copy(self, path: str, entry: Entry) -> None:
        self._write(path, self.read(entry), entry.kind == "program", entry.mtime)

    def write(self, path: str, chunks: Iterable[bytes], executable: bool = False, mtime: int = FIXED_TIME) -> None:
        if self._claim(path):
            self._write(path, chunks, executable, mtime)

    def _write(self, path: str, chunks: Iterable[bytes], executable: bool, mtime: int) -> None:
        with suppress(FileExistsError):
            self._entries.append(write_file(f"{self.target.staged}/{path}", path, chunks, executable, mtime))
        for _ in chunks:  # A caller may be hashing them.
            pass

    def symlink(self, path: str, target: str) -> None:
        if self._claim(path):
            self._links[path] = target

    def entry_point(self, text: str) -> tuple[str, bytes]:
        """Write the script for `name = module:function`, and give its path and content."""
        entry_point = parse_entry_point(text, self.package)
        path = f"bin/{entry_point.name}"
        content = entry_point.script(self.interpreter())
        self.write(path, [content], executable=True)
        return path, content

    def placed(self) -> Placed:
        os.close(self._top)
        os.close(self._source)
        return Placed(encode_listing(self._entries), self._paths, self._links, self._folders)


def folder_clash(path: str, package: str) -> EnvlockError:
    message = f"{path} is a file in one package and a folder in another (one is {package})"
    return EnvlockError(message, "they cannot share an environment")
