"""The failure of a solve or a search."""

from collections.abc import Sequence

from envlock.base.errors import EnvlockError


class Conflict(EnvlockError):
    """Requirements that cannot be met together. The message's first line is the cause."""

    def __init__(self, message: str, hint: str = "", specs: Sequence[str] = ()) -> None:
        super().__init__(message, hint)
        self.specs = specs

    @property
    def cause(self) -> str:
        return self.message.partition("\n")[0]
