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
from envlock.build.results import Result, weakest_sandbox
from envlock.build.step import Step
from envlock.build.workshop import Workshop, seen_prefix
from envlock.env.realise import realise
from envlock.env.sandboxes import choose_sandbox
from envlock.sandbox import jail
from envlock.sandbox.logs import log_tail
from envlock.store.contents import add_tree, files_of, write_folder
from envlock.store.site import Site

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


def run(site: Site, step: Step, key: str, needed: Mapping[str, Result], log: Path) -> Result:
    """Make the step's output, and put it in the store as a tree. Its result is not recorded here."""
    saw_host = any(result.host for result in needed.values())
    with site.store.scratch() as top:
        if step.packer:
            (top / "out").mkdir(parents=True)
            step.packer.pack(site, step, {name: result.content for name, result in needed.items()}, top / "out")
            return stored_output(site, step, key, top / "out", weakest_sandbox(needed.values()), saw_host)
        ran = run_script(site, step, key, needed, top, log)
        level = "none" if weakest_sandbox(needed.values()) == "none" else ran.sandbox
        return stored_output(site, step, key, top / "out", level, ran.host or saw_host)


def run_script(site: Site, step: Step, key: str, needed: Mapping[str, Result], top: Path, log: Path) -> Ran:
    """It leaves its output in `top`/out."""
    sandbox = choose_sandbox(site, may_fetch=True)
    workshop = _workshop(site, step, sandbox, top, needed)
    report.note(f"building {step}")
    if workshop.uses_host and not (step.host or step.gpu):
        report.warn("a step with no bash among its packages sees the host's programs")
    workshop.lay_out(site)
    _run_scripts(site, step, key, sandbox, workshop, top, log)
    if step.installs_to:
        from envlock.build.elf import relativise_run_paths

        relativise_run_paths(workshop.out, workshop.seen_prefix, step.installs_to)
    return Ran(workshop.prefix, sandbox.level, workshop.uses_host)


def stored_output(site: Site, step: Step, key: str, out: Path, sandbox: str, host: bool) -> Result:
    content = add_tree(site.store, f"the output of {step}", lambda writer: write_folder(writer, out))
    # A package in its environment is keyed by how it is built, so the trust that it took must be passed on.
    builds = step.toolbox.builds.values()
    builder = Builder(site)
    builder.look_up(build for build in builds if not build.traced)
    upstream = [outcome.result for outcome in builder.outcomes.values()]
    signers = {signer for result in upstream for signer in (result.signer, *result.rests_on) if signer}
    host = host or any(result.host for result in upstream)
    return Result(key, content, sandbox, host, rests_on=tuple(sorted(signers)))


def _workshop(site: Site, step: Step, sandbox: jail.Sandbox, top: Path, needed: Mapping[str, Result]) -> Workshop:
    spec = spec_of(site, step.toolbox, [needed[name] for name in step.installs], seen_prefix(step, sandbox))
    folders = {name: files_of(site.store, result.content) for name, result in needed.items()}
    site.build_environments.add(spec.name)
    return Workshop(step, sandbox, top, realise(site, spec), folders)


def _run_scripts(
    site: Site, step: Step, key: str, sandbox: jail.Sandbox, workshop: Workshop, top: Path, log: Path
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
                    site.store.discard(f"failed/{key}")
                    site.store.publish(top, f"failed/{key}")
                    hints.append(f"`envlock build --shell {step.address}` opens a shell where it stopped")
                raise StepFailed(f"{label} failed:\n{tail}", "\n".join([*hints, f"the whole log is {log}"]))


def enter(site: Site, step: Step, key: str, needed: Mapping[str, Result]) -> int:
    """Open a shell in the step's sandbox: in what a failed run left, or else on clean sources."""
    sandbox = choose_sandbox(site, may_fetch=True)
    site.store.hold([f"failed/{key}"])
    with site.store.scratch() as clean:
        failed = site.store.path(f"failed/{key}")
        workshop = _workshop(site, step, sandbox, failed if failed.exists() else clean, needed)
        if not failed.exists():
            workshop.lay_out(site)
        report.note('the step\'s script is "$TMPDIR/.script"; nothing made here is kept as its output')
        confined = workshop.jail()
        command = sandbox.wrap(confined, workshop.command(None))
        return subprocess.call(command, cwd="/" if sandbox.fixes_paths else confined.folder, env=confined.variables)
