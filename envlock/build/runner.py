"""Running one step."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.build.builder import Builder
from envlock.build.environments import spec_of
from envlock.build.results import weakest_sandbox
from envlock.build.step import Step
from envlock.build.step_sandbox import StepSandbox, seen_prefix
from envlock.context import Context
from envlock.install.choose_sandbox import choose_sandbox
from envlock.install.realise import realise
from envlock.sandbox import jail
from envlock.sandbox.logs import log_tail
from envlock.store.contents import add_tree, files_of, write_folder
from envlock.store.substitutes import StepResult

_WANTS_NETWORK = re.compile(
    r"network is unreachable|name resolution|(could not|couldn't|unable to) (resolve|connect)|failed to connect"
    r"|name or service not known|connection refused",
    re.IGNORECASE,
)


class StepFailed(EnvlockError):
    pass


class Ran(NamedTuple):
    prefix: Path
    sandbox: str
    host: bool


def run(context: Context, step: Step, key: str, needed: Mapping[str, StepResult], log: Path) -> StepResult:
    """Make the step's output, and put it in the store as a tree. Its result is not recorded here."""
    saw_host = any(result.host for result in needed.values())
    with context.store.scratch() as top:
        if step.packer:
            (top / "out").mkdir(parents=True)
            step.packer.pack(context, step, {name: result.content for name, result in needed.items()}, top / "out")
            return stored_output(context, step, key, top / "out", weakest_sandbox(needed.values()), saw_host)
        ran = run_script(context, step, key, needed, top, log)
        level = "none" if weakest_sandbox(needed.values()) == "none" else ran.sandbox
        return stored_output(context, step, key, top / "out", level, ran.host or saw_host)


def run_script(context: Context, step: Step, key: str, needed: Mapping[str, StepResult], top: Path, log: Path) -> Ran:
    """It leaves its output in `top`/out."""
    sandbox = choose_sandbox(context, may_fetch=True)
    workshop = _workshop(context, step, sandbox, top, needed)
    report.note(f"building {step}")
    if workshop.uses_host and not (step.host or step.gpu):
        report.warn("a step with no bash among its packages sees the host's programs")
    workshop.lay_out(context)
    _run_scripts(context, step, key, sandbox, workshop, top, log)
    if step.installs_to:
        from envlock.build.elf import relativise_run_paths

        relativise_run_paths(workshop.out, workshop.seen_prefix, step.installs_to)
    return Ran(workshop.prefix, sandbox.level, workshop.uses_host)


def stored_output(context: Context, step: Step, key: str, out: Path, sandbox: str, host: bool) -> StepResult:
    content = add_tree(context.store, f"the output of {step}", lambda writer: write_folder(writer, out))
    # A package in its environment is keyed by how it is built, so the trust that it took must be passed on.
    builds = step.toolbox.builds.values()
    builder = Builder(context)
    builder.look_up(build for build in builds if not build.traced)
    upstream = [outcome.result for outcome in builder.outcomes.values()]
    signers = {signer for result in upstream for signer in (result.signer, *result.rests_on) if signer}
    host = host or any(result.host for result in upstream)
    return StepResult(key, content, sandbox, host, rests_on=tuple(sorted(signers)))


def _workshop(
    context: Context, step: Step, sandbox: jail.Sandbox, top: Path, needed: Mapping[str, StepResult]
) -> StepSandbox:
    spec = spec_of(context, step.toolbox, [needed[name] for name in step.installs], seen_prefix(step, sandbox))
    folders = {name: files_of(context.store, result.content) for name, result in needed.items()}
    context.build_environments.add(spec.name)
    return StepSandbox(step, sandbox, top, realise(context, spec), folders)


def _run_scripts(
    context: Context, step: Step, key: str, sandbox: jail.Sandbox, workshop: StepSandbox, top: Path, log: Path
) -> None:
    log.parent.mkdir(exist_ok=True)
    with log.open("wb") as sink:
        for label, script in ((f"building {step}", step.script), (f"the check of {step}", step.check)):
            if script and jail.run(sandbox, workshop.jail(), workshop.command(script), sink):
                tail = log_tail(log)
                hints = ["a build has no network: declare what it downloads under [sources]"] * bool(
                    _WANTS_NETWORK.search(tail)
                )
                if step.traced and "no such file" in tail.lower():
                    hints.append("a build sees only the files that git tracks or does not ignore")
                if step.is_declared:
                    context.store.discard(f"failed/{key}")
                    context.store.publish(top, f"failed/{key}")
                    hints.append(f"`envlock build --shell {step.address}` opens a shell where it stopped")
                raise StepFailed(f"{label} failed:\n{tail}", "\n".join([*hints, f"the whole log is {log}"]))


def enter(context: Context, step: Step, key: str, needed: Mapping[str, StepResult]) -> int:
    """Open a shell in the step's sandbox: in what a failed run left, or else on clean sources."""
    sandbox = choose_sandbox(context, may_fetch=True)
    context.store.hold([f"failed/{key}"])
    with context.store.scratch() as clean:
        failed = context.store.path(f"failed/{key}")
        workshop = _workshop(context, step, sandbox, failed if failed.exists() else clean, needed)
        if not failed.exists():
            workshop.lay_out(context)
        report.note('the step\'s script is "$TMPDIR/.script"; nothing made here is kept as its output')
        confined = workshop.jail()
        command = sandbox.wrap(confined, workshop.command(None))
        return subprocess.call(command, cwd="/" if sandbox.fixes_paths else confined.folder, env=confined.variables)
