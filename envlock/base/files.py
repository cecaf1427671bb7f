"""File operations that leave nothing half-done."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from envlock import inputs
from envlock.base.errors import EnvlockError

MAX_TEXT_BYTES = 64 << 20


def read_text(path: Path) -> str:
    data = inputs.read(path, MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise EnvlockError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    if 0 in data:
        raise _not_text(path, data, data.index(0))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_text(path, data, error.start) from None


def _not_text(path: Path, data: bytes, offset: int) -> EnvlockError:
    line = data.count(b"\n", 0, offset) + 1
    return EnvlockError(f"{path}:{line}: this is not UTF-8 text", "save the file as UTF-8")


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.tmp")


def remove_leftovers(folder: Path, name: str = "*", seconds: float = 0) -> None:
    """Remove the scratch files of writers that were killed at least this long ago."""
    for path in folder.glob(f".{name}.{'[0-9a-f]' * 12}.tmp"):
        with suppress(OSError):
            if not seconds or time.time() - path.lstat().st_mtime > seconds:
                path.unlink()


@contextmanager
def replacing(path: Path, mode: int | None = None, durable: bool = True, follow: bool = True) -> Iterator[IO[bytes]]:
    """Replace a file in one step, keeping its mode and, with `follow`, any link that leads to it."""
    if follow and path.exists() and not path.is_file():  # Such as /dev/stdout.
        with path.open("wb") as stream:
            yield stream
        return
    if follow:
        path = Path(os.path.realpath(path))
    scratch = _scratch_beside(path)
    try:
        with scratch.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            scratch.chmod(mode)
        elif path.exists():
            scratch.chmod(stat.S_IMODE(path.stat().st_mode))
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):  # The user knows the file by its real name.
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_atomic(
    path: Path, *parts: bytes | Iterable[bytes], mode: int | None = None, durable: bool = True, follow: bool = True
) -> None:
    with replacing(path, mode, durable, follow) as file:
        for part in parts:
            file.writelines([part] if isinstance(part, bytes) else part)


def check_replaceable(path: Path, what: str, is_such: Callable[[bytes], bool]) -> None:
    """A file that is named as a target is replaced only by one of its own format. `is_such` gets its start."""
    if not inputs.is_file(path):
        return
    start = inputs.read(path, 1 << 20)
    if start.strip() and not is_such(start):
        raise EnvlockError(f"{path} is there already, and is not {what}", "name another file, or remove that one")


def symlink_atomic(link: Path, target: str) -> None:
    scratch = _scratch_beside(link)
    scratch.symlink_to(target)
    try:
        scratch.replace(link)
    finally:
        scratch.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Remove a file or a folder, read-only folders included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    with suppress(OSError):
        path.chmod(0o700)
    for parent, folders, _ in os.walk(path):
        for folder in folders:
            child = f"{parent}/{folder}"
            if not os.path.islink(child):
                with suppress(OSError):
                    os.chmod(child, 0o700)
    import shutil  # It loads three compression libraries.

    shutil.rmtree(path, ignore_errors=True)


def remove_empty_folders(top: Path, path: str) -> None:
    """Those on the way from `top` to a file that is gone."""
    with suppress(OSError):
        while path := os.path.dirname(path):
            (top / path).rmdir()


def inner_path(name: str) -> str | None:
    """`name` as a plain relative path ("" for the top), or None if it leaves its folder."""
    parts = name.split("/")
    if name.startswith("/") or ".." in parts or "\0" in name:
        return None
    if "" in parts or "." in parts:
        return "/".join(part for part in parts if part not in ("", "."))
    return name


def is_within(path: str | Path, folder: str | Path) -> bool:
    """Whether `path` stays in `folder` once links are followed."""
    return f"{os.path.realpath(path)}/".startswith(f"{os.path.realpath(folder)}/")
