"""What the steps that run programs share. They run them in a sandbox, and see it as a `Shell`."""

import shlex
from collections.abc import Callable
from typing import NamedTuple

from envlock.build.other_environments import OtherEnvironment, show_environments
from envlock.build.place import Place, Shown
from envlock.build.steps.step import Inputs, Needed, Step
from envlock.context import Context
from envlock.lockfile.model import has_compiler
from envlock.sources.model import Source
from envlock.sources.paths import ProjectPath
from envlock.store.substitutes import StepResult


class Shell(NamedTuple):
    """In $OUT and $TMPDIR, a script may have left any link."""

    place: Place
    prefix: Shown
    run: Callable[[str], bool]  # Takes a script, and says whether it passed.


class WorkFailed(Exception):
    def __init__(self, work: str, reason: str = "") -> None:
        """`reason` is for what the log does not say already."""
        self.work, self.reason = work, reason


class SandboxedStep(Step, frozen=True, kw_only=True):
    sources: dict[str, Source] = {}
    toolchains: dict[str, ProjectPath] = {}
    variables: dict[str, str] = {}
    others: dict[str, OtherEnvironment] = {}
    host: bool = False  # It sees the host's programs and libraries.
    system_cxx: bool = False  # What it links must run on the C++ library of any system that its target allows.

    @property
    def runs_target(self) -> bool:
        """Whether a step for another platform runs that platform's programs, and does not just compile for it."""
        return False

    @property
    def cache_name(self) -> str:
        """Steps of one name share a compiler cache. A stranger's package must not write to another's."""
        return self.name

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
        for name, other in self.others.items():
            inputs[f"environment {name}"] = other.identity(context)
        if self.environment.pins.find("cuda-nvcc-tools") and has_compiler(self.environment.pins):
            inputs["nvcc"] = "with no process id in what it makes"
        if self.system_cxx and has_compiler(self.environment.pins):
            inputs["C++ library"] = f"that of glibc {self.environment.result_pins.request.system.get('glibc')}"
        return inputs

    def lay_out(self, place: Place) -> None:
        """Fill its folder."""
        for name, source in self.sources.items():
            source.copy_to(place.context, place.work.path / name)

    def provide(self, place: Place, prefix: Shown) -> None:
        """Show it what else it needs, for each run or shell."""
        for name, toolchain in self.toolchains.items():
            place.mount(toolchain.path, f"toolchains/{name}")
            place.show(toolchain.path)  # Vendors' programs often hold the path that they were installed at.
        show_environments(place, self.others)

    def exports(self) -> list[str]:
        """Shell lines that set its variables."""
        return [f"export {name}={shlex.quote(value)}" for name, value in self.variables.items()]

    def packages_among(self, needed: Needed) -> list[StepResult]:
        """The needs to install in its environment."""
        return []

    def work(self, shell: Shell) -> str | None:
        """Leave the output in $OUT, or raise `WorkFailed`. If what it read decides its key, that is given."""
        raise NotImplementedError

    def run_script(self, shell: Shell, script: str) -> None:
        if not shell.run(script):
            raise WorkFailed(f"building {self}")

    def hints_for(self, log_tail: str) -> list[str]:
        """What may explain a failure of this kind of step."""
        return []

    @property
    def sources_key(self) -> str:
        """Where the manifest lists its sources."""
        return f"[steps.{self.name}]"
