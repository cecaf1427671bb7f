"""This machine's GPUs, and which cells they can run."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from envlock.project.gpu import archs_of, rows_for
from envlock.project.gpu_facts import CUDA
from envlock.project.specs import version_key

_KFD = "/sys/class/kfd/kfd/topology/nodes"
# These change with the driver or the GPUs, and are cheap enough for the fast path to read.
TELLTALES = ("/proc/driver/nvidia/version", "/proc/driver/nvidia/gpus", _KFD)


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


@cache
def detect() -> Gpus:
    amd = _amd()
    if (override := os.environ.get("CONDA_OVERRIDE_CUDA")) is not None:
        return Gpus(None, override or None, [], amd)
    rows = _nvidia_smi("driver_version,name,compute_cap") or _nvidia_smi("driver_version,name")
    driver = rows[0][0] if rows else None
    gpus = [Gpu(row[1], f"sm_{row[2].replace('.', '')}" if row[2:] and version_key(row[2]) else "") for row in rows]
    # Of the rows that need one driver, only the first is sure to be known to it.
    known = {row.driver: row.version for row in CUDA[::-1] if driver and version_key(row.driver) <= version_key(driver)}
    return Gpus(driver, _driver_cuda() or next(iter(known.values()), None), gpus, amd)


def _nvidia_smi(fields: str) -> list[list[str]]:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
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


def _amd(nodes: str = _KFD) -> list[Gpu]:
    gpus = []
    for path in sorted(Path(nodes).glob("*/properties")):
        with suppress(OSError):
            if found := re.search(r"^gfx_target_version ([1-9]\d*)", path.read_text(), re.MULTILINE):
                number = int(found[1])
                gpus.append(Gpu("AMD GPU", f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}"))
    return gpus
