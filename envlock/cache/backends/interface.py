"""What every kind of cache can do."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import msgspec

from envlock.net.transfer import Transfer

# A cache is only a short cut, so it gets less patience than an origin.
PATIENCE_SECONDS = 5
SLOWEST_BYTES_A_SECOND = 16 << 10
UNKNOWN_SIZE = -1


class Listed(msgspec.Struct):
    name: str
    size: int
    time: float


class Backend(Protocol):
    """Failures are EnvlockError or OSError."""

    url: str

    def get(self, name: str, transfer: Transfer) -> bool:
        """False if there is no such entry."""

    def size(self, name: str) -> int | None:
        """None if there is no such entry. It may be UNKNOWN_SIZE."""

    def put(self, name: str, path: Path) -> None:
        """The entry shows whole or not at all."""

    def entries(self) -> Iterator[Listed]: ...

    def delete(self, name: str) -> None: ...
