"""Whether a package belongs with a cell's GPU stack."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envlock.base.versions import version_key
from envlock.gpu.facts import CUDA_MARKS, ROCM_MARKS, UNSUFFIXED_WHEELS, VERSIONED_AS_CUDA
from envlock.lockfile.model import CondaFile, PypiFile
from envlock.project.requirements.conda import spec_name
from envlock.project.requirements.pypi import DEFAULT_INDEX

_MARKS = dict.fromkeys(CUDA_MARKS, "cuda") | dict.fromkeys(ROCM_MARKS, "rocm")
_LABEL = re.compile(r"(?<![a-z])(cuda|gpu|rocm|cpu)(?![a-z])|^(cuda|cpu)")
_SUFFIX = re.compile(r"-(?:cu|cuda)(\d\d)x?(?=-|$)")


def device_of(name: str, build: str, depends: Iterable[str]) -> str:
    """What a conda build is for: "cuda", "rocm", "cpu" if it says so, or ""."""
    if found := _MARKS.get(name) or next((_MARKS[n] for n in map(spec_name, depends) if n in _MARKS), ""):
        return found
    label = _LABEL.search(build)
    return (label[1] or label[2]).replace("gpu", "cuda") if label else ""


class GpuStack(NamedTuple):
    kind: str  # "cuda", "rocm", "cpu", or "" where the manifest does not say.
    version: str = ""
    cudnn: str = ""
    subdir: str = ""

    def __str__(self) -> str:
        return {"cuda": f"CUDA {self.version}", "rocm": f"ROCm {self.version}"}.get(self.kind, "the CPU")

    def disagreement(self, file: PypiFile) -> str:
        wants = self._wanted_by(file) if self.kind and file.kind != "conda" else ""
        return f"{file.name} {file.version} is for {wants}, and this cell is for {self}" if wants else ""

    def _wanted_by(self, file: PypiFile) -> str:
        """The stack that a wheel is made for, if it is another."""
        local, own = file.version.partition("+")[2], version_key(self.version)
        if tag := re.match(r"cu(\d\d)(\d\d?)|cuda(\d\d)", local):
            wanted = tuple(int(part) for part in tag.groups() if part)
            return "" if self.kind == "cuda" and _agree(wanted, own) else f"CUDA {'.'.join(map(str, wanted))}"
        if tag := re.match(r"rocm([\d.]+)", local):
            return "" if self.kind == "rocm" and _agree(version_key(tag[1])[:2], own) else f"ROCm {tag[1]}"
        if local.startswith("cpu"):
            return "" if self.kind == "cpu" else "the CPU"
        suffix, numbers = _SUFFIX.search(file.name), version_key(file.version)
        stem = _SUFFIX.sub("", file.name)
        if stem in VERSIONED_AS_CUDA:
            return "" if self.kind == "cuda" and _agree(numbers[:2], own) else f"CUDA {'.'.join(map(str, numbers[:2]))}"
        if suffix or re.fullmatch(UNSUFFIXED_WHEELS, file.name):
            major = int(suffix[1]) if suffix else 13
            if self.kind != "cuda" or (own[0] != major if suffix else own[0] < major):
                return f"CUDA {major}"
            if stem == "nvidia-cudnn" and not _agree(version_key(self.cudnn), numbers):
                return f"cuDNN {numbers[0]} and not {self.cudnn}"
        # Old releases there carry CUDA inside the wheel, so no requirement gives them away.
        if file.name == "torch" and (file.location, self.subdir) == (DEFAULT_INDEX, "linux-64") and self.kind != "cuda":
            return "CUDA, as are all of PyPI's builds of it for Linux"
        return ""


def _agree(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return one[: len(other)] == other[: len(one)]


def gpu_stack(axes: Mapping[str, str], subdir: str, conda: Iterable[CondaFile] = ()) -> GpuStack:
    kind = next((axis for axis in ("cuda", "rocm", "cpu") if axis in axes), "")
    version = axes.get(kind, "")
    if kind == "cuda" and "." not in version:
        version = next((file.version for file in conda if file.name in ("cuda-version", "cudatoolkit")), version)
    return GpuStack(kind, version if kind != "cpu" else "", axes.get("cudnn", ""), subdir)
