"""What the store asks of caches before anything is fetched or built."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Protocol

import msgspec

if TYPE_CHECKING:
    from envlock.net.transfer import Transfer

Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


class StepResult(msgspec.Struct, frozen=True):
    """That a step's key gives this content. It is unsigned where the step ran on this machine."""

    key: Digest
    content: Digest
    sandbox: str  # How it was confined. That is no part of the key, so unlike machines can share.
    host: bool  # It saw the host's libraries, or came from something that did.
    signer: str = ""
    signature: str = ""
    rests_on: tuple[str, ...] = ()  # The signers of built packages in its environment.


class Substitutes(Protocol):
    def get_file(self, download_id: str, transfer: "Transfer", check: Callable[[], None]) -> bool: ...

    def get_tree(self, content: str) -> bool: ...

    def get_result(self, key: str) -> StepResult | None: ...
