"""Expanding steps and outputs over the matrix."""

import re
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod

import msgspec

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.files import inner_path
from envlock.project.manifest.build_schema import OutputTable, SourceTable
from envlock.project.manifest.schema import Manifest, StepTable
from envlock.project.matrix import Axes, Cell, cell_name
from envlock.project.platforms import SUBDIRS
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


class BuildMatrix:
    def __init__(self, manifest: Manifest, cells: list[Cell]) -> None:
        self._manifest = manifest
        self._cells = [cell.axes for cell in cells] or [{}]
        self._own = manifest.matrix.build if manifest.matrix else {}
        self._with_cudnn = len((manifest.matrix and manifest.matrix.cudnn) or ()) > 1
        self.varies: dict[str, set[str]] = {}
        self._check_own_axes()
        for name in _in_order(manifest.steps):
            inherited = (self.varies[needed] for needed in manifest.steps[name].needs)
            self.varies[name] = self._declared(name).union(*inherited)
        self.steps = {name: self._step_runs(name) for name in self.varies}

    def _check_own_axes(self) -> None:
        if prod(map(len, self._own.values())) * len(self._cells) > MAX_RUNS:
            raise EnvlockError(f"matrix.build: it gives more than the limit of {MAX_RUNS:,} runs of a step")
        for axis, values in self._own.items():
            if axis.lower() in _RESERVED or not re.fullmatch(r"[A-Za-z][\w-]*", axis, re.ASCII):
                raise EnvlockError(f"matrix.build.{axis}: an axis cannot have this name", "it becomes a variable")
            if not values or len({_word(value) for value in values}) < len(values):
                raise EnvlockError(f"matrix.build.{axis}: it needs values that differ in their letters or digits")

    def _declared(self, name: str) -> set[str]:
        known = {*self._own, *(axis for axes in self._cells for axis in axes if axis != "cpu")}
        known |= {"gpu"} if any(axes.keys() & set(_STACK) for axes in self._cells) else set()
        for axis in (declared := self._manifest.steps[name].for_each):
            if axis not in known:
                hint = did_you_mean(axis, known, "add it under [matrix] or [matrix.build]")
                raise EnvlockError(f"steps.{name}.for-each: the matrix has no axis named {axis}", hint)
        return {*declared, *(["cuda"] if "cudnn" in declared else [])}

    def points(self) -> list[tuple[Axes, Axes]]:
        owns = [dict(zip(self._own, values, strict=True)) for values in product(*self._own.values())]
        return [(axes, own) for axes in self._cells for own in owns]

    def run_at(self, role: Role | None, name: str, varies: set[str], axes: Axes, own: Axes) -> Run:
        kept = {a: value for a, value in axes.items() if a in varies or ("gpu" in varies and a in _STACK)}
        own = {axis: value for axis, value in own.items() if axis in varies}
        base = cell_name(kept, self._with_cudnn)
        words = [_word(value if value[:1].isalpha() else axis + value) for axis, value in own.items()]
        return Run(
            name, "-".join(filter(None, [base, *words])), kept, own, environment_name(role, name, base) if role else ""
        )

    def step_at(self, name: str, axes: Axes, own: Axes) -> Run | None:
        """The one run of a step that matches a point. A step over cuda has none at a CPU cell."""
        varies = self.varies[name]
        return self.run_at(Role.STEP, name, varies, axes, own) if varies & {"cuda", "rocm"} <= axes.keys() else None

    def _step_runs(self, name: str) -> dict[str, Run]:
        runs = {run.cell: run for point in self.points() if (run := self.step_at(name, *point))}
        if not runs:
            raise EnvlockError(f"steps.{name}: it varies over both cuda and rocm, and no cell has both", 'use "gpu"')
        return runs

    def output_at(self, name: str, axes: Axes, own: Axes) -> tuple[Run, list[Run]] | None:
        """An output's run for a point, with the runs of its steps."""
        table = self._manifest.outputs[name]
        parts = [run for step in table.steps if (run := self.step_at(step, axes, own))]
        varies = set().union(*(self.varies[run.name] for run in parts)) - ({"python"} if table.single else set())
        if any(self.varies[step] & {"cuda", "rocm"} for step in table.steps) and not axes.keys() & {"cuda", "rocm"}:
            varies.add("gpu")
        return (self.run_at(None, name, varies, axes, own), parts) if parts else None

    def outputs(self, name: str) -> list[tuple[Run, list[Run], list[Axes]]]:
        """Each run of an output, the runs of steps that go into it, and the cells that it serves."""
        found: dict[str, tuple[Run, dict[tuple[str, str], Run], list[Axes]]] = {}
        for axes, own in self.points():
            if answer := self.output_at(name, axes, own):
                _, parts, cells = found.setdefault(answer[0].cell, (answer[0], {}, []))
                parts.update({(part.name, part.cell): part for part in answer[1]})
                cells += [axes] * (axes not in cells)
        return [(run, list(parts.values()), cells) for run, parts, cells in found.values()]

    def import_checks(self, run: Run, cells: Iterable[Axes]) -> list[Run]:
        """One for each Python that a wheel claims."""
        python = "python" in set().union(*(self.varies[step] for step in self._manifest.outputs[run.name].steps))
        cells = [axes for axes in cells if python or not axes.get("python", "").startswith("2")] or [{}]
        checks = (self.run_at(Role.IMPORT_CHECK, run.name, {*run.axes, "python"}, axes, {}) for axes in cells)
        return list({check.environment: check for check in checks}.values())

    def shared_cudnn(self, axes: Axes) -> list[str]:
        """A step over cuda alone still has to suit its cells' cuDNN, where they agree on one."""
        values = {cell.get("cudnn") for cell in self._cells if "cuda" in axes and cell.get("cuda") == axes["cuda"]}
        return [f"cudnn {value}.*" for value in values if value and len(values) == 1]


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())


