"""What a search can choose for a PyPI project, and what each choice needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import cast

import msgspec
from packaging.requirements import Requirement
from packaging.version import Version

from envlock.base.errors import EnvlockError
from envlock.index.pypi_metadata import Metadata
from envlock.index.pypi_pages import Link, split_filename
from envlock.index.wheel_metadata import artifact_of
from envlock.lockfile.gpu_agreement import gpu_stack
from envlock.lockfile.model import CondaFile, PypiFile, PypiKind
from envlock.lockfile.pypi_graph import MarkerEnvironment, allows, version_of
from envlock.lockfile.pypi_soundness import comes_from
from envlock.net.urls import location_url
from envlock.project.builds.projects import OWN_PROJECT
from envlock.project.model import Request
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import Direct, direct, requirement
from envlock.resolve.pypi.catalog import Offer, PypiCatalog
from envlock.resolve.pypi.files import FileChooser, offer_version, python_fits, within
from envlock.sources.git import remote_url, snapshot

_BATCH = 32  # How many older releases to fetch at once when a search keeps stepping back.


class Choice:
    """A file from PyPI, or with `file.kind == "conda"` the conda side's word that it supplies one."""

    def __init__(self, file: PypiFile, link: Link | None = None, complete: bool = False) -> None:
        self.file = file
        self.link = link
        self.complete = complete  # Whether `file` has its hash and requirements yet.
        self.fault = ""  # Why it can be in no answer.
        self.blocked_by: Requirement | None = None

    def prefetchable_link(self) -> Link | None:
        """Its link, if its metadata can be had without a build or a whole download."""
        return self.link if self.link and self.file.is_wheel and self.link.sha256 else None

    def __str__(self) -> str:
        return f"{self.file.name} {self.file.version}".strip()


@lru_cache(maxsize=1 << 18)
def accepts(specifier: str, version: str) -> bool:
    """By text, which is quicker to hash than a SpecifierSet."""
    return allows(requirement(f"any{specifier}"), version)


class _OfferKey(msgspec.Struct, frozen=True, gc=False):
    project: str
    version: str
    location: str
    takes_yanked: bool


