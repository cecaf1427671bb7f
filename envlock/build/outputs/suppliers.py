"""The conda packages that a step was built with, and what they hold."""

from pathlib import Path

from envlock.build.steps.step import BuildEnvironment
from envlock.context import Context
from envlock.fetch.trees import ensure_trees
from envlock.install import conda_tree
from envlock.lockfile.model import CondaFile
from envlock.store import records


def package_trees(context: Context, environment: BuildEnvironment) -> dict[CondaFile, Path]:
    wanted = {file: conda_tree.wanted(context, file, Path(environment.root)) for file in environment.pins.conda}
    ensure_trees(context, list(wanted.values()))
    return {file: context.store.path(tree.name) for file, tree in wanted.items()}


def libraries_in(tree: Path) -> set[str]:
    """The names in a package's lib folder."""
    paths = (entry.path for entry in records.read_listing(tree))
    return {path.removeprefix("lib/") for path in paths if path.startswith("lib/") and path.count("/") == 1}
