"""What an environment is made of."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.net.urls import location_url
from envlock.store import records
from envlock.store.store import Store


class Python(msgspec.Struct, frozen=True):
    minor: str
    site_packages: str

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
        return f"envs/{key_of(packages, wheels, self.seen_at, self.link_scripts, length=10)}"

    @property
    def folder(self) -> Path:
        return Path(self.root)


def kept_by_build(store: Store, wheel: Wheel) -> list[str]:
    """The result of the step that built a wheel, and all that this needs in the store."""
    if not wheel.step:
        return []
    name = f"steps/{wheel.step}"
    try:
        return [name, *records.read_record(store.path(name)).refs]
    except records.Unreadable:
        return [name]


def python_of(files: Iterable[CondaFile]) -> Python | None:
    file = next((file for file in files if file.name == "python"), None)
    if file is None:
        return None
    minor = ".".join(file.version.split(".")[:2])
    usual = f"lib/python{minor}{'t' * file.is_free_threaded}/site-packages"
    if not (site_packages := inner_path(file.site_packages or usual)):
        raise EnvlockError(f"{file.filename} puts site-packages outside its environment")
    return Python(minor, site_packages)


def env_spec(pins: Pins, root: str, built: Mapping[str, tuple[str, str]]) -> EnvSpec:
    """`built` has the step key and the content of each source package."""
    files = [file for file in pins.pypi if file.kind != "conda"]
    return EnvSpec(pins.conda, root, tuple(Wheel(f, _direct_url(f, Path(root)), *built.get(f.name, ())) for f in files))


def _direct_url(file: PypiFile, root: Path) -> str:
    """PEP 610's record of where a package came from, unless that was an index."""
    if file.kind in ("index", "links"):
        return ""
    record: dict[str, object] = {"url": location_url(file.location, root)}
    if file.kind == "git":
        record["vcs_info"] = {"vcs": "git", "commit_id": file.commit}
    elif file.is_local:
        record["dir_info"] = {"editable": file.kind == "editable"}
    else:
        record["archive_info"] = {"hashes": {"sha256": file.sha256}}
    return msgspec.json.encode(record | ({"subdirectory": file.subdirectory} if file.subdirectory else {})).decode()


# Raised when envlock adds files of its own to environments. An older one is brought up to date where it stands.
LAYOUT = 2


class Built(msgspec.Struct):
    """An environment's record: how to make it again, and what entering it needs."""

    spec: msgspec.Raw
    python: Python | None
    notices: list[str]
    layout: int = 1
    unconfined: bool = False  # Link scripts ran in it with no sandbox.
