"""Running a backend on a project of the user's, and remembering the result by what the backend read.

A result's key holds a *trace* of the paths that were read, and what they held. Traces are kept for each way of
running the backend, so a look-up tries each against the project as it is now.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from envlock import inputs
from envlock.build import runner
from envlock.build.environments import spec_of
from envlock.build.python import editable
from envlock.build.python.snapshot import Snapshot
from envlock.build.python.trace import Trace, read_trace
from envlock.build.results import is_confined_enough, result_name, store_result, stored_result
from envlock.build.step import Step, inputs_of, step_key
from envlock.context import Context
from envlock.inputs import folders, saved
from envlock.inputs.record import fingerprint
from envlock.inputs.selection import EDITABLES
from envlock.install.realise import realise
from envlock.sources.paths import ProjectPath
from envlock.store import records
from envlock.store.contents import has_content
from envlock.store.memos import asked
from envlock.store.substitutes import StepResult

_MOST_TRACES = 16


def traced_result(context: Context, step: Step, again: bool = False) -> StepResult:
    """With its files in the store. `again` runs the backend whatever is remembered."""
    source = step.sources["source"]
    assert isinstance(source, ProjectPath)
    context.trust.require_path(source.path)
    base = step_key(inputs_of(context, replace(step, sources={}), {}) | {"folder": os.fsencode(source.path).hex()})
    name = f"traces/{base}"
    context.store.hold([name])
    with context.store.lock(name):
        kept = saved.load(str(context.store.path(name)))
        traces: list[Trace] = kept.value if kept else []
        if not again and (found := _recalled(context, step, source, base, traces)):
            return found
        result, trace = _run(context, step, source, base)
        traces = [trace, *(other for other in traces if other != trace)][:_MOST_TRACES]
        saved.Saved(str(context.store.path(name)), traces, inputs.Record()).write()
    if _key(base, trace, _content_now(context, source, trace)) != result.key:
        inputs.spoil()  # It was edited while the backend ran.
    return result


def _key(base: str, trace: Trace, content: bytes) -> str:
    return step_key({"step": base, "trace": fingerprint(trace).hex(), "read": content.hex()})


def _content_now(context: Context, source: ProjectPath, trace: Trace) -> bytes:
    return asked(context.store, folders.traced_content, source.path, source.root, trace)


def _recalled(context: Context, step: Step, source: ProjectPath, base: str, traces: list[Trace]) -> StepResult | None:
    for trace in traces:
        with inputs.Recording(apart=True) as record:
            result = stored_result(context, _key(base, trace, _content_now(context, source, trace)))
            if result is None or not is_confined_enough(context, result):
                continue
            is_usable = has_content(context.store, result.content) and _can_run(context, step, result)
        if is_usable:
            inputs.include(record)
            return result
    return None


def _can_run(context: Context, step: Step, result: StepResult) -> bool:
    """Check what an editable needs at run time. Its build environment is mended if need be."""
    for name in records.read_record(context.store.path(result_name(result.key))).refs:
        if name.startswith(f"{EDITABLES}/") and not editable.is_intact(context, name):
            return False
        if name.startswith("envs/"):
            prefix = realise(context, spec_of(context, step.toolbox))
            if prefix != context.store.path(name):
                return False
            inputs.exists(prefix / records.RECORD_FOLDER / "record")
    return True


@contextmanager
def _work_folder(context: Context) -> Iterator[str]:
    """Its place is final, as builds leave their own paths in what they make. Only a record makes it stay."""
    name = f"{EDITABLES}/{os.urandom(10).hex()}"
    context.store.lease().hold([name])
    try:
        yield name
    finally:
        if not (context.store.path(name) / records.RECORD_FOLDER).exists():
            context.store.discard(name)


def _run(context: Context, step: Step, source: ProjectPath, base: str) -> tuple[StepResult, Trace]:
    store, log = context.store, context.store.path(f"logs/{base}")
    with _work_folder(context) as name, store.scratch() as top:
        snapshot = Snapshot(source, store.path(name) / "files")
        shown = (source.path,) if snapshot.large else ()
        placed = replace(step, sources={}, in_place=str(snapshot.copy), shown=shown)
        ran = runner.run_script(context, placed, base, {}, top, log)
        trace = read_trace(top / "tmp", snapshot.copy, source.path, snapshot.files)
        keeps = [f"traces/{base}"]
        # What the build made is checked when it is used, and is no input of this run.
        with inputs.Recording(apart=True):
            if editable.finish(
                context, snapshot, folders.files_read(trace, snapshot.files), top / "out", step.editable
            ):
                keeps.append(name)
        if name in keeps or editable.mentions(top / "out", ran.prefix):
            keeps.append(f"envs/{ran.prefix.name}")
        key = _key(base, trace, folders.content_seen(trace, snapshot.files, snapshot.entry))
        result = runner.stored_output(context, step, key, top / "out", ran.sandbox, ran.host)
    store_result(store, result, log, keeps)
    log.unlink(missing_ok=True)
    _can_run(context, step, result)
    return result, trace
