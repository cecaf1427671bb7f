"""Saying in a few lines why conda requirements have no answer."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rattler import Version

from envlock.base.errors import did_you_mean, some
from envlock.base.versions import version_key
from envlock.gpu.facts import CUDA_MARKS, FRAMEWORKS
from envlock.lockfile.model import CondaFile
from envlock.lockfile.soundness import satisfies
from envlock.project.matrix import stack_of
from envlock.project.requirements.conda import spec_name
from envlock.resolve.conda.solver import CondaSolver, NoSolution, is_virtual, python_of
from envlock.resolve.conflict import Conflict

_TREE_LINES = 6
_CUDA_VERSION_PACKAGES = CUDA_MARKS[1:3]
_SYSTEM_KEYS = {"glibc": "libc", "osx": "macos"}  # Where [system-requirements] has another word.


class _Core(NamedTuple):
    """Specs that clash, none of which can be left out, and the solver's account of them."""

    specs: list[str]
    account: str


def explain(solver: CondaSolver, specs: Sequence[str], failure: NoSolution) -> Conflict:
    """The simplest cause there is: one spec, several specs of one package, or a smallest set that clashes."""
    real = [spec for spec in specs if not is_virtual(spec)]
    for spec in real:
        if conflict := _unmatched(solver, spec, specs):
            return conflict
    if conflict := _contradiction(solver, real):
        return conflict
    core = _smallest_core(solver, specs, failure)
    gpu_only = _first_gpu_only(solver, core)
    hint = _hint(core, gpu_only)
    if gpu_only and not _suits_the_stack(solver, gpu_only):
        # The solver's tree would wander through every old GPU build.
        return Conflict(_no_build_for_stack(solver, gpu_only, python_of(specs)), hint, core.specs)
    return Conflict("\n".join([_cause(solver, core), *_shortened(core.account)]), hint, core.specs)


def _unmatched(solver: CondaSolver, spec: str, specs: Sequence[str]) -> Conflict | None:
    """Why no file matches a spec, if none does."""
    name = spec_name(spec)
    if not solver.owners(name):
        otherwise = "check its name and the channels; for PyPI use `envlock add --pypi`"
        hint = did_you_mean(name, solver.known_names(), otherwise)
        return Conflict(f"there is no package named {name} in {some(solver.request.channels)}", hint, [spec])
    if not solver.groups(name):
        hint = f"move {name} under [feature.cuda.dependencies] or [feature.rocm.dependencies]"
        return Conflict(f"{name} is built only for a GPU stack that these cells do not have", hint, [spec])
    files = solver.offered(name)
    if not files:
        return Conflict(f"{name} has no release up to {solver.request.exclude_newer}", "move exclude-newer", [spec])
    if not _any_satisfies(files, spec):
        return _no_such_version(solver, spec, files)
    python = python_of(specs)
    if python and name != "python":
        return _unmatched_for_python(solver, spec, python)
    return None


def _no_such_version(solver: CondaSolver, spec: str, files: list[CondaFile]) -> Conflict:
    name = spec_name(spec)
    hint = f"the newest versions are {_newest(files)}"
    if _is_gpu_only(solver, name):
        return Conflict(f"{spec} has no build for {solver.devices.stack}", f"with GPU builds, {hint}", [spec])
    exact = re.fullmatch(r"\S+ ([\d.]+)", spec)
    if exact and _any_satisfies(files, f"{spec}.*"):
        hint = f'"{exact[1]}" means that version exactly; write "{exact[1]}.*"'
    before = f" before {solver.request.exclude_newer}" if solver.cutoff else ""
    return Conflict(f"no version of {name}{before} matches {spec}", hint, [spec])


def _unmatched_for_python(solver: CondaSolver, spec: str, python: str) -> Conflict | None:
    name = spec_name(spec)
    files = solver.offered(name, python)
    if _any_satisfies(files, spec):
        return None
    if files:
        hint = f"for that Python it has {_newest(files)}"
    else:
        pythons = {f"python {group.python}" for _, group in solver.groups(name)}
        hint = f"it is built for {some(sorted(pythons, key=version_key, reverse=True))}"
    kind = "GPU build" if _is_gpu_only(solver, name) else "build"
    return Conflict(f"{spec} has no {kind} for python {python}", hint, [spec, f"python {python}.*"])


def _any_satisfies(files: Iterable[CondaFile], spec: str) -> bool:
    return any(satisfies(file, spec) for file in files)


