"""Ending what envlock started, when a signal ends envlock."""

import os
import signal
import time
from contextlib import suppress

import psutil


def signal_children(number: int) -> list[psutil.Process]:
    """Theirs too, since a shell dies of a signal without passing it on."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.send_signal(number)
    return children


def wait_for_all(children: list[psutil.Process]) -> None:
    """None is killed, as a job may take its time to save its work."""
    for child in children:
        while _is_running(child):
            time.sleep(0.01)


def end_children() -> None:
    """Ctrl-C gives up the wait."""
    with suppress(KeyboardInterrupt):
        wait_for_all(signal_children(signal.SIGTERM))


def end_background_jobs(variable: str, value: str) -> None:
    """Those with this variable that ignore Ctrl-C. Any other got it, and may be saving its work."""
    jobs = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_ours = os.getpgid(process.pid) == os.getpgrp() and process.environ().get(variable) == value
            if is_ours and _ignores_interrupts(process.pid):
                process.terminate()
                jobs.append(process)
    wait_for_all(jobs)


def _ignores_interrupts(pid: int) -> bool:
    with open(f"/proc/{pid}/status", "rb") as status:
        ignored = next(int(line.split()[1], 16) for line in status if line.startswith(b"SigIgn:"))
    interrupt_bit = 1 << (signal.SIGINT - 1)
    return bool(ignored & interrupt_bit)


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
