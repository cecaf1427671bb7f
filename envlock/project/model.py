"""A loaded project: what each of its environments asks for."""

from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.base.schema import Table
from envlock.project.builds.matrix import BuildMatrix
from envlock.project.builds.source_pins import Content, SourcePin
from envlock.project.manifest.schema import Activation, ChannelPriority, Manifest, SolveStrategy, Workspace
from envlock.project.requirements.pypi import PypiRules
from envlock.project.roles import Role, role_of
from envlock.project.tasks import Task

_USUAL_RULES = PypiRules()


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
    # These are set for the environment that builds a source package.
    backend: tuple[str, ...] = ()  # Its name, then its own paths.
    backend_asked: tuple[str, ...] = ()
    built_from: tuple[str, ...] = ()
    crates: Content = ""  # The content of a tree with the crates of its Cargo.lock.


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