def _contradiction(solver: CondaSolver, specs: Sequence[str]) -> Conflict | None:
    """Specs of one package that no file meets together."""
    for name in sorted(set(map(spec_name, specs))):
        same = [spec for spec in specs if spec_name(spec) == name]
        if len(same) == 1:
            continue
        if not any(all(satisfies(file, spec) for spec in same) for file in solver.offered(name)):
            return Conflict(f"{' and '.join(same)} cannot be installed together", "keep one of them", same)
    return None


def _smallest_core(solver: CondaSolver, specs: Sequence[str], failure: NoSolution) -> _Core:
    core = _Core(list(specs), str(failure))
    # Python goes last: while it is there, each trial has far fewer records to read.
    for spec in sorted(specs, key=lambda spec: spec_name(spec) == "python"):
        rest = [other for other in core.specs if other != spec]
        try:
            solver.solve(rest)
        except NoSolution as smaller:
            core = _Core(rest, str(smaller))
    return core


def _cause(solver: CondaSolver, core: _Core) -> str:
    stack_constraints = stack_of(solver.request.axes).constraints
    culprits = list(core.specs)
    for spec in solver.request.constraints:
        if f"{spec_name(spec)} " in core.account and spec not in stack_constraints:
            culprits.append(f"the constraint {spec}")
    cause = f"{' and '.join(culprits)} cannot be installed"
    if len(culprits) > 1:
        cause += " together"
    if any(f"constraint {spec}" in core.account for spec in stack_constraints):
        cause += f" with {solver.devices.stack}"
    return cause


def _hint(core: _Core, gpu_only: str | None) -> str:
    hint = "loosen one of these, or remove it"
    if system := re.search(r"__(cuda|glibc|osx|linux)\b", core.account):
        key = _SYSTEM_KEYS.get(system[1], system[1])
        hint = f"if your machines have it, raise {key} under [system-requirements]; else {hint}"
    if gpu_only:
        hint += f'; a GPU cell takes no CPU build of {gpu_only} unless you ask, with build = "*cpu*"'
    return hint


def _first_gpu_only(solver: CondaSolver, core: _Core) -> str | None:
    for name in (*map(spec_name, core.specs), *FRAMEWORKS):
        if name in core.account and _is_gpu_only(solver, name):
            return name
    return None


def _no_build_for_stack(solver: CondaSolver, name: str, python: str) -> str:
    stacks = set()
    for file in solver.offered(name, python):
        for spec in file.depends:
            if spec_name(spec) in _CUDA_VERSION_PACKAGES:
                stacks.add(" ".join(spec.split()[:2]))
    needed = some(sorted(stacks), 4) or "another Python"
    return f"{name} has no build for {solver.devices.stack} and this Python\n  its GPU builds need {needed}"


def _suits_the_stack(solver: CondaSolver, name: str) -> bool:
    try:
        return bool(solver.solve([*stack_of(solver.request.axes).requires, name]))
    except NoSolution:
        return False


def _is_gpu_only(solver: CondaSolver, name: str) -> bool:
    """Whether the cell rules out CPU builds that the channel has."""
    for_cpu = {"", "cpu"}
    allowed = {group.device for _, group in solver.groups(name)}
    offered = {group.device for subdir in solver.owners(name) for group in subdir.groups(name)}
    return bool(offered & for_cpu) and not allowed & for_cpu


def _newest(files: Iterable[CondaFile]) -> str:
    versions = sorted({file.version for file in files}, key=Version, reverse=True)
    return ", ".join(versions[:5])


def _shortened(account: str) -> list[str]:
    chain = _first_branch(account)
    if len(chain) > _TREE_LINES:
        tail = _TREE_LINES - 3
        chain = [*chain[:2], "...", *chain[-tail:]]
    return [f"  {_clipped(line)}" for line in chain]


def _first_branch(account: str) -> list[str]:
    """The first branch of the solver's tree, which runs from a requirement to a clash."""
    # The solver never saw other Pythons' builds, though the channel has them.
    account = account.replace("for which no candidates were found", "which is not available to this environment")
    lines = [line.strip(" │├└─") for line in account.splitlines()[1:] if line.strip()] or [account.strip()]
    branch = []
    for line in lines:
        branch.append(re.sub(r" ?\([A-Z]\)", "", line).strip())  # Less the labels, such as (A).
        if re.search("conflicts with|not available", line):
            break
    return list(dict.fromkeys(branch))


def _clipped(line: str) -> str:
    return line if len(line) < 160 else f"{line[:70]} ... {line[-80:]}"
