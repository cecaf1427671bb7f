"""The manifest's steps, and the outputs that are made of them, for one platform."""

from pathlib import Path

from msgspec.structs import replace

from envlock import inputs
from envlock.base import host
from envlock.base.errors import EnvlockError
from envlock.base.versions import version_key
from envlock.build.plans.planned import PlannedOutput, emulated, packed_as, unless_skipped
from envlock.build.scope import BuildScope
from envlock.build.steps.checks import ImportCheck, WheelCheck, WheelTest
from envlock.build.steps.pack import PackStep
from envlock.build.steps.script import ScriptStep
from envlock.build.steps.step import BuildEnvironment, Step, in_order
from envlock.lockfile.model import cross_target, has_compiler
from envlock.project.builds.environments import inner_outputs
from envlock.project.builds.matrix import BuildMatrix, Run
from envlock.project.matrix import Axes
from envlock.project.model import LockTarget, Project
from envlock.project.roles import Role
from envlock.sources.paths import ProjectPath


class NotCrossBuilt(Exception):
    """Why this machine cannot build an output for another platform."""


def toolchain_path(project: Project, given: str) -> Path:
    return project.root / inputs.expand_user(inputs.expand_variables(given))


class StepsPlan:
    def __init__(self, scope: BuildScope, builds: BuildMatrix, subdir: str, native: "StepsPlan | None" = None) -> None:
        """For another platform, `native` is this machine's plan. Steps that compile nothing are shared with it."""
        self._scope, self._builds, self._subdir, self._native = scope, builds, subdir, native
        self._project, self._manifest = scope.project, scope.project.manifest
        # Steps are equal only if they are the same object, so each is made once.
        self._scripts: dict[tuple[str, str], ScriptStep] = {}
        self._packings: dict[tuple[str, str], PackStep] = {}
        self._toolchains: dict[str, ProjectPath] = {}

    def steps(self) -> list[Step]:
        """In every cell."""
        return [self.script_step(run) for runs in self._builds.steps.values() for run in runs.values()]

    def outputs(self, name: str) -> list[PlannedOutput]:
        planned = []
        for run, parts, cells in self._builds.outputs(name):
            if self._native and not all(self._scope.target_for(part.environment, self._subdir) for part in parts):
                continue  # It is not for this platform.
            planned.append(PlannedOutput(self._pack_step(run), self._checks(run, cells), cells))
        return planned

    def packing_for(self, output: str, axes: Axes, own: Axes) -> PackStep:
        """What an environment at a point of the matrix installs."""
        runs = []
        for point in self._builds.points():
            if axes.items() <= point.axes.items() and own.items() <= point.own.items():
                answer = self._builds.output_at(output, *point)
                runs += [answer[0]] if answer else []
        if not runs or any(run.axes != runs[0].axes for run in runs):
            hint = "use it in a feature of the matrix's cells"
            raise EnvlockError(f"the output {output} has no one build for this environment", hint)
        return self._pack_step(runs[0])

    def _target(self, environment: str) -> LockTarget:
        target = self._scope.target_for(environment, self._subdir)
        if target is None:
            hint = "steps are for Linux unless they list platforms"
            raise EnvlockError(f"{environment} is not for {self._subdir}", hint)
        return target

    def _toolchain(self, name: str) -> ProjectPath:
        given = self._manifest.toolchains[name].path
        path = toolchain_path(self._project, given)
        if not inputs.is_folder(path):
            raise EnvlockError(f"the toolchain {name} is not at {path}", f"install it, or set what {given} names")
        return self._toolchains.setdefault(name, ProjectPath(inputs.real_path(path), ""))

    def script_step(self, run: Run) -> ScriptStep:
        if (run.name, run.cell) not in self._scripts:
            runs = [self._builds.step_at(name, run.axes, run.own) for name in self._manifest.steps[run.name].needs]
            needs: dict[str, Step] = {need.name: self.script_step(need) for need in runs if need}
            step = self._cross_step(self._native, run, needs) if self._native else self._native_step(run, needs)
            self._scripts[run.name, run.cell] = step
        return self._scripts[run.name, run.cell]

    def _native_step(self, run: Run, needs: dict[str, Step]) -> ScriptStep:
        table = self._manifest.steps[run.name]
        own_axes = {axis.upper().replace("-", "_"): value for axis, value in run.own.items()}
        return ScriptStep(
            name=run.name,
            cell=run.cell,
            environment=self._scope.environment(self._target(run.environment)),
            sources={name: self._scope.source(name) for name in table.sources},
            variables=self._project.tooling[run.environment].variables | own_axes | table.env,
            needs=needs,
            toolchains={name: self._toolchain(name) for name in table.toolchains},
            others=self._scope.others(table.environments),
            host=table.host,
            system_cxx=run.name in self._builds.wheel_steps,
            script=table.script.replace("\r\n", "\n"),
            check=table.check.replace("\r\n", "\n"),
        )

    def _cross_step(self, native: "StepsPlan", run: Run, needs: dict[str, Step]) -> ScriptStep:
        """Its `check` is left out, since that would run the other platform's programs."""
        step = native.script_step(run)
        compiles = has_compiler(step.environment.pins)
        if not compiles and needs == step.needs:
            return step
        here, there = native._target(run.environment), self._scope.target_for(run.environment, self._subdir)
        if there is None or not self._manifest.steps[run.name].cross:
            raise NotCrossBuilt(f"the step {run.name} does not cross-compile")
        environment = cross_environment(self._scope, here, there) if compiles else step.environment
        environment = replace(environment, target=self._scope.foreign_environment(there))
        return replace(step, environment=environment, needs=needs, check="")

    def _pack_step(self, run: Run) -> PackStep:
        if (run.name, run.cell) not in self._packings:
            parts: list[Step] = []
            for other, step_runs, _ in self._builds.outputs(run.name):
                if other == run:
                    parts += map(self.script_step, step_runs)
            parts.sort(key=lambda step: not step.other_platform)  # The first gives the platform.
            if self._native and not parts[0].other_platform:
                raise NotCrossBuilt("none of its steps has a compiler")
            table = self._manifest.outputs[run.name]
            table = replace(
                table, name=table.name or run.name, version=table.version or self._project.workspace.version
            )
            if table.kind == "wheel" and not table.requires_python:
                table = replace(table, requires_python=self._requires_python(run.name))
            words = run.cell.split("-")[-len(run.own) :] if run.own else []
            cell = (
                "-".join(filter(None, [run.cell, self._subdir])) if self._native and table.kind == "files" else run.cell
            )
            output = packed_as(self._scope, table, run.axes, words)
            self._packings[run.name, run.cell] = PackStep.of(run.name, cell, output, parts)
        return self._packings[run.name, run.cell]

    def _requires_python(self, output: str) -> str | None:
        """From the oldest Python that any of the output's wheels is checked on."""
        pythons = []
        for run, _, cells in self._builds.outputs(output):
            checks = self._builds.wheel_checks(Role.IMPORT_CHECK, run, cells)
            pythons += [version_key(check.axes["python"])[:2] for check in checks if "python" in check.axes]
        return ">={}.{}".format(*min(pythons)) if pythons else None

    def _checks(self, run: Run, cells: list[Axes]) -> list[WheelCheck]:
        table = self._manifest.outputs[run.name]
        roles = [Role.IMPORT_CHECK] if table.kind == "wheel" and table.imports != [] else []
        if table.test:
            roles.append(Role.TEST)
        checks = []
        for role in roles:
            for each in self._builds.wheel_checks(role, run, cells):
                axes = next(cell for cell in cells if each.axes.items() <= cell.items())
                check = self._check(role, run, each, axes)
                checks.append(unless_skipped(check, table.test) if table.test and role is Role.TEST else check)
        return checks

    def _check(self, role: Role, output: Run, run: Run, axes: Axes) -> WheelCheck:
        table = self._manifest.outputs[output.name]
        wheels: list[Step] = [
            self.installed(name, axes, output.own) for name in inner_outputs(self._manifest, output.name)
        ]
        here = (self._native or self)._target(run.environment)
        environment = self._scope.environment(here)
        check: WheelCheck
        if role is Role.TEST and table.test:
            view = self._scope.view(self._project.root)
            check = WheelTest.of(wheels, run.cell, environment, table.test, view, view.inner, self._scope.source)
        else:
            check = ImportCheck.of(wheels, run.cell, environment, table.imports or [])
        if not self._native:
            return check
        return emulated(self._scope, check, self._target(run.environment), _compiling_environment(wheels[0]))

    def installed(self, output: str, axes: Axes, own: Axes) -> PackStep:
        """A wheel that compiles nothing serves every platform."""
        try:
            return self.packing_for(output, axes, own)
        except NotCrossBuilt:
            assert self._native is not None
            return self._native.packing_for(output, axes, own)


def cross_environment(scope: BuildScope, here: LockTarget, there: LockTarget) -> BuildEnvironment:
    cross = cross_target(here, there.platform)
    if cross not in scope.lock.targets:
        raise NotCrossBuilt(f"the lock has no compiler on {host.subdir()} for it; `envlock lock --update` looks again")
    return scope.environment(cross)


def _compiling_environment(packing: Step) -> BuildEnvironment:
    steps = [step for step in in_order([packing]) if step.environment.target]
    return next(step.environment for step in steps if has_compiler(step.environment.pins))
