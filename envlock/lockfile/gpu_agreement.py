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
_FIRST_UNSUFFIXED_CUDA = 13  # From this version on, NVIDIA's wheels have no -cuNN in their names.


def device_of(name: str, build: str, depends: Iterable[str]) -> str:
    """What a conda build is for: "cuda", "rocm", "cpu" if it says so, or ""."""
    if name in _MARKS:
        return _MARKS[name]
    for needed in map(spec_name, depends):
        if needed in _MARKS:
            return _MARKS[needed]
    label = _LABEL.search(build)
    if label is None:
        return ""
    device = label[1] or label[2]
    return "cuda" if device == "gpu" else device


class GpuStack(NamedTuple):
    kind: str  # "cuda", "rocm", "cpu", or "" where the manifest does not say.
    version: str = ""
    cudnn: str = ""
    subdir: str = ""

    def __str__(self) -> str:
        return {"cuda": f"CUDA {self.version}", "rocm": f"ROCm {self.version}"}.get(self.kind, "the CPU")

    def disagreement(self, file: PypiFile) -> str:
        """Why a file does not belong with this stack, or ""."""
        if not self.kind or file.kind == "conda":
            return ""
        other = self._other_stack(file)
        return f"{file.name} {file.version} is for {other}, and this cell is for {self}" if other else ""

    def _other_stack(self, file: PypiFile) -> str:
        """The stack that a wheel is made for, if it is another. A local version such as +cu124 settles it."""
        local = file.version.partition("+")[2]
        if tag := re.match(r"cu(\d\d)(\d\d?)|cuda(\d\d)", local):
            return self._other_cuda(tuple(int(part) for part in tag.groups() if part))
        if tag := re.match(r"rocm([\d.]+)", local):
            return "" if self._is("rocm", version_key(tag[1])[:2]) else f"ROCm {tag[1]}"
        if local.startswith("cpu"):
            return "" if self.kind == "cpu" else "the CPU"
        return self._other_stack_by_name(file)

    def _other_stack_by_name(self, file: PypiFile) -> str:
        numbers = version_key(file.version)
        stem = _SUFFIX.sub("", file.name)
        if stem in VERSIONED_AS_CUDA:
            return self._other_cuda(numbers[:2])
        if suffix := _SUFFIX.search(file.name):
            major = int(suffix[1])
            if self.kind != "cuda" or version_key(self.version)[0] != major:
                return f"CUDA {major}"
            return self._other_cudnn(stem, numbers)
        if re.fullmatch(UNSUFFIXED_WHEELS, file.name):
            if self.kind != "cuda" or version_key(self.version)[0] < _FIRST_UNSUFFIXED_CUDA:
                return f"CUDA {_FIRST_UNSUFFIXED_CUDA}"
            return self._other_cudnn(stem, numbers)
        # Old releases there carry CUDA inside the wheel, so no requirement gives them away.
        is_pypis_torch = file.name == "torch" and file.location == DEFAULT_INDEX
        if is_pypis_torch and self.subdir == "linux-64" and self.kind != "cuda":
            return "CUDA, as are all of PyPI's builds of it for Linux"
        return ""

    def _other_cuda(self, version: tuple[int, ...]) -> str:
        return "" if self._is("cuda", version) else f"CUDA {'.'.join(map(str, version))}"

    def _other_cudnn(self, name: str, version: tuple[int, ...]) -> str:
        if name == "nvidia-cudnn" and not _agree(version_key(self.cudnn), version):
            return f"cuDNN {version[0]} and not {self.cudnn}"
        return ""

    def _is(self, kind: str, version: tuple[int, ...]) -> bool:
        return self.kind == kind and _agree(version, version_key(self.version))


def _agree(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether two versions are the same as far as both go."""
    return one[: len(other)] == other[: len(one)]


def gpu_stack(axes: Mapping[str, str], subdir: str, conda: Iterable[CondaFile] = ()) -> GpuStack:
    kind = next((axis for axis in ("cuda", "rocm", "cpu") if axis in axes), "")
    version = "" if kind == "cpu" else axes.get(kind, "")
    if kind == "cuda" and "." not in version:
        version = next((file.version for file in conda if file.name in ("cuda-version", "cudatoolkit")), version)
    return GpuStack(kind, version, axes.get("cudnn", ""), subdir)
