"""The crates of a project's Cargo.lock, which the lock pins as one tree."""

from collections.abc import Callable
from typing import NamedTuple

from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.fetch.trees import obtain_content


class Crates(NamedTuple):
    content: str
    vendor: Callable[[], str]  # Has cargo fetch them into the store, and gives their content.

    def fetch(self, context: Context) -> None:
        if not obtain_content(context, self.content) and self.vendor() != self.content:
            raise EnvlockError("cargo gives other crates than were locked", "run `envlock lock --update`")