def _in_order(steps: dict[str, StepTable]) -> list[str]:
    try:
        return list(TopologicalSorter({name: step.needs for name, step in steps.items()}).static_order())
    except CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise EnvlockError(f"steps: these form a cycle: {cycle}", "take one out of `needs`") from None


def check_references(manifest: Manifest) -> None:
    def check(key: str, names: Iterable[str], table: str) -> None:
        for name in names:
            if name not in (known := getattr(manifest, table)):
                raise EnvlockError(f"{key}: there is no [{table}.{name}]", did_you_mean(name, known))

    for name, step in manifest.steps.items():
        check(f"steps.{name}.needs", step.needs, "steps")
        check(f"steps.{name}.sources", step.sources, "sources")
        check(f"steps.{name}.toolchains", step.toolchains, "toolchains")
    for name, output in manifest.outputs.items():
        check(f"outputs.{name}.steps", output.steps, "steps")
        _check_output(f"outputs.{name}", output, manifest)
    grafts = {name: grafted(source, manifest.sources) for name, source in manifest.sources.items()}
    for name, source in manifest.sources.items():
        named = source.submodules.values() if isinstance(source.submodules, dict) else ()
        check(f"sources.{name}.submodules", (other for other in named if "/" not in other), "sources")
        _check_source(f"sources.{name}", source)
    try:
        TopologicalSorter({name: list(each.values()) for name, each in grafts.items()}).prepare()
    except CycleError as error:
        raise EnvlockError(f"sources: these hold each other as submodules: {', '.join(error.args[1][1:])}") from None


def grafted(source: SourceTable, sources: dict[str, SourceTable]) -> dict[str, str]:
    """Submodules that another source replaces whole. A git source with no ref only lends its address."""
    named = source.submodules if isinstance(source.submodules, dict) else {}
    return {path: n for path, n in named.items() if (other := sources.get(n)) and (other.ref or not other.git)}


def _check_source(key: str, source: SourceTable) -> None:
    if sum(map(bool, (source.url, source.git, source.path, source.manual))) != 1:
        raise EnvlockError(f"{key}: give one of url, git, path and manual")
    if sum(map(bool, (source.tag, source.branch, source.rev))) > bool(source.git):
        raise EnvlockError(f"{key}: give at most one of tag, branch and rev, and only with git")
    if (source.git or source.path) and (source.hashes or source.rename or source.extract is not None):
        raise EnvlockError(f"{key}: hashes, rename and extract go with url or manual", "the lock pins git by itself")
    if source.manual and not source.hashes:
        raise EnvlockError(f"{key}: a manual source needs sha256 or sha3-512", "`envlock store add FILE` prints both")
    inner = [*(source.overlay if isinstance(source.overlay, dict) else ()), source.rename or "x"]
    for path in (*inner, *(source.submodules if isinstance(source.submodules, dict) else ())):
        if not inner_path(path):
            raise EnvlockError(f"{key}: {path!r} is not a path inside the source")


def _check_output(key: str, output: OutputTable, manifest: Manifest) -> None:
    workspace = manifest.workspace or manifest.project
    version = output.version or (workspace and workspace.version)
    if output.kind == "files" and (output.name or key.partition(".")[2]) in ("simple", "noarch", *SUBDIRS):
        raise EnvlockError(f"{key}: dist/ uses a folder of this name for its index", "give it another name")
    if not output.steps:
        raise EnvlockError(f"{key}.steps: name the steps whose files it holds")
    if output.kind != "files" and not re.fullmatch(r"\d[\w.!]*", version or "", re.ASCII):
        raise EnvlockError(f'{key}.version: it needs one with no hyphen, such as "1.0" or "1.0rc1"')
    if output.kind != "wheel" and (output.no_bundle or output.scripts or output.imports):
        raise EnvlockError(f"{key}: no-bundle, scripts and imports are for wheels")
    texts = [
        output.description,
        output.homepage,
        output.license,
        *output.requirements(),
        *output.scripts,
        *output.scripts.values(),
    ]
    if inner_path(output.root) is None or any("\n" in text or "\r" in text for text in texts if text):
        raise EnvlockError(f"{key}: root must be inside the steps' output, and each text must be one line")
