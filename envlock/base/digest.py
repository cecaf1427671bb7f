"""BLAKE3 keys for values."""

import msgspec
from blake3 import blake3


def key_of(*values: object, length: int = 16) -> str:
    return blake3(msgspec.msgpack.encode(values, order="deterministic")).hexdigest(length)
