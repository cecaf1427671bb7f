"""Steps that try what other steps made, and deliver nothing."""

from pathlib import Path

from envlock.build.steps.sandboxed import SandboxedStep, Shell
from envlock.build.steps.script import ScriptStep
from envlock.build.steps.step import BuildEnvironment, Inputs, Needed, Step, script_input
from envlock.context import Context
from envlock.store.substitutes import StepResult

# This text is in the key of every import check, so an edit to it makes them all run again.
_IMPORTER = (Path(__file__).parents[1] / "scripts/import_check.py").read_text("utf-8")
_IMPORT_SCRIPT = f"python - \"$NEEDS\"/wheel0/*.whl <<'END_OF_CHECK'\n{_IMPORTER}END_OF_CHECK\n"


class Check(SandboxedStep, frozen=True, kw_only=True):
    script: str
    gpu: str = ""  # The identity of the GPU that it runs on, if any. A pass says nothing of another card or driver.

    @property
    def uses_gpu(self) -> bool:
        return bool(self.gpu)

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        inputs = super().inputs(context, needed)
        if self.gpu:
            inputs["settings"] = self.gpu
        return inputs

    def work(self, shell: Shell) -> None:
        self.run_script(shell, self.script)


class GpuCheck(Check, frozen=True, kw_only=True):
    """A step's `gpu-check`. It has all that the step had, and sees the step's output as `$NEEDS/<step>`."""

    @classmethod
    def of(cls, step: ScriptStep, script: str, gpu: str) -> "GpuCheck":
        return cls(
            name=f"the GPU check of {step.name}",
            cell=step.cell,
            environment=step.environment,
            needs=step.needs | {step.name: step},
            sources=step.sources,
            toolchains=step.toolchains,
            variables=step.variables,
            host=step.host,
            script=script,
            gpu=gpu,
        )

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        return super().inputs(context, needed) | script_input(self.script, host=self.host)


class ImportCheck(Check, frozen=True, kw_only=True):
    """It installs its needs, which are wheels, and imports from the first."""

    @classmethod
    def of(cls, wheels: list[Step], cell: str, environment: BuildEnvironment, modules: list[str]) -> "ImportCheck":
        """With no `modules`, it imports all that the wheel holds."""
        return cls(
            name=f"the import check of {wheels[0].name}",
            cell=cell,
            environment=environment,
            needs={f"wheel{number}": wheel for number, wheel in enumerate(wheels)},
            variables={"ENVLOCK_IMPORTS": " ".join(modules)},
            script=_IMPORT_SCRIPT,
        )

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        return super().inputs(context, needed) | script_input(self.script, installs=needed.keys())

    def packages_among(self, needed: Needed) -> list[StepResult]:
        return list(needed.values())
