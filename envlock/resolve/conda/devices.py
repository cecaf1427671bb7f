"""Which of a conda package's builds a cell may take."""

from collections.abc import Collection

from envlock.gpu.facts import EITHER_BUILD, FRAMEWORKS
from envlock.lockfile.gpu_agreement import gpu_stack
from envlock.project.model import Request
from envlock.project.requirements.conda import spec_name, split_channel

_ALL = ("", "cpu", "cuda", "rocm")
# A framework's CPU build brings in the CPU builds of these.
_FRAMEWORK_PARTS = {"libtorch", "tensorflow-base", "libxgboost", "py-xgboost", "libfaiss"}


class DeviceRule:
    def __init__(self, request: Request) -> None:
        self.stack = gpu_stack(request.axes, request.subdir)
        self._direct = set(map(spec_name, request.requires))
        # Asking for a CPU build by name is no silent fall-back.
        asked = [spec for spec in request.requires if "cpu" in split_channel(spec)[1]]
        self._exempt = {spec_name(spec).removesuffix("-cpu") for spec in asked}
        if asked:
            self._exempt |= _FRAMEWORK_PARTS

    def allowed(self, name: str, offered: Collection[str]) -> Collection[str]:
        """`offered` are the devices that the package has builds for, with any Python."""
        kind = self.stack.kind
        if not kind:
            return _ALL
        if kind != "cpu" and kind in offered and self._must_use_gpu(name, offered):
            return (kind,)
        return "", "cpu", kind

    def _must_use_gpu(self, name: str, offered: Collection[str]) -> bool:
        if name in self._exempt or name.startswith(EITHER_BUILD):
            return False
        return name in self._direct or name in FRAMEWORKS or "cpu" in offered
