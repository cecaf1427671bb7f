"""A cache in a folder, which several users may share."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envlock.base.files import write_atomic
from envlock.cache.backends.interface import Listed
from envlock.cache.layout import TOP, parse_entry
from envlock.net.transfer import Transfer
from envlock.store.listing import read_chunks

# What a push that was killed leaves.
_LEFTOVER = re.compile(rf"{TOP}/(files|trees|steps)/\.(\w+-)?[0-9a-f]{{32,}}[.a-z]*\.[0-9a-f]{{12}}\.tmp")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.url = str(path)

    def get(self, name: str, transfer: Transfer) -> bool:
        transfer.restart()
        with suppress(FileNotFoundError):
            for chunk in read_chunks(self.path / name):
                transfer.write(chunk, name)
            return True
        return False

    def size(self, name: str) -> int | None:
        with suppress(FileNotFoundError):
            return (self.path / name).stat().st_size
        return None

    def put(self, name: str, path: Path) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # Whoever may use the top folder may use what is in it, whatever each pusher's umask.
        mode = self.path.stat().st_mode & 0o7777
        for folder in (self.path / TOP, (self.path / name).parent):
            with suppress(FileExistsError):
                folder.mkdir()
                folder.chmod(mode)
        write_atomic(self.path / name, read_chunks(path), mode=mode & 0o644, follow=False)

    def entries(self) -> Iterator[Listed]:
        self.path.stat()  # A missing folder is a failure, and not an empty cache.
        for path in self.path.glob(f"{TOP}/*/*"):
            name = str(path.relative_to(self.path))
            with suppress(FileNotFoundError):
                if parse_entry(name) or _LEFTOVER.fullmatch(name):
                    yield Listed(name, path.stat().st_size, path.stat().st_mtime)

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
