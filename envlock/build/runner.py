"""Running one step, and putting its output in the store."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from envlock.base import report
from envlock.build.network_hints import network_hints
from envlock.build.outcomes import Outcomes
from envlock.build.place import FIXED_PREFIX, Place
from envlock.build.python.hook_request import Hook
from envlock.build.step_sandbox import StepSandbox
from envlock.build.steps.backend import BackendStep, TracedStep
from envlock.build.steps.pack import PackStep
from envlock.build.steps.sandboxed import SandboxedStep, Shell, WorkFailed
from envlock.build.steps.step import BuildEnvironment, Needed, Step, StepFailed
from envlock.build.stored_results import failed_name, signers_of, weakest_sandbox
from envlock.context import Context
from envlock.install.choose_sandbox import choose_sandbox
from envlock.install.realise import realise
from envlock.install.spec import EnvSpec
from envlock.sandbox.logs import log_tail
from envlock.store.contents import add_tree, write_folder
from envlock.store.substitutes import StepResult

# What an environment is made of, once its source packages are built, with these outputs installed in it too.
SpecOf = Callable[[BuildEnvironment, Iterable[StepResult]], EnvSpec]
# For a caller that has the step work in a folder of its own.
Arrange = Callable[[Place], None]


class _ShellClosed(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class Runner:
    def __init__(self, context: Context, spec_of: SpecOf, uses_compiler_cache: bool = True) -> None:
        self.context, self.spec_of, self._uses_compiler_cache = context, spec_of, uses_compiler_cache

    def run(self, step: Step, key: str, needed: Needed, log: Path) -> StepResult:
        """The result is not recorded here."""
        sandbox = weakest_sandbox(needed.values())
        saw_host = any(result.host for result in needed.values())
        with self.context.store.scratch() as top:
            if isinstance(step, PackStep):
                (top / "out").mkdir(parents=True)
                step.pack(self, needed, top / "out")
            else:
                assert isinstance(step, SandboxedStep)
                box, key = self.run_in_sandbox(step, key, needed, top, log)
                saw_host = saw_host or box.uses_host
                if sandbox != "none":
                    sandbox = box.level
            return self.store_output(step, key, top / "out", sandbox, saw_host)

    def run_in_sandbox(
        self, step: SandboxedStep, key: str, needed: Needed, top: Path, log: Path, arrange: Arrange | None = None
    ) -> tuple[StepSandbox, str]:
        """With the key that its result has."""
        box = self._sandbox_for(step, needed, top, arrange)
        report.note(f"building {step}")
        if box.uses_host and not step.depends_on_this_machine:
            report.warn("a step with no bash among its packages sees the host's programs")
        log.parent.mkdir(exist_ok=True)
        log.write_bytes(b"")
        try:
            final_key = step.work(Shell(box.place, box.prefix, partial(box.run_logged, log=log)))
        except WorkFailed as failure:
            raise self._failed(step, key, top, log, failure) from None
        return box, final_key or key

    def store_output(self, step: Step, key: str, out: Path, sandbox: str, saw_host: bool) -> StepResult:
        content = add_tree(self.context.store, f"the output of {step}", lambda writer: write_folder(writer, out))
        # A package in its environment is keyed by how it is built, so the trust that it took must be passed on.
        builds = Outcomes(self.context)
        builds.look_up(build for build in step.environment.builds.values() if not isinstance(build, TracedStep))
        signers: set[str] = set()
        for result in builds.results().values():
            signers.update(signers_of(result))
            saw_host = saw_host or result.host
        return StepResult(key, content, sandbox, saw_host, rests_on=tuple(sorted(signers)))

    def library_prefix(self, environment: BuildEnvironment) -> Path:
        """Made for the fixed prefix, so that a library which holds its own path is the same on every machine."""
        spec = self.spec_of(environment, ())
        link_scripts = spec.link_scripts and choose_sandbox(self.context, may_fetch=True).fixes_paths
        return realise(self.context, replace(spec, seen_at=FIXED_PREFIX, link_scripts=link_scripts))

    def enter(self, step: SandboxedStep, key: str, needed: Needed) -> int:
        """Open a shell in the step's sandbox: in what a failed run left, or else on clean sources."""
        store = self.context.store
        store.hold([failed_name(key)])
        failed = store.path(failed_name(key))
        with store.scratch() as clean:
            return self.open_shell(step, needed, failed if failed.exists() else clean)

    def open_shell(self, step: SandboxedStep, needed: Needed, top: Path, arrange: Arrange | None = None) -> int:
        box = self._sandbox_for(step, needed, top, arrange)
        try:
            step.work(Shell(box.place, box.prefix, partial(_open_shell, box)))
        except _ShellClosed as closed:
            return closed.status
        except WorkFailed as failure:
            raise StepFailed(f"{failure.work} cannot start: {failure.reason}") from None
        raise AssertionError(f"{step} ran no script")

    def _sandbox_for(
        self, step: SandboxedStep, needed: Needed, top: Path, arrange: Arrange | None = None
    ) -> StepSandbox:
        sandbox = choose_sandbox(self.context, may_fetch=True)
        place = Place(self.context, sandbox, top, self._make_prefix, step.needs_real_paths)
        if arrange:
            arrange(place)
        return StepSandbox(step, place, needed, self._uses_compiler_cache)

    def _make_prefix(self, environment: BuildEnvironment, packages: Sequence[StepResult], seen_at: str) -> Path:
        spec = replace(self.spec_of(environment, packages), seen_at=seen_at)
        if not packages:  # One with a wheel under test serves only once.
            self.context.build_environments.add(spec.name)
        return realise(self.context, spec)

    def _failed(self, step: SandboxedStep, key: str, top: Path, log: Path, failure: WorkFailed) -> StepFailed:
        """A declared step's folder is kept, for `build --shell`."""
        if failure.reason:
            with log.open("a", encoding="utf-8", errors="replace") as sink:
                sink.write(failure.reason.rstrip("\n") + "\n")
        tail = log_tail(log)
        hints = network_hints(step, log, top) or step.hints_for(tail)
        if step.is_declared:
            self.context.store.discard(failed_name(key))
            self.context.store.publish(top, failed_name(key))
            hints.append(f"`envlock build --shell {step.address}` opens a shell where it stopped")
        elif isinstance(step, BackendStep) and step.call.hook is Hook.BUILD:
            hints.append(f"`envlock build --shell {step.package} -e ENV` opens a shell in its build")
        hints.append(f"the whole log is {log}")
        return StepFailed(f"{failure.work} failed:\n{tail}", "\n".join(hints))


def _open_shell(box: StepSandbox, script: str) -> NoReturn:
    """The step gets as far as its first script, and a person takes over."""
    report.note('the step\'s script is "$TMPDIR/.script"; nothing made here is kept as its output')
    raise _ShellClosed(box.open_shell(script))
