"""Running a graph of steps: only those that no store or cache has, and side by side."""

import threading
from collections.abc import Callable, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Literal, NamedTuple

from envlock.base import host, workers
from envlock.build.results import is_confined_enough, result_name, store_result, stored_result
from envlock.build.step import Step, inputs_of, step_key
from envlock.context import Context
from envlock.fetch.trees import obtain_content
from envlock.inputs import carried
from envlock.store.substitutes import StepResult

if TYPE_CHECKING:
    from concurrent.futures import Future

Status = Literal["built", "stored", "cached"]
Needed = Mapping[str, StepResult]
# Runs a step somewhere else and gives its result, or None if it has to run here.
Elsewhere = Callable[[Step, str, Needed], StepResult | None]
_MOST_AT_ONCE = 256


class Outcome(NamedTuple):
    result: StepResult
    status: Status
    inputs: dict[str, str]


class ContentLost(Exception):
    """A result is known, but no store or cache has its files."""

    def __init__(self, result: StepResult) -> None:
        self.result = result


def keyed(context: Context, step: Step, needed: Needed) -> tuple[str, dict[str, str]]:
    inputs = inputs_of(context, step, {name: result.content for name, result in needed.items()})
    return step_key(inputs), inputs


def in_order(steps: Iterable[Step]) -> list[Step]:
    """The steps and all that they need, each after its needs."""
    graph: dict[Step, list[Step]] = {}
    waiting = list(steps)
    for step in waiting:
        if step not in graph:
            graph[step] = list(step.needs.values())
            waiting += graph[step]
    return list(TopologicalSorter(graph).static_order())


def obtain(context: Context, results: Iterable[StepResult]) -> None:
    listed = list(results)
    for result, found in zip(
        listed, workers.in_threads(lambda r: obtain_content(context, r.content), listed), strict=True
    ):
        if not found:
            raise ContentLost(result)


class Builder:
    """Keys need only the digests of outputs, so files are fetched just for what must run or be delivered."""

    def __init__(self, context: Context, elsewhere: Elsewhere | None = None) -> None:
        self.context, self._elsewhere = context, elsewhere
        self.outcomes: dict[Step, Outcome] = {}
        self._lost: set[StepResult] = set()
        self._cores = threading.BoundedSemaphore(context.settings.build.jobs or host.cores())
        self._stopped = False

    def needed(self, step: Step) -> dict[str, StepResult]:
        return {name: self.outcomes[other].result for name, other in step.needs.items()}

    def result(self, step: Step) -> StepResult:
        """With its files in the store."""
        self.build([step])
        return self.outcomes[step].result

    def look_up(self, steps: Iterable[Step], however_confined: bool = False) -> list[Step]:
        """Take what this store knows, and give the steps that are left."""
        ordered = in_order(steps)
        for step in ordered:
            if step not in self.outcomes and all(other in self.outcomes for other in step.needs.values()):
                key, inputs = keyed(self.context, step, self.needed(step))
                result = stored_result(self.context, key)
                if result is None or result in self._lost:
                    continue
                if however_confined or is_confined_enough(self.context, result, self.needed(step).values()):
                    self.outcomes[step] = Outcome(result, "stored", inputs)
        return [step for step in ordered if step not in self.outcomes]

    def build(self, steps: Iterable[Step], wanted: Iterable[Step] | None = None) -> None:
        """Afterwards the store has the files of `wanted`, which by default is `steps`."""
        steps = list(steps)
        wanted = steps if wanted is None else list(wanted)
        while True:
            try:
                # A build with nothing to do starts no thread or process.
                if waiting := self.look_up(steps):
                    self._run(waiting)
                return obtain(self.context, (self.outcomes[step].result for step in wanted))
            except ContentLost as lost:
                self._forget(lost.result)

    def run_again(self, step: Step) -> None:
        """Whatever a store or a cache has for it."""
        key, _ = keyed(self.context, step, self.needed(step))
        log = self.context.store.path(f"logs/{key}")
        with self.context.store.lock(result_name(key)):
            store_result(self.context.store, self._run_here(step, key, self.needed(step)), log)
        log.unlink(missing_ok=True)

    def _forget(self, result: StepResult) -> None:
        """Built again, it may come out otherwise, so what follows it is keyed afresh."""
        self._lost.add(result)
        self.context.store.discard(result_name(result.key))
        for step in in_order(list(self.outcomes)):
            if self.outcomes[step].result == result or not all(other in self.outcomes for other in step.needs.values()):
                del self.outcomes[step]

    def _attempt(self, step: Step, needed: Needed) -> Outcome:
        context = self.context
        key, inputs = keyed(context, step, needed)
        with context.store.lock(result_name(key)):
            result = stored_result(context, key)
            if result and is_confined_enough(context, result, needed.values()):
                return Outcome(result, "stored", inputs)
            shareable = not (step.gpu or step.host)
            if (
                shareable
                and context.substitutes
                and (result := context.substitutes.get_result(key))
                and result not in self._lost
            ):
                store_result(context.store, result)
                return Outcome(result, "cached", inputs)
            log = context.store.path(f"logs/{key}")
            context.store.lease()
            # An output that could not be fetched once would be lost again.
            elsewhere = None if any(lost.key == key for lost in list(self._lost)) else self._elsewhere
            result = (elsewhere and elsewhere(step, key, needed)) or self._run_here(step, key, needed)
            store_result(context.store, result, log)
            context.store.discard(f"failed/{key}")
            log.unlink(missing_ok=True)
        self._lost.discard(result)
        return Outcome(result, "built", inputs)

    def _run_here(self, step: Step, key: str, needed: Needed) -> StepResult:
        from concurrent.futures import CancelledError

        from envlock.build import runner

        obtain(self.context, needed.values())
        with self._cores:
            if self._stopped:
                raise CancelledError
            try:
                return runner.run(self.context, step, key, needed, self.context.store.path(f"logs/{key}"))
            except Exception:
                self._stopped = True
                raise

    def _run(self, steps: list[Step]) -> None:
        from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait

        from envlock.sandbox.jail import end_all

        workers.start_processes()
        sorter = TopologicalSorter({s: [n for n in s.needs.values() if n not in self.outcomes] for s in steps})
        sorter.prepare()
        threads = ThreadPoolExecutor(
            _MOST_AT_ONCE if self._elsewhere else self.context.settings.network.connections + host.cores()
        )
        running: dict[Future[Outcome], Step] = {}
        failures: list[BaseException] = []
        self._stopped = False
        try:
            # After a failure, steps that have begun finish, so that their work is kept.
            while running or (sorter.is_active() and not failures):
                ready = () if failures else sorter.get_ready()
                running |= {threads.submit(carried(self._attempt), step, self.needed(step)): step for step in ready}
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    step = running.pop(future)
                    if failure := future.exception():
                        failures.append(failure)
                    else:
                        self.outcomes[step] = future.result()
                        sorter.done(step)
        except KeyboardInterrupt:
            self._stopped = True
            end_all()
            raise
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, CancelledError | ContentLost))
