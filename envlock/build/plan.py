"""A project's steps, outputs and checks, as one graph."""

from collections.abc import Iterable
from functools import cache

from envlock.base import host
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.build.plans.of_projects import ProjectCell
from envlock.build.plans.of_steps import NotCrossBuilt, StepsPlan
from envlock.build.plans.planned import PlannedOutput, without_python
from envlock.build.scope import BuildScope
from envlock.build.steps.checks import GpuCheck
from envlock.build.steps.script import ScriptStep
from envlock.build.steps.step import Step, in_order
from envlock.context import Context
from envlock.gpu import detect
from envlock.lockfile.model import Lock
from envlock.project import platforms
from envlock.project.builds.base_tools import CROSS_BUILDER
from envlock.project.builds.environments import inner_outputs, project_cells, steps_wheels_among
from envlock.project.matrix import Axes
from envlock.project.model import Project


class Plan:
    def __init__(self, context: Context, project: Project, lock: Lock) -> None:
        self.scope = BuildScope(context, project, lock)
        self._project, self._manifest = project, project.manifest
        # Why an output is not built for a platform, by the two.
        self.not_built: dict[tuple[str, str], str] = {}
        # Steps are equal only if they are the same object, so each is made once.
        self._steps_plan = cache(self._new_steps_plan)
        self._of_project = cache(self._plan_project)

    def _new_steps_plan(self, subdir: str) -> StepsPlan:
        assert self._project.builds is not None
        native = None if subdir == host.subdir() else self._steps_plan(host.subdir())
        return StepsPlan(self.scope, self._project.builds, subdir, native)

    def _plan_project(self, name: str, subdir: str) -> list[PlannedOutput]:
        table = self._project.outputs[name]
        environments = {each.name: each.axes for each in self._project.environments.values()}
        cells = [ProjectCell(self.scope, name, cell, subdir) for cell in project_cells(environments, table.kind)]
        in_one_wheel: dict[object, list[ProjectCell]] = {}
        for cell in (cell for cell in cells if cell.target):
            in_one_wheel.setdefault(tuple(without_python(cell.axes).items()) if table.single else cell, []).append(cell)
        planned = []
        for first, *others in in_one_wheel.values():
            packing = first.packing(others)
            for cell in (first, *others):
                inner = steps_wheels_among(self._manifest, [*cell.own.requires, *table.requirements()])
                planned.append(cell.planned(packing, [self._installed(each, cell.axes, subdir) for each in inner]))
        return planned

    @property
    def subdirs(self) -> list[str]:
        """This machine's, and the others that the manifest lists."""
        return list(dict.fromkeys([host.subdir(), *map(platforms.subdir_of, self._project.workspace.platforms)]))

    def steps(self) -> list[Step]:
        """Those of the manifest, in every cell, for this machine."""
        return self._steps_plan(host.subdir()).steps() if self._project.builds else []

    def outputs(self, names: Iterable[str] = ()) -> list[PlannedOutput]:
        """By default, all of them, for each platform that this machine can build for."""
        names = list(names)
        known = list(self._project.outputs)
        for name in names:
            if name not in known:
                hint = did_you_mean(name, known, f"the outputs are {known}")
                raise EnvlockError(f"there is no output named {name}", hint)
        planned = []
        for name in names or known:
            for subdir in self.subdirs[:1] if self._project.outputs[name].kind == "sdist" else self.subdirs:
                try:
                    planned += self._outputs_for(name, subdir)
                except NotCrossBuilt as reason:
                    self.not_built[name, subdir] = str(reason)
        return planned

    def _outputs_for(self, name: str, subdir: str) -> list[PlannedOutput]:
        is_native = subdir == host.subdir()
        if not is_native and (host.subdir() != CROSS_BUILDER or platforms.family(subdir) != "linux"):
            raise NotCrossBuilt("that takes such a machine")
        if name not in self._project.projects:
            return self._steps_plan(subdir).outputs(name)
        planned = self._of_project(name, subdir)
        if is_native and not planned:
            hint = "a backend needs Python 3.7 or later, and this machine among the platforms"
            raise EnvlockError(f"no cell can build {name} on {subdir}", hint)
        return planned

    def gpu_check(self, step: Step) -> GpuCheck | None:
        if not isinstance(step, ScriptStep) or step.other_platform:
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

    def installed_for(self, name: str, axes: Axes) -> list[Step]:
        """What an environment at a point of the matrix installs for an output."""
        if project := self._project.projects.get(name):
            names = [name, *steps_wheels_among(self._manifest, [*project.requirements, *project.table.requirements()])]
        else:
            names = inner_outputs(self._manifest, name)
        return [self._installed(each, axes, host.subdir()) for each in names]

    def _installed(self, name: str, axes: Axes, subdir: str) -> Step:
        if name not in self._project.projects:
            return self._steps_plan(subdir).installed(name, axes, {})
        for planned in self._of_project(name, subdir):
            if axes in planned.cells:
                return planned.packing
        hint = "use it in a feature of the matrix's cells"
        raise EnvlockError(f"the output {name} has no one build for this environment", hint)
