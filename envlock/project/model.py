"""A loaded project: what each of its environments asks for."""

from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.base.schema import Table
from envlock.base.versions import version_key
from envlock.project.builds.matrix import BuildMatrix
from envlock.project.builds.projects import ProjectOutput
from envlock.project.builds.source_pins import Content, SourcePin
from envlock.project.manifest.build_schema import OutputTable
from envlock.project.manifest.schema import Activation, ChannelPriority, Manifest, SolveStrategy, Workspace
from envlock.project.requirements.pypi import PypiRules
from envlock.project.roles import Role, role_of
from envlock.project.tasks import Task

_USUAL_RULES = PypiRules()
_TOOLS_GLIBC = "2.17"


class Request(Table, frozen=True):
    """All that decides one environment's pins on one platform. The lock keeps a copy."""

    subdir: str
    axes: dict[str, str] = {}
    channels: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # Required only if a channel has the name.
    constraints: tuple[str, ...] = ()
    system: dict[str, str] = {}
    channel_priority: ChannelPriority = "strict"
    solve_strategy: SolveStrategy = "highest"
    exclude_newer: str | None = None
    solve_group: str | None = None
    pypi: tuple[str, ...] = ()
    pypi_rules: PypiRules = _USUAL_RULES
    beside: str | None = None  # The cell whose pins it follows.
    under_test: str = ""  # A project that is installed from its built wheel, and so has no build of its own here.
    # These are set for the environment that builds a source package.
    backend: tuple[str, ...] = ()  # Its name, then its own paths.
    backend_asked: tuple[str, ...] = ()
    built_from: tuple[str, ...] = ()
    crates: Content = ""  # The content of a tree with the crates of its Cargo.lock.

    @property
    def solved_system(self) -> dict[str, str]:
        """A build's tools run on the builder, so a target that is older than any of them does not hold them back."""
        is_for_builds = "bash" in self.optional
        if is_for_builds and version_key(self.system.get("glibc", _TOOLS_GLIBC)) < version_key(_TOOLS_GLIBC):
            return self.system | {"glibc": _TOOLS_GLIBC}
        return self.system


class LockTarget(msgspec.Struct, frozen=True, order=True):
    """An environment on a platform."""

    environment: str
    platform: str

    @property
    def role(self) -> Role:
        return role_of(self.environment)

    def __str__(self) -> str:
        return f"{self.environment} ({self.platform})"


class Environment(msgspec.Struct, frozen=True):
    name: str
    axes: dict[str, str]
    requests: dict[str, Request]
    activations: dict[str, Activation]
    variables: dict[str, str]  # What its GPU stack tells build tools.
    outputs: list[str]  # The project's own, which are built and not locked.
    tasks: dict[str, dict[str, Task]]  # By platform.

    def tasks_on_any_platform(self) -> dict[str, Task]:
        merged: dict[str, Task] = {}
        for tasks in self.tasks.values():
            merged |= tasks
        return merged


class Project(msgspec.Struct, frozen=True):
    path: Path
    text: str
    manifest: Manifest
    workspace: Workspace
    environments: dict[str, Environment]
    secret_urls: list[str]
    tooling: dict[str, Environment]  # Those that builds need.
    builds: BuildMatrix | None
    projects: dict[str, ProjectOutput]  # The outputs that a backend builds.
    sources: dict[str, SourcePin]
    is_pixis: bool

    @property
    def root(self) -> Path:
        return self.path.parent

    @property
    def name(self) -> str:
        return self.workspace.name or self.root.name

    @property
    def lock_path(self) -> Path:
        return self.root / self.workspace.lockfile

    @property
    def outputs(self) -> dict[str, OutputTable]:
        return self.manifest.outputs | {name: project.table for name, project in self.projects.items()}

    def requests(self) -> dict[LockTarget, Request]:
        return {
            LockTarget(name, platform): request
            for name, environment in (self.environments | self.tooling).items()
            for platform, request in environment.requests.items()
        }

    def tasks(self) -> dict[str, dict[str, Task]]:
        """By environment, for any platform."""
        return {name: environment.tasks_on_any_platform() for name, environment in self.environments.items()}

    def unknown(self, name: str) -> EnvlockError:
        known = f"it has {some(self.environments, 12)}; a feature or group needs an entry under [environments]"
        hint = did_you_mean(name, self.environments, known)
        return EnvlockError(f"{self.path.name} has no environment named {name}", hint)
