"""Running a task's commands. Part of the fast path."""

import _signal  # type: ignore[import-not-found]
import os

from envlock.activate.stamp import ActivationPlan
from envlock.activate.task_jobs import ForeignJob, Job, jobs_for, variables_for
from envlock.activate.variables import bash
from envlock.cli.fast.plain import tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from psutil import Process

    from envlock.activate.task_cache import TaskMemory

_STARTED_BY = "_ENVLOCK_PID"  # Tells a task's background jobs from others', once their shell is gone.
_INTERRUPTS = (_signal.SIGINT, _signal.SIGQUIT)  # Those that a terminal's keys send.


def run_task(
    activation: ActivationPlan, words: list[str], flags: list[str], caller: dict[str, str], activated: dict[str, str]
) -> "NoReturn":
    jobs = jobs_for(activation, words[0], words[1:])
    for job in jobs:
        is_last = job is jobs[-1]
        if isinstance(job, ForeignJob):
            program = activation.variables["ENVLOCK_EXE"]
            command = [program, "run", *flags, "-e", job.environment, job.name, *job.arguments]
            _run_or_exit(command, activated, is_last)
        else:
            variables = variables_for(activation, job, caller, activated)
            _run_job(job, variables, _memory_of(activation, job, caller, variables), is_last)
    os._exit(0)


def _memory_of(
    activation: ActivationPlan, job: Job, caller: dict[str, str], variables: dict[str, str]
) -> "TaskMemory | None":
    """Only a task that names its inputs or outputs can be skipped."""
    if not job.inputs and not job.outputs:
        return None
    from envlock.activate.task_cache import TaskMemory

    return TaskMemory(activation, job, caller, variables)


def _run_job(job: Job, variables: dict[str, str], memory: "TaskMemory | None", is_last: bool) -> None:
    if memory:
        if memory.is_current():
            tell(f"task {job.name} is skipped: its inputs and outputs are unchanged")
            return
        memory.begin()
    tell(f"task {job.name}: {job.command}")
    script = f'shopt -s globstar 2>/dev/null; cd -- "$0" || exit; {job.command}'
    _run_or_exit([bash(), "--norc", "-c", script, variables["PWD"]], variables, is_last)
    if memory:
        memory.passed()


def _run_or_exit(command: list[str], variables: dict[str, str], is_last: bool) -> None:
    """It returns only if the command passed, and no signal asked envlock to end."""
    child = _Child(command, variables)
    status = child.wait()
    if status:
        os._exit(status)
    if child.ended_by:
        os._exit(0 if is_last else 128 + child.ended_by)


class _Child:
    """A task's command. A signal that would end envlock goes to all that the command started."""

    def __init__(self, command: list[str], variables: dict[str, str]) -> None:
        self.ended_by = 0
        self._signalled: list[Process] = []
        ending = [_signal.SIGTERM, _signal.SIGHUP, _signal.SIGINT, _signal.SIGQUIT]
        ending = [number for number in ending if _signal.getsignal(number) != _signal.SIG_IGN]
        passed_on = [_signal.SIGUSR1, _signal.SIGUSR2]
        before = _signal.pthread_sigmask(_signal.SIG_BLOCK, ending + passed_on)
        variables = variables | {_STARTED_BY: str(os.getpid())}
        self._process = os.posix_spawn(command[0], command, variables, setsigmask=before)
        for number in ending:
            _signal.signal(number, self._end)
        for number in passed_on:
            _signal.signal(number, lambda number, frame: os.kill(self._process, number))
        _signal.pthread_sigmask(_signal.SIG_SETMASK, before)

    def _end(self, number: int, frame: object) -> None:
        is_interrupt = number in _INTERRUPTS
        if is_interrupt and _has_the_terminal():
            return  # The terminal sent it to the command too, which may go on.
        from envlock.cli.children import signal_children

        children = signal_children(number)
        self.ended_by = number
        if not is_interrupt:  # A shell's background jobs ignore those; `wait` ends them.
            self._signalled += children

    def wait(self) -> int:
        """The exit status as a shell gives it: 128 and the signal's number, if one ended the command."""
        _, wait_status = os.waitpid(self._process, 0)
        status = os.waitstatus_to_exitcode(wait_status)
        if status < 0:
            status = 128 - status
        if self._signalled:
            from envlock.cli.children import wait_for_all

            wait_for_all(self._signalled)
        if self.ended_by in _INTERRUPTS or status - 128 in _INTERRUPTS:
            from envlock.cli.children import end_background_jobs

            end_background_jobs(_STARTED_BY, str(os.getpid()))
        return status


def _has_the_terminal() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
