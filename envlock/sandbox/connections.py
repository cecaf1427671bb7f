"""Connecting for a confined command, to the Unix stream sockets in its own folders and to nothing else.

The kernel never carries out the command's connect(), since another thread could change the address after a check.
The supervisor connects a new socket, and puts that in the place of the command's.
"""

import errno
import fcntl
import os
import select
import socket
import struct
import threading
from contextlib import suppress
from typing import NamedTuple

# Requests of ioctl() on a seccomp listener, and what they carry.
_RECEIVE = 0xC0502100
_ANSWER = 0xC0182101
_ADD_DESCRIPTOR = 0x80182103 if os.uname().machine == "ppc64le" else 0x40182103
_CALL_LAYOUT = struct.Struct("=QI20x i4x Q i4x 24x")  # Its id, its thread, and connect()'s three arguments.
_ANSWER_LAYOUT = struct.Struct("=Q8x i4x")
_DESCRIPTOR_LAYOUT = struct.Struct("=QIiiI")
_AT_THIS_NUMBER = 1

_UNIX_FAMILY = struct.pack("H", socket.AF_UNIX)
_LONGEST_ADDRESS = 110


class _Call(NamedTuple):
    id: int
    thread: int
    descriptor: int
    address: int
    length: int


def serve(listener: int, folders: list[str]) -> None:
    """Answers until the command's last process has ended. `folders` are real paths."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll() != [(listener, select.POLLHUP)]:
        try:
            call = _Call(*_CALL_LAYOUT.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_CALL_LAYOUT.size))))
        except OSError:
            continue  # The caller has gone.
        try:
            # A server with a full queue makes its client wait, and must not hold up the others.
            threading.Thread(target=_handle, args=(listener, call, folders), daemon=True).start()
        except RuntimeError:
            _answer(listener, call, errno.EAGAIN)


def _handle(listener: int, call: _Call, folders: list[str]) -> None:
    failure = errno.ENETUNREACH
    try:
        _connect(listener, call, folders)
        failure = 0
    except OSError as error:
        failure = error.errno or failure
    finally:
        _answer(listener, call, failure)


def _answer(listener: int, call: _Call, failure: int) -> None:
    with suppress(OSError):  # The caller may have gone.
        fcntl.ioctl(listener, _ANSWER, _ANSWER_LAYOUT.pack(call.id, -failure))


def _refusal() -> OSError:
    """The same error as the filter's."""
    return OSError(errno.ENETUNREACH, "outside the sandbox")


def _connect(listener: int, call: _Call, folders: list[str]) -> None:
    path = _path(call)
    flags = _open_flags(call)
    # This holds one file, so no link or rename can change it between the check and the connection.
    held = os.open(path, os.O_PATH)
    try:
        name = f"/proc/self/fd/{held}"
        if not os.readlink(name).startswith(tuple(f"{folder}/" for folder in folders)):
            raise _refusal()
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as connection:
            connection.setblocking(not flags & os.O_NONBLOCK)
            connection.connect(name)
            request = (call.id, _AT_THIS_NUMBER, connection.fileno(), call.descriptor, flags & os.O_CLOEXEC)
            fcntl.ioctl(listener, _ADD_DESCRIPTOR, _DESCRIPTOR_LAYOUT.pack(*request))
    finally:
        os.close(held)


def _path(call: _Call) -> str:
    """The path in the call's address, spelled so that it means the same file here."""
    address = _address(call)
    name = os.fsdecode(address[len(_UNIX_FAMILY) :].partition(b"\0")[0])
    if not address.startswith(_UNIX_FAMILY) or not name:  # An abstract name starts with a zero.
        raise _refusal()
    if name.startswith("/proc/self/"):  # Programs shorten long paths in this way.
        return f"/proc/{call.thread}/{name.removeprefix('/proc/self/')}"
    return os.path.join(f"/proc/{call.thread}/cwd", name)


def _address(call: _Call) -> bytes:
    if not 0 <= call.length <= _LONGEST_ADDRESS:
        raise _refusal()
    try:
        with open(f"/proc/{call.thread}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), call.length, call.address)
    except (OSError, OverflowError):  # Some systems let no process read another, not even its child.
        raise _refusal() from None


def _open_flags(call: _Call) -> int:
    """Those of the command's socket, which the new one must have too."""
    with open(f"/proc/{call.thread}/fdinfo/{call.descriptor}", "rb") as file:
        words = file.read().split()
    return int(words[words.index(b"flags:") + 1], 8)
