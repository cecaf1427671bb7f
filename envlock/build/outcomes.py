"""What this store already knows of a graph of steps. Keys need only the digests of outputs, and no files."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from envlock.build.steps.step import Inputs, Needed, Step, in_order, step_key
from envlock.build.stored_results import is_confined_enough, stored_result
from envlock.context import Context
from envlock.store.substitutes import StepResult

Status = Literal["built", "stored", "cached"]


class Outcome(NamedTuple):
    result: StepResult
    status: Status
    inputs: Inputs


class Outcomes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.known: dict[Step, Outcome] = {}
        self.lost: set[StepResult] = set()  # No store or cache has their files.

    def results(self) -> dict[Step, StepResult]:
        return {step: outcome.result for step, outcome in self.known.items()}

    def needed(self, step: Step) -> Needed:
        return {name: self.known[other].result for name, other in step.needs.items()}

    def key(self, step: Step) -> str:
        return step_key(step.inputs(self._context, self.needed(step)))

    def look_up(self, steps: Iterable[Step], however_confined: bool = False) -> list[Step]:
        """Take what the store has of the steps and their needs, and give those that are left."""
        ordered = in_order(steps)
        for step in ordered:
            if step in self.known or not self._has_needs_of(step):
                continue
            needed = self.needed(step)
            inputs = step.inputs(self._context, needed)
            result = stored_result(self._context, step_key(inputs))
            if result is None or result in self.lost:
                continue
            if however_confined or is_confined_enough(self._context, result, needed.values()):
                self.known[step] = Outcome(result, "stored", inputs)
        return [step for step in ordered if step not in self.known]

    def forget(self, result: StepResult) -> None:
        """Built again, it may come out otherwise, so what follows it is keyed afresh."""
        self.lost.add(result)
        for step in in_order(list(self.known)):
            if self.known[step].result == result or not self._has_needs_of(step):
                del self.known[step]

    def _has_needs_of(self, step: Step) -> bool:
        return all(other in self.known for other in step.needs.values())
