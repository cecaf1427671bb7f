"""The manifest's tables, as they are written."""

from typing import Any, Literal

from envlock.base.schema import Table

ChannelPriority = Literal["strict", "disabled"]
SolveStrategy = Literal["highest", "lowest", "lowest-direct"]

# Keys of pixi's that would change the result and that envlock cannot honour.
UNSUPPORTED = {
    "package": "envlock does not use pixi's build backends; describe the build with [steps] and [outputs]",
    "dev": "list that package's dependencies under [dependencies]",
    "build-variants": "use [matrix]",
    "build-variants-files": "use [matrix]",
    "s3-options": "serve the channel over HTTP or from a folder",
    "exclude-newer": "set one date, as exclude-newer under [workspace]",
    "pypi-exclude-newer": "set one date, as exclude-newer under [workspace]",
    **dict.fromkeys(("url", "path", "git"), "a conda package comes from a channel; a folder can be one"),
    **dict.fromkeys(("extras", "flags", "when", "license", "file-name"), "use version and build"),
    **dict.fromkeys(("pypi-dependencies", "pypi-options", "conda-pypi-map"), "use conda packages"),
    "tasks": "run the command with `envlock run`",
}


class CondaSpec(Table, frozen=True):
    version: str = "*"
    build: str | None = None
    build_number: str | int | None = None
    channel: str | None = None
    subdir: str | None = None
    md5: str | None = None
    sha256: str | None = None


class Channel(Table, frozen=True):
    channel: str
    priority: int = 0


class Libc(Table, frozen=True):
    version: str
    family: Literal["glibc"] = "glibc"


class SystemRequirements(Table, frozen=True):
    linux: str | None = None
    libc: str | Libc | None = None
    macos: str | None = None
    cuda: str | None = None
    archspec: str | None = None
    unix: bool | str | None = None


class Platform(Table, frozen=True):
    name: str | None = None
    platform: str | None = None
    linux: str | None = None
    glibc: str | None = None
    macos: str | None = None
    osx: str | None = None
    windows: str | None = None
    cuda: str | None = None
    archspec: str | None = None


class Activation(Table, frozen=True):
    scripts: list[str] = []
    env: dict[str, str] = {}


class Target(Table, frozen=True):
    """What can differ by platform."""

    dependencies: dict[str, str | CondaSpec] = {}
    host_dependencies: dict[str, str | CondaSpec] = {}
    build_dependencies: dict[str, str | CondaSpec] = {}
    constraints: dict[str, str | CondaSpec] = {}
    activation: Activation = Activation()


class Shared(Target, frozen=True):
    """What a feature and the manifest's top level both hold."""

    target: dict[str, Target] = {}
    system_requirements: SystemRequirements = SystemRequirements()


class Feature(Shared, frozen=True):
    channels: list[str | Channel] = []
    platforms: list[str | Platform] | None = None
    channel_priority: ChannelPriority | None = None
    solve_strategy: SolveStrategy | None = None


class Environment(Feature, frozen=True):
    features: list[str] = []
    solve_group: str | None = None
    no_default_feature: bool = False


class Workspace(Table, frozen=True):
    channels: list[str | Channel]
    platforms: list[str | Platform]
    channel_priority: ChannelPriority | None = None
    solve_strategy: SolveStrategy | None = None
    exclude_newer: Any = None
    lockfile: str = "envlock.lock"
    name: str | None = None
    version: str | None = None
    description: str | None = None
    authors: list[str] = []
    license: str | None = None
    license_file: str | None = None
    readme: str | None = None
    homepage: str | None = None
    repository: str | None = None
    documentation: str | None = None
    requires_pixi: str | None = None
    preview: list[str] | bool = False


class Matrix(Table, frozen=True):
    python: list[str] | None = None


class Manifest(Shared, frozen=True):
    workspace: Workspace | None = None
    project: Workspace | None = None  # pixi's older name for [workspace].
    matrix: Matrix | None = None
    feature: dict[str, Feature] = {}
    environments: dict[str, list[str] | Environment] = {}
    tool: dict[str, Any] = {}
