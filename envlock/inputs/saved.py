"""A value on disk, with the record of what it came from. Whatever is wrong with the file makes it a miss."""

import marshal
import os

from envlock.inputs.record import Record, checksum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CHECKSUM_BYTES = 8


class Saved:
    def __init__(self, path: str, value: "Any", record: Record, seal: bytes = b"") -> None:
        """It loads only under the same `seal`."""
        self.path = path
        self.value = value
        self.record = record
        self._seal = seal

    def holds(self) -> bool:
        """Renewed evidence is written back, so that a file that was only touched is hashed once."""
        try:
            holds = self.record.holds()
        except (LookupError, ImportError, TypeError, ValueError):  # It asks what only another envlock could.
            return False
        if holds and self.record.refreshed:
            self.write()
        return holds

    def write(self) -> None:
        """Where it cannot be written, the value is just worked out again."""
        body = marshal.dumps((self.value, self.record.answers))
        folder, name = os.path.split(self.path)
        scratch = f"{folder}/.{name[:100]}.{os.urandom(6).hex()}.tmp"
        try:
            os.makedirs(folder, exist_ok=True)
            with open(scratch, "xb") as file:
                file.write(checksum(self._seal + body) + body)
            os.replace(scratch, self.path)
        except OSError:
            discard(scratch)


def load(path: str, seal: bytes = b"") -> Saved | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)  # A link or a pipe is a miss.
        with open(descriptor, "rb", buffering=0) as file:
            data = file.read()
        body = data[_CHECKSUM_BYTES:]
        if data[:_CHECKSUM_BYTES] != checksum(seal + body):
            return None
        value, answers = marshal.loads(body)
    except (OSError, ValueError, EOFError, TypeError):
        return None
    return Saved(path, value, Record(answers), seal)


def discard(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        return
