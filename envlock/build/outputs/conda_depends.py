"""What a conda output depends on, by the `run_exports` of the packages that it was built with."""

from pathlib import Path

import msgspec

from envlock.build.outputs.pack_inputs import Packing, Part
from envlock.build.outputs.suppliers import libraries_in, package_trees
from envlock.context import Context
from envlock.project.matrix import stack_of
from envlock.project.requirements.conda import spec_name
from envlock.project.requirements.conda_matching import match_spec


class _RunExports(msgspec.Struct):
    weak: list[str] = []
    strong: list[str] = []  # These hold even from a package that only ran in the build, such as a compiler.


def conda_depends(context: Context, packing: Packing, libraries: set[str], is_compiled: bool) -> list[str]:
    """`libraries` are those that its files need from other packages."""
    depends = {*packing.output.table.requirements(), *stack_of(packing.output.axes).requires}
    if is_compiled:
        for part in (*packing.parts, *packing.indirect):
            is_for_one_python = "python" in packing.output.axes and "python" in part.environment.pins.request.axes
            depends |= _exported(context, part, libraries, is_for_one_python)
    if libraries and "glibc" in packing.request.system:
        bound = f"__glibc >={packing.request.system['glibc']}"
        if not any(spec.startswith(f"{bound},") for spec in depends):
            depends.add(bound)
    for spec in depends:
        match_spec(spec)  # It refuses what conda could not read.
    return sorted(depends)


def _exported(context: Context, part: Part, libraries: set[str], is_for_one_python: bool) -> set[str]:
    trees = package_trees(context, part.environment)
    exports: set[str] = set()
    for each in map(_run_exports, trees.values()):
        exports.update(each.weak, each.strong)
    if part.cross_tools:
        for each in map(_run_exports, package_trees(context, part.cross_tools).values()):
            exports.update(each.strong)

    def bounds_on(name: str) -> set[str]:
        return {spec for spec in exports if spec_name(spec) == name and spec != name}

    depends = bounds_on("python_abi") if is_for_one_python else set()
    if libraries:
        depends |= bounds_on("__glibc")
    for file, tree in trees.items():
        if libraries & libraries_in(tree):
            depends |= bounds_on(file.name) or {f"{file.name} >={file.version}"}
    return depends


def _run_exports(tree: Path) -> _RunExports:
    """A plain list is the older form. A package with none that can be read exports nothing."""
    try:
        stated = msgspec.json.decode((tree / "files/info/run_exports.json").read_bytes())
        return msgspec.convert({"weak": stated} if isinstance(stated, list) else stated, _RunExports)
    except (FileNotFoundError, msgspec.DecodeError):
        return _RunExports()