class Choices:
    """The PyPI side of one search. Choices are made once, so they compare by identity."""

    def __init__(
        self,
        catalog: PypiCatalog,
        request: Request,
        conda: Sequence[CondaFile],
        pins: Iterable[PypiFile] = (),
        describe: Callable[[PypiFile], Metadata] | None = None,
    ) -> None:
        """`describe` gives a source package's metadata. Without it, only wheels are usable."""
        python = next(file for file in conda if file.name == "python")
        self.catalog = catalog
        self.rules = request.pypi_rules
        self.markers = MarkerEnvironment(
            request.subdir, python.version, self.rules.overrides, self.rules.constraints, self.rules.supplied
        )
        self.stack = gpu_stack(request.axes, request.subdir, conda)
        self.chooser = FileChooser(request, python)
        self._describe = describe
        own_pins = {file.name: file for file in pins if file.kind != "conda"}
        self._pins = {name: file for name, file in own_pins.items() if not self.stack.disagreement(file)}
        self._pinned = {name: Choice(file, complete=True) for name, file in self._pins.items()}
        # Background threads fill these too, so a new entry goes in by setdefault.
        self._by_offer: dict[_OfferKey, Choice | None] = {}
        self._by_file: dict[str, Choice] = {}
        self._by_address: dict[tuple[str, Direct], Choice] = {}
        self._followed: set[tuple[str, frozenset[str]]] = set()
        self._releases_tried: dict[str, int] = {}

    def offers(self, project: str) -> list[Offer]:
        return self.catalog.offers(project, self.rules)

    def from_indexes(self, project: str, wanted: Sequence[Requirement]) -> Iterator[Choice]:
        """The pin first, which needs no index; then the newest first."""
        ranges = [str(each.specifier) for each in wanted if each.specifier]
        pin = self._usable_pin(project)
        if pin and all(accepts(each, pin.version) for each in ranges):
            yield self._pinned[project]
        takes_prereleases = self._takes_prereleases(wanted)
        held_back = []
        found = False
        for offer, choice in self._releases(project, wanted, ranges):
            if offer_version(offer).is_prerelease and not takes_prereleases:
                held_back.append(choice)
                continue
            found = True
            if pin is None or pin.version != offer.release.version:
                yield choice
        if not found and "if-necessary" in self.rules.prerelease_mode:
            yield from held_back

    def _usable_pin(self, project: str) -> PypiFile | None:
        pin = self._pins.get(project)
        if pin and pin.is_from_index and self.chooser.fits(project, pin.filename):
            return pin
        return None

    def _takes_prereleases(self, wanted: Sequence[Requirement]) -> bool:
        mode = self.rules.prerelease_mode
        if mode == "allow":
            return True
        return "explicit" in mode and any(each.specifier.prereleases for each in wanted)

    def _releases(
        self, project: str, wanted: Sequence[Requirement], ranges: list[str]
    ) -> Iterator[tuple[Offer, Choice]]:
        """For each version in range, the first offer that has a usable file."""
        takes_yanked = any(map(_is_exact, wanted))
        last_version = None
        for offer in within(self.offers(project), [each.specifier for each in wanted]):
            version = offer.release.version
            if version == last_version or not all(accepts(each, version) for each in ranges):
                continue
            key = _OfferKey(project, version, offer.location, takes_yanked)
            if key not in self._by_offer:
                self._by_offer.setdefault(key, self._from_offer(project, offer, takes_yanked))
            if choice := self._by_offer[key]:
                last_version = version
                yield offer, choice

    def _from_offer(self, project: str, offer: Offer, takes_yanked: bool) -> Choice | None:
        link = self.chooser.best(project, offer, takes_yanked)
        if link is None:
            return None
        file = PypiFile(project, offer.release.version, offer.kind, offer.location, link.filename)
        choice = Choice(file, link)
        choice.fault = self.stack.disagreement(file)
        return self._by_file.setdefault(file.key, choice)

    def from_url(self, project: str, url: str) -> Choice:
        address = direct(self.catalog.context.client.credentials.learn_in(url))
        if (project, address) not in self._by_address:
            self._by_address[project, address] = self._from_address(project, address)
        choice = self.described(self._by_address[project, address])
        if choice.fault and not choice.file.is_wheel:
            raise EnvlockError(f"{address.location} cannot be used: {choice.fault}")
        return choice

    def _from_address(self, project: str, address: Direct) -> Choice:
        pin = self._pins.get(project)
        if pin and comes_from(pin, address) and not pin.is_local:
            return Choice(pin, complete=True)
        kind = cast(PypiKind, address.kind)
        file = PypiFile(project, "", kind, address.location, ref=address.ref, subdirectory=address.subdirectory)
        if kind == "git":
            return self._from_git(file)
        if kind == "url":
            return self._from_archive(file, address.sha256)
        return Choice(file)

    def _from_git(self, file: PypiFile) -> Choice:
        url = remote_url(file.location, self.catalog.root)
        lfs = self.rules.options_for(file.name).lfs
        found = self.catalog.once((url, file.ref, lfs), lambda: snapshot(self.catalog.context, url, file.ref, lfs=lfs))
        # The lock has one line for a commit, whichever environments use it.
        if self.catalog.once(("content", file.name, url, found.commit), lambda: found.content) != found.content:
            raise EnvlockError(f"{file.name} has lfs = false in only some environments", "set it in all, or in none")
        return Choice(msgspec.structs.replace(file, commit=found.commit, content=found.content, history=found.history))

    def _from_archive(self, file: PypiFile, sha256: str) -> Choice:
        filename = file.url_filename
        _, version = split_filename(filename) or ("", "")
        link = Link(filename, location_url(file.location, self.catalog.root), sha256 or None)
        choice = Choice(msgspec.structs.replace(file, filename=filename, version=_normalised(version)), link)
        if choice.file.is_wheel and not self.chooser.fits(file.name, filename):
            choice.fault = f"{filename} is not for this Python and platform"
        return choice

    def described(self, choice: Choice) -> Choice:
        """Fill in its hash and requirements, or its fault."""
        if not choice.complete:
            self._complete(choice)
        if not choice.fault:
            choice.fault = self.stack.disagreement(choice.file)
        if not choice.fault and not python_fits(choice.file.requires_python, self.markers.python):
            choice.fault = f"{choice} needs Python {choice.file.requires_python}, and this is {self.markers.python}"
        return choice

    def _complete(self, choice: Choice) -> None:
        file = choice.file
        if choice.link:
            self._look_further(choice)
            file = self._with_hash(file, choice.link)
        metadata = self._metadata(file, choice.link)
        if flaw := _flaw_in(metadata, file):
            choice.fault = f"{choice} has invalid metadata: {flaw}"
        choice.file = msgspec.structs.replace(
            file,
            version=file.version or _normalised(metadata.version),
            requires=metadata.requires,
            requires_python=metadata.requires_python,
            license=metadata.license,
        )
        choice.complete = True

    def _with_hash(self, file: PypiFile, link: Link) -> PypiFile:
        """If the index gives no hash, this downloads the file, and the link learns it too."""
        artifact = self.catalog.once(("artifact", link.url), lambda: artifact_of(self.catalog.context, link))
        link.sha256 = artifact.hashes["sha256"]
        return msgspec.structs.replace(file, sha256=link.sha256, size=link.size)

    def _metadata(self, file: PypiFile, link: Link | None) -> Metadata:
        if link and file.is_wheel:
            return self.catalog.metadata(link)
        if self._describe:
            return self._describe(file)
        return Metadata(fault="it needs a build")

    def look_ahead(self, wanted: Iterable[Requirement], skip: Callable[[str], bool]) -> None:
        """Follow the likeliest choices in the background. It only warms caches."""
        if not self.catalog.looks_ahead:
            return
        for each in wanted:
            project = project_name(each.name)
            key = project, frozenset(each.extras)
            if key in self._followed or each.url or project in self._pins or skip(project):
                continue
            self._followed.add(key)
            self.catalog.ahead(partial(self._follow, project, each, skip))

    def _follow(self, project: str, wanted: Requirement, skip: Callable[[str], bool]) -> None:
        choice = next(self.from_indexes(project, [wanted]), None)
        if choice is None or choice.fault:
            return
        if link := choice.prefetchable_link():
            requires = self.catalog.metadata(link).requires
            for extra in ["", *map(project_name, wanted.extras)]:
                self.look_ahead(self.markers.active(requires, extra), skip)

    def _look_further(self, choice: Choice) -> None:
        """At a project's third release, and every half batch after, fetch the next older ones in the background."""
        project = choice.file.name
        tried = self._releases_tried.get(project, 0) + 1
        self._releases_tried[project] = tried
        is_due = tried % (_BATCH // 2) == 3
        if not (is_due and self.catalog.looks_ahead) or choice.file.kind == "url":
            return
        with suppress(EnvlockError):
            older = requirement(f"{project}<{choice.file.version.partition('+')[0]}")
            for other in islice(self.from_indexes(project, [older]), _BATCH):
                if link := other.prefetchable_link():
                    self.catalog.ahead(partial(self.catalog.metadata, link))


def _is_exact(wanted: Requirement) -> bool:
    return any(each.operator in ("==", "===") and "*" not in each.version for each in wanted.specifier)


def _flaw_in(metadata: Metadata, file: PypiFile) -> str:
    if metadata.fault:
        return metadata.fault
    if file.name not in (metadata.name, OWN_PROJECT):
        return f"it calls itself {metadata.name}"
    if file.version and _public(metadata.version) != _public(file.version):
        return f"it calls itself version {metadata.version}"
    return ""


def _normalised(version: str) -> str:
    return str(version_of(version) or "")


def _public(version: str) -> Version | None:
    return version_of(version.partition("+")[0])
