"""What a step needs to know of a source."""

from pathlib import Path
from typing import Protocol

from envlock.context import Context


class Source(Protocol):
    def identity(self, context: Context) -> str:
        """What goes into a step's key. It fetches nothing."""

    def fetch(self, context: Context) -> list[str]:
        """Get what it needs into the store, and name those objects."""

    def copy_to(self, context: Context, target: Path) -> None:
        """Make a clean, writable copy."""
