"""A source with other sources grafted in, files laid over it, and patches applied, in that order."""

import os
import shutil
from pathlib import Path

import msgspec

from envlock import inputs
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import is_within, remove
from envlock.context import Context
from envlock.sources.git_commands import GitError, git
from envlock.sources.model import Source
from envlock.sources.paths import ProjectPath
from envlock.store.listing import FIXED_TIME, walk


class PatchFile(msgspec.Struct, frozen=True):
    name: str
    content: bytes
    strip: int  # How many leading folders to drop.


class Patched(msgspec.Struct, frozen=True):
    name: str
    base: Source
    grafts: dict[str, Source]
    overlays: dict[str, ProjectPath]  # By where each goes; "" is the top.
    patches: list[PatchFile]

    def identity(self, context: Context) -> str:
        grafts = {path: source.identity(context) for path, source in self.grafts.items()}
        overlays = {path: source.identity(context) for path, source in self.overlays.items()}
        patches = [(patch.content, patch.strip) for patch in self.patches]
        return key_of(self.base.identity(context), [grafts, overlays], patches, length=32)

    def fetch(self, context: Context) -> list[str]:
        return [name for source in (self.base, *self.grafts.values()) for name in source.fetch(context)]

    def copy_to(self, context: Context, target: Path) -> None:
        self.base.copy_to(context, target)
        for path, source in sorted(self.grafts.items()):
            source.copy_to(context, self._cleared(target, path))
        for path, overlay in self.overlays.items():
            self._lay_over(context, target, path, overlay)
        for patch in self.patches:
            self._apply(context, target, patch)
        for _, child in walk(str(target)):
            os.utime(child, (FIXED_TIME, FIXED_TIME), follow_symlinks=False)

    def _lay_over(self, context: Context, target: Path, path: str, overlay: ProjectPath) -> None:
        with context.store.scratch() as copy:
            overlay.copy_to(context, copy)
            for entry in overlay.entries(context):
                inner = os.path.join(path, entry.path) if inputs.is_folder(overlay.path) else path
                shutil.move(copy / entry.path, self._cleared(target, inner))

    def _cleared(self, target: Path, inner: str) -> Path:
        """A path in the copy, with nothing at it."""
        if not is_within((target / inner).parent, target):
            raise EnvlockError(f"source {self.name}: {inner} leads out of it through a link")
        remove(target / inner)
        (target / inner).parent.mkdir(parents=True, exist_ok=True)
        return target / inner

    def _apply(self, context: Context, target: Path, patch: PatchFile) -> None:
        options = [f"-p{patch.strip}", "--ignore-whitespace", "--whitespace=nowarn"]
        # Inside a repository, git would skip the paths that it thinks are outside this folder.
        no_repository = {"GIT_CEILING_DIRECTORIES": str(target.parent)}
        with context.store.scratch() as path:
            path.write_bytes(patch.content)
            try:
                git(target, "apply", *options, str(path), variables=no_repository)
            except GitError as error:
                message = f"source {self.name}: the patch {patch.name} does not apply\n{error.message}"
                hint = "make it again from this version of the source; `strip` sets how many folders to drop"
                raise EnvlockError(message, hint) from None
