"""What an environment is made of."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec

from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path
from envlock.context import Context
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.net.urls import location_url
from envlock.store import records
from envlock.store.store import ObjectKind, Store

# Raised when envlock adds files of its own to environments. An older one is brought up to date where it stands.
LAYOUT = 2


class Python(msgspec.Struct, frozen=True):
    minor: str  # Such as "3.12".
    site_packages: str

    @property
    def is_python2(self) -> bool:
        return self.minor < "3"

    @property
    def program(self) -> str:
        return f"bin/python{self.minor}"

    @property
    def stdlib(self) -> str:
        return self.site_packages.rpartition("/")[0]


class Wheel(msgspec.Struct, frozen=True, omit_defaults=True):
    file: PypiFile
    direct_url: str = ""
    step: str = ""  # For one built from source, the key and the content of that step.
    content: str = ""


class EnvSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    conda: tuple[CondaFile, ...]
    root: str  # Where relative channels start. It is no part of the key.
    wheels: tuple[Wheel, ...] = ()
    seen_at: str = ""  # Where a sandbox mounts it.
    link_scripts: bool = True

    @property
    def name(self) -> str:
        # Dependencies are in the key because they decide who wins a shared path.
        packages = [(file.filename, file.sha256 or file.md5, file.depends) for file in self.conda]
        wheels = [(wheel.content or wheel.file.sha256, wheel.direct_url) for wheel in self.wheels]
        return ObjectKind.ENVIRONMENT.named(key_of(packages, wheels, self.seen_at, self.link_scripts, length=10))

    @property
    def folder(self) -> Path:
        return Path(self.root)


# Making one environment can need another, since link scripts may be confined by a bubblewrap from the store.
# So `realise` hands itself down to the code that picks the sandbox.
Realise = Callable[[Context, EnvSpec], Path]


class Built(msgspec.Struct):
    """An environment's record: how to make it again, and what entering it needs."""

    spec: msgspec.Raw
    python: Python | None
    notices: list[str]
    layout: int = 1
    unconfined: bool = False  # Link scripts ran in it with no sandbox.


def read_built(prefix: Path) -> Built:
    return msgspec.json.decode(records.read_record(prefix).details, type=Built)


def kept_by_build(store: Store, wheel: Wheel) -> list[str]:
    """The result of the step that built a wheel, and all that this needs in the store."""
    if not wheel.step:
        return []
    name = ObjectKind.STEP.named(wheel.step)
    try:
        return [name, *records.read_record(store.path(name)).refs]
    except records.Unreadable:
        return [name]


def python_of(files: Iterable[CondaFile]) -> Python | None:
    file = next((file for file in files if file.name == "python"), None)
    if file is None:
        return None
    minor = file.minor_version
    suffix = "t" if file.is_free_threaded else ""
    site_packages = inner_path(file.site_packages or f"lib/python{minor}{suffix}/site-packages")
    if not site_packages:
        raise EnvlockError(f"{file.filename} puts site-packages outside its environment")
    return Python(minor, site_packages)


def env_spec(pins: Pins, root: str, built: Mapping[str, tuple[str, str]]) -> EnvSpec:
    """`built` has the step key and the content of each source package."""
    wheels = []
    for file in pins.pypi:
        if file.kind == "conda":  # A conda package provides it.
            continue
        step, content = built.get(file.name, ("", ""))
        wheels.append(Wheel(file, _direct_url(file, Path(root)), step, content))
    return EnvSpec(pins.conda, root, tuple(wheels))


def _direct_url(file: PypiFile, root: Path) -> str:
    """PEP 610's record of where a package came from, unless that was an index."""
    if file.is_from_index:
        return ""
    record: dict[str, object] = {"url": location_url(file.location, root)}
    if file.kind == "git":
        record["vcs_info"] = {"vcs": "git", "commit_id": file.commit}
    elif file.is_local:
        record["dir_info"] = {"editable": file.kind == "editable"}
    else:
        record["archive_info"] = {"hashes": {"sha256": file.sha256}}
    if file.subdirectory:
        record["subdirectory"] = file.subdirectory
    return msgspec.json.encode(record).decode()
