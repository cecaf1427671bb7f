"""What the steps that run programs share. They run them in a sandbox, and see it as a `Shell`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envlock.build.steps.step import Inputs, Needed, Step
from envlock.context import Context
from envlock.sources.model import Source
from envlock.sources.paths import ProjectPath
from envlock.store.substitutes import StepResult


class Folders(NamedTuple):
    """The `seen_` paths are as a script sees them."""

    out: Path  # This is $OUT from outside. Here and in $TMPDIR, a script may have left any link.
    temporary: Path
    seen_temporary: str
    seen_work: str  # Where a script starts.
    seen_prefix: str


class Shell(NamedTuple):
    folders: Folders
    run: Callable[[str], bool]  # Takes a script, and says whether it passed.


class WorkFailed(Exception):
    def __init__(self, work: str, reason: str = "") -> None:
        """`reason` is for what the log does not say already."""
        self.work, self.reason = work, reason


class SandboxedStep(Step, frozen=True, kw_only=True):
    sources: dict[str, Source] = {}
    toolchains: dict[str, ProjectPath] = {}
    variables: dict[str, str] = {}
    host: bool = False  # It sees the host's programs and libraries.

    @property
    def uses_gpu(self) -> bool:
        return False

    @property
    def needs_real_paths(self) -> bool:
        """Whether it must see its environment where that is, and not at the fixed prefix."""
        return False

    @property
    def depends_on_this_machine(self) -> bool:
        return self.host or self.uses_gpu

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        inputs = super().inputs(context, needed)
        for name, value in self.variables.items():
            inputs[f"variable {name}"] = value
        for name, source in self.sources.items():
            inputs[f"source {name}"] = source.identity(context)
        for name, toolchain in self.toolchains.items():
            inputs[f"toolchain {name}"] = toolchain.identity(context)
        return inputs

    def packages_among(self, needed: Needed) -> list[StepResult]:
        """The needs to install in its environment."""
        return []

    def work(self, shell: Shell) -> None:
        """Leave the output in $OUT, or raise `WorkFailed`."""
        raise NotImplementedError

    def run_script(self, shell: Shell, script: str) -> None:
        if not shell.run(script):
            raise WorkFailed(f"building {self}")

    def hints_for(self, log_tail: str) -> list[str]:
        """What may explain a failure of this kind of step."""
        return []
