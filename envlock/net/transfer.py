"""One download in progress, and how it ended."""

from collections.abc import Mapping
from typing import IO, NamedTuple

from envlock.base.errors import EnvlockError
from envlock.base.report import Advance

MAX_DOWNLOAD_BYTES = 32 << 30


class FetchError(EnvlockError):
    def __init__(self, message: str, hint: str = "", status: int = 0) -> None:
        super().__init__(message, hint)
        self.status = status

    @property
    def missing(self) -> bool:
        return self.status in (404, 410)


class TooLarge(FetchError):
    pass


class Reply(NamedTuple):
    status: int
    url: str
    headers: Mapping[str, str]


class Transfer:
    """Bytes on their way into `sink`. With `resume`, what the sink holds is their start."""

    def __init__(
        self,
        sink: IO[bytes],
        headers: Mapping[str, str] | None = None,
        *,
        resume: bool = False,
        limit: int = MAX_DOWNLOAD_BYTES,
        advance: Advance = lambda amount: None,
    ) -> None:
        self.sink = sink
        self.headers = headers or {}
        self.resume = resume
        self.limit = limit
        self.advance = advance
        self.size = sink.tell()
        advance(self.size)

    def restart(self) -> None:
        self.advance(-self.size)
        self.size = 0
        if self.sink.tell():
            self.sink.seek(0)
            self.sink.truncate()

    def write(self, chunk: bytes, address: str) -> None:
        if self.size + len(chunk) > self.limit:
            self.restart()
            raise TooLarge(f"{address} is larger than {self.limit:,} bytes, so it cannot have the right hash")
        self.sink.write(chunk)
        self.size += len(chunk)
        self.advance(len(chunk))
