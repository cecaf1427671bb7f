"""What envlock keeps of a distribution's metadata.

Checking a local project needs `Metadata` and seldom any parsing, so `packaging` is imported only on use.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError
from envlock.net.urls import without_secrets

MAX_METADATA_BYTES = 16 << 20


class Metadata(msgspec.Struct, frozen=True):
    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    license: str | None = None
    reliable: bool = True  # False for an sdist whose build may say otherwise.
    fault: str = ""


def read_metadata(path: Path) -> Metadata:
    with path.open("rb") as file:
        return parse_metadata(file.read(MAX_METADATA_BYTES))


def parse_metadata(data: bytes) -> Metadata:
    from envlock.index.core_metadata import CoreMetadata

    stated = CoreMetadata(data)
    return Metadata(
        name=stated.name,
        version=stated.version,
        requires=tuple(map(without_secrets, stated.requires)),
        requires_python=valid_python_range(stated.requires_python),
        license=stated.short_license(),
        reliable=stated.has_static_requirements(),
        fault=stated.fault(),
    )


def valid_python_range(text: str | None) -> str | None:
    """Old releases have ranges such as `>=3.6.*`. As in pip, one that cannot be read holds nothing back."""
    if not text:
        return None
    from envlock.project.requirements.pypi_parsing import requirement

    for spelling in (text, text.replace(".*", "")):
        with suppress(EnvlockError):
            return str(requirement(f"python{spelling}").specifier) or None
    return None
