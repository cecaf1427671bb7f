"""Running a task's commands. Part of the fast path."""

import _signal  # type: ignore[import-not-found]
import os

from envlock.cli.plain import tell
from envlock.env.activation import bash
from envlock.env.entrance import Entrance
from envlock.env.tasks import jobs_for, variables_for


def run_task(
    entrance: Entrance, words: list[str], flags: list[str], caller: dict[str, str], activated: dict[str, str]
) -> None:
    """Never returns. The last command takes this process's place, if nothing has to follow it."""
    jobs = jobs_for(entrance, words[0], words[1:])
    for job in jobs:
        variables = activated if job.environment else variables_for(entrance, job, caller, activated)
        memory = None
        if job.inputs or job.outputs:
            from envlock.env.task_memory import TaskMemory

            memory = TaskMemory(entrance, job, caller, variables)
            if memory.is_current():
                tell(f"task {job.name} is skipped: its inputs and outputs are unchanged")
                continue
            memory.begin()
        if job.environment:
            program = entrance.variables["ENVLOCK_EXE"]
            command = [program, "run", *flags, "-e", job.environment, job.name, *job.arguments]
        else:
            tell(f"task {job.name}: {job.command}")
            script = f'shopt -s globstar 2>/dev/null; cd -- "$0" || exit; {job.command}'
            command = [bash(), "--norc", "-c", script, variables["PWD"]]
        if job is jobs[-1] and not memory:
            os.execve(command[0], command, variables)
        if status := _wait_for(command, variables):
            os._exit(status)
        if memory:
            memory.passed()
    os._exit(0)


def _wait_for(command: list[str], variables: dict[str, str]) -> int:
    passed_on = (_signal.SIGTERM, _signal.SIGHUP, _signal.SIGUSR1, _signal.SIGUSR2)
    process = os.posix_spawn(command[0], command, variables, setsigdef=[_signal.SIGINT])
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)  # The terminal sends it to the command too.
    for number in passed_on:
        _signal.signal(number, lambda number, frame: os.kill(process, number))
    status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    return 128 - status if status < 0 else status
