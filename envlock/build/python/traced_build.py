"""Running a backend on a project of the user's, and remembering the result by what the backend read.

A result's key holds a *trace* of the paths that were read, and what they held. Traces are kept for each way of
running the backend, so a look-up tries each against the project as it is now.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from envlock import inputs
from envlock.base.files import remove
from envlock.build.place import Place, Shown
from envlock.build.python import editable
from envlock.build.python.editor_commands import write_compile_commands
from envlock.build.python.read_trace import read_trace
from envlock.build.python.snapshot import Snapshot
from envlock.build.runner import Runner
from envlock.build.steps.backend import TracedStep
from envlock.build.steps.step import step_key
from envlock.build.stored_results import is_confined_enough, log_path, result_name, store_result, stored_result
from envlock.inputs import saved
from envlock.inputs.record import fingerprint
from envlock.inputs.selection import EDITABLES
from envlock.inputs.traces import Trace, files_read
from envlock.install.realise import realise
from envlock.store import records
from envlock.store.contents import has_content
from envlock.store.store import ObjectKind, Store
from envlock.store.substitutes import StepResult

_MOST_TRACES = 16
_COMPILE_LOG = ".compiled"


def traced_result(runner: Runner, step: TracedStep, again: bool = False) -> StepResult:
    """With its files in the store. `again` runs the backend whatever is remembered."""
    return _TracedBuild(runner, step).result(again)


def traced_log(runner: Runner, step: TracedStep) -> Path:
    """That of its last run if it failed, or else of the run that stands for the project as it is."""
    build = _TracedBuild(runner, step)
    if build.log.exists():
        return build.log
    return runner.context.store.path(result_name(build.result(again=False).key)) / "files/log"


def enter_traced(runner: Runner, step: TracedStep) -> int:
    """Open a shell in a fresh copy of the project, and give its exit status."""
    store = runner.context.store
    with _work_folder(store) as name, store.scratch() as top:
        snapshot = Snapshot(step.project, store.path(name) / "files")
        snapshot.write()
        return runner.open_shell(step, {}, top, partial(_work_in, snapshot))


class _TracedBuild:
    def __init__(self, runner: Runner, step: TracedStep) -> None:
        self._runner, self._step = runner, step
        self._context, self._store = runner.context, runner.context.store
        folder = os.fsencode(step.project.path).hex()
        self._way = step_key(
            step.inputs_but_files(self._context) | {"folder": folder, "view": fingerprint(step.project.view).hex()}
        )
        self._traces_name = f"traces/{self._way}"
        self.log = log_path(self._store, self._way)

    def result(self, again: bool) -> StepResult:
        self._store.hold([self._traces_name])
        with self._store.lock(self._traces_name):
            traces = self._read_traces()
            recalled = None if again else self._recall(traces)
            if recalled:
                return recalled
            result, trace = self._run()
            self._write_traces([trace, *(other for other in traces if other != trace)])
        if self._key_now(trace) != result.key:
            inputs.spoil()  # It was edited while the backend ran.
        return result

    def _read_traces(self) -> list[Trace]:
        kept = saved.load(str(self._store.path(self._traces_name)))
        return kept.value if kept else []

    def _write_traces(self, traces: list[Trace]) -> None:
        saved.Saved(str(self._store.path(self._traces_name)), traces[:_MOST_TRACES], inputs.Record()).write()

    def _key(self, trace: Trace, content: bytes) -> str:
        return step_key({"step": self._way, "trace": fingerprint(trace).hex(), "read": content.hex()})

    def _key_now(self, trace: Trace) -> str:
        return self._key(trace, self._step.project.content_read(trace))

    def _recall(self, traces: list[Trace]) -> StepResult | None:
        for trace in traces:
            with inputs.Recording(apart=True) as record:
                result = stored_result(self._context, self._key_now(trace))
                is_usable = result is not None and self._is_usable(result)
            if is_usable:
                inputs.include(record)
                return result
        return None

    def _is_usable(self, result: StepResult) -> bool:
        if not is_confined_enough(self._context, result):
            return False
        return has_content(self._store, result.content) and self._can_run(result)

    def _can_run(self, result: StepResult) -> bool:
        """Check what an editable needs at run time. Its build environment is mended if need be."""
        for name in records.read_record(self._store.path(result_name(result.key))).refs:
            if name.startswith(f"{EDITABLES}/") and not editable.is_intact(self._context, name):
                return False
            if ObjectKind.ENVIRONMENT.includes(name):
                prefix = realise(self._context, self._runner.spec_of(self._step.environment, ()))
                if prefix != self._store.path(name):
                    return False
                inputs.exists(prefix / records.RECORD_FOLDER / "record")
        return True

    def _run(self) -> tuple[StepResult, Trace]:
        step, store, log = self._step, self._store, self.log
        with _work_folder(store) as name, store.scratch() as top:
            snapshot = Snapshot(step.project, store.path(name) / "files")
            snapshot.write()
            box, _ = self._runner.run_in_sandbox(step, self._way, {}, top, log, partial(_work_in, snapshot))
            out = top / "out"
            trace = read_trace(box.place.temporary.path, str(snapshot.copy), snapshot)
            remove(snapshot.copy / ".git")
            if step.makes_editable:
                write_compile_commands(snapshot, box.place.temporary.path / _COMPILE_LOG)
            needs_snapshot = self._point_at_project(snapshot, trace, out)
            keeps = [self._traces_name]
            if needs_snapshot:
                keeps.append(name)
            if needs_snapshot or editable.mentions(out, box.prefix.path):
                keeps.append(ObjectKind.ENVIRONMENT.named(box.prefix.path.name))
            key = self._key(trace, snapshot.content_seen(trace))
            result = self._runner.store_output(step, key, out, box.level, box.uses_host)
        store_result(store, result, log, keeps)
        log.unlink(missing_ok=True)
        self._can_run(result)  # For the record of what that reads.
        return result, trace

    def _point_at_project(self, snapshot: Snapshot, trace: Trace, out: Path) -> bool:
        """Says whether the output still needs the snapshot."""
        # What the build made is checked when it is used, and is no input of this run.
        with inputs.Recording(apart=True):
            if not self._step.makes_editable:
                editable.finish_metadata(snapshot, out)
                return False
            return editable.finish_wheel(
                snapshot, files_read(trace, snapshot.inner, snapshot.files), out, self._step.package
            )


def _work_in(snapshot: Snapshot, place: Place) -> None:
    place.work = Shown(snapshot.copy, str(snapshot.copy))
    place.show(snapshot.copy, writable=True)
    snapshot.show(place)
    place.export("ENVLOCK_COMPILE_LOG", f"{place.temporary.seen}/{_COMPILE_LOG}")


@contextmanager
def _work_folder(store: Store) -> Iterator[str]:
    """Its place is final, as builds leave their own paths in what they make. Only a record makes it stay."""
    name = f"{EDITABLES}/{os.urandom(10).hex()}"
    store.lease().hold([name])
    try:
        yield name
    finally:
        if not (store.path(name) / records.RECORD_FOLDER).exists():
            store.discard(name)
