"""Finding the manifest."""

import os

from envlock.inputs.files import is_file, read
from envlock.inputs.variables import variable

MANIFEST_NAMES = ("envlock.toml", "pixi.toml", "pyproject.toml")


def manifest_in(folder: str) -> str | None:
    for name in MANIFEST_NAMES:
        path = os.path.join(folder, name)
        if is_file(path) and (name != "pyproject.toml" or _has_our_table(path)):
            return path
    return None


def find_manifest(folder: str) -> str | None:
    """The nearest one, in the folder or above it."""
    while True:
        if path := manifest_in(folder):
            return path
        folder, name = os.path.split(folder)
        if not name:
            return None


def entered_manifest() -> str | None:
    """That of the environment that the caller is in, for a build folder outside its project."""
    root = variable("ENVLOCK_PROJECT_ROOT")
    return manifest_in(root) if root else None


def _has_our_table(path: str) -> bool:
    """Told without a TOML parser, which the fast path cannot afford."""
    lines = [line.partition(b"#")[0].translate(None, b" \t\"'\0") for line in read(path).split(b"\n")]
    return any(b"tool.envlock" in line or b"tool.pixi" in line for line in lines)
