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

# Each axis's prefix in a name, the form of its values, and an example.
_AXES = {
    "python": ("py", r"\d\.\d{1,2}(\.\d{1,2})?", "3.12"),
    "cuda": ("cu", r"(9|[1-9]\d)(\.\d{1,2})?", "12.4"),
    "cudnn": ("cudnn", r"\d{1,2}(\.\d{1,3}){0,3}", "9"),
    "rocm": ("rocm", r"\d{1,2}(\.\d{1,2}){0,2}", "6.0.2"),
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
        return list(dict.fromkeys([self.name, *(part(*item) for item in reversed(self.axes.items())), *kinds]))


def part(axis: str, value: str) -> str:
    return "cpu" if axis == "cpu" else _AXES[axis][0] + value.replace(".", "")


def stack_of(axes: Mapping[str, str]) -> Stack:
    requires = [f"{name} {axes[name]}.*" for name in ("python", "cudnn") if name in axes]
    if cuda := axes.get("cuda"):
        if version_key(cuda) < (12,):
            return Stack([*requires, f"cudatoolkit {cuda}.*"], [], [f"cuda-version {cuda}.*"], CUDA_SUBDIRS)
        return Stack([*requires, f"cuda-version {cuda}.*"], ["cuda-cudart"], [f"cudatoolkit {cuda}.*"], CUDA_SUBDIRS)
    if rocm := axes.get("rocm"):
        bounds = [f"{name} {'.'.join(rocm.split('.')[:2])}.*" for name in ROCM_MARKS[1:]]
        return Stack([*requires, f"{ROCM_MARKS[0]} {rocm}.*"], [], bounds, ROCM_SUBDIRS)
    return Stack(requires, [], [], None)


def expand(matrix: Matrix) -> list[Cell]:
    values = {axis: getattr(matrix, axis) or [] for axis in _AXES}
    count = max(len(values["python"]), 1) * (
        len(values["cuda"]) * max(len(values["cudnn"]), 1) + len(values["rocm"]) + matrix.cpu
    )
    if max(count, *map(len, values.values()), len(matrix.exclude)) > MAX_CELLS:
        raise EnvlockError(f"matrix: it has more than the limit of {MAX_CELLS:,} cells", "list fewer values")
    for axis in _AXES:
        _check_values(axis, getattr(matrix, axis))
    if matrix.cudnn and not matrix.cuda:
        raise EnvlockError("matrix.cudnn: there is no cuda axis for it to go with", 'add one, such as cuda = ["12.4"]')
    cudnns = [{"cudnn": value} for value in values["cudnn"]] or [{}]
    stacks = [{"cpu": "true"}] * matrix.cpu + [{"cuda": value} | cudnn for value in values["cuda"] for cudnn in cudnns]
    stacks += [{"rocm": value} for value in values["rocm"]]
    pythons = [{"python": value} for value in values["python"]]
    every = [python | stack for python in pythons or [{}] for stack in stacks or [{}] if python or stack]
    for number, exclusion in enumerate(matrix.exclude):
        if not any(matches(as_axes(exclusion), axes) for axes in every) or not as_axes(exclusion):
            listed = "; ".join(f"{axis} has {some(found)}" for axis, found in values.items() if found)
            raise EnvlockError(f"matrix.exclude[{number}]: {_table(as_axes(exclusion))} matches no cell", listed)
    exclusions = [as_axes(exclusion) for exclusion in matrix.exclude]
    kept = [axes for axes in every if not any(matches(exclusion, axes) for exclusion in exclusions)]
    if every and not kept:
        raise EnvlockError("matrix.exclude: it leaves no cell")
    return [Cell(cell_name(axes, len(cudnns) > 1), axes) for axes in kept]


def cell_name(axes: Mapping[str, str], with_cudnn: bool) -> str:
    shown = [axis for axis in _AXES if axis in axes and (axis != "cudnn" or with_cudnn)]
    return "-".join(part(axis, axes[axis]) for axis in shown) or ("cpu" if "cpu" in axes else "")


def _check_values(axis: str, values: list[str] | None) -> None:
    _, form, example = _AXES[axis]
    if values == []:
        raise EnvlockError(f"matrix.{axis}: there are no values", f'list some, such as ["{example}"]')
    names: dict[str, str] = {}
    for value in values or ():
        if not re.fullmatch(form, value) or (
            axis == "cuda" and (*version_key(value), 99) < version_key(CUDA[0].version)
        ):
            hint = f'write each as in "{example}"; {part(axis, example)} is then its name'
            raise EnvlockError(f"matrix.{axis}: {value!r} is not a version of {axis}", hint)
        if (name := part(axis, value)) in names:
            raise EnvlockError(f"matrix.{axis}: {names[name]!r} and {value!r} both give the name {name}", "keep one")
        names[name] = value


def as_axes(exclusion: Exclusion) -> Axes:
    return {axis: value for axis in _AXES if (value := getattr(exclusion, axis))} | (
        {"cpu": "true"} if exclusion.cpu else {}
    )


def matches(pattern: Mapping[str, str], axes: Mapping[str, str]) -> bool:
    return pattern.items() <= axes.items()


def _table(axes: Axes) -> str:
    return "{ " + ", ".join("cpu = true" if k == "cpu" else f'{k} = "{v}"' for k, v in axes.items()) + " }"


def exclude_line(matrix: Matrix, failing: Iterable[Axes]) -> str:
    """The shortest `exclude` that keeps what is there and drops just these cells. "" if that is all of them."""
    left = list(failing)
    good = [cell.axes for cell in expand(matrix) if cell.axes not in left]
    patterns = [as_axes(exclusion) for exclusion in matrix.exclude]
    while left and good:
        items = left[0].items()
        options = [dict(chosen) for size in range(1, len(items) + 1) for chosen in combinations(items, size)]
        safe = [option for option in options if not any(matches(option, axes) for axes in good)]
        patterns.append(max(safe, key=lambda option: sum(matches(option, axes) for axes in left)))
        left = [axes for axes in left if not matches(patterns[-1], axes)]
    return f"exclude = [{', '.join(map(_table, patterns))}]" if good else ""
