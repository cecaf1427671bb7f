"""Which part of the matrix a `build` is for."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from envlock.base import host
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.build.outputs.dist import Delivered, Stays
from envlock.build.plan import Plan
from envlock.build.plans.planned import PlannedOutput
from envlock.build.steps.step import Step
from envlock.project.matrix import Axes
from envlock.project.model import Project
from envlock.workspace.select_environment import select_name


class Selection:
    """With none of a kind named, all of that kind are meant."""

    def __init__(self, plan: Plan, outputs: Sequence[str], environments: Sequence[str], subdirs: Sequence[str]) -> None:
        self._project = plan.scope.project
        self.outputs, self.subdirs = outputs, subdirs or plan.subdirs
        self._cells = [axes for pattern in environments for axes in _cells_for(self._project, pattern)]
        self.names = sorted({*outputs, *environments, *subdirs})
        for subdir in subdirs:
            if subdir not in plan.subdirs:
                hint = did_you_mean(subdir, plan.subdirs, f"it has {some(plan.subdirs)}")
                raise EnvlockError(f"the manifest does not list the platform {subdir}", hint)

    def has_step(self, step: Step) -> bool:
        axes = step.environment.result_pins.request.axes
        is_in_a_cell = not self._cells or any(axes.items() <= cell.items() for cell in self._cells)
        return is_in_a_cell and (step.other_platform or host.subdir()) in self.subdirs

    def of(self, planned: list[PlannedOutput]) -> list[PlannedOutput]:
        """An sdist belongs to the first cell, so that one job of a split build makes it."""
        chosen = []
        for output in planned:
            is_in_a_cell = not self._cells or any(cell in self._cells for cell in output.cells)
            if is_in_a_cell and (output.packing.other_platform or host.subdir()) in self.subdirs:
                chosen.append(output._replace(checks=[check for check in output.checks if self.has_step(check)]))
        return chosen

    def stays_in_dist(self, planned: list[PlannedOutput], chosen: list[PlannedOutput]) -> Stays:
        """The files of the manifest's other outputs, cells and platforms."""
        others = self._project.outputs.keys() - set(self.outputs) if self.outputs else set()
        elsewhere = {each.packing.address for each in planned} - {each.packing.address for each in chosen}

        def stays(file: Delivered) -> bool:
            return file.output in others or file.address in elsewhere

        return stays


def _cells_for(project: Project, pattern: str) -> list[Axes]:
    names = [name for name in project.environments if fnmatchcase(name, pattern)] or [select_name(project, pattern)]
    cells = [project.environments[name].axes for name in names]
    if project.manifest.matrix and any(each.axes for each in project.environments.values()) and not any(cells):
        raise EnvlockError(f"{names[0]} is not a cell of the matrix, so nothing is built for it")
    return cells
