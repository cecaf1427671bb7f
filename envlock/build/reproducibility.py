"""`build --check`: whether steps give the same bytes twice."""

from functools import partial

from envlock.base import report, workers
from envlock.base.errors import EnvlockError, some
from envlock.build.builder import Builder, RunStep, jobs
from envlock.build.steps.step import Step
from envlock.store import records
from envlock.store.contents import tree_name
from envlock.store.store import Store
from envlock.store.substitutes import StepResult


def check_reproducible(builder: Builder, steps: list[Step], run: RunStep) -> None:
    """`run` must take nothing from a compiler cache."""
    workers.start_processes()
    lines = [
        line for line in workers.in_threads(partial(_difference, builder, run), steps, jobs(builder.context)) if line
    ]
    if lines:
        hint = "look for times, random names or an unsorted order in these files"
        raise EnvlockError("\n".join(["a second build gave other bytes:", *lines]), hint)
    report.note("a second build gave the same bytes")


def _difference(builder: Builder, run: RunStep, step: Step) -> str:
    """Run it again, and name the files that differ, if any."""
    store = builder.context.store
    first = builder.result(step)
    with store.scratch() as log:
        second = run(step, first.key, builder.outcomes.needed(step), log)
    one, other = _files(store, first), _files(store, second)
    names = sorted(path for path in one.keys() | other.keys() if one.get(path) != other.get(path))
    if not names:
        return ""
    line = f"  {step}: {some(names, 20)}"
    if first.sandbox != second.sandbox:
        line += f" (first under {first.sandbox}, now under {second.sandbox})"
    return line


def _files(store: Store, result: StepResult) -> dict[str, tuple[str, bytes]]:
    entries = records.read_listing(store.path(tree_name(result.content)))
    return {entry.path: (entry.kind, entry.content) for entry in entries}
