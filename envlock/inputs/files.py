"""Files, folders and links."""

import os
import stat

from envlock.inputs.record import active, fingerprint, live, note, of_path, trusted_signature

TYPE_CHECKING = False
if TYPE_CHECKING:
    from blake3 import blake3

    AnyPath = str | os.PathLike[str]

KEY_HEADING = b"envlock signing key"
KEY_SIZES = range(118, 150)  # Only a file of such a size is opened to see whether it is a key.
_ED25519 = b" PRIVATE KEY-----\nMC4CAQAwBQYDK2Vw"
_CHUNK = 1 << 20
_ABSENT = (FileNotFoundError, NotADirectoryError)


def _hasher(data: bytes = b"") -> "blake3":
    from blake3 import blake3  # The fast path hashes nothing while its record holds.

    return blake3(data)


def file_digest(path: "AnyPath") -> bytes:
    """A file's BLAKE3 digest. Nothing is recorded, so this is for the store's own files."""
    found = _hasher()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(_CHUNK):
            found.update(chunk)
    return found.digest()


def _kind_of(mode: int) -> str:
    if stat.S_ISREG(mode):
        return "program" if mode & 0o100 else "file"
    if stat.S_ISDIR(mode):
        return "folder"
    return "link" if stat.S_ISLNK(mode) else "special"


@live
def _kind(path: str) -> str:
    try:
        found = _kind_of(os.stat(path).st_mode)
    except OSError:
        return ""
    return "file" if found == "program" else found


def kind(path: "AnyPath") -> str:
    """What a path leads to: "file", "folder", "special", or "" for nothing."""
    return _kind(os.fspath(path))


def exists(path: "AnyPath") -> bool:
    return kind(path) != ""


def is_file(path: "AnyPath") -> bool:
    return kind(path) == "file"


def is_folder(path: "AnyPath") -> bool:
    return kind(path) == "folder"


@live
def _link_target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def link_target(path: "AnyPath") -> str:
    """It is "" for anything but a link."""
    return _link_target(os.fspath(path))


@live
def _real_path(path: str) -> str:
    return os.path.realpath(path)


def real_path(path: "AnyPath") -> str:
    return _real_path(os.fspath(path))


def is_signing_key(data: bytes, is_private: bool = False) -> bool:
    """Keys from envlock 0.1.0 have no heading, so only their mode tells them from a project's test data."""
    return _ED25519 in data.replace(b"\r", b"") and (is_private or data.startswith(KEY_HEADING))


@live
def starts_as_a_key(path: str) -> bool:
    with open(path, "rb") as file:
        return is_signing_key(file.read(KEY_SIZES.stop), is_private=True)


@of_path
def _entry(path: str, follow: bool) -> tuple[str, bytes]:
    try:
        facts = os.stat(path, follow_symlinks=follow)
        found = _kind_of(facts.st_mode)
        if found == "link":
            return found, os.readlink(os.fsencode(path))
        if found not in ("file", "program"):
            return found, b""
        if facts.st_size in KEY_SIZES:
            with open(path, "rb") as file:
                if is_signing_key(file.read(), is_private=not facts.st_mode & 0o044):
                    return "key", b""
        return found, file_digest(path)
    except _ABSENT:
        return "", b""


def entry(path: "AnyPath", follow: bool = False) -> tuple[str, bytes]:
    """A path's kind, which here can also be "program", "link" or "key", and its digest or its target."""
    return _entry(os.fspath(path), follow)


@of_path
def _digest(path: str, follow: bool) -> bytes | None:
    # Opening a pipe would take what is in it from its real reader.
    if os.path.isfile(path):
        return file_digest(path)
    return file_digest(os.devnull) if os.path.exists(path) else None


def digest(path: "AnyPath") -> bytes | None:
    """Of a file's bytes, or None if there is no such file."""
    return _digest(os.fspath(path), True)


def read(path: "AnyPath", limit: int = -1) -> bytes:
    """A file's bytes, up to `limit`. It is recorded as `digest` would, so a missing file counts too."""
    path = os.fspath(path)
    question = ("files._digest", path, True)
    evidence = trusted_signature(path, True)
    try:
        with open(path, "rb") as file:
            data = file.read(limit)
    except _ABSENT:
        note(question, (None, evidence))
        raise
    if active():
        note(question, (_hasher(data).digest(), evidence))
    return data


def _children(folder: str) -> dict[str, str]:
    try:
        with os.scandir(folder) as scan:
            return {child.name: _kind_in_listing(child) for child in scan}
    except _ABSENT:
        return {}


def _kind_in_listing(child: "os.DirEntry[str]") -> str:
    if child.is_file(follow_symlinks=False):
        return "file"
    if child.is_dir(follow_symlinks=False):
        return "folder"
    return "link" if child.is_symlink() else "special"


@of_path
def _listing(folder: str, follow: bool) -> bytes:
    return fingerprint(sorted(_children(folder).items()))


def listing(folder: "AnyPath") -> dict[str, str]:
    """The kind of each name in a folder, without following links. A missing folder is empty."""
    folder = os.fspath(folder)
    evidence = trusted_signature(folder, True)
    children = sorted(_children(folder).items())
    note(("files._listing", folder, True), (fingerprint(children), evidence))
    return dict(children)


@live
def kernel_text(path: str) -> str:
    """A file or a folder's names under /proc or /sys, where sizes and times say nothing."""
    try:
        if os.path.isdir(path):
            return "\n".join(sorted(os.listdir(path)))
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
