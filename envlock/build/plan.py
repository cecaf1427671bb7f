"""A project's steps, outputs and checks, as one graph."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envlock import inputs
from envlock.base import host
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.build.outputs.pack_inputs import Output
from envlock.build.python.backend_steps import build_environment
from envlock.build.steps.backend import BackendStep, ProjectWheelStep
from envlock.build.steps.checks import GpuCheck, ImportCheck
from envlock.build.steps.pack import PackStep
from envlock.build.steps.script import ScriptStep
from envlock.build.steps.step import BuildEnvironment, Step, in_order
from envlock.context import Context
from envlock.gpu import detect
from envlock.lockfile.model import Lock, PypiFile, needed_by
from envlock.project.builds.base_tools import SHELL
from envlock.project.builds.environments import inner_outputs
from envlock.project.builds.matrix import BuildMatrix, Run
from envlock.project.manifest.build_schema import OutputTable
from envlock.project.matrix import Axes, part
from envlock.project.model import LockTarget, Project
from envlock.project.roles import name_within_role
from envlock.sources.declared import declared_source
from envlock.sources.paths import ProjectPath, read_for_build


class PlannedOutput(NamedTuple):
    packing: PackStep
    checks: list[ImportCheck]


def toolchain_path(project: Project, given: str) -> Path:
    return project.root / inputs.expand_user(inputs.expand_variables(given))


class Plan:
    def __init__(self, context: Context, project: Project, lock: Lock) -> None:
        self._context, self._project, self._lock, self._manifest = context, project, lock, project.manifest
        # Steps are equal only if they are the same object, so each is made once.
        self._scripts: dict[tuple[str, str], ScriptStep] = {}
        self._packings: dict[tuple[str, str], PackStep] = {}
        self._source = cache(lambda name: declared_source(context, project, lock, name))
        self._toolchain = cache(self._toolchain_named)
        self._environment = cache(self._environment_named)

    @property
    def _builds(self) -> BuildMatrix:
        assert self._project.builds is not None
        return self._project.builds

    def steps(self) -> list[Step]:
        """Those of the manifest, in every cell."""
        if not self._project.builds:
            return []
        return [self._script_step(run) for runs in self._builds.steps.values() for run in runs.values()]

    def outputs(self, names: Iterable[str] = ()) -> list[PlannedOutput]:
        """By default, all of them."""
        names = list(names)
        known = list(self._manifest.outputs)
        for name in names:
            if name not in known:
                hint = did_you_mean(name, known, f"the outputs are {known}")
                raise EnvlockError(f"there is no output named {name}", hint)
        if not self._project.builds:
            return [self._project_wheel(environment) for environment in self._project.tooling]
        planned = []
        for name in names or known:
            for run, _, cells in self._builds.outputs(name):
                checks = self._import_checks(run, cells)
                planned.append(PlannedOutput(self._pack_step(run), checks))
        return planned

    def gpu_check(self, step: Step) -> GpuCheck | None:
        if not isinstance(step, ScriptStep):
            return None
        script = self._manifest.steps[step.name].gpu_check
        return GpuCheck.of(step, script, detect.identity()) if script else None

    def private_steps(self) -> set[Step]:
        """Each private output, its steps, and what only such outputs need."""
        names = [name for name, table in self._manifest.outputs.items() if table.private]
        if not names:
            return set()
        private = [output.packing for output in self.outputs(names)]
        public = [output.packing for output in self.outputs() if output.packing not in private]
        parts = {part for packing in private for part in packing.parts.values()}
        return (set(in_order(private)) - set(in_order(public))) | parts

    def outputs_for(self, name: str, axes: Axes, own: Axes | None = None) -> list[Step]:
        """What an environment at a point of the matrix installs for an output."""
        points = []
        for point_axes, point_own in self._builds.points():
            if axes.items() <= point_axes.items() and (own or {}).items() <= point_own.items():
                points.append((point_axes, point_own))
        return [self._pack_step(self._only_run(each, points)) for each in inner_outputs(self._manifest, name)]

    def _only_run(self, output: str, points: list[tuple[Axes, Axes]]) -> Run:
        answers = [self._builds.output_at(output, *point) for point in points]
        runs = [answer[0] for answer in answers if answer]
        if not runs or any(run.axes != runs[0].axes for run in runs):
            hint = "use it in a feature of the matrix's cells"
            raise EnvlockError(f"the output {output} has no one build for this environment", hint)
        return runs[0]

    def _environment_named(self, name: str) -> BuildEnvironment:
        for platform, request in self._project.tooling[name].requests.items():
            if request.subdir == host.subdir():
                return build_environment(self._context, self._lock, LockTarget(name, platform), self._project.root)
        raise EnvlockError(f"{name} is not for {host.subdir()}", "steps are for Linux unless they list platforms")

    def _toolchain_named(self, name: str) -> ProjectPath:
        given = self._manifest.toolchains[name].path
        path = toolchain_path(self._project, given)
        if not inputs.is_folder(path):
            raise EnvlockError(f"the toolchain {name} is not at {path}", f"install it, or set what {given} names")
        return ProjectPath(inputs.real_path(path), "")

    def _script_step(self, run: Run) -> ScriptStep:
        if (run.name, run.cell) not in self._scripts:
            table = self._manifest.steps[run.name]
            own_axes = {axis.upper().replace("-", "_"): value for axis, value in run.own.items()}
            needs = [self._builds.step_at(name, run.axes, run.own) for name in table.needs]
            self._scripts[run.name, run.cell] = ScriptStep(
                name=run.name,
                cell=run.cell,
                environment=self._environment(run.environment),
                sources={name: self._source(name) for name in table.sources},
                variables=self._project.tooling[run.environment].variables | own_axes | table.env,
                needs={need.name: self._script_step(need) for need in needs if need},
                toolchains={name: self._toolchain(name) for name in table.toolchains},
                host=table.host,
                system_cxx=run.name in self._builds.wheel_steps,
                script=table.script.replace("\r\n", "\n"),
                check=table.check.replace("\r\n", "\n"),
            )
        return self._scripts[run.name, run.cell]

    def _pack_step(self, run: Run) -> PackStep:
        if (run.name, run.cell) not in self._packings:
            parts: list[Step] = []
            for other, step_runs, _ in self._builds.outputs(run.name):
                if other == run:
                    parts += map(self._script_step, step_runs)
            self._packings[run.name, run.cell] = PackStep.of(run.name, run.cell, self._output(run), parts)
        return self._packings[run.name, run.cell]

    def _output(self, run: Run) -> Output:
        table = self._manifest.outputs[run.name]
        table = replace(table, name=table.name or run.name, version=table.version or self._project.workspace.version)
        licences = {
            os.path.basename(path): read_for_build(self._context, self._project.root / path)
            for path in table.license_files
        }
        words = [self._gpu_suffix(run.axes)]
        if run.own:
            words += run.cell.split("-")[-len(run.own) :]
        return Output(table, run.axes, ".".join(filter(None, words)), licences)

    def _gpu_suffix(self, axes: Axes) -> str:
        """It tells the project's GPU stacks apart, so there is none where there is one stack."""
        cells = [environment.axes for environment in self._project.environments.values() if environment.axes]
        stacks = {tuple(_without_python(cell).items()) for cell in cells}
        if len(stacks) <= 1:
            return ""
        stack = _without_python(axes)
        if len({cell["cudnn"] for cell in cells if "cudnn" in cell}) <= 1:
            stack.pop("cudnn", None)
        words = [part(axis, value) for axis, value in stack.items()]
        return ".".join(f"rocm{axes['rocm']}" if word.startswith("rocm") else word for word in words)

    def _import_checks(self, run: Run, cells: list[Axes]) -> list[ImportCheck]:
        table = self._manifest.outputs[run.name]
        if table.kind != "wheel" or table.imports == []:
            return []
        checks = []
        for check in self._builds.import_checks(run, cells):
            axes = next(cell for cell in cells if check.axes.items() <= cell.items())
            environment = self._environment(check.environment)
            wheels = self.outputs_for(run.name, axes, run.own)
            checks.append(ImportCheck.of(wheels, check.cell, environment, table.imports or []))
        return checks

    def _project_wheel(self, name: str) -> PlannedOutput:
        """For a project with a [build-system] and no steps. `name` is a cell's environment with the project in it."""
        tooling, environment = self._project.tooling[name], self._environment(name)
        cell = name_within_role(name)
        own = next(file for file in environment.pins.pypi if file.is_local and file.location == ".")
        build = environment.builds[own.name]
        assert isinstance(build, BackendStep)
        step = ProjectWheelStep.like(build, self._project.name, cell, tooling.variables)
        output = Output(OutputTable("wheel", own.name), tooling.axes, self._gpu_suffix(tooling.axes), {})
        packing = PackStep.of(step.name, cell, output, [step], from_backend=True)
        check = ImportCheck.of([packing], cell, _for_import_check(environment, own, step), [])
        return PlannedOutput(packing, [check])


def _without_python(axes: Axes) -> Axes:
    return {axis: value for axis, value in axes.items() if axis != "python"}


def _for_import_check(environment: BuildEnvironment, own: PypiFile, build: Step) -> BuildEnvironment:
    """The cell without the project, whose wheel the check installs."""
    pins = environment.pins
    # The build's shell suits the cell's libraries. Without one, the check would see the host's programs.
    shell = [file for file in needed_by(SHELL, build.environment.pins.conda) if not pins.find(file.name)]
    pins = replace(pins, conda=(*pins.conda, *shell), pypi=tuple(file for file in pins.pypi if file is not own))
    builds = {name: step for name, step in environment.builds.items() if name != own.name}
    return BuildEnvironment(pins, environment.root, builds)
