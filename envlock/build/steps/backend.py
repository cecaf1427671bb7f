"""Steps that call a Python project's build backend, as PEP 517 and PEP 660 say."""

import os

import msgspec
from msgspec.structs import replace

from envlock.base.digest import key_of
from envlock.build.place import Place, Shown
from envlock.build.python.crates import Crates
from envlock.build.python.hook_request import Hook, HookRequest
from envlock.build.python.read_trace import START_TRACING
from envlock.build.shell_text import with_variables
from envlock.build.steps.sandboxed import SandboxedStep, Shell
from envlock.build.steps.step import Inputs, Needed
from envlock.context import Context
from envlock.inputs.traces import READ_EVERYTHING
from envlock.project.requirements.build_options import NO_OPTIONS
from envlock.sources.model import Source
from envlock.sources.project_view import ProjectView

# What stands in the keys that caches hold: for a backend's script, and for linking with no C++ library of conda's.
_SCRIPT_INPUT = "69c2152690e26c13d46503cef7b77001"
_SCRIPT_INPUT_WITH_HOST = "7fe9e1fbf4b4900dee1d6316918f0d70"
_OWN_CXX_INPUT = "-static-libstdc++"
_IGNORED_FILES = "a build sees only the files that git tracks or does not ignore; `files` adds others"


class BackendStep(SandboxedStep, frozen=True, kw_only=True):
    """A build's output is its wheel or sdist, unpacked. The project is the source named "source"."""

    package: str
    call: HookRequest
    downloads: dict[str, Source] = {}  # At $SOURCES.
    crates: Crates | None = None
    installs_to: str = ""  # Where in an environment its output will sit, for run paths.
    is_output: bool = False  # It builds for dist/, and not for one environment.

    @property
    def is_declared(self) -> bool:
        return self.is_output

    @property
    def cache_name(self) -> str:
        return f"{self.package} {'editable' if self.call.editable else 'wheel'} {self.is_output}"

    @property
    def sources_key(self) -> str:
        if self.is_output:
            return f"[outputs.{self.name}]"
        return f"the entry for {self.package} under [pypi-dependencies]"

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        call = self.call
        inputs = super().inputs(context, needed) | {
            "script": _SCRIPT_INPUT_WITH_HOST if self.host else _SCRIPT_INPUT,
            "variable ENVLOCK_ACTION": call.hook.value,
            "variable ENVLOCK_KIND": "editable" if call.editable else "wheel",
            "variable ENVLOCK_BACKEND": call.backend,
            "variable ENVLOCK_BACKEND_PATH": msgspec.json.encode(call.backend_path).decode(),
            "variable ENVLOCK_FOLDER": call.folder,
            "variable ENVLOCK_LDFLAGS": _OWN_CXX_INPUT if self.system_cxx and not self.is_output else "",
        }
        if self.installs_to:
            inputs["destination"] = self.installs_to
        # The other options show in what they bring.
        settings = replace(call.options, dependencies=(), compiler="", sources=(), files=(), environments=(), lfs=True)
        if settings != NO_OPTIONS:
            inputs["settings"] = key_of(settings)
        for name, source in self.downloads.items():
            inputs[f"source $SOURCES/{name}"] = source.identity(context)
        if self.crates:
            inputs["crates"] = self.crates.content
        return inputs

    def provide(self, place: Place, prefix: Shown) -> None:
        from envlock.build.python.provisions import provide  # For git, and the host's programs.

        super().provide(place, prefix)
        provide(place, prefix, self.downloads, self.crates)
        place.export("PROJECT", os.path.normpath(f"{place.work.seen}/{self.call.folder}"))

    def exports(self) -> list[str]:
        env = dict(self.call.options.env)
        if self.downloads and "CMAKE_TOOLCHAIN_FILE" in env:  # The one that names the sources includes it.
            env["ENVLOCK_CMAKE_TOOLCHAIN"] = env.pop("CMAKE_TOOLCHAIN_FILE")
        return [*super().exports(), *(f"export {name}={with_variables(value)}" for name, value in env.items())]

    def work(self, shell: Shell) -> str | None:
        self.call_backend(shell)
        return None

    def call_backend(self, shell: Shell, script_start: str = "") -> None:
        """`script_start` is shell text that runs ahead of it."""
        from envlock.build.python.call_hook import HookRunner  # For pyproject-hooks and the ELF tools.

        HookRunner(shell, self.call, f"building {self}", script_start).run(self.installs_to)


class LocalStep(BackendStep, frozen=True, kw_only=True):
    """It works in a snapshot of a project of the user's, and its result is kept by what it read there."""

    project: ProjectView

    def inputs_but_files(self, context: Context) -> Inputs:
        facts = {"tracer": key_of(START_TRACING), "repository": str(self.project.is_in_repository)}
        return super().inputs(context, {}) | facts

    def inputs_as_package(self, context: Context) -> Inputs:
        """It may not have run yet, so all that it could read counts."""
        return self.inputs_but_files(context) | {"the project": self.project.content_read(READ_EVERYTHING).hex()}

    def hints_for(self, log_tail: str) -> list[str]:
        if self.call.options.compiler == "none":
            return ['with compiler = "none", a build has only the compilers of its build-dependencies']
        is_missing = any(words in log_tail.lower() for words in ("no such file", "does not exist"))
        return [_IGNORED_FILES] if is_missing else []


class TracedStep(LocalStep, frozen=True, kw_only=True):
    """An editable's build, or a question for a backend. Its result stays on this machine."""

    @property
    def makes_editable(self) -> bool:
        return self.call.editable and self.call.hook is Hook.BUILD

    @property
    def needs_real_paths(self) -> bool:
        return self.call.editable  # An editable runs with its build's libraries and programs.

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        return self.inputs_as_package(context)

    def work(self, shell: Shell) -> str | None:
        self.call_backend(shell, START_TRACING)
        return None
