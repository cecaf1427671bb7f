"""What a step needs to know of a source."""

from pathlib import Path
from typing import Protocol

from envlock.store.site import Site


class Source(Protocol):
    def identity(self, site: Site) -> str:
        """What goes into a step's key. It fetches nothing."""

    def fetch(self, site: Site) -> list[str]:
        """Get what it needs into the store, and name those objects."""

    def copy_to(self, site: Site, target: Path) -> None:
        """Make a clean, writable copy."""
