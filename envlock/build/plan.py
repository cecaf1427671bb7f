"""A project's steps, outputs and checks, as one graph."""

from collections.abc import Iterable
from functools import cache

from envlock.base import host
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.build.plans.of_projects import ProjectCell
from envlock.build.plans.of_steps import NotCrossBuilt, StepsPlan
from envlock.build.plans.planned import PlannedOutput
from envlock.build.scope import BuildScope
from envlock.build.steps.checks import GpuCheck
from envlock.build.steps.script import ScriptStep
from envlock.build.steps.step import Step, in_order
from envlock.context import Context
from envlock.gpu import detect
from envlock.lockfile.model import Lock
from envlock.project import platforms
from envlock.project.builds.base_tools import CROSS_BUILDER
from envlock.project.builds.environments import inner_outputs, project_cells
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
        self._project_cell = cache(self._new_project_cell)

    def _new_steps_plan(self, subdir: str) -> StepsPlan:
        assert self._project.builds is not None
        native = None if subdir == host.subdir() else self._steps_plan(host.subdir())
        return StepsPlan(self.scope, self._project.builds, subdir, native)

    def _new_project_cell(self, name: str, cell: str, subdir: str) -> PlannedOutput | None:
        project_cell = ProjectCell(self.scope, name, cell, subdir)
        if project_cell.target is None:
            return None
        inner = inner_outputs(self._manifest, name)[1:] if name in self._manifest.outputs else []
        axes = self._project.environments[cell].axes
        return project_cell.planned([self._installed(each, axes, subdir) for each in inner])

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
        environments = {each.name: each.axes for each in self._project.environments.values()}
        cells = project_cells(environments, self._project.outputs[name].kind)
        planned = [each for cell in cells if (each := self._project_cell(name, cell, subdir))]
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
        names = inner_outputs(self._manifest, name) if name in self._manifest.outputs else [name]
        return [self._installed(each, axes, host.subdir()) for each in names]

    def _installed(self, name: str, axes: Axes, subdir: str) -> Step:
        if name not in self._project.projects:
            return self._steps_plan(subdir).installed(name, axes, {})
        environments = {each.name: each.axes for each in self._project.environments.values()}
        cells = project_cells(environments, "wheel")
        for cell in cells:
            planned = self._project_cell(name, cell, subdir) if environments[cell] == axes else None
            if planned:
                return planned.packing
        raise EnvlockError(f"the output {name} has no one build for this environment", f"use it in {some(cells)}")
