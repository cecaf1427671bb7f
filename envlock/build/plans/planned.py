"""An output at one point of the matrix, and what all kinds of output are planned with."""

import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from envlock.build.outputs.pack_inputs import Output
from envlock.build.scope import BuildScope
from envlock.build.steps.checks import WheelCheck
from envlock.build.steps.pack import PackStep
from envlock.build.steps.step import BuildEnvironment
from envlock.inputs.globs import alternatives
from envlock.project.manifest.build_schema import OutputTable, WheelTestTable
from envlock.project.matrix import Axes, part
from envlock.project.model import LockTarget, Project
from envlock.project.platforms import SUBDIRS
from envlock.sources.paths import read_for_build

AnyCheck = TypeVar("AnyCheck", bound=WheelCheck)


class PlannedOutput(NamedTuple):
    packing: PackStep
    checks: list[WheelCheck]
    cells: list[Axes]  # Those that it serves.
    may_serve_others: Callable[[], bool] = bool  # Whether its wheel is likely to suit later Pythons too.


def packed_as(scope: BuildScope, table: OutputTable, axes: Axes, own_words: list[str]) -> Output:
    """`own_words` stand for the values of [matrix.build]."""
    context, root = scope.context, scope.project.root
    licences = {os.path.basename(path): read_for_build(context, root / path) for path in table.license_files}
    readme = read_for_build(context, root / table.readme).decode("utf-8-sig", "replace") if table.readme else ""
    suffix = ".".join(filter(None, [_gpu_suffix(scope.project, axes), *own_words]))
    return Output(replace(table, test=None), axes, suffix, licences, readme)


def _gpu_suffix(project: Project, axes: Axes) -> str:
    """It tells the project's GPU stacks apart, so there is none where there is one stack."""
    cells = [environment.axes for environment in project.environments.values() if environment.axes]
    stacks = {tuple(without_python(cell).items()) for cell in cells}
    if len(stacks) <= 1:
        return ""
    stack = without_python(axes)
    if len({cell["cudnn"] for cell in cells if "cudnn" in cell}) <= 1:
        stack.pop("cudnn", None)
    words = [part(axis, value) for axis, value in stack.items()]
    return ".".join(f"rocm{axes['rocm']}" if word.startswith("rocm") else word for word in words)


def without_python(axes: Axes) -> Axes:
    return {axis: value for axis, value in axes.items() if axis != "python"}


def emulated(
    scope: BuildScope, check: AnyCheck, target: LockTarget, cross: BuildEnvironment, own: str = ""
) -> AnyCheck:
    """A check in another platform's environment. `cross` built the wheel, and has that platform's C library."""
    sources = [file.name for file in scope.lock.pins(target).to_build() if file.name != own]
    obstacle = f"it needs {sources[0]}, which only such a machine can build" if sources else ""
    return replace(check, environment=replace(cross, target=scope.foreign_environment(target)), obstacle=obstacle)


def unless_skipped(check: AnyCheck, test: WheelTestTable) -> AnyCheck:
    """A pattern matches a cell's name, or cibuildwheel's name for its build."""
    request = check.environment.result_pins.request
    python = part("python", request.axes["python"]).replace("py", "cp") if "python" in request.axes else ""
    names = (check.cell, f"{python}-manylinux_{SUBDIRS.get(request.subdir)}")
    patterns = [plain for pattern in test.skip for plain in alternatives(pattern)]
    is_skipped = any(fnmatchcase(name, pattern) for pattern in patterns for name in names)
    return replace(check, obstacle="it is skipped there") if is_skipped else check
