"""What a manifest and its lock say, without resolving or installing."""

import msgspec

from envlock.base import report
from envlock.base.errors import EnvlockError, some
from envlock.lockfile.model import Lock
from envlock.project.model import LockTarget
from envlock.project.tasks import Parameter, Task
from envlock.workspace.select_environment import platform_here, select_name
from envlock.workspace.workspace import Workspace


class Package(msgspec.Struct):
    name: str
    version: str
    build: str | None
    kind: str
    sha256: str | None
    source: str


class CellPins(msgspec.Struct):
    name: str
    platform: str
    python: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    rocm: str | None = None


class TaskSummary(msgspec.Struct):
    name: str
    arguments: str
    does: str
    environments: list[str]


def target_for(workspace: Workspace, environment: str | None, platform: str | None) -> LockTarget:
    """As for entering, but any platform will do."""
    project = workspace.project
    name = select_name(project, environment)
    if name not in (environment, "default"):
        report.note(f"using {name}")
    platforms = project.environments[name].requests
    if platform and platform not in platforms:
        raise EnvlockError(f"{name} is not for {platform}", f"it is for {some(platforms)}")
    return LockTarget(name, platform or platform_here(project, name) or next(iter(platforms)))


def packages(workspace: Workspace, environment: str | None = None, platform: str | None = None) -> list[Package]:
    target = target_for(workspace, environment, platform)
    pins = workspace.pins(target)
    if pins.request != workspace.project.requests()[target]:
        report.warn("the manifest has changed since this was locked; run `envlock lock`")
    rows = [Package(file.name, file.version, file.build, "conda", file.sha256, file.channel) for file in pins.conda]
    for file in pins.pypi:
        if file.kind != "conda":
            rows.append(Package(file.name, file.version, None, "pypi", file.sha256, file.location))
    return sorted(rows, key=lambda row: row.name)


def cells(workspace: Workspace) -> list[CellPins]:
    lock = Lock() if workspace.lock_text is None else workspace.read_lock()
    rows = []
    for environment in workspace.project.environments.values():
        for platform in environment.requests:
            rows.append(_cell_pins(lock, LockTarget(environment.name, platform)))
    return rows


def _cell_pins(lock: Lock, target: LockTarget) -> CellPins:
    if target not in lock.targets:
        return CellPins(target.environment, target.platform)
    versions = {file.name: file.version for file in lock.targets[target].conda}
    return CellPins(
        target.environment,
        target.platform,
        python=versions.get("python"),
        cuda=versions.get("cudatoolkit") or versions.get("cuda-version"),
        cudnn=versions.get("cudnn"),
        rocm=versions.get("hip-runtime-amd"),
    )


def tasks(workspace: Workspace) -> list[TaskSummary]:
    """A task that reads the same in several environments is listed once."""
    summaries: dict[tuple[str, ...], TaskSummary] = {}
    for environment, own in workspace.project.tasks().items():
        for name, task in own.items():
            if name.startswith("_"):  # As in pixi, such a name hides a task.
                continue
            new = _summary(name, task)
            summary = summaries.setdefault((new.name, new.arguments, new.does), new)
            summary.environments.append(environment)
    return [summaries[key] for key in sorted(summaries)]


def _summary(name: str, task: Task) -> TaskSummary:
    arguments = " ".join(_parameter_text(parameter) for parameter in task["parameters"])
    needed = ", ".join(dependency["task"] for dependency in task["depends_on"])
    return TaskSummary(name, arguments, task["description"] or task["command"] or needed, environments=[])


def _parameter_text(parameter: Parameter) -> str:
    text = parameter["name"]
    if parameter["default"] is not None:
        text += f"={parameter['default']}"
    if parameter["choices"]:
        text += f"({'|'.join(parameter['choices'])})"
    return text
