"""The step that builds a wheel or an sdist from a folder of the user's, under a key that caches can share.

Every file in the project's folder is in its *base key*. What else it read, of the repository's other files and of
git's history, is a *trace*: a small result of its own, found by the base key. The step's key is then made of both.
"""

from contextlib import suppress

import msgspec

from envlock.build.python.read_trace import START_TRACING, read_trace
from envlock.build.steps.backend import LocalStep
from envlock.build.steps.sandboxed import Shell
from envlock.build.steps.step import Inputs, Needed, step_key
from envlock.build.stored_results import result_name, store_result, stored_result
from envlock.context import Context
from envlock.fetch.trees import obtain_content
from envlock.inputs.record import fingerprint
from envlock.inputs.traces import EVERY_BYTE, NOWHERE, READ_NOTHING, WHOLE_VIEW, Paths, Trace
from envlock.inputs.view import is_own
from envlock.store.contents import add_tree, content_of, files_of, has_content
from envlock.store.substitutes import StepResult

_TRACE_FILE = "trace"


class FolderStep(LocalStep, frozen=True, kw_only=True):
    def _base_inputs(self, context: Context) -> Inputs:
        own = content_of(self.project.entries(context, whole=False))
        return self.inputs_but_files(context) | {"the project's folder": own}

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        base = self._base_inputs(context)
        trace = _stored_trace(context, base)
        return base if trace == READ_NOTHING else base | _read_inputs(trace, self.project.content_read(trace))

    def recall(self, context: Context) -> None:
        key = _trace_key(self._base_inputs(context))
        result = stored_result(context, key)
        if result is None and context.substitutes and not self.depends_on_this_machine:
            result = context.substitutes.get_result(key)
            if result:
                store_result(context.store, result)
        if result:
            obtain_content(context, result.content)

    def companions(self, context: Context) -> list[StepResult]:
        result = stored_result(context, _trace_key(self._base_inputs(context)))
        return [result] if result else []

    def work(self, shell: Shell) -> str | None:
        from envlock.build.python.snapshot import Snapshot  # For git, and the host's programs.

        place = shell.place
        copy = place.work.inner("source")
        snapshot = Snapshot(self.project, copy.path, self.project.entries(place.context, whole=False))
        if not copy.path.exists():  # A shell may open where a run failed.
            snapshot.write()
        snapshot.show(place)
        self.call_backend(shell, START_TRACING)
        trace = _beyond(self.project.inner, read_trace(place.temporary.path, copy.seen, snapshot))
        return self.key_for(place.context, trace, snapshot.content_seen(trace), place.sandbox.level)

    def key_for(self, context: Context, trace: Trace, content_read: bytes, sandbox: str) -> str:
        """That of a run with this trace, which is stored for the next look-up."""
        base = self._base_inputs(context)
        if trace == READ_NOTHING:
            context.store.discard(result_name(_trace_key(base)))
            return step_key(base)
        data = msgspec.msgpack.encode(trace)
        content = add_tree(context.store, "a trace", lambda writer: writer.file(_TRACE_FILE, [data], False))
        store_result(context.store, StepResult(_trace_key(base), content, sandbox, self.host))
        return step_key(base | _read_inputs(trace, content_read))


def _beyond(inner: str, trace: Trace) -> Trace:
    """Less what the base key stands for: the project's folder, and that the folders above it are there."""

    def outer(paths: Paths) -> Paths:
        return tuple(path for path in paths if not is_own(inner, path))

    opened, listed, looked_for, reach, reads_history = trace
    if reach == WHOLE_VIEW and inner:
        return (), (), (), EVERY_BYTE, reads_history
    missing_or_beside = tuple(path for path in outer(looked_for) if not is_own(path, inner))
    return outer(opened), outer(listed), missing_or_beside, NOWHERE, reads_history


def _read_inputs(trace: Trace, content: bytes) -> Inputs:
    opened, listed, looked_for, reach, reads_history = trace
    parts = ["its repository's files"] if opened or listed or looked_for or reach else []
    if reads_history:
        parts.append("git's history")
    return {f"what it reads of {' and '.join(parts)}": fingerprint((trace, content)).hex()}


def _trace_key(base: Inputs) -> str:
    return step_key(base | {"result": "trace"})


def _stored_trace(context: Context, base: Inputs) -> Trace:
    """With none, the base key is looked up, and only a run that read nothing more is ever stored under that."""
    result = stored_result(context, _trace_key(base))
    if result and has_content(context.store, result.content):
        with suppress(OSError, msgspec.DecodeError):
            data = (files_of(context.store, result.content) / _TRACE_FILE).read_bytes()
            return msgspec.msgpack.decode(data, type=Trace)
    return READ_NOTHING
