"""Steps that call a Python project's build backend, as PEP 517 and PEP 660 say."""

from typing import ClassVar

import msgspec

from envlock.base.digest import key_of
from envlock.build.python.hook_request import Hook, HookRequest
from envlock.build.python.read_trace import START_TRACING
from envlock.build.steps.sandboxed import SandboxedStep, Shell
from envlock.build.steps.step import Inputs, Needed
from envlock.context import Context
from envlock.sources.paths import ProjectPath

# What stands for a backend's script in the keys that caches hold.
_SCRIPT_INPUT = "69c2152690e26c13d46503cef7b77001"
_SCRIPT_INPUT_WITH_HOST = "7fe9e1fbf4b4900dee1d6316918f0d70"


class BackendStep(SandboxedStep, frozen=True, kw_only=True):
    """A build's output is its wheel, unpacked."""

    call: HookRequest
    installs_to: str = ""  # Where in an environment its output will sit, for run paths.

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        call = self.call
        inputs = super().inputs(context, needed) | {
            "script": _SCRIPT_INPUT_WITH_HOST if self.host else _SCRIPT_INPUT,
            "variable ENVLOCK_ACTION": call.hook.value,
            "variable ENVLOCK_KIND": "editable" if call.editable else "wheel",
            "variable ENVLOCK_BACKEND": call.backend,
            "variable ENVLOCK_BACKEND_PATH": msgspec.json.encode(call.backend_path).decode(),
            "variable ENVLOCK_FOLDER": call.folder,
            "variable ENVLOCK_LDFLAGS": call.link_flags,
        }
        if self.installs_to:
            inputs["destination"] = self.installs_to
        return inputs

    def script_start(self) -> str:
        """Shell text that runs ahead of the backend."""
        return ""

    def work(self, shell: Shell) -> None:
        from envlock.build.python.call_hook import HookRunner  # For pyproject-hooks and the ELF tools.

        HookRunner(shell, self.call, f"building {self}", self.script_start()).run(self.installs_to)


class ProjectWheelStep(BackendStep, frozen=True, kw_only=True):
    """The project's own wheel, for dist/."""

    is_declared: ClassVar[bool] = True

    @classmethod
    def like(cls, build: BackendStep, name: str, cell: str, variables: dict[str, str]) -> "ProjectWheelStep":
        """`build` makes it for one environment. This one leaves its libraries for packing to bundle."""
        return cls(
            name=name,
            cell=cell,
            environment=build.environment,
            sources=build.sources,
            variables=build.variables | variables,
            host=build.host,
            system_cxx=True,
            call=msgspec.structs.replace(build.call, link_flags=""),
        )


class TracedStep(BackendStep, frozen=True, kw_only=True):
    """It works in a snapshot of a project of the user's. Its result is kept by what it read, and stays here."""

    package: str
    project: ProjectPath

    @property
    def makes_editable(self) -> bool:
        return self.call.editable and self.call.hook is Hook.BUILD

    @property
    def needs_real_paths(self) -> bool:
        return self.call.editable  # An editable runs with its build's libraries and programs.

    def inputs_but_files(self, context: Context) -> Inputs:
        return super().inputs(context, {}) | {"tracer": key_of(START_TRACING)}

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        """For the key of a step that has this package in its environment. Any file of the project counts there."""
        return self.inputs_but_files(context) | {"source source": self.project.identity(context)}

    def script_start(self) -> str:
        return START_TRACING

    def hints_for(self, log_tail: str) -> list[str]:
        if "no such file" in log_tail.lower():
            return ["a build sees only the files that git tracks or does not ignore"]
        return []
