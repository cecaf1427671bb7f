"""Sources that are one file with a hash: fetched by URL, or handed over by the user."""

import re
from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError
from envlock.base.report import Advance
from envlock.context import Context
from envlock.fetch.downloads import fetch
from envlock.net.transfer import FetchError
from envlock.net.urls import with_variable_mirrors
from envlock.sources.archives import copy_archive
from envlock.store.contents import copy_out
from envlock.store.downloads import Artifact, WrongHash
from envlock.store.listing import Entry

_ARCHIVE = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2?|txz|zip)$")


class Download(msgspec.Struct, frozen=True):
    name: str
    artifact: Artifact
    extract: bool | None  # With None, its name or its bytes tell.
    manual_hint: str | None = None  # Only for a file that the user has to download.

    def identity(self, context: Context) -> str:
        return f"{self.artifact.id} {self.artifact.filename} {self.extract}"

    def fetch(self, context: Context) -> list[str]:
        self._get(context, lambda amount: None)
        return [self.artifact.download]

    def _get(self, context: Context, advance: Advance) -> Path:
        urls = [context.client.credentials.learn(url) for url in with_variable_mirrors(list(self.artifact.urls))]
        try:
            return fetch(context, msgspec.structs.replace(self.artifact, urls=tuple(urls)), advance)
        except WrongHash as error:
            hint = f"if the file is right, change its hash, or run `envlock lock --update {self.name}`"
            raise EnvlockError(f"source {self.name}: {error.message}", hint) from None
        except FetchError as error:
            if self.manual_hint is None:
                raise EnvlockError(f"source {self.name}: {error.message}", error.hint) from None
            hashes = ", ".join(f"{name.replace('_', '-')} {value}" for name, value in self.artifact.hashes.items())
            message = f"source {self.name} must be downloaded by hand, and the store has no file with {hashes}"
            raise EnvlockError(message, f"{self.manual_hint}\nthen run `envlock store add FILE`".strip()) from None

    def copy_to(self, context: Context, target: Path) -> None:
        if self.is_archive(context):
            copy_archive(context, self.artifact, lambda advance: self._get(context, advance), target)
            return
        path = self._get(context, lambda amount: None)
        copy_out(path.parent, [Entry(path.name, "file")], target)
        (target / self.artifact.filename).parent.mkdir(parents=True, exist_ok=True)
        (target / path.name).rename(target / self.artifact.filename)

    def is_archive(self, context: Context) -> bool:
        if self.extract is not None:
            return self.extract
        if "." in self.artifact.filename:
            return bool(_ARCHIVE.search(self.artifact.filename))
        from envlock.store.unpack import is_archive  # Its name says nothing, so the archive libraries must.

        return is_archive(self._get(context, lambda amount: None))
