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
        if cuda := axes.get("cuda"):
            return self._driver_obstacle(cuda) or self._card_obstacle(cuda)
        return ""

    def _driver_obstacle(self, cuda: str) -> str:
        if not self.cuda:
            return "this machine has no NVIDIA driver"
        needed = version_key(cuda)
        if needed >= (11,):  # From 11 on, any driver of the same major version will do.
            needed = needed[:1]
        if version_key(self.cuda) >= needed:
            return ""
        has = f"for CUDA up to {self.cuda}"
        if self.driver:
            has = f"{self.driver}, {has}"
        return f"the driver is too old: CUDA {cuda} needs {rows_for(cuda)[0].driver} or later, and this one is {has}"

    def _card_obstacle(self, cuda: str) -> str:
        oldest = min(version_key(arch) for arch in archs_of(rows_for(cuda)[0]))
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
    amd_files = [*_amd_nodes(_KFD), "/sys/module/amdgpu/version", "/proc/sys/kernel/osrelease"]
    amd = [kernel_text(path) for path in amd_files]
    cards = _nvidia_smi("uuid,name,driver_version")
    gpus = detect()
    return key_of(gpus, cards, amd if gpus.amd else None, visibility_variables())


@cache
def _detected() -> tuple[Gpus, inputs.Record]:
    with inputs.Recording(apart=True) as record:
        return _detect(), record


def _detect() -> Gpus:
    amd = _amd()
    override = inputs.variable("CONDA_OVERRIDE_CUDA")
    if override is not None:
        return Gpus(driver=None, cuda=override or None, nvidia=[], amd=amd)
    for path in _NVIDIA:
        kernel_text(path)
    # An old driver refuses to be asked for compute_cap.
    rows = _nvidia_smi("driver_version,name,compute_cap") or _nvidia_smi("driver_version,name")
    driver = rows[0][0] if rows else None
    cuda = _driver_cuda()
    if driver and not cuda:
        cuda = _cuda_in_table(driver)
    return Gpus(driver, cuda, [_nvidia_gpu(row) for row in rows], amd)


def _nvidia_gpu(row: list[str]) -> Gpu:
    _, name, *rest = row
    capability = rest[0] if rest else ""
    if not version_key(capability):
        return Gpu(name, "")
    return Gpu(name, "sm_" + capability.replace(".", ""))


def _cuda_in_table(driver: str) -> str | None:
    """The newest CUDA that a driver is sure to know: of the rows that need one driver, only the first."""
    rows = [row for row in CUDA if version_key(row.driver) <= version_key(driver)]
    if not rows:
        return None
    return next(row.version for row in rows if row.driver == rows[-1].driver)


def _nvidia_smi(fields: str) -> list[list[str]]:
    program = machine.program("nvidia-smi")
    if program is None:
        return []
    with suppress(OSError, subprocess.SubprocessError):
        inputs.digest(program)  # It comes with the driver, also where /proc hides that.
        command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
        text = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
        lines = [line for line in text.splitlines() if "," in line]
        return [[field.strip() for field in line.split(",")] for line in lines]
    return []


def _driver_cuda() -> str | None:
    import ctypes  # Builds import this module only for its variables.

    number = ctypes.c_int()
    try:
        status = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except (OSError, AttributeError):
        return None
    if status != 0 or not number.value:
        return None
    major, rest = divmod(number.value, 1000)  # 12040 is 12.4.
    return f"{major}.{rest // 10}"


def _amd_nodes(nodes: str) -> list[str]:
    return [f"{nodes}/{name}/properties" for name in kernel_text(nodes).split()]


def _amd(nodes: str = _KFD) -> list[Gpu]:
    gpus = []
    for path in _amd_nodes(str(nodes)):
        found = re.search(r"^gfx_target_version ([1-9]\d*)", kernel_text(path), re.MULTILINE)
        if found:
            major, rest = divmod(int(found[1]), 10000)  # 90010 is gfx90a.
            minor, stepping = divmod(rest, 100)
            gpus.append(Gpu("AMD GPU", f"gfx{major}{minor:x}{stepping:x}"))
    return gpus
