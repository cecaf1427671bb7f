"""Which of an index's files suit one Python on one platform."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import msgspec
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
    padding = [0] * (8 - len(parsed.release))
    return parsed.epoch, *parsed.release, *padding


def within(offers: Sequence[Offer], specifiers: Sequence[SpecifierSet]) -> Iterator[Offer]:
    """The offers that the specifiers might allow. Bounds are found by halving, as lists run to thousands."""
    start = 0
    end = len(offers)
    for each in chain.from_iterable(specifiers):
        if not version_of(each.version):  # Such as ==1.*
            continue
        bound = _numbers(each.version)
        if each.operator in (">", ">=", "==", "~="):
            end = bisect_left(offers, True, start, end, key=lambda offer: _numbers(offer.release.version) < bound)
        if each.operator in ("<", "<=", "=="):
            start = bisect_left(offers, True, start, end, key=lambda offer: _numbers(offer.release.version) <= bound)
    return map(offers.__getitem__, range(start, end))


class NoFile(NamedTuple):
    """Why a release has no file to offer."""

    reason: str
    names_manylinux: bool = False


class _Rank(msgspec.Struct, order=True, gc=False):
    """The lowest is the best."""

    yanked: bool
    is_sdist: bool
    form: int  # The rank of a wheel's tags, or of an sdist's kind of archive.
    build: int = 0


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

    def _rank(self, link: Link) -> _Rank:
        if not link.filename.endswith(".whl"):
            return _Rank(link.yanked, True, 0 if link.filename.endswith(".tar.gz") else 1)
        tags = wheel_rank(link.filename, self._accepted) or 0
        return _Rank(link.yanked, False, tags, -_build_number(link.filename))

    def _is_old_enough(self, link: Link, offer: Offer) -> bool:
        if self._cutoff is None or offer.kind == "links":
            return True
        try:
            moment = datetime.fromisoformat(link.uploaded or "")
        except ValueError:
            return False
        return moment.replace(tzinfo=moment.tzinfo or UTC) <= self._cutoff

    def why_not(self, project: str, offer: Offer) -> NoFile:
        label = f"{project} {offer.release.version}"
        links = [link for link in offer.release.links() if self._is_old_enough(link, offer)]
        if not links:
            return NoFile(f"{label} is later than exclude-newer, or its index gives no date")
        if not any(python_fits(link.requires_python, self.python) for link in links):
            return NoFile(f"{label} needs Python {links[0].requires_python}, and this is {self.python}")
        if any(link.yanked and self.fits(project, link.filename) for link in links):
            return NoFile(f"{label} was yanked; only an exact pin takes it")
        wanted = next(iter(self._accepted))
        tags = _nearest_tags(links, wanted)
        wheels = f"has wheels for {some(tags, 5)}" if tags else "has no wheel"
        reason = (
            f"{label} {wheels}, and {self._why_no_sdist(links)}; "
            f"wanted was {wanted}, or one that it accepts, such as py{self.python[0]}-none-any"
        )
        return NoFile(reason, names_manylinux="manylinux_2" in wheels)

    def _why_no_sdist(self, links: list[Link]) -> str:
        if all(link.filename.endswith(".whl") for link in links):
            return "no sdist"
        rule = "no-build is set" if self._can_build else "building needs Python 3.7 or later"
        return f"its sdist is no use: {rule}"


def _build_number(wheel: str) -> int:
    """The number in a wheel's build tag, or -1 if it has none."""
    parts = wheel.split("-")
    digits = re.match(r"\d+", parts[2]) if len(parts) == 6 else None
    return int(digits[0]) if digits else -1


def _nearest_tags(links: list[Link], wanted: str) -> list[str]:
    """The wheels' tags: those for the wanted system and processor first, and then the newest first."""
    processor = wanted.rpartition("_")[2]

    def is_foreign(tag: str) -> bool:
        return ("linux" in wanted) != ("linux" in tag) or processor not in tag

    tags = sorted({tag_text(link.filename) for link in links if link.filename.endswith(".whl")})
    tags.sort(key=version_key, reverse=True)
    tags.sort(key=is_foreign)
    return tags
