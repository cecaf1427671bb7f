"""Sources that are a release's sdist, named by project and version."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from envlock.base import report
from envlock.base.errors import EnvlockError, some
from envlock.context import Context
from envlock.index.pypi_pages import Link, Release, index_url, releases
from envlock.lockfile.model import PypiFile, PypiKind
from envlock.net.transfer import FetchError
from envlock.project.builds.source_pins import SourcePin
from envlock.sources.archives import Sdist


class _File(NamedTuple):
    place: str
    version: str  # As the index spells it.
    link: Link


def pin_sdist(context: Context, asked: SourcePin, root: Path) -> SourcePin:
    # Only locking compares versions, or reads an archive's hash from an index.
    from envlock.index.wheel_metadata import artifact_of
    from envlock.lockfile.pypi_graph import version_of

    project, _, version = asked.pypi.partition("==")
    offers = _offers(context, asked, project, root)
    if not offers:
        raise EnvlockError(f"no index offers {project}", "check its name, and the indexes under [pypi-options]")
    matching = [(place, release) for place, release in offers if version_of(release.version) == version_of(version)]
    files = [_File(place, release.version, link) for place, release in matching for link in release.links()]
    if not files:
        newest = some([release.version for _, release in offers[:5]], 5)
        raise EnvlockError(f"{project} has no release {version}", f"the newest are {newest}")
    sdists = [file for file in files if not file.link.filename.endswith(".whl")]
    if not sdists:
        raise EnvlockError(f"{project} {version} has wheels and no sdist", "name its repository with `git` instead")
    place, version, link = min(sdists, key=lambda file: _rank(file.link, asked.sha256))
    sha256 = artifact_of(context, link).hashes["sha256"]
    if asked.sha256 not in (None, sha256):
        message = f"{link.filename} has the wrong sha256 hash\n  expected {asked.sha256}\n  found    {sha256}"
        raise EnvlockError(message, "if the file is right, change its hash")
    if link.yanked:
        report.warn(f"{link.filename} was yanked from its index")
    return replace(asked, index=place, filename=link.filename, version=version, sha256=sha256)


def _offers(context: Context, asked: SourcePin, project: str, root: Path) -> list[tuple[str, Release]]:
    """The first index that has the project owns it, and find-links add to that."""
    offers = []
    for place in (*asked.find_links, *asked.indexes):
        is_flat = place in asked.find_links
        found = releases(context, index_url(context, place, root), project, is_flat)
        offers += [(place, release) for release in found or []]
        if found is not None and not is_flat:
            break
    return offers


def _rank(link: Link, sha256: str | None) -> tuple[bool, bool, bool]:
    """The lowest is the best."""
    return bool(sha256) and link.sha256 != sha256, link.yanked, not link.filename.endswith(".tar.gz")


def sdist_file(pin: SourcePin) -> PypiFile:
    kind: PypiKind = "links" if pin.index in pin.find_links else "index"
    return PypiFile(pin.pypi.partition("==")[0], pin.version, kind, pin.index, pin.filename, sha256=pin.sha256)


class DeclaredSdist(msgspec.Struct, frozen=True):
    """An sdist whose failures name the source, which need not have its project's name."""

    name: str
    sdist: Sdist

    def identity(self, context: Context) -> str:
        return self.sdist.identity(context)

    def fetch(self, context: Context) -> list[str]:
        try:
            return self.sdist.fetch(context)
        except FetchError as error:
            hint = error.hint.replace(f"--update {self.sdist.file.name}`", f"--update {self.name}`")
            raise EnvlockError(f"source {self.name}: {error.message}", hint) from None

    def copy_to(self, context: Context, target: Path) -> None:
        self.fetch(context)
        self.sdist.copy_to(context, target)
