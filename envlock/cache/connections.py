"""Accepting connections without running out of descriptors, however many clients stall."""

import asyncio
import resource
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

_MOST_CONNECTIONS = 4096
_SPARE_DESCRIPTORS = 64
_DESCRIPTORS_EACH = 3  # The socket, a file, and one that is being checked.
# In the kernel's struct tcp_info.
_LAST_DATA_SENT_OFFSET = 44
_TCP_INFO_BYTES = 56


def _room() -> int:
    """How many connections there are descriptors for, once the limit has been raised as far as is useful."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_CONNECTIONS * _DESCRIPTORS_EACH + _SPARE_DESCRIPTORS
    with suppress(ValueError, OSError):
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        raised = max(soft, allowed)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return max(4, min(_MOST_CONNECTIONS, (soft - _SPARE_DESCRIPTORS) // _DESCRIPTORS_EACH))


def _idle_milliseconds(connection: socket.socket) -> int:
    """Since data last moved either way. Only Linux tells, and elsewhere the oldest connection counts as the idlest."""
    with suppress(AttributeError, OSError):
        info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO_BYTES)
        since_sent, _, since_received = struct.unpack_from("III", info, _LAST_DATA_SENT_OFFSET)
        return int(min(since_sent, since_received))
    return 0


async def accept_within_limit(listener: socket.socket, handler: Callable[[], asyncio.Protocol]) -> None:
    """When there is no room, the idlest connection makes way. Its client, if it is alive, tries again."""
    loop = asyncio.get_running_loop()
    room = _room()
    listener.setblocking(False)
    listener.listen(512)
    connections: list[socket.socket] = []
    while True:
        try:
            connection, _ = await loop.sock_accept(listener)
        except OSError:
            await asyncio.sleep(0.1)
            continue
        if len(connections) >= room:
            connections = [each for each in connections if each.fileno() >= 0]  # Forget the closed ones.
        if len(connections) >= room:
            idlest = max(connections, key=_idle_milliseconds)
            connections.remove(idlest)
            with suppress(OSError):
                idlest.shutdown(socket.SHUT_RDWR)  # Its handler then fails, and closes its files.
        with suppress(OSError):
            await loop.connect_accepted_socket(handler, connection)
            connections.append(connection)
