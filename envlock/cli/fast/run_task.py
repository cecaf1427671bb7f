"""Running a task's commands. Part of the fast path."""

import _signal  # type: ignore[import-not-found]
import os

from envlock.activate.stamp import ActivationPlan
from envlock.activate.task_jobs import jobs_for, variables_for
from envlock.activate.variables import bash
from envlock.cli.fast.plain import tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from psutil import Process

_STARTED_BY = "_ENVLOCK_PID"  # Tells a task's background jobs from others', once their shell is gone.


def run_task(
    activation: ActivationPlan, words: list[str], flags: list[str], caller: dict[str, str], activated: dict[str, str]
) -> None:
    """Never returns."""
    jobs = jobs_for(activation, words[0], words[1:])
    for job in jobs:
        variables = activated if job.environment else variables_for(activation, job, caller, activated)
        memory = None
        if job.inputs or job.outputs:
            from envlock.activate.task_cache import TaskMemory

            memory = TaskMemory(activation, job, caller, variables)
            if memory.is_current():
                tell(f"task {job.name} is skipped: its inputs and outputs are unchanged")
                continue
            memory.begin()
        if job.environment:
            program = activation.variables["ENVLOCK_EXE"]
            command = [program, "run", *flags, "-e", job.environment, job.name, *job.arguments]
        else:
            tell(f"task {job.name}: {job.command}")
            script = f'shopt -s globstar 2>/dev/null; cd -- "$0" || exit; {job.command}'
            command = [bash(), "--norc", "-c", script, variables["PWD"]]
        child = _Child(command, variables)
        if status := child.wait():
            os._exit(status)
        if child.ended_by:
            os._exit(0 if job is jobs[-1] else 128 + child.ended_by)
        if memory:
            memory.passed()
    os._exit(0)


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
        is_interrupt = number in (_signal.SIGINT, _signal.SIGQUIT)
        if is_interrupt and _has_the_terminal():
            return  # The terminal sent it to the command too, which may go on.
        from envlock.cli.children import signal_children

        self.ended_by, children = number, signal_children(number)
        if not is_interrupt:  # A shell's background jobs ignore those; `wait` ends them.
            self._signalled += children

    def wait(self) -> int:
        status = os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])
        if self._signalled:
            from envlock.cli.children import wait_for_all

            wait_for_all(self._signalled)
        status = 128 - status if status < 0 else status
        if {self.ended_by, status - 128} & {_signal.SIGINT, _signal.SIGQUIT}:
            from envlock.cli.children import end_background_jobs

            end_background_jobs(_STARTED_BY, str(os.getpid()))
        return status


def _has_the_terminal() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
