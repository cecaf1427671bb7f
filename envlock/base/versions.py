"""Plain dotted version numbers."""

import re


def version_key(version: str) -> tuple[int, ...]:
    """Orders plain dotted numbers, as axes and system requirements have them."""
    return tuple(int(part) for part in re.findall(r"\d+", version))
