"""A Python project on this machine, with the rest of its repository around it."""

import os
from functools import cached_property
from pathlib import Path

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.inputs import traces
from envlock.inputs.view import View, from_top, top_of
from envlock.sources.paths import checked_entries, copy_unchanged
from envlock.store.contents import content_of
from envlock.store.listing import Entry
from envlock.store.memos import asked


class ProjectView:
    """As a `Source`, it is all the files, and no history."""

    def __init__(self, context: Context, path: str, root: str, patterns: tuple[str, ...] = ()) -> None:
        self._context, self._root, self._patterns = context, root, patterns
        self.path = path
        self._entries: dict[bool, tuple[list[Entry], inputs.Record]] = {}

    @cached_property
    def _located(self) -> tuple[View, bool, inputs.Record]:
        with inputs.Recording(apart=True) as record:
            self._context.trust.require_path(self.path)
            if not inputs.is_folder(self.path):
                raise EnvlockError(f"there is no folder {self.path}")
            folder = inputs.real_path(self.path)
            top, is_repository = asked(self._context.store, top_of, folder, self._root)
            self._context.trust.require_path(top)
        inner = folder[len(top) :].strip("/")
        for pattern in self._patterns:
            if from_top(inner, pattern).partition("/")[0] == "..":
                raise EnvlockError(f"files: {pattern!r} leads out of {top}", "declare that folder under [sources]")
        return (top, inner, self._root, self._patterns), is_repository, record

    @property
    def view(self) -> View:
        found, _, record = self._located
        inputs.include(record)
        return found

    @property
    def top(self) -> str:
        return self.view[0]

    @property
    def inner(self) -> str:
        """The project's folder from the top, or ""."""
        return self.view[1]

    @property
    def is_in_repository(self) -> bool:
        return self._located[1]

    def entries(self, context: Context, whole: bool = True) -> list[Entry]:
        """By their paths from the top. Read once, so that all steps which share this view see the same files."""
        whole = whole and bool(self.inner)
        if whole not in self._entries:
            with inputs.Recording(apart=True) as record:
                found = asked(context.store, traces.entries, self.view, whole)
                self._entries[whole] = checked_entries(self.top, found), record
        entries, record = self._entries[whole]
        inputs.include(record)
        return entries

    def content_read(self, trace: traces.Trace) -> bytes:
        """A digest of what the traced paths hold now."""
        opened, listed, looked_for, reach, reads_history = trace
        possible = opened, listed, looked_for, reach, reads_history and self.is_in_repository
        return asked(self._context.store, traces.traced_content, self.view, possible)

    def identity(self, context: Context) -> str:
        return content_of(self.entries(context))

    def fetch(self, context: Context) -> list[str]:
        return []

    def folder(self, context: Context) -> Path:
        return Path(self.path)

    def copy_to(self, context: Context, target: Path) -> None:
        copy_unchanged(self.top, self.entries(context), target)

    def from_project(self, name: str) -> str:
        """A path from the top, as the project's `files` would spell it."""
        return os.path.relpath(f"/{name}", f"/{self.inner}")
