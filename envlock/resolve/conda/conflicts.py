"""Saying in a few lines why conda requirements have no answer."""

import re
from collections.abc import Iterable, Sequence

from rattler import Version

from envlock.base.errors import did_you_mean, some
from envlock.base.versions import version_key
from envlock.gpu.facts import CUDA_MARKS, FRAMEWORKS
from envlock.lockfile.model import CondaFile
from envlock.lockfile.soundness import satisfies
from envlock.project.matrix import stack_of
from envlock.project.requirements.conda import spec_name
from envlock.resolve.conda.solver import CondaSolver, NoSolution, python_of
from envlock.resolve.conflict import Conflict

_TREE_LINES = 6


def explain(solver: CondaSolver, specs: Sequence[str], failure: NoSolution) -> Conflict:
    for spec in specs:
        if not spec.startswith("__") and (conflict := _unmatched(solver, spec, specs)):
            return conflict
    core, account = list(specs), str(failure)
    for name in sorted({spec_name(spec) for spec in specs if not spec.startswith("__")}):
        same = [spec for spec in specs if spec_name(spec) == name]
        if len(same) > 1 and not any(all(satisfies(file, spec) for spec in same) for file in solver.offered(name)):
            return Conflict(f"{' and '.join(same)} cannot be installed together", "keep one of them", same)
    # Python goes last: while it is there, each trial has far fewer records to read.
    for spec in sorted(specs, key=lambda spec: spec_name(spec) == "python"):
        rest = [other for other in core if other != spec]
        try:
            solver.solve(rest)
        except NoSolution as smaller:
            core, account = rest, str(smaller)
    bounds = [
        spec
        for spec in solver.request.constraints
        if f"{spec_name(spec)} " in account and spec not in stack_of(solver.request.axes).constraints
    ]
    named = " and ".join([*core, *(f"the constraint {spec}" for spec in bounds)])
    cause = f"{named} cannot be installed" + (" together" if len(core) + len(bounds) > 1 else "")
    if any(f"constraint {spec}" in account for spec in stack_of(solver.request.axes).constraints):
        cause += f" with {solver.devices.stack}"
    hint = "loosen one of these, or remove it"
    if system := re.search(r"__(cuda|glibc|osx|linux)\b", account):
        key = {"glibc": "libc", "osx": "macos"}.get(system[1], system[1])
        hint = f"if your machines have it, raise {key} under [system-requirements]; else {hint}"
    if forced := [
        name for name in (*map(spec_name, core), *FRAMEWORKS) if name in account and _is_gpu_only(solver, name)
    ]:
        hint += f'; a GPU cell takes no CPU build of {forced[0]} unless you ask, with build = "*cpu*"'
    for name in forced[:1]:
        # The solver's tree would wander through every old GPU build.
        builds = solver.offered(name, python_of(specs))
        stacks = sorted({" ".join(d.split()[:2]) for f in builds for d in f.depends if spec_name(d) in CUDA_MARKS[1:3]})
        if not _suits_the_stack(solver, name):
            cause = f"{name} has no build for {solver.devices.stack} and this Python"
            return Conflict(f"{cause}\n  its GPU builds need {some(stacks, 4) or 'another Python'}", hint, core)
    return Conflict("\n".join([cause, *_shortened(account)]), hint, core)


def _unmatched(solver: CondaSolver, spec: str, specs: Sequence[str]) -> Conflict | None:
    name = spec_name(spec)
    if not solver.owners(name):
        known = (known for subdir in solver.subdirs for known in subdir.names)
        hint = did_you_mean(name, known, "check its name and the channels; for PyPI use `envlock add --pypi`")
        return Conflict(f"there is no package named {name} in {some(solver.request.channels)}", hint, [spec])
    files = solver.offered(name)
    stack = solver.devices.stack
    if not solver.groups(name):
        hint = f"move {name} under [feature.cuda.dependencies] or [feature.rocm.dependencies]"
        return Conflict(f"{name} is built only for a GPU stack that these cells do not have", hint, [spec])
    if not files:
        return Conflict(f"{name} has no release up to {solver.request.exclude_newer}", "move exclude-newer", [spec])
    if not any(satisfies(file, spec) for file in files):
        before = f" before {solver.request.exclude_newer}" if solver.cutoff else ""
        hint = f"the newest versions are {newest(files)}"
        if _is_gpu_only(solver, name):
            return Conflict(f"{spec} has no build for {stack}", f"with GPU builds, {hint}", [spec])
        if (exact := re.fullmatch(r"\S+ ([\d.]+)", spec)) and any(satisfies(f, f"{spec}.*") for f in files):
            hint = f'"{exact[1]}" means that version exactly; write "{exact[1]}.*"'
        return Conflict(f"no version of {name}{before} matches {spec}", hint, [spec])
    python = python_of(specs)
    files = solver.offered(name, python)
    pythons = sorted({f"python {group.python}" for _, group in solver.groups(name)}, key=version_key, reverse=True)
    if python and name != "python" and not any(satisfies(file, spec) for file in files):
        hint = f"for that Python it has {newest(files)}" if files else f"it is built for {some(pythons)}"
        kind = "GPU build" if _is_gpu_only(solver, name) else "build"
        return Conflict(f"{spec} has no {kind} for python {python}", hint, [spec, f"python {python}.*"])
    return None


def _suits_the_stack(solver: CondaSolver, name: str) -> bool:
    try:
        return bool(solver.solve([*stack_of(solver.request.axes).requires, name]))
    except NoSolution:
        return False


def _is_gpu_only(solver: CondaSolver, name: str) -> bool:
    """Whether the cell rules out CPU builds that the channel has."""
    kept = {group.device for _, group in solver.groups(name)}
    return not kept & {"", "cpu"} and any(g.device in ("", "cpu") for s in solver.owners(name) for g in s.groups(name))


def newest(files: Iterable[CondaFile]) -> str:
    return ", ".join(sorted({file.version for file in files}, key=Version, reverse=True)[:5])


def _shortened(account: str) -> list[str]:
    """The first branch of the solver's tree, which runs from a requirement to a clash."""
    # The solver never saw other Pythons' builds, though the channel has them.
    account = account.replace("for which no candidates were found", "which is not available to this environment")
    lines = [line.strip(" │├└─") for line in account.splitlines()[1:] if line.strip()] or [account.strip()]
    end = next((i for i, line in enumerate(lines) if re.search("conflicts with|not available", line)), len(lines))
    chain = list(dict.fromkeys(re.sub(r" ?\([A-Z]\)", "", line).strip() for line in lines[: end + 1]))
    if len(chain) > _TREE_LINES:
        chain = [*chain[:2], "...", *chain[3 - _TREE_LINES :]]
    return [f"  {line if len(line) < 160 else line[:70] + ' ... ' + line[-80:]}" for line in chain]
