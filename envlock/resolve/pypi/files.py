"""Which of an index's files suit one Python on one platform."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envlock.base.errors import some
from envlock.base.versions import version_key
from envlock.index.pypi_metadata import valid_python_range
from envlock.index.pypi_pages import Link
from envlock.lockfile.model import CondaFile
from envlock.lockfile.pypi_graph import allows, version_of
from envlock.lockfile.wheel_tags import accepted_tags, tag_text, wheel_rank
from envlock.project.manifest.dates import cutoff
from envlock.project.model import Request
from envlock.project.requirements.pypi import applies
from envlock.project.requirements.pypi_parsing import requirement
from envlock.resolve.pypi.catalog import Offer


@lru_cache(maxsize=1 << 12)
def python_fits(python_range: str | None, python: str) -> bool:
    return allows(requirement(f"python{valid_python_range(python_range) or ''}"), python)


def offer_version(offer: Offer) -> Version:
    return version_of(offer.release.version) or Version("0")


@lru_cache(maxsize=1 << 16)
def _numbers(version: str) -> tuple[int, ...]:
    """A version's place in the order, less anything after its numbers."""
    parsed = version_of(version) or Version("0")
    return parsed.epoch, *parsed.release, *[0] * (8 - len(parsed.release))


def within(offers: Sequence[Offer], specifiers: Sequence[SpecifierSet]) -> Iterator[Offer]:
    """The offers that the specifiers might allow. Bounds are found by halving, as lists run to thousands."""
    start, end = 0, len(offers)
    for each in (each for specifier in specifiers for each in specifier if version_of(each.version)):
        bound = _numbers(each.version)
        if each.operator in (">", ">=", "==", "~="):
            end = bisect_left(offers, True, start, end, key=lambda offer: _numbers(offer.release.version) < bound)
        if each.operator in ("<", "<=", "=="):
            start = bisect_left(offers, True, start, end, key=lambda offer: _numbers(offer.release.version) <= bound)
    return map(offers.__getitem__, range(start, end))


class FileChooser:
    def __init__(self, request: Request, python: CondaFile) -> None:
        self.python = python.version
        self._rules = request.pypi_rules
        self._accepted = accepted_tags(request, python)
        self._cutoff = cutoff(request.exclude_newer) if request.exclude_newer else None
        self._can_build = version_key(python.version) >= (3, 7)

    def fits(self, project: str, filename: str) -> bool:
        if filename.endswith(".whl"):
            return wheel_rank(filename, self._accepted) is not None and not applies(self._rules.no_binary, project)
        return self._can_build and not applies(self._rules.no_build, project)

    def best(self, project: str, offer: Offer, yanked: bool) -> Link | None:
        links = [
            link
            for link in offer.release.links()
            if self.fits(project, link.filename)
            and (yanked or not link.yanked)
            and python_fits(link.requires_python, self.python)
            and self._is_old_enough(link, offer)
        ]
        return min(links, key=self._rank, default=None)

    def _rank(self, link: Link) -> tuple[bool, bool, int, int]:
        if not link.filename.endswith(".whl"):
            return link.yanked, True, not link.filename.endswith(".tar.gz"), 0
        build = re.match(r"\d+", link.filename.split("-")[2]) if link.filename.count("-") == 5 else None
        return link.yanked, False, wheel_rank(link.filename, self._accepted) or 0, -int(build[0]) if build else 1

    def _is_old_enough(self, link: Link, offer: Offer) -> bool:
        if self._cutoff is None or offer.kind == "links":
            return True
        try:
            moment = datetime.fromisoformat(link.uploaded or "")
        except ValueError:
            return False
        return moment.replace(tzinfo=moment.tzinfo or UTC) <= self._cutoff

    def why_not(self, project: str, offer: Offer) -> str:
        """Why a release has no file to offer."""
        label, links = f"{project} {offer.release.version}", offer.release.links()
        if not (links := [link for link in links if self._is_old_enough(link, offer)]):
            return f"{label} is later than exclude-newer, or its index gives no date"
        if not any(python_fits(link.requires_python, self.python) for link in links):
            return f"{label} needs Python {links[0].requires_python}, and this is {self.python}"
        if any(link.yanked and self.fits(project, link.filename) for link in links):
            return f"{label} was yanked; only an exact pin takes it"
        tags = sorted({tag_text(link.filename) for link in links if link.filename.endswith(".whl")})
        wanted = next(iter(self._accepted))
        tags.sort(key=version_key, reverse=True)
        tags.sort(key=lambda tag: ("linux" in wanted) != ("linux" in tag) or wanted.rpartition("_")[2] not in tag)
        has = f"has wheels for {some(tags, 5)}" if tags else "has no wheel"
        rule = "no-build is set" if self._can_build else "building needs Python 3.7 or later"
        sdist = (
            f", and its sdist is no use: {rule}"
            if len(tags) < len(links) and any(not link.filename.endswith(".whl") for link in links)
            else ", and no sdist"
        )
        return f"{label} {has}{sdist}; wanted was {wanted}, or one that it accepts, such as py{self.python[0]}-none-any"
