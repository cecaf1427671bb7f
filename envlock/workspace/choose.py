"""Which environment a name stands for on this machine."""

import os

from envlock.base import host
from envlock.base.errors import EnvlockError, some
from envlock.project.model import Place, Project
from envlock.project.specs import version_key


def host_glibc() -> str:
    return os.environ.get("CONDA_OVERRIDE_GLIBC") or host.glibc()


def platform_here(project: Project, name: str) -> str | None:
    """The first of an environment's platforms that this machine is, or at least has the kind of."""
    requests = project.environments[name].requests
    own = [platform for platform, request in requests.items() if request.subdir == host.subdir()]
    fit = [p for p in own if version_key(requests[p].system.get("glibc", "")) <= version_key(host_glibc())]
    return next(iter(fit or own), None)


def choose_name(project: Project, asked: str | None) -> str:
    if asked in project.environments:
        return asked
    if asked:
        raise project.unknown(asked)
    if "default" in project.environments:
        return "default"
    cells = [cell for cell in project.environments.values() if cell.axes]
    return max(cells, key=lambda cell: (bool(platform_here(project, cell.name)), version_key(cell.axes["python"]))).name


def choose_place(project: Project, asked: str | None) -> Place:
    name = choose_name(project, asked)
    if platform := platform_here(project, name):
        return Place(name, platform)
    raise EnvlockError(
        f"{name} is for {some(project.environments[name].requests)}, and this machine is {host.subdir()}",
        f'add "{host.subdir()}" to platforms',
    )
