"""What is asked of a build backend."""

from enum import Enum

import msgspec

REQUIRES_FILE = "requires.json"


class Hook(Enum):
    REQUIRES = "requires"  # Its output is REQUIRES_FILE.
    METADATA = "metadata"  # Its output is a .dist-info folder.
    BUILD = "build"


class HookRequest(msgspec.Struct, frozen=True):
    hook: Hook
    editable: bool
    backend: str
    backend_path: tuple[str, ...]
    folder: str  # The project's, from where the step starts.
    link_flags: str = ""
