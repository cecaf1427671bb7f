"""Skipping a task if nothing has changed since it last passed. Part of the fast path."""

from envlock import inputs
from envlock.activate import failure
from envlock.activate.stamp import STATE_FOLDER, ActivationPlan, seal
from envlock.activate.task_jobs import Job
from envlock.activate.variables import UNDO, deactivated
from envlock.inputs import saved
from envlock.inputs.globs import matches
from envlock.inputs.record import fingerprint

_DIFFER_BY_CALL = (UNDO, "INIT_CWD")


class TaskMemory:
    def __init__(self, activation: ActivationPlan, job: Job, caller: dict[str, str], variables: dict[str, str]) -> None:
        """`variables` are those that the job's command gets."""
        self._root = activation.root
        self._job = job
        name = fingerprint((activation.name, job.name, job.arguments)).hex()
        self._path = f"{activation.root}/{STATE_FOLDER}/tasks/{name}"
        given = _given_variables(activation, job, deactivated(caller), variables)
        self._identity = fingerprint((activation.code, job.command, job.inputs, job.outputs, given))
        self._last = saved.load(self._path, seal(activation.root))
        self._record = inputs.Record()
        self._matched_all = True

    def is_current(self) -> bool:
        return self._last is not None and self._last.value == self._identity and self._last.holds()

    def begin(self) -> None:
        """A run that fails, or is killed, leaves nothing to skip by."""
        if self._has_folder():
            saved.discard(self._path)
        self._look_at(self._job.inputs)

    def passed(self) -> None:
        self._look_at(self._job.outputs)
        if self._matched_all and self._has_folder():
            saved.Saved(self._path, self._identity, self._record, seal(self._root)).write()

    def _has_folder(self) -> bool:
        from envlock.activate.state_folder import own_folder  # A task that is skipped does without it.

        try:
            own_folder(self._root, "tasks")
        except OSError:  # In another user's checkout, tasks just run each time.
            return False
        return True

    def _look_at(self, patterns: list[str]) -> None:
        if not patterns:
            return
        earlier = self._last.record.answers if self._last else None
        with inputs.Recording(earlier) as record:
            try:
                found = matches(self._root, tuple(patterns))
            except ValueError as error:
                raise failure(f"the task {self._job.name}: {error}", "use fewer, or a wildcard") from None
        if not found:
            self._matched_all = False
        for question, answer in record.answers.items():
            self._record.note(question, answer)


def _given_variables(
    activation: ActivationPlan, job: Job, caller: dict[str, str], variables: dict[str, str]
) -> list[tuple[str, str | None]]:
    """What activation and the task set, and those of the caller's that the command spells out."""
    names = {*activation.variables, *activation.project_variables, *activation.task_variables[job.name], "PWD"}
    names.update(name for name in caller.keys() | variables.keys() if caller.get(name) != variables.get(name))
    names.difference_update(_DIFFER_BY_CALL)
    names.update(name for name in variables if f"${name}" in job.command or f"${{{name}" in job.command)
    names.discard("_")  # A shell sets it for each command.
    return [(name, variables.get(name)) for name in sorted(names)]
