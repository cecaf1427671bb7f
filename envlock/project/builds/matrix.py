"""Expanding steps and outputs over the matrix."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod
from typing import NamedTuple

import msgspec

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.versions import version_key
from envlock.project.manifest.build_schema import SourceTable
from envlock.project.manifest.schema import Manifest, StepTable
from envlock.project.matrix import Axes, Cell, cell_name, names_cudnn
from envlock.project.roles import Role, environment_name

MAX_RUNS = 10_000
_STACK = ("cuda", "cudnn", "rocm", "cpu")
_RESERVED = ("out", "needs", "path", "home", "python", "gpu", "toolchains", "prefix", *_STACK)


class Run(msgspec.Struct, frozen=True):
    """A step or an output at one point of the matrix."""

    name: str
    cell: str  # "" if it runs once.
    axes: Axes
    own: Axes  # The user's own axes, which pin nothing.
    environment: str  # "" for an output, which is packed with none.


class Point(NamedTuple):
    """A cell, with one value of each axis of [matrix.build]."""

    axes: Axes
    own: Axes


class OutputRun(NamedTuple):
    run: Run
    parts: list[Run]  # The runs of steps that go into it.
    cells: list[Axes]  # Those that it serves.


def has_gpu(axes: Collection[str]) -> bool:
    return "cuda" in axes or "rocm" in axes


class BuildMatrix:
    def __init__(self, manifest: Manifest, cells: list[Cell]) -> None:
        self._manifest = manifest
        self._cells = [cell.axes for cell in cells] or [{}]
        self._own = manifest.matrix.build if manifest.matrix else {}
        self._with_cudnn = names_cudnn(manifest.matrix) if manifest.matrix else False
        self.varies: dict[str, set[str]] = {}  # The axes of each step: its own, and those of the steps that it needs.
        self._check_own_axes()
        for name in _in_order(manifest.steps):
            self.varies[name] = self._declared(name) | self._axes_of(manifest.steps[name].needs)
        self.steps = {name: self._step_runs(name) for name in self.varies}

    @cached_property
    def wheel_steps(self) -> set[str]:
        """Those whose files or libraries can end up in a wheel."""
        names = [step for table in self._manifest.outputs.values() if table.kind == "wheel" for step in table.steps]
        for name in names:  # It grows as it is walked.
            names += [need for need in self._manifest.steps[name].needs if need not in names]
        return set(names)

    def _check_own_axes(self) -> None:
        if prod(map(len, self._own.values())) * len(self._cells) > MAX_RUNS:
            raise EnvlockError(f"matrix.build: it gives more than the limit of {MAX_RUNS:,} runs of a step")
        for axis, values in self._own.items():
            if axis.lower() in _RESERVED or not re.fullmatch(r"[A-Za-z][\w-]*", axis, re.ASCII):
                raise EnvlockError(f"matrix.build.{axis}: an axis cannot have this name", "it becomes a variable")
            if not values or len({_word(value) for value in values}) < len(values):
                raise EnvlockError(f"matrix.build.{axis}: it needs values that differ in their letters or digits")

    def _known_axes(self) -> set[str]:
        known = set(self._own)
        for axes in self._cells:
            known.update(axes)
        if known.intersection(_STACK):
            known.add("gpu")
        return known - {"cpu"}

    def _declared(self, name: str) -> set[str]:
        known = self._known_axes()
        declared = set()
        for axis in self._manifest.steps[name].for_each:
            if axis not in known:
                hint = did_you_mean(axis, known, "add it under [matrix] or [matrix.build]")
                raise EnvlockError(f"steps.{name}.for-each: the matrix has no axis named {axis}", hint)
            declared.add(axis)
        if "cudnn" in declared:
            declared.add("cuda")
        return declared

    def _axes_of(self, steps: Iterable[str]) -> set[str]:
        """Those that any of these steps varies over."""
        return {axis for step in steps for axis in self.varies[step]}

    def points(self) -> list[Point]:
        owns = [dict(zip(self._own, values, strict=True)) for values in product(*self._own.values())]
        return [Point(axes, own) for axes in self._cells for own in owns]

    def run_at(self, role: Role | None, name: str, varies: set[str], axes: Axes, own: Axes) -> Run:
        """The run for a point, which keeps only the axes that it varies over."""
        if "gpu" in varies:
            varies = varies.union(_STACK)
        axes = {axis: value for axis, value in axes.items() if axis in varies}
        own = {axis: value for axis, value in own.items() if axis in varies}
        base = cell_name(axes, self._with_cudnn)
        words = [base, *(_own_part(axis, value) for axis, value in own.items())]
        cell = "-".join(word for word in words if word)
        environment = environment_name(role, name, base) if role else ""
        return Run(name, cell, axes, own, environment)

    def step_at(self, name: str, axes: Axes, own: Axes) -> Run | None:
        """The one run of a step that matches a point. A step over cuda has none at a CPU cell."""
        varies = self.varies[name]
        if any(axis in varies and axis not in axes for axis in ("cuda", "rocm")):
            return None
        return self.run_at(Role.STEP, name, varies, axes, own)

    def _step_runs(self, name: str) -> dict[str, Run]:
        runs = {}
        for point in self.points():
            run = self.step_at(name, point.axes, point.own)
            if run:
                runs[run.cell] = run
        if not runs:
            raise EnvlockError(f"steps.{name}: it varies over both cuda and rocm, and no cell has both", 'use "gpu"')
        return runs

    def output_at(self, name: str, axes: Axes, own: Axes) -> tuple[Run, list[Run]] | None:
        """An output's run for a point, with the runs of its steps."""
        table = self._manifest.outputs[name]
        step_runs = [self.step_at(step, axes, own) for step in table.steps]
        parts = [run for run in step_runs if run]
        if not parts:
            return None
        varies = self._axes_of(run.name for run in parts)
        if table.single:
            varies.discard("python")
        # Beside its runs for GPUs, the one without them is named for the CPU.
        if has_gpu(self._axes_of(table.steps)) and not has_gpu(axes):
            varies.add("gpu")
        return self.run_at(None, name, varies, axes, own), parts

    def outputs(self, name: str) -> list[OutputRun]:
        by_cell: dict[str, OutputRun] = {}
        for point in self.points():
            answer = self.output_at(name, point.axes, point.own)
            if answer is None:
                continue
            run, parts = answer
            output = by_cell.setdefault(run.cell, OutputRun(run, [], []))
            output.parts.extend(parts)
            if point.axes not in output.cells:
                output.cells.append(point.axes)
        return [output._replace(parts=_each_once(output.parts)) for output in by_cell.values()]

    def wheel_checks(self, role: Role, run: Run, cells: Iterable[Axes]) -> list[Run]:
        """One for each Python that a wheel claims."""
        claimed = list(cells)
        if "python" not in self._axes_of(self._manifest.outputs[run.name].steps):
            claimed = [axes for axes in claimed if not _has_python_2(axes)]
        checks = {}
        for axes in claimed or [{}]:
            check = self.run_at(role, run.name, {*run.axes, "python"}, axes, {})
            checks[check.environment] = check
        return list(checks.values())

    def shared_cudnn(self, axes: Axes) -> list[str]:
        """A step over cuda alone still has to suit its cells' cuDNN, where they agree on one."""
        if "cuda" not in axes:
            return []
        values = {cell.get("cudnn") for cell in self._cells if cell.get("cuda") == axes["cuda"]}
        if len(values) != 1 or None in values:
            return []
        return [f"cudnn {values.pop()}.*"]


def _has_python_2(axes: Axes) -> bool:
    return version_key(axes.get("python", ""))[:1] == (2,)


def _each_once(runs: list[Run]) -> list[Run]:
    return list({(run.name, run.cell): run for run in runs}.values())


def _own_part(axis: str, value: str) -> str:
    """Its word in a run's name. A value such as 11 says little without its axis."""
    return _word(value if value[:1].isalpha() else axis + value)


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())


def _in_order(steps: dict[str, StepTable]) -> list[str]:
    try:
        return list(TopologicalSorter({name: step.needs for name, step in steps.items()}).static_order())
    except CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise EnvlockError(f"steps: these form a cycle: {cycle}", "take one out of `needs`") from None


def grafted(source: SourceTable, sources: dict[str, SourceTable]) -> dict[str, str]:
    """Submodules that another source replaces whole. A git source with no ref only lends its address."""
    replaced = {}
    for path, name in source.named_submodules.items():
        if name in sources and (sources[name].ref or not sources[name].git):
            replaced[path] = name
    return replaced
