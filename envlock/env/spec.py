"""What an environment is made of."""

from pathlib import Path

import msgspec

from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path
from envlock.lockfile.model import CondaFile


class Python(msgspec.Struct, frozen=True):
    minor: str
    site_packages: str

    @property
    def program(self) -> str:
        return f"bin/python{self.minor}"

    @property
    def stdlib(self) -> str:
        return self.site_packages.rpartition("/")[0]


class EnvSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    conda: tuple[CondaFile, ...]
    root: str  # Where relative channels start. It is no part of the key.

    @property
    def name(self) -> str:
        # Dependencies are in the key because they decide who wins a shared path.
        packages = [(file.filename, file.sha256 or file.md5, file.depends) for file in self.conda]
        return f"envs/{key_of(packages, length=10)}"

    @property
    def folder(self) -> Path:
        return Path(self.root)

    def python(self) -> Python | None:
        file = next((file for file in self.conda if file.name == "python"), None)
        if file is None:
            return None
        minor = ".".join(file.version.split(".")[:2])
        usual = f"lib/python{minor}{'t' if file.build.endswith('t') and '_cp3' in file.build else ''}/site-packages"
        if not (site_packages := inner_path(file.site_packages or usual)):
            raise EnvlockError(f"{file.filename} puts site-packages outside its environment")
        return Python(minor, site_packages)


class Built(msgspec.Struct):
    """An environment's record: how to make it again, and what entering it needs."""

    spec: msgspec.Raw
    python: Python | None
    notices: list[str]
