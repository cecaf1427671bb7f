"""The project's own files, less what .gitignore leaves out."""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from envlock.base.errors import EnvlockError
from envlock.store.contents import content_of, copy_out
from envlock.store.listing import Entry, file_digest, walk
from envlock.store.memos import memo_name, recall, remember
from envlock.store.site import Site

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_NEVER = frozenset({".git", ".envlock", ".pixi", "__pycache__", "envlock.lock", "pixi.lock"})
_SETTLING_NS = 2_000_000_000  # A file this new could change again with no change to its times.
Ignores = list[tuple[int, "GitIgnoreSpec"]]  # Each with the length of its folder's path.


def _ignores_in(folder: str) -> Ignores:
    try:
        with open(f"{folder}/.gitignore", encoding="utf-8-sig", errors="replace") as file:
            from pathspec import GitIgnoreSpec

            return [(len(folder) + 1, GitIgnoreSpec.from_lines(file.read().splitlines()))]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except ValueError as error:
        raise EnvlockError(f"{folder}/.gitignore: {error}") from None


def _is_ignored(path: str, ignores: Ignores) -> bool:
    for start, spec in reversed(ignores):
        if (verdict := spec.check_file(path[start:]).include) is not None:
            return verdict
    return False


def project_files(folder: Path, root: Path) -> Iterator[os.DirEntry[str]]:
    """Files, links and folders. The .gitignore files from the project's root down all count."""
    above = [parent for parent in reversed(folder.parents) if parent.is_relative_to(root)]
    waiting = [(str(folder), [each for parent in above for each in _ignores_in(str(parent))])]
    for parent, ignores in waiting:
        with os.scandir(parent) as scan:
            children = {child.name: child for child in scan}
        if "pyvenv.cfg" in children:
            continue
        ignores = ignores + _ignores_in(parent) if ".gitignore" in children else ignores
        for name, child in children.items():
            is_folder = child.is_dir(follow_symlinks=False)
            if name in _NEVER or (ignores and _is_ignored(child.path + "/" * is_folder, ignores)):
                continue
            if is_folder and name == "dist" and parent == str(root):
                continue
            if is_folder:
                waiting.append((child.path, ignores))
            yield child


class ProjectPath(msgspec.Struct, frozen=True, dict=True):
    path: str
    root: str  # With none, nothing is left out: the folder is a vendor's and not the project's.

    def entries(self, site: Site) -> list[Entry]:
        """Read once for each command. A file is hashed again only if its size, times or inode moved."""
        if "_read" in vars(self):
            return vars(self)["_read"]  # type: ignore[no-any-return]
        folder = Path(self.path)
        if not folder.exists():
            raise EnvlockError(f"there is no {folder}")
        memo = memo_name("files", os.fsencode(self.path))
        known = recall(site.store, memo, dict[str, tuple[int, bytes]]) or {}
        seen, entries, now = {}, [], time.time_ns()
        start = len(self.path) + 1 if folder.is_dir() else len(str(folder.parent)) + 1
        children = project_files(folder, Path(self.root)) if self.root else (child for _, child in walk(self.path))
        for path in [child.path for child in children] if folder.is_dir() else [self.path]:
            found, name = os.lstat(path) if path != self.path else os.stat(path), path[start:]
            if not name.isascii() and not name.isprintable():
                raise EnvlockError(f"{path!r} is not a UTF-8 name", "rename it, or list it in .gitignore")
            if stat.S_ISLNK(found.st_mode):
                entries.append(Entry(name, "link", content=os.readlink(os.fsencode(path))))
            elif stat.S_ISREG(found.st_mode):
                mark = hash((found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino))
                old = known.get(name)
                digest = old[1] if old and old[0] == mark else file_digest(path)
                if now - found.st_ctime_ns > _SETTLING_NS:
                    seen[name] = mark, digest
                entries.append(Entry(name, "program" if found.st_mode & 0o100 else "file", content=digest))
        if seen != known:
            remember(site.store, memo, seen)
        vars(self)["_read"] = entries = sorted(entries, key=lambda entry: entry.path)
        return entries

    def identity(self, site: Site) -> str:
        return content_of(self.entries(site))

    def fetch(self, site: Site) -> list[str]:
        return []

    def folder(self, site: Site) -> Path:
        return Path(self.path)

    def copy_to(self, site: Site, target: Path) -> None:
        entries = self.entries(site)
        copy_out(Path(self.path) if os.path.isdir(self.path) else Path(self.path).parent, entries, target)
        for entry in entries:
            if entry.kind != "link" and file_digest(target / entry.path) != entry.content:
                raise EnvlockError(f"{self.path}/{entry.path} changed during the build", "run it again")
