"""The manifest's tables, as they are written."""

from typing import Any, Literal

from msgspec import field

from envlock.base.schema import Table
from envlock.base.settings import ManifestCache
from envlock.project.manifest.build_schema import OutputTable, SourceTable, Toolchain
from envlock.project.manifest.dependency_schema import CondaSpec, PypiSpec, PypiValue

ChannelPriority = Literal["strict", "disabled"]
SolveStrategy = Literal["highest", "lowest", "lowest-direct"]

PrereleaseMode = Literal["disallow", "allow", "if-necessary", "explicit", "if-necessary-or-explicit"]

# Keys of pixi's that would change the result and that envlock cannot honour.
UNSUPPORTED = {
    "dev": "list that package's dependencies under [dependencies]",
    "s3-options": "serve the channel over HTTP or from a folder",
    "exclude-newer": "set one date, as exclude-newer under [workspace]",
    "pypi-exclude-newer": "set one date, as exclude-newer under [workspace]",
    **dict.fromkeys(("url", "path", "git"), "a conda package comes from a channel; a folder can be one"),
    **dict.fromkeys(("extras", "flags", "when", "license", "file-name"), "use version and build"),
    "skip-wheel-filename-check": "use wheels whose names match their metadata",
}


class FindLinks(Table, frozen=True):
    path: str | None = None
    url: str | None = None


class PypiOptions(Table, frozen=True):
    index_url: str | None = None
    extra_index_urls: list[str] = []
    no_index: bool = False
    find_links: list[str | FindLinks] = []
    index_strategy: Literal["first-index", "unsafe-first-match", "unsafe-best-match"] | None = None
    no_build: bool | list[str] = False
    no_binary: bool | list[str] = False
    no_build_isolation: bool | list[str] = False
    dependency_overrides: dict[str, str | PypiSpec] = {}
    constraints: list[str] = []
    prerelease_mode: PrereleaseMode | None = None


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


class TaskArgument(Table, frozen=True):
    arg: str
    default: str | None = None
    choices: list[str] = []


class TaskDependency(Table, frozen=True):
    task: str
    args: list[str | dict[str, str]] = []
    environment: str | None = None


class TaskTable(Table, frozen=True):
    cmd: str | list[str] = ""
    args: list[str | TaskArgument] = []
    depends_on: str | list[str | TaskDependency] = []
    older_depends_on: str | list[str | TaskDependency] = field(default_factory=list, name="depends_on")
    cwd: str | None = None
    env: dict[str, str] = {}
    inputs: list[str] = []
    outputs: list[str] = []
    description: str | None = None
    clean_env: bool = False
    default_environment: str | None = None


TaskValue = str | list[str | TaskDependency] | TaskTable


class Target(Table, frozen=True):
    """What can differ by platform."""

    dependencies: dict[str, str | CondaSpec] = {}
    host_dependencies: dict[str, str | CondaSpec] = {}
    build_dependencies: dict[str, str | CondaSpec] = {}
    constraints: dict[str, str | CondaSpec] = {}
    pypi_dependencies: dict[str, PypiValue] = {}
    tasks: dict[str, TaskValue] = {}
    activation: Activation = Activation()

    def conda_dependencies(self) -> list[dict[str, str | CondaSpec]]:
        """The tables of what is required, the one that wins last."""
        return [self.dependencies, self.host_dependencies, self.build_dependencies]

    def pypi_specs(self) -> list[tuple[str, str | PypiSpec]]:
        specs: list[tuple[str, str | PypiSpec]] = []
        for name, value in self.pypi_dependencies.items():
            if isinstance(value, list):
                specs += [(name, spec) for spec in value]
            else:
                specs.append((name, value))
        return specs


class Gpu(Table, frozen=True):
    cuda_archs: list[str | int] = []
    rocm_archs: list[str] = []


class Shared(Target, frozen=True):
    """What a feature and the manifest's top level both hold."""

    target: dict[str, Target] = {}
    gpu: Gpu = Gpu()
    pypi_options: PypiOptions = PypiOptions()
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


class StepTable(Feature, frozen=True, kw_only=True):
    script: str
    check: str = ""
    gpu_check: str = ""
    for_each: list[str] = []
    needs: list[str] = []
    sources: list[str] = []
    toolchains: list[str] = []
    environments: list[str] = []
    env: dict[str, str] = {}
    host: bool = False
    cross: bool = True


class Workspace(Table, frozen=True):
    channels: list[str | Channel]
    platforms: list[str | Platform]
    channel_priority: ChannelPriority | None = None
    solve_strategy: SolveStrategy | None = None
    exclude_newer: Any = None
    pypi_options: PypiOptions = PypiOptions()
    conda_pypi_map: Any = None
    build_variants: Any = None
    build_variants_files: Any = None
    lockfile: str = "envlock.lock"
    forbidden_means_missing: list[str] = []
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


class Exclusion(Table, frozen=True):
    python: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    rocm: str | None = None
    cpu: bool = False


class Matrix(Table, frozen=True):
    python: list[str] | None = None
    cuda: list[str] | None = None
    cudnn: list[str] | None = None
    rocm: list[str] | None = None
    cpu: bool = False
    exclude: list[Exclusion] = []
    build: dict[str, list[str]] = {}


class Manifest(Shared, frozen=True):
    workspace: Workspace | None = None
    project: Workspace | None = None  # pixi's older name for [workspace].
    matrix: Matrix | None = None
    pypi_names: dict[str, str] = {}
    feature: dict[str, Feature] = {}
    environments: dict[str, list[str] | Environment] = {}
    sources: dict[str, SourceTable] = {}
    toolchains: dict[str, Toolchain] = {}
    steps: dict[str, StepTable] = {}
    outputs: dict[str, OutputTable] = {}
    caches: dict[str, ManifestCache] = {}
    package: Any = None
    tool: dict[str, Any] = {}
