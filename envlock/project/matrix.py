"""Expanding `[matrix]` into cells."""

import re
from collections.abc import Iterable, Mapping
from itertools import combinations

import msgspec

from envlock.base.errors import EnvlockError, some
from envlock.base.versions import version_key
from envlock.gpu.facts import CUDA, CUDA_SUBDIRS, ROCM_MARKS, ROCM_SUBDIRS
from envlock.project.manifest.schema import Exclusion, Matrix

MAX_CELLS = 1000
Axes = dict[str, str]


class _Axis(msgspec.Struct, frozen=True):
    prefix: str  # In a cell's name.
    form: str  # A pattern for its values.
    example: str


_AXES = {
    "python": _Axis("py", r"\d\.\d{1,2}(\.\d{1,2})?t?", "3.12"),
    "cuda": _Axis("cu", r"(9|[1-9]\d)(\.\d{1,2})?", "12.4"),
    "cudnn": _Axis("cudnn", r"\d{1,2}(\.\d{1,3}){0,3}", "9"),
    "rocm": _Axis("rocm", r"\d{1,2}(\.\d{1,2}){0,2}", "6.0.2"),
}


class Stack(msgspec.Struct, frozen=True):
    """What axis values put into an environment."""

    requires: list[str]
    optional: list[str]
    constraints: list[str]
    subdirs: tuple[str, ...] | None


class Cell(msgspec.Struct, frozen=True):
    name: str
    axes: Axes

    @property
    def features(self) -> list[str]:
        """The features that apply, the most particular first."""
        kinds: list[str] = [axis for axis in ("cudnn", "cuda", "rocm") if axis in self.axes] or ["cpu"]
        parts = [part(axis, value) for axis, value in reversed(self.axes.items())]
        return list(dict.fromkeys([self.name, *parts, *kinds]))


def part(axis: str, value: str) -> str:
    """An axis's word in a cell's name, such as py312."""
    if axis == "cpu":
        return "cpu"
    return _AXES[axis].prefix + value.replace(".", "")


def cell_name(axes: Mapping[str, str], with_cudnn: bool) -> str:
    shown = [axis for axis in _AXES if axis in axes]
    if "cudnn" in shown and not with_cudnn:
        shown.remove("cudnn")
    if not shown and "cpu" in axes:
        return "cpu"
    return "-".join(part(axis, axes[axis]) for axis in shown)


def python_spec(version: str) -> str:
    """A version that ends in t is free-threaded."""
    if version.endswith("t"):
        return f"python {version.removesuffix('t')}.* *_cp3*t"
    return f"python {version}.*"


def stack_of(axes: Mapping[str, str]) -> Stack:
    requires = [python_spec(axes["python"])] if "python" in axes else []
    if "cudnn" in axes:
        requires.append(f"cudnn {axes['cudnn']}.*")
    if cuda := axes.get("cuda"):
        toolkit = f"cudatoolkit {cuda}.*"
        version = f"cuda-version {cuda}.*"
        if version_key(cuda) < (12,):
            return Stack([*requires, toolkit], optional=[], constraints=[version], subdirs=CUDA_SUBDIRS)
        return Stack([*requires, version], optional=["cuda-cudart"], constraints=[toolkit], subdirs=CUDA_SUBDIRS)
    if rocm := axes.get("rocm"):
        runtime, *others = ROCM_MARKS
        minor = ".".join(rocm.split(".")[:2])
        bounds = [f"{name} {minor}.*" for name in others]
        return Stack([*requires, f"{runtime} {rocm}.*"], optional=[], constraints=bounds, subdirs=ROCM_SUBDIRS)
    return Stack(requires, optional=[], constraints=[], subdirs=None)


def expand(matrix: Matrix) -> list[Cell]:
    _check_size(matrix)
    for axis in _AXES:
        _check_values(axis, getattr(matrix, axis))
    if matrix.cudnn and not matrix.cuda:
        raise EnvlockError("matrix.cudnn: there is no cuda axis for it to go with", 'add one, such as cuda = ["12.4"]')
    kept = _without_excluded(_combinations(matrix), matrix)
    return [Cell(cell_name(axes, names_cudnn(matrix)), axes) for axes in kept]


def names_cudnn(matrix: Matrix) -> bool:
    """A cell's name has its cuDNN only where there are several."""
    return len(_values(matrix, "cudnn")) > 1


def _values(matrix: Matrix, axis: str) -> list[str]:
    return getattr(matrix, axis) or []


