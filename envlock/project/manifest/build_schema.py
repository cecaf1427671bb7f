"""The manifest's tables for sources, toolchains and outputs."""

from typing import Annotated, Literal

import msgspec

from envlock.base.schema import Table
from envlock.project.manifest.dependency_schema import BuildKeys, CondaSpec, PypiValue

Hex64 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-fA-F]{64}\Z")]
Hex128 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-fA-F]{128}\Z")]


class Patch(Table, frozen=True):
    file: str
    strip: int = 1


class SourceTable(Table, frozen=True):
    url: str | list[str] | None = None
    pypi: str | None = None
    manual: bool | str = False
    hint: str = ""
    sha256: Hex64 | None = None
    sha3_512: Hex128 | None = None
    rename: str | None = None
    extract: bool | None = None
    git: str | None = None
    tag: str | None = None
    branch: str | None = None
    rev: str | None = None
    submodules: bool | dict[str, str] = True
    lfs: bool = True
    path: str | None = None
    overlay: str | dict[str, str] = {}
    patches: list[str | Patch] = []

    @property
    def urls(self) -> list[str]:
        if isinstance(self.url, str):
            return [self.url]
        return self.url or []

    @property
    def ref(self) -> str:
        if self.tag:
            return f"refs/tags/{self.tag}"
        if self.branch:
            return f"refs/heads/{self.branch}"
        return self.rev or ""

    @property
    def named_submodules(self) -> dict[str, str]:
        """By path: another source's name, or an address."""
        return self.submodules if isinstance(self.submodules, dict) else {}

    @property
    def hashes(self) -> dict[str, str]:
        given = {"sha256": self.sha256, "sha3_512": self.sha3_512}
        return {name: value.lower() for name, value in given.items() if value}


class Toolchain(Table, frozen=True):
    path: str


class WheelTestTable(Table, frozen=True):
    script: str
    dependencies: dict[str, str | CondaSpec] = {}
    pypi_dependencies: dict[str, PypiValue] = {}
    extras: list[str] = []
    groups: list[str] = []
    sources: list[str] = []
    env: dict[str, str] = {}
    gpu: bool = False
    skip: list[str] = []


class OutputTable(BuildKeys, frozen=True):
    kind: Literal["wheel", "sdist", "conda", "files"]
    project: str | None = None
    test: WheelTestTable | None = None
    name: str | None = None
    version: str | None = None
    steps: list[str] = []
    single: bool = False
    root: str = ""
    include: list[str] = []
    exclude: list[str] = []
    dependencies: list[str] | dict[str, str] = []
    no_bundle: list[str] = []
    imports: list[str] | None = None
    scripts: dict[str, str] = {}
    description: str | None = None
    readme: str | None = None
    requires_python: str | None = None
    homepage: str | None = None
    license: str | None = None
    license_files: list[str] = []
    build_number: int = 0
    private: bool = False

    def requirements(self) -> list[str]:
        if isinstance(self.dependencies, list):
            return self.dependencies
        return [name if bound == "*" else f"{name} {bound}" for name, bound in self.dependencies.items()]
