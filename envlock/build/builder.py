"""Running a graph of steps: only those that no store or cache has, and side by side."""

import threading
from collections.abc import Callable, Iterable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

from envlock.base import host, workers
from envlock.build.outcomes import Outcome, Outcomes
from envlock.build.steps.step import Needed, Step, StepFailed, step_key
from envlock.build.stored_results import (
    failed_name,
    is_confined_enough,
    log_path,
    result_name,
    store_result,
    stored_result,
)
from envlock.context import Context
from envlock.fetch.trees import obtain_content
from envlock.inputs import carried
from envlock.sandbox.jail import end_all
from envlock.store.substitutes import StepResult

if TYPE_CHECKING:
    from concurrent.futures import Future

# Runs a step under a key, with a log, and stores its output.
RunStep = Callable[[Step, str, Needed, Path], StepResult]
# Runs a step somewhere else and gives its result, or None if it has to run here.
Elsewhere = Callable[[Step, str, Needed], StepResult | None]
_MOST_AT_ONCE = 256


class ContentLost(Exception):
    """A result is known, but no store or cache has its files."""

    def __init__(self, result: StepResult) -> None:
        self.result = result


class _NotStarted(Exception):
    """Another step failed while this one waited for a core."""


def obtain(context: Context, results: Iterable[StepResult]) -> None:
    """Have their files in the store."""
    listed = list(results)
    found = workers.in_threads(lambda result: obtain_content(context, result.content), listed)
    for result, is_here in zip(listed, found, strict=True):
        if not is_here:
            raise ContentLost(result)


def jobs(context: Context) -> int:
    """How many steps may run here at once."""
    return context.settings.build.jobs or host.cores()


class Builder:
    """Files are fetched just for what must run or be delivered."""

    def __init__(self, context: Context, run: RunStep, elsewhere: Elsewhere | None = None) -> None:
        self.context, self.run, self._elsewhere = context, run, elsewhere
        self.outcomes = Outcomes(context)
        self._cores = threading.BoundedSemaphore(jobs(context))
        self._stopped = False
        self._failed: dict[Step, StepFailed] | None = None  # Set while failures do not stop the others.

    def result(self, step: Step) -> StepResult:
        """With its files in the store."""
        self.build([step])
        return self.outcomes.known[step].result

    def build(self, steps: Iterable[Step], wanted: Iterable[Step] | None = None) -> None:
        """Afterwards the store has the files of `wanted`, which by default is `steps`."""
        steps = list(steps)
        wanted = steps if wanted is None else list(wanted)
        while True:
            try:
                # A build with nothing to do starts no thread or process.
                if waiting := self.outcomes.look_up(steps):
                    self._side_by_side(waiting)
                obtain(self.context, (self.outcomes.known[step].result for step in wanted))
                return
            except ContentLost as lost:
                self.context.store.discard(result_name(lost.result.key))
                self.outcomes.forget(lost.result)

    def try_each(self, steps: Iterable[Step]) -> dict[Step, StepFailed]:
        """Run steps that nothing needs, and give those that failed. One's failure does not stop another."""
        failed: dict[Step, StepFailed] = {}
        self._failed = failed
        try:
            self.build(steps, wanted=())
        finally:
            self._failed = None
        return failed

    def run_again(self, step: Step) -> None:
        """Whatever a store or a cache has for it."""
        store, key = self.context.store, self.outcomes.key(step)
        with store.lock(result_name(key)):
            result = self._run_here(step, key, self.outcomes.needed(step))
            self._keep(step, key, result)

    def _side_by_side(self, steps: list[Step]) -> None:
        from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

        workers.start_processes()
        sorter = self._sorter(steps)
        threads = ThreadPoolExecutor(self._most_threads())
        running: dict[Future[Outcome], Step] = {}
        failures: list[BaseException] = []
        self._stopped = False
        try:
            # After a failure, steps that have begun finish, so that their work is kept.
            while running or (sorter.is_active() and not failures):
                if not failures:
                    for step in sorter.get_ready():
                        running[threads.submit(carried(self._attempt), step, self.outcomes.needed(step))] = step
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    step = running.pop(future)
                    failure = future.exception()
                    if isinstance(failure, StepFailed) and self._failed is not None:
                        self._failed[step] = failure
                        sorter.done(step)
                    elif failure:
                        failures.append(failure)
                    else:
                        self.outcomes.known[step] = future.result()
                        sorter.done(step)
        except KeyboardInterrupt:
            self._stopped = True
            end_all()
            raise
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        if failures:
            raise _most_telling(failures)

    def _sorter(self, steps: list[Step]) -> TopologicalSorter[Step]:
        sorter: TopologicalSorter[Step] = TopologicalSorter()
        for step in steps:
            sorter.add(step, *(need for need in step.needs.values() if need not in self.outcomes.known))
        sorter.prepare()
        return sorter

    def _most_threads(self) -> int:
        if self._elsewhere:
            return _MOST_AT_ONCE
        return self.context.settings.network.connections + host.cores()

    def _attempt(self, step: Step, needed: Needed) -> Outcome:
        step.recall(self.context)
        with self.context.store.lock(result_name(step_key(step.inputs(self.context, needed)))):
            # Another process may have built it meanwhile, and learnt what it reads.
            inputs = step.inputs(self.context, needed)
            key = step_key(inputs)
            stored = stored_result(self.context, key)
            if stored and is_confined_enough(self.context, stored, needed.values()):
                return Outcome(stored, "stored", inputs)
            if cached := self._from_cache(step, key):
                return Outcome(cached, "cached", inputs)
            result = self._run_and_store(step, key, needed)
            return Outcome(result, "built", inputs if result.key == key else step.inputs(self.context, needed))

    def _from_cache(self, step: Step, key: str) -> StepResult | None:
        if step.depends_on_this_machine or not self.context.substitutes:
            return None
        result = self.context.substitutes.get_result(key)
        if result is None or result in self.outcomes.lost:
            return None
        store_result(self.context.store, result, keeps=self._companions(step))
        return result

    def _run_and_store(self, step: Step, key: str, needed: Needed) -> StepResult:
        self.context.store.lease()
        result = self._run_elsewhere(step, key, needed) or self._run_here(step, key, needed)
        self._keep(step, key, result)
        self.outcomes.lost.discard(result)
        return result

    def _keep(self, step: Step, key: str, result: StepResult) -> None:
        store = self.context.store
        store_result(store, result, log_path(store, key), self._companions(step))
        store.discard(failed_name(key))
        log_path(store, key).unlink(missing_ok=True)

    def _companions(self, step: Step) -> list[str]:
        return [result_name(result.key) for result in step.companions(self.context)]

    def _run_elsewhere(self, step: Step, key: str, needed: Needed) -> StepResult | None:
        # An output that could not be fetched once would be lost again.
        was_lost = any(lost.key == key for lost in list(self.outcomes.lost))
        if self._elsewhere is None or was_lost:
            return None
        return self._elsewhere(step, key, needed)

    def _run_here(self, step: Step, key: str, needed: Needed) -> StepResult:
        obtain(self.context, needed.values())
        with self._cores:
            if self._stopped:
                raise _NotStarted
            try:
                return self.run(step, key, needed, log_path(self.context.store, key))
            except Exception:
                if self._failed is None:
                    self._stopped = True
                raise


def _most_telling(failures: list[BaseException]) -> BaseException:
    causes = [failure for failure in failures if not isinstance(failure, _NotStarted | ContentLost)]
    return (causes or failures)[0]