def _check_size(matrix: Matrix) -> None:
    """By counting, so that a huge matrix is never expanded."""
    sizes = {axis: len(_values(matrix, axis)) for axis in _AXES}
    stacks = sizes["cuda"] * max(sizes["cudnn"], 1) + sizes["rocm"]
    if matrix.cpu:
        stacks += 1
    cells = max(sizes["python"], 1) * stacks
    if max(cells, *sizes.values(), len(matrix.exclude)) > MAX_CELLS:
        raise EnvlockError(f"matrix: it has more than the limit of {MAX_CELLS:,} cells", "list fewer values")


def _check_values(axis: str, values: list[str] | None) -> None:
    if values is None:
        return
    example = _AXES[axis].example
    if not values:
        raise EnvlockError(f"matrix.{axis}: there are no values", f'list some, such as ["{example}"]')
    names: dict[str, str] = {}
    for value in values:
        if not _is_version(axis, value):
            hint = f'write each as in "{example}"; {part(axis, example)} is then its name'
            raise EnvlockError(f"matrix.{axis}: {value!r} is not a version of {axis}", hint)
        name = part(axis, value)
        if name in names:
            raise EnvlockError(f"matrix.{axis}: {names[name]!r} and {value!r} both give the name {name}", "keep one")
        names[name] = value


def _is_version(axis: str, value: str) -> bool:
    if not re.fullmatch(_AXES[axis].form, value):
        return False
    if value.endswith("t"):
        return version_key(value) >= (3, 13)
    if axis == "cuda":
        newest_meant = (*version_key(value), 99)  # A bare major version stands for any of its minor ones.
        return newest_meant >= version_key(CUDA[0].version)
    return True


def _combinations(matrix: Matrix) -> list[Axes]:
    """Each Python with each stack."""
    pythons = [{"python": value} for value in _values(matrix, "python")]
    stacks = _stacks(matrix)
    if not pythons or not stacks:
        return pythons or stacks
    return [python | stack for python in pythons for stack in stacks]


def _stacks(matrix: Matrix) -> list[Axes]:
    stacks = []
    if matrix.cpu:
        stacks.append({"cpu": "true"})
    for cuda in _values(matrix, "cuda"):
        if matrix.cudnn:
            stacks += [{"cuda": cuda, "cudnn": cudnn} for cudnn in matrix.cudnn]
        else:
            stacks.append({"cuda": cuda})
    stacks += [{"rocm": rocm} for rocm in _values(matrix, "rocm")]
    return stacks


def _without_excluded(every: list[Axes], matrix: Matrix) -> list[Axes]:
    kept = every
    for number, exclusion in enumerate(matrix.exclude):
        pattern = _pattern(exclusion)
        if not pattern or not any(_matches(pattern, axes) for axes in every):
            listed = [f"{axis} has {some(_values(matrix, axis))}" for axis in _AXES if _values(matrix, axis)]
            raise EnvlockError(f"matrix.exclude[{number}]: {_table(pattern)} matches no cell", "; ".join(listed))
        kept = [axes for axes in kept if not _matches(pattern, axes)]
    if every and not kept:
        raise EnvlockError("matrix.exclude: it leaves no cell")
    return kept


def _pattern(exclusion: Exclusion) -> Axes:
    pattern = {axis: getattr(exclusion, axis) for axis in _AXES if getattr(exclusion, axis)}
    if exclusion.cpu:
        pattern["cpu"] = "true"
    return pattern


def _matches(pattern: Mapping[str, str], axes: Mapping[str, str]) -> bool:
    return pattern.items() <= axes.items()


def _table(axes: Axes) -> str:
    """As the manifest spells it."""
    entries = ["cpu = true" if axis == "cpu" else f'{axis} = "{value}"' for axis, value in axes.items()]
    return "{ " + ", ".join(entries) + " }"


def exclude_line(matrix: Matrix, failing: Iterable[Axes]) -> str:
    """The shortest `exclude` that keeps what is there and drops just these cells. "" if that is all of them."""
    left = list(failing)
    good = [cell.axes for cell in expand(matrix) if cell.axes not in left]
    if not good:
        return ""
    patterns = [_pattern(exclusion) for exclusion in matrix.exclude]
    while left:
        pattern = _widest_pattern(left, good)
        patterns.append(pattern)
        left = [axes for axes in left if not _matches(pattern, axes)]
    return f"exclude = [{', '.join(map(_table, patterns))}]"


def _widest_pattern(failing: list[Axes], good: list[Axes]) -> Axes:
    """It matches the first failing cell, as many others as can be, and no good one."""
    items = failing[0].items()
    candidates: list[Axes] = []
    for size in range(1, len(items) + 1):
        candidates += map(dict, combinations(items, size))
    safe = [pattern for pattern in candidates if not any(_matches(pattern, axes) for axes in good)]
    return max(safe, key=lambda pattern: sum(_matches(pattern, axes) for axes in failing))
