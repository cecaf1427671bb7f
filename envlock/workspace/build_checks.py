"""Running a build's checks and tests, each whatever the others do."""

from msgspec.structs import replace

from envlock.build.builder import Builder
from envlock.build.outputs.pack_inputs import NEEDS_DRIVER
from envlock.build.plan import Plan
from envlock.build.plans.planned import PlannedOutput
from envlock.build.steps.checks import Check, WheelCheck, WheelTest
from envlock.build.steps.script import ScriptStep
from envlock.build.steps.step import Step, StepFailed, in_order
from envlock.gpu import detect
from envlock.project.builds.matrix import has_gpu
from envlock.store.contents import files_of
from envlock.workspace.build_report import CheckReport


class Checks:
    def __init__(self, builder: Builder, plan: Plan, steps: list[Step], planned: list[PlannedOutput]) -> None:
        self._builder, self._plan, self._steps = builder, plan, steps
        self.checks: list[Check] = [check for check in map(plan.gpu_check, steps) if check]
        self.checks += [for_this_machine(builder, check) for output in planned for check in output.checks]
        self._obstacles = {check: _obstacle(check) for check in self.checks}
        self.failures: dict[Step, StepFailed] = {}

    def run(self) -> None:
        self.failures = self._builder.try_each(check for check in self.checks if not self._obstacles[check])

    def fail(self, packing: Step) -> bool:
        """Whether a check of this output failed, or of a step that it is made of."""
        rests_on = set(in_order([packing]))
        for check in self.failures:
            subject = check.wheel if isinstance(check, WheelCheck) else list(check.needs.values())[-1]
            if subject in rests_on:
                return True
        return False

    def reports(self) -> list[CheckReport]:
        reports = []
        for check, obstacle in self._obstacles.items():
            status = "failed" if check in self.failures else "passed"
            tested = check.wheel.name if isinstance(check, WheelTest) else None
            status = f"not run: {obstacle}" if obstacle else status
            reports.append(CheckReport(check.name, check.cell or None, status, check.other_platform or None, tested))
        for step in self._steps:
            is_cross_script = isinstance(step, ScriptStep) and step.other_platform
            if is_cross_script and self._plan.scope.project.manifest.steps[step.name].check:
                status = "not run: that takes such a machine"
                reports.append(CheckReport(f"the check of {step.name}", step.cell or None, status, step.other_platform))
        return reports


def for_this_machine(builder: Builder, check: WheelCheck) -> WheelCheck:
    """A GPU cell's tests get the GPU where there is one that suits it. Without one they still run, unless they say."""
    packed = files_of(builder.context.store, builder.result(check.wheel).content)
    needs_driver = (packed / NEEDS_DRIVER).exists()
    is_test = isinstance(check, WheelTest)
    needs_gpu = needs_driver or (isinstance(check, WheelTest) and check.needs_gpu and has_gpu(check.axes))
    can_have_gpu = is_test and has_gpu(check.axes) and not check.other_platform and not _gpu_obstacle(check)
    return replace(check, gpu=detect.identity()) if needs_gpu or can_have_gpu else check


def _obstacle(check: Check) -> str:
    """Why this machine cannot run it, or ""."""
    if check.obstacle or not check.other_platform:
        return check.obstacle or (_gpu_obstacle(check) if check.uses_gpu else "")
    from envlock.build.compilers.emulator import emulator_for  # Few builds are for another platform.

    if check.uses_gpu:
        return "it needs that platform's GPU"
    return "" if emulator_for(check.other_platform) else "qemu-user is not on PATH"


def _gpu_obstacle(check: Check) -> str:
    gpus = detect.detect()
    if not (gpus.nvidia or gpus.amd):
        return "it needs a GPU, and this machine has none"
    return gpus.obstacle(check.axes)
