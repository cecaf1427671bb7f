"""Running another processor's programs."""

from envlock.build.compilers.toolchain import machine_of
from envlock.inputs import machine


def emulator_for(subdir: str) -> str | None:
    """The host's qemu for a Linux platform's programs."""
    name = f"qemu-{machine_of(subdir)}"
    return machine.program(f"{name}-static") or machine.program(name)
