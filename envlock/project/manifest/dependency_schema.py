"""The manifest's entries for one dependency."""

from typing import Any

from envlock.base.schema import Table


class CondaSpec(Table, frozen=True):
    version: str = "*"
    build: str | None = None
    build_number: str | int | None = None
    channel: str | None = None
    subdir: str | None = None
    md5: str | None = None
    sha256: str | None = None
    output: str | None = None


class BuildKeys(Table, frozen=True, kw_only=True):
    """How a Python project is built, whether as an output or as a dependency."""

    config_settings: dict[str, Any] = {}
    env: dict[str, str] = {}
    build_dependencies: dict[str, str | CondaSpec] = {}
    compiler: str = ""
    sources: list[str] = []
    files: list[str] = []
    environments: list[str] = []
    host: bool = False


class PypiSpec(BuildKeys, frozen=True):
    version: str = "*"
    extras: list[str] = []
    env_markers: str | None = None
    index: str | None = None
    path: str | None = None
    editable: bool = False
    url: str | None = None
    git: str | None = None
    branch: str | None = None
    tag: str | None = None
    rev: str | None = None
    lfs: bool = True
    subdirectory: str | None = None
    output: str | None = None


PypiValue = str | PypiSpec | list[str | PypiSpec]  # A list is for entries that differ by marker.
