"""Running a step, unless the store has its output."""

import os
import shlex
import subprocess
from pathlib import Path

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.build.elf import relativise_run_paths
from envlock.build.results import Result, result_name, store_result, stored_result
from envlock.build.step import Step, Toolbox, inputs_of, step_key
from envlock.env.prepare import package_activation
from envlock.env.realise import realise
from envlock.env.spec import EnvSpec, env_spec
from envlock.store.contents import add_tree, write_folder
from envlock.store.listing import FIXED_TIME
from envlock.store.site import Site

LOG_TAIL_LINES = 25


class StepFailed(EnvlockError):
    pass


def spec_of(site: Site, toolbox: Toolbox) -> EnvSpec:
    built = {name: run_step(site, step) for name, step in toolbox.builds.items()}
    return env_spec(toolbox.pins, toolbox.root, {name: (r.key, r.content) for name, r in built.items()})


def run_step(site: Site, step: Step) -> Result:
    store = site.store
    key = step_key(inputs_of(site, step, {}))
    if result := stored_result(store, key):
        return result
    with store.lock(result_name(key)), store.scratch() as top:
        if result := stored_result(store, key):
            return result
        prefix = realise(site, spec_of(site, step.toolbox))
        report.note(f"building {step}")
        for name in ("work", "out", "tmp"):
            (top / name).mkdir(parents=True)
        for name, source in step.sources.items():
            source.copy_to(site, top / "work" / name)
        variables, scripts = package_activation(prefix)
        variables |= {"PATH": f"{prefix}/bin:{os.defpath}", "CONDA_PREFIX": str(prefix), "OUT": str(top / "out")}
        variables |= {"HOME": str(top / "tmp"), "TMPDIR": str(top / "tmp"), "SOURCE_DATE_EPOCH": str(FIXED_TIME)}
        text = "".join(f". {shlex.quote(script)}\n" for script in scripts) + f"set -e\n{step.script}"
        log = store.path(f"logs/{key}")
        log.parent.mkdir(exist_ok=True)
        with log.open("wb") as sink:
            streams = {"stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink}
            folder = step.in_place or top / "work"
            status = subprocess.call(["bash", "-c", text], cwd=folder, env=variables | step.variables, **streams)  # type: ignore[arg-type]
        if status:
            raise StepFailed(f"building {step} failed:\n{log_tail(log)}", f"the whole log is {log}")
        if step.installs_to:
            relativise_run_paths(top / "out", str(prefix), step.installs_to)
        result = Result(key, add_tree(store, f"the output of {step}", lambda writer: write_folder(writer, top / "out")))
        store_result(store, result, log)
        log.unlink()
    return result


def log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 16_000))
        lines = file.read().decode(errors="replace").expandtabs().splitlines()
    return "\n".join(f"  | {line[:300]}" for line in lines[-LOG_TAIL_LINES:])
