"""Which environment a name stands for on this machine."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from envlock import inputs
from envlock.base import host
from envlock.base.errors import EnvlockError, some
from envlock.base.versions import version_key
from envlock.project.matrix import part
from envlock.project.model import Environment, LockTarget, Project, Request
from envlock.project.tasks import homes

if TYPE_CHECKING:
    from envlock.gpu.detect import Gpus


def _gpus() -> "Gpus":
    from envlock.gpu.detect import detect  # For subprocess.

    return detect()


def host_glibc() -> str:
    return inputs.variable("CONDA_OVERRIDE_GLIBC") or host.glibc()


def platform_here(project: Project, name: str) -> str | None:
    """Of an environment's platforms for this machine's subdir, the first whose glibc and CUDA it has."""
    requests = project.environments[name].requests
    fit = [platform for platform, request in requests.items() if request.subdir == host.subdir()]
    fit = _those_that_fit(fit, requests, "glibc", host_glibc)
    if len(fit) > 1:
        fit = _those_that_fit(fit, requests, "cuda", lambda: _gpus().cuda or "")
    return next(iter(fit), None)


def _those_that_fit(
    platforms: list[str], requests: dict[str, Request], need: str, here: Callable[[], str]
) -> list[str]:
    """The platforms that ask for no more of `need` than is `here`. If there is none, all of them."""
    fit = [name for name in platforms if version_key(requests[name].system.get(need, "")) <= version_key(here())]
    return fit or platforms


def gpu_obstacle(environment: Environment) -> str:
    if not environment.axes.keys() & {"cuda", "rocm"}:
        return ""
    return _gpus().obstacle(environment.axes)


def select_name(project: Project, asked: str | None) -> str:
    """An exact name, or else the newest matching cell that this machine can run, or else the newest."""
    if (asked or "default") in project.environments:
        return asked or "default"
    parts = set(asked.split("-")) if asked else set()
    cells = [cell for cell in project.environments.values() if cell.axes and parts <= _words_for(cell)]
    if not cells:
        raise project.unknown(asked or "default")

    def merit(cell: Environment) -> tuple[object, ...]:
        versions = (version_key(cell.axes.get(axis, "")) for axis in ("python", "cuda", "cudnn", "rocm"))
        has_gil = not cell.axes.get("python", "").endswith("t")
        return bool(platform_here(project, cell.name)), not gpu_obstacle(cell), has_gil, *versions

    return max(cells, key=merit).name


def _words_for(cell: Environment) -> set[str]:
    """Such as "cuda" and "cu124"."""
    return {*cell.axes, *(part(axis, value) for axis, value in cell.axes.items())}


def select_target(project: Project, asked: str | None) -> LockTarget:
    name = select_name(project, asked)
    if platform := platform_here(project, name):
        return LockTarget(name, platform)
    raise EnvlockError(
        f"{name} is for {some(project.environments[name].requests)}, and this machine is {host.subdir()}",
        f'add "{host.subdir()}" to platforms',
    )


def home_of_task(project: Project, task: str) -> str | None:
    """The environment to run a task in, if the usual one will not do."""
    names = homes(project.tasks()).get(task, [])
    if not names or select_name(project, None) in names:
        return None
    if len(names) > 1:
        raise EnvlockError(f"the task {task} is in {some(names)}", "pick one with -e, or use --all")
    return names[0]
