"""Running a graph of steps: only those whose keys are new, and side by side."""

from collections.abc import Callable, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Literal, NamedTuple

from envlock.base import host, workers
from envlock.build.results import Result, result_name, store_result, stored_result
from envlock.build.step import Step, inputs_of, step_key
from envlock.store.site import Site

if TYPE_CHECKING:
    from concurrent.futures import Future

Status = Literal["built", "stored", "cached"]


class Outcome(NamedTuple):
    result: Result
    status: Status
    inputs: dict[str, str]


Needed = Mapping[str, Result]
Submit = Callable[[Step, Needed], "Future[Outcome]"]


def keyed(site: Site, step: Step, needed: Needed) -> tuple[str, dict[str, str]]:
    inputs = inputs_of(site, step, {name: result.content for name, result in needed.items()})
    return step_key(inputs), inputs


def look_up(site: Site, step: Step, needed: Needed) -> Outcome | None:
    key, inputs = keyed(site, step, needed)
    result = stored_result(site.store, key)
    return Outcome(result, "stored", inputs) if result else None


def attempt(site: Site, step: Step, needed: Needed) -> Outcome:
    key, inputs = keyed(site, step, needed)
    with site.store.lock(result_name(key)):
        if outcome := look_up(site, step, needed):
            return outcome
        from envlock.build import runner

        log = site.store.path(f"logs/{key}")
        site.store.lease()
        result = runner.run(site, step, key, needed, log)
        store_result(site.store, result, log)
        site.store.discard(f"failed/{key}")
        log.unlink(missing_ok=True)
    return Outcome(result, "built", inputs)


def in_order(steps: Iterable[Step]) -> list[Step]:
    """The steps and all that they need, each after its needs."""
    graph: dict[Step, list[Step]] = {}
    waiting = list(steps)
    for step in waiting:
        if step not in graph:
            graph[step] = list(step.needs.values())
            waiting += graph[step]
    return list(TopologicalSorter(graph).static_order())


class Builder:
    def __init__(self, site: Site, submit: Submit | None = None) -> None:
        self.site, self._submit = site, submit
        self.outcomes: dict[Step, Outcome] = {}

    def needed(self, step: Step) -> dict[str, Result]:
        return {name: self.outcomes[other].result for name, other in step.needs.items()}

    def result(self, step: Step) -> Result:
        self.build([step])
        return self.outcomes[step].result

    def build(self, steps: Iterable[Step]) -> None:
        ordered = [step for step in in_order(steps) if step not in self.outcomes]
        # A build with nothing to do ends here, before any thread or process is started.
        for step in ordered:
            if self._is_ready(step) and (outcome := look_up(self.site, step, self.needed(step))):
                self.outcomes[step] = outcome
        if waiting := [step for step in ordered if step not in self.outcomes]:
            self._run(waiting)

    def _is_ready(self, step: Step) -> bool:
        return all(other in self.outcomes for other in step.needs.values())

    def _run(self, steps: list[Step]) -> None:
        from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

        from envlock.sandbox.jail import end_all

        workers.start_processes()
        sorter = TopologicalSorter({s: [n for n in s.needs.values() if n not in self.outcomes] for s in steps})
        sorter.prepare()
        threads = ThreadPoolExecutor(self.site.settings.build.jobs or host.cores())
        submit = self._submit or (lambda step, needed: threads.submit(attempt, self.site, step, needed))
        running: dict[Future[Outcome], Step] = {}
        try:
            while sorter.is_active():
                running |= {submit(step, self.needed(step)): step for step in sorter.get_ready()}
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    self.outcomes[running[future]] = future.result()
                    sorter.done(running.pop(future))
        except KeyboardInterrupt:
            threads.shutdown(wait=False, cancel_futures=True)
            end_all()
            raise
        except Exception:
            threads.shutdown(cancel_futures=True)  # Steps that have begun finish, so their work is kept.
            raise
        threads.shutdown()
