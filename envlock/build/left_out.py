"""Naming the files that pip would have put in a wheel, and that the build did not see because git ignores them."""

import os

from envlock.base import report
from envlock.base.errors import some
from envlock.base.toml_text import toml_value
from envlock.build.steps.folder import FolderStep
from envlock.build.steps.step import Step
from envlock.context import Context
from envlock.inputs.view import ignored_in_packages, patterns_in_vain
from envlock.store import records
from envlock.store.contents import has_content, tree_name
from envlock.store.memos import asked
from envlock.store.substitutes import StepResult


def warn_of_ignored_files(context: Context, step: Step, result: StepResult) -> None:
    if not isinstance(step, FolderStep):
        return
    for pattern in asked(context.store, patterns_in_vain, step.project.view):
        report.warn(f"nothing matches {pattern!r} in the `files` of {step.sources_key}")
    ignored = asked(context.store, ignored_in_packages, step.project.view)
    if not ignored or not has_content(context.store, result.content):
        return
    members = {entry.path for entry in records.read_listing(context.store.path(tree_name(result.content)))}
    packages = {os.path.dirname(path) for path in members if path.endswith("/__init__.py")}
    missing = [step.project.from_project(path) for path in ignored if _belongs(path, packages, members)]
    if missing:
        patterns = missing if len(missing) <= 3 else sorted({f"{os.path.dirname(path)}/**" for path in missing})
        advice = f"to include them, add `files = {toml_value(patterns)}` to {step.sources_key}"
        report.warn(f"git ignores {some(missing, 3)}, so {step.package} is built without; {advice}")


def _belongs(path: str, packages: set[str], members: set[str]) -> bool:
    """Whether it lies in one of the wheel's packages, and the build did not make it again."""
    parts = path.split("/")
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    is_in_package = any(ending.startswith(f"{package}/") for ending in endings for package in packages)
    return is_in_package and members.isdisjoint(endings)
