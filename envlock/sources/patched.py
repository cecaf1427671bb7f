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
from envlock.sources.git import GitError, git
from envlock.sources.model import Source
from envlock.sources.paths import ProjectPath
from envlock.store.listing import FIXED_TIME, walk


class Patched(msgspec.Struct, frozen=True):
    name: str
    base: Source
    grafts: dict[str, Source]
    overlays: dict[str, ProjectPath]  # By where each goes; "" is the top.
    patches: list[tuple[str, bytes, int]]  # Name, content, and how many leading folders to drop.

    def identity(self, context: Context) -> str:
        parts = [
            {path: source.identity(context) for path, source in each.items()} for each in (self.grafts, self.overlays)
        ]
        return key_of(self.base.identity(context), parts, [patch[1:] for patch in self.patches], length=32)

    def fetch(self, context: Context) -> list[str]:
        return [name for source in (self.base, *self.grafts.values()) for name in source.fetch(context)]

    def copy_to(self, context: Context, target: Path) -> None:
        self.base.copy_to(context, target)
        for path, source in sorted(self.grafts.items()):
            source.copy_to(context, self._cleared(target, path))
        for path, overlay in self.overlays.items():
            with context.store.scratch() as copy:
                overlay.copy_to(context, copy)
                for entry in overlay.entries(context):
                    inner = os.path.join(path, entry.path) if inputs.is_folder(overlay.path) else path
                    shutil.move(copy / entry.path, self._cleared(target, inner))
        for name, content, strip in self.patches:
            self._apply(context, target, name, content, strip)
        for _, child in walk(str(target)):
            os.utime(child, (FIXED_TIME, FIXED_TIME), follow_symlinks=False)

    def _cleared(self, target: Path, inner: str) -> Path:
        if not is_within((target / inner).parent, target):
            raise EnvlockError(f"source {self.name}: {inner} leads out of it through a link")
        remove(target / inner)
        (target / inner).parent.mkdir(parents=True, exist_ok=True)
        return target / inner

    def _apply(self, context: Context, target: Path, name: str, content: bytes, strip: int) -> None:
        with context.store.scratch() as patch:
            patch.write_bytes(content)
            try:
                # Inside a repository, git would skip the paths that it thinks are outside this folder.
                outside = {"GIT_CEILING_DIRECTORIES": str(target.parent)}
                git(
                    target,
                    "apply",
                    f"-p{strip}",
                    "--ignore-whitespace",
                    "--whitespace=nowarn",
                    str(patch),
                    variables=outside,
                )
            except GitError as error:
                hint = "make it again from this version of the source; `strip` sets how many folders to drop"
                raise EnvlockError(
                    f"source {self.name}: the patch {name} does not apply\n{error.message}", hint
                ) from None
