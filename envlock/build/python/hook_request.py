"""What is asked of a build backend."""

from enum import Enum

import msgspec

from envlock.project.requirements.build_options import NO_OPTIONS, BuildOptions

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
    options: BuildOptions = NO_OPTIONS
