"""What a project may do only with the user's consent, and the one place where that is decided."""

import os
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from envlock import inputs
from envlock.base import report
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import write_atomic
from envlock.base.settings import user_folder


class UseOfVariables(msgspec.Struct, frozen=True, tag=True):
    names: tuple[str, ...]
    address: str

    def __str__(self) -> str:
        variables = ", ".join(f"${name}" for name in self.names)
        return f"use your {variables} for {self.address}"


class OutsidePath(msgspec.Struct, frozen=True, tag=True):
    path: str
    writes: bool = False

    def __str__(self) -> str:
        return f"write to {self.path}" if self.writes else f"show its builds {self.path}"


class Push(msgspec.Struct, frozen=True, tag=True):
    address: str

    def __str__(self) -> str:
        return f"push what it builds, signed with your key, to {self.address}"


Ask = UseOfVariables | OutsidePath | Push


class Untrusted(EnvlockError):
    pass


class Trust:
    """With no project, all that is used comes from the user, and nothing needs consent."""

    def require(self, ask: Ask | None) -> None:
        pass

    def require_path(self, path: str | Path, writes: bool = False) -> None:
        pass


class ProjectTrust(Trust):
    def __init__(self, manifest: Path, refusals: Path) -> None:
        """`refusals` is a folder for noting what was refused, since some asks show only during a search."""
        self.manifest = manifest
        self._name = f"{key_of(bytes(manifest))}.json"
        self._refused = refusals / f"refused-{self._name}"
        self._for_now: set[Ask] = set()
        self._asking = threading.Lock()

    @property
    def _path(self) -> Path:
        """The user's own, where no repository and no other user of a store can write."""
        return user_folder("state") / "trust" / self._name

    def granted(self) -> set[Ask]:
        return _read(self._path)

    def refused(self) -> set[Ask]:
        return _read(self._refused)

    def grant(self, asks: set[Ask]) -> None:
        if asks - self.granted():
            write_atomic(self._path, _encoded(self.granted() | asks))
        with suppress(OSError):
            self._refused.unlink()

    def grant_for_now(self, asks: set[Ask]) -> None:
        self._for_now |= asks

    def revoke(self) -> None:
        self._path.unlink(missing_ok=True)

    def require(self, ask: Ask | None) -> None:
        if ask is None or ask in self._for_now or inputs.variable("ENVLOCK_TRUST") == "1":
            return
        with self._asking:
            if ask in self.granted():
                return
            if report.listener().confirm(f"{self.manifest} asks to {ask}. Allow that from now on?"):
                self.grant({ask})
                return
            with suppress(OSError):
                write_atomic(self._refused, _encoded(self.refused() | {ask}), durable=False)
        hint = "if you trust this project, run `envlock trust`; in CI, set ENVLOCK_TRUST=1"
        raise Untrusted(f"{self.manifest} asks to {ask}, which you have not allowed", hint)

    def require_path(self, path: str | Path, writes: bool = False) -> None:
        self.require(self.ask_for_path(path, writes))

    def ask_for_path(self, path: str | Path, writes: bool = False) -> OutsidePath | None:
        """git's own folder counts as outside: it holds tokens, and hooks that run unconfined."""
        real = Path(inputs.real_path(path))
        top, record = self._top
        inputs.include(record)
        if real.is_relative_to(top) and ".git" not in real.relative_to(top).parts:
            return None
        return OutsidePath(os.fsencode(real).decode(errors="backslashreplace"), writes)

    @cached_property
    def _top(self) -> tuple[Path, inputs.Record]:
        """The repository. One that holds the whole home is not the project's."""
        with inputs.Recording(apart=True) as record:
            root = Path(inputs.real_path(self.manifest.parent))
            home = Path(inputs.real_path(inputs.expand_user("~")))
            top = _repository_of(root) or root
        if home.is_relative_to(top):
            return root, record
        return top, record


def _repository_of(folder: Path) -> Path | None:
    for candidate in (folder, *folder.parents):
        if inputs.exists(candidate / ".git"):
            return candidate
    return None


def _read(path: Path) -> set[Ask]:
    with suppress(OSError, ValueError):
        asks: set[Ask] = msgspec.json.decode(inputs.read(path), type=set[Ask])
        return asks
    return set()


def _encoded(asks: set[Ask]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(sorted(asks, key=str))) + b"\n"
