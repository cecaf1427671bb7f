"""The outputs that a project's backend builds."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from envlock.base import host
from envlock.build.plans.of_steps import NotCrossBuilt, cross_environment
from envlock.build.plans.planned import PlannedOutput, emulated, packed_as, unless_skipped
from envlock.build.python.hook_request import Hook
from envlock.build.scope import BuildScope
from envlock.build.steps.backend import BackendStep, LocalStep
from envlock.build.steps.checks import ImportCheck, WheelCheck, WheelTest
from envlock.build.steps.pack import PackStep
from envlock.build.steps.step import BuildEnvironment, Step
from envlock.lockfile.model import PypiFile, build_target, has_compiler, needed_by
from envlock.project.builds.base_tools import SHELL
from envlock.project.builds.environments import project_environment_name
from envlock.project.model import LockTarget
from envlock.project.roles import Role


class ProjectCell:
    """One output of a project, in one cell, for one platform."""

    def __init__(self, scope: BuildScope, name: str, cell: str, subdir: str) -> None:
        self._scope, self._name, self._cell, self._subdir = scope, name, cell, subdir
        self._output = scope.project.projects[name]
        self._is_cross = subdir != host.subdir()
        self.axes = scope.project.environments[cell].axes
        self.target = self._target(Role.WHEEL, subdir)

    def _target(self, role: Role, subdir: str) -> LockTarget | None:
        return self._scope.target_for(project_environment_name(role, self._name, self._output, self._cell), subdir)

    @cached_property
    def own(self) -> PypiFile:
        assert self.target is not None
        return next(file for file in self._scope.lock.pins(self.target).pypi if file.name == self._output.package)

    @cached_property
    def build(self) -> BackendStep:
        assert self.target is not None
        build = self._scope.backend_step(self.own, self._build_environment(self.own), Hook.BUILD)
        return replace(
            build,
            name=self._name,
            cell=self._cell,
            variables=build.variables | self._scope.project.tooling[self.target.environment].variables,
            system_cxx=True,
            installs_to="",  # Packing bundles its libraries.
            is_output=True,
        )

    def packing(self, later_pythons: Iterable["ProjectCell"] = ()) -> PackStep:
        """A `single` wheel also holds the builds of `later_pythons`."""
        output = packed_as(self._scope, self._output.table, self.axes, [])
        builds: list[Step] = [self.build, *(cell.build for cell in later_pythons)]
        return PackStep.of(self._name, self._cell, output, builds, from_backend=True)

    def planned(self, packing: PackStep, also_installed: list[Step]) -> PlannedOutput:
        """`also_installed` are the other outputs that it depends on."""
        is_wheel = self._output.table.kind == "wheel"
        checks = self._checks(self.own, self.build, [packing, *also_installed]) if is_wheel else []
        return PlannedOutput(packing, checks, [self.axes], self._may_serve_others)

    def _may_serve_others(self) -> bool:
        if self._output.table.single:
            return False
        if not has_compiler(self.build.environment.pins):
            return True
        settings = f"{self._output.options.config_settings} {self._output.options.env}"
        return self._scope.python_project(self.own).may_use_stable_abi(settings)

    def _build_environment(self, own: PypiFile) -> BuildEnvironment:
        assert self.target is not None
        there = build_target(self.target, own.name)
        if not self._is_cross:
            return self._scope.environment(there)
        here = self._target(Role.WHEEL, host.subdir())
        if here is None or not has_compiler(self._scope.lock.pins(build_target(here, own.name))):
            raise NotCrossBuilt("it has no compiler to cross-compile with")
        cross = cross_environment(self._scope, build_target(here, own.name), there)
        return replace(cross, target=self._scope.foreign_environment(there))

    def _checks(self, own: PypiFile, build: BackendStep, wheels: list[Step]) -> list[WheelCheck]:
        table = self._output.table
        found: list[tuple[WheelCheck, LockTarget]] = []
        assert self.target is not None
        if table.imports != []:
            environment = build.environment if self._is_cross else self._without_project(self.target, own, build)
            found.append((ImportCheck.of(wheels, self._cell, environment, table.imports or []), self.target))
        tests = self._target(Role.TEST, self._subdir)
        if table.test and tests:
            environment = build.environment if self._is_cross else self._scope.environment(tests)
            source = build.project if isinstance(build, LocalStep) else build.sources["source"]
            folder = build.call.folder.removeprefix("source/")
            test = WheelTest.of(wheels, self._cell, environment, table.test, source, folder, self._scope.source)
            found.append((test, tests))
        checks = []
        for check, target in found:
            if self._is_cross:
                check = emulated(self._scope, check, target, build.environment, own.name)
            checks.append(unless_skipped(check, table.test) if table.test and isinstance(check, WheelTest) else check)
        return checks

    def _without_project(self, target: LockTarget, own: PypiFile, build: Step) -> BuildEnvironment:
        """The cell, in which the check installs the project's wheel."""
        environment = self._scope.environment(target)
        pins = environment.pins
        # The build's shell suits the cell's libraries. Without one, the check would see the host's programs.
        shell = [file for file in needed_by(SHELL, build.environment.pins.conda) if not pins.find(file.name)]
        pins = replace(pins, conda=(*pins.conda, *shell), pypi=tuple(file for file in pins.pypi if file is not own))
        builds = {name: step for name, step in environment.builds.items() if name != own.name}
        return BuildEnvironment(pins, environment.root, builds)
