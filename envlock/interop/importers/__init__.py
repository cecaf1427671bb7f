"""Reading other tools' files.

To add a format, write a module here that has `read(file: ForeignFile) -> Imported`, and give it a row in `_FORMATS`.
"""

import importlib
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from envlock.context import Context
from envlock.interop.imported import Imported


class ForeignFile(msgspec.Struct, frozen=True):
    """What is to be imported."""

    context: Context
    path: Path
    text: str
    root: Path  # The manifest's folder. Paths that go into the manifest start from here.

    def has_line(self, pattern: str) -> bool:
        return bool(re.search(f"^{pattern}", self.text, re.MULTILINE))

    def has_suffix(self, *suffixes: str) -> bool:
        return self.path.suffix.lower() in suffixes


# Each format's module, and how its files are known: by content where that is sure, and else by name.
# The first that fits reads the file.
_FORMATS: dict[str, Callable[[ForeignFile], bool]] = {
    "explicit": lambda file: file.has_line(r"\s*(?i:@explicit)\s*$"),
    "spec_list": lambda file: file.has_line(r"[\w.-]+=[\w.+!]+=\w+\s*$"),
    "pylock": lambda file: file.has_suffix(".toml"),
    "conda_lock": lambda file: file.has_line("metadata:") and file.has_line("package:"),
    "pixi": lambda file: file.path.name == "pixi.lock",
    "environment": lambda file: file.has_suffix(".yml", ".yaml") or file.has_line("dependencies:"),
    "requirements": lambda file: True,
}


def read_foreign_file(file: ForeignFile) -> Imported:
    """Only its format's module is imported, so no import waits for another format's library."""
    name = next(name for name, fits in _FORMATS.items() if fits(file))
    imported: Imported = importlib.import_module(f"{__name__}.{name}").read(file)
    return imported
