"""This machine's GPUs, and which cells they can run."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import msgspec

from envlock import inputs
from envlock.base.digest import key_of
from envlock.base.versions import version_key
from envlock.gpu.architectures import archs_of, rows_for
from envlock.gpu.facts import CUDA
from envlock.inputs import machine
from envlock.inputs.files import kernel_text

_KFD = "/sys/class/kfd/kfd/topology/nodes"
# Asking the driver takes too long for each entry, so these stand in the record for its answers.
_NVIDIA = ("/proc/driver/nvidia/version", "/proc/driver/nvidia/gpus")


class Gpu(msgspec.Struct, frozen=True):
    name: str
    arch: str  # Such as sm_90 or gfx90a; "" if the driver is too old to say.


class Gpus(msgspec.Struct, frozen=True):
    driver: str | None
    cuda: str | None  # The newest CUDA that the driver knows.
    nvidia: list[Gpu]
    amd: list[Gpu]

    def obstacle(self, axes: Mapping[str, str]) -> str:
        """Why a cell's GPU code cannot run here, or ""."""
        if "rocm" in axes:
            return "" if self.amd else "this machine has no AMD GPU"
        if not (cuda := axes.get("cuda")):
            return ""
        if not self.cuda:
            return "this machine has no NVIDIA driver"
        wanted, rows = version_key(cuda), rows_for(cuda)
        # From 11 on, any driver of the same major version will do.
        if version_key(self.cuda) < (wanted[:1] if wanted >= (11,) else wanted):
            has = f"{self.driver}, for CUDA up to {self.cuda}" if self.driver else f"for CUDA up to {self.cuda}"
            return f"the driver is too old: CUDA {cuda} needs {rows[0].driver} or later, and this one is {has}"
        oldest = min(version_key(arch) for arch in archs_of(rows[0]))
        if self.nvidia and all(gpu.arch and version_key(gpu.arch) < oldest for gpu in self.nvidia):
            return f"CUDA {cuda} no longer supports this machine's {self.nvidia[0].arch}"
        return ""


def detect() -> Gpus:
    gpus, record = _detected()
    inputs.include(record)
    return gpus


def visibility_variables() -> dict[str, str]:
    """Where the driver's libraries are, and which GPUs a scheduler granted."""
    return inputs.variables_like("", "_VISIBLE_DEVICES") | inputs.variables_like("LD_LIBRARY_PATH", "")


def identity() -> str:
    """It differs for another card, another driver, or another share of the cards."""
    amd = [
        kernel_text(path) for path in (*_amd_nodes(_KFD), "/sys/module/amdgpu/version", "/proc/sys/kernel/osrelease")
    ]
    cards = _nvidia_smi("uuid,name,driver_version")
    return key_of(detect(), cards, amd if detect().amd else None, visibility_variables())


@cache
def _detected() -> tuple[Gpus, inputs.Record]:
    with inputs.Recording(apart=True) as record:
        return _detect(), record


def _detect() -> Gpus:
    amd = _amd()
    if (override := inputs.variable("CONDA_OVERRIDE_CUDA")) is not None:
        return Gpus(None, override or None, [], amd)
    for path in _NVIDIA:
        kernel_text(path)
    rows = _nvidia_smi("driver_version,name,compute_cap") or _nvidia_smi("driver_version,name")
    driver = rows[0][0] if rows else None
    gpus = [Gpu(row[1], f"sm_{row[2].replace('.', '')}" if row[2:] and version_key(row[2]) else "") for row in rows]
    # Of the rows that need one driver, only the first is sure to be known to it.
    known = {row.driver: row.version for row in CUDA[::-1] if driver and version_key(row.driver) <= version_key(driver)}
    return Gpus(driver, _driver_cuda() or next(iter(known.values()), None), gpus, amd)


def _nvidia_smi(fields: str) -> list[list[str]]:
    program = machine.program("nvidia-smi")
    if program is None:
        return []
    with suppress(OSError, subprocess.SubprocessError):
        inputs.digest(program)  # It comes with the driver, also where /proc hides that.
        command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
        text = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
        return [[part.strip() for part in line.split(",")] for line in text.splitlines() if "," in line]
    return []


def _driver_cuda() -> str | None:
    import ctypes

    with suppress(OSError, AttributeError):
        number = ctypes.c_int()
        if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number)) == 0 and number.value:
            return f"{number.value // 1000}.{number.value % 1000 // 10}"
    return None


def _amd_nodes(nodes: str) -> list[str]:
    return [f"{nodes}/{name}/properties" for name in kernel_text(nodes).split()]


def _amd(nodes: str = _KFD) -> list[Gpu]:
    gpus = []
    for path in _amd_nodes(str(nodes)):
        if found := re.search(r"^gfx_target_version ([1-9]\d*)", kernel_text(path), re.MULTILINE):
            number = int(found[1])
            gpus.append(Gpu("AMD GPU", f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}"))
    return gpus
