"""A step of the manifest's [steps]."""

from envlock.build.steps.sandboxed import SandboxedStep, Shell, WorkFailed
from envlock.build.steps.step import Inputs, Needed, script_input
from envlock.context import Context


class ScriptStep(SandboxedStep, frozen=True, kw_only=True):
    script: str
    check: str = ""

    @property
    def is_declared(self) -> bool:
        return True

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        return super().inputs(context, needed) | script_input(self.script, self.check, self.host)

    def work(self, shell: Shell) -> None:
        self.run_script(shell, self.script)
        if self.check and not shell.run(self.check):
            raise WorkFailed(f"the check of {self}")
