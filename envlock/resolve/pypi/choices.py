"""What a search can choose for a PyPI project, and what each choice needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

import msgspec
from packaging.requirements import Requirement

from envlock.base.errors import EnvlockError
from envlock.index.pypi_metadata import Metadata, artifact_of
from envlock.index.pypi_pages import Link, split_filename
from envlock.lockfile.gpu_agreement import GpuStack
from envlock.lockfile.model import CondaFile, PypiFile
from envlock.lockfile.pypi_graph import MarkerEnvironment, allows, version_of
from envlock.lockfile.pypi_soundness import comes_from
from envlock.net.urls import location_url
from envlock.project.builds.environments import OWN_PROJECT
from envlock.project.model import Request
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import Direct, direct, requirement
from envlock.resolve.pypi.catalog import Offer, PypiCatalog
from envlock.resolve.pypi.files import FileChooser, offer_version, python_fits, within

_BATCH = 32  # How many older releases to fetch at once when a search keeps stepping back.


class Choice:
    """A file from PyPI, or with `file.kind == "conda"` the conda side's word that it supplies one."""

    def __init__(self, file: PypiFile, link: Link | None = None, complete: bool = False) -> None:
        self.file, self.link, self.complete = file, link, complete
        self.fault = ""  # Why it can be in no answer.
        self.blocked_by: Requirement | None = None

    def __str__(self) -> str:
        return f"{self.file.name} {self.file.version}".strip()


@lru_cache(maxsize=1 << 18)
def accepts(wanted: str, version: str) -> bool:
    return allows(requirement(wanted), version)


class Choices:
    """The PyPI side of one search. Choices are made once, so they compare by identity."""

    def __init__(
        self,
        catalog: PypiCatalog,
        request: Request,
        python: CondaFile,
        stack: GpuStack,
        pins: Iterable[PypiFile],
        describe: Callable[[PypiFile], Metadata] | None,
        root: Path,
    ) -> None:
        self.markers = MarkerEnvironment(
            request.subdir, python.version, request.pypi_rules.overrides, request.pypi_rules.constraints
        )
        self.chooser = FileChooser(request, python)
        self.catalog, self.rules = catalog, request.pypi_rules
        self._describe, self._root = describe, root
        self._pins = {file.name: file for file in pins if file.kind != "conda"}
        self.stack = stack
        self._pins = {name: file for name, file in self._pins.items() if not stack.disagreement(file)}
        self._pinned = {name: Choice(file, complete=True) for name, file in self._pins.items()}
        self._made: dict[object, Choice | None] = {}
        self._started: set[str] = set()
        self._looked_at: dict[str, int] = {}

    def offers(self, project: str) -> list[Offer]:
        return self.catalog.offers(project, self.rules)

    def from_indexes(self, project: str, wanted: Sequence[Requirement]) -> Iterator[Choice]:
        """The pin first, which needs no index; then the newest first."""
        texts = [f"x{each.specifier}" for each in wanted if each.specifier]
        pin = self._pins.get(project)
        if pin and pin.kind in ("index", "links") and self.chooser.fits(project, pin.filename):
            if all(accepts(text, pin.version) for text in texts):
                yield self._pinned[project]
        else:
            pin = None
        exact = any(s.operator in ("==", "===") and "*" not in s.version for each in wanted for s in each.specifier)
        mode = self.rules.prerelease_mode
        eager = mode == "allow" or ("explicit" in mode and any(each.specifier.prereleases for each in wanted))
        early, found, last = [], False, None
        for offer in within(self.offers(project), [each.specifier for each in wanted]):
            version = offer.release.version
            if version == last or not all(accepts(text, version) for text in texts):
                continue
            choice = self._remembered(
                (project, version, offer.location, exact), partial(self._made_of, project, offer, exact)
            )
            if choice is None:
                continue
            last = version
            if offer_version(offer).is_prerelease and not eager:
                early.append(choice)
                continue
            found = True
            if not (pin and pin.version == version):
                yield choice
        if not found and "if-necessary" in mode:
            yield from early

    def _remembered(self, key: object, make: Callable[[], Choice | None]) -> Choice | None:
        try:
            return self._made[key]
        except KeyError:
            return self._made.setdefault(key, make())

    def _made_of(self, project: str, offer: Offer, yanked: bool) -> Choice | None:
        if not (link := self.chooser.best(project, offer, yanked)):
            return None
        file = PypiFile(project, offer.release.version, offer.kind, offer.location, link.filename)
        choice = Choice(file, link)
        choice.fault = self.stack.disagreement(file)
        return self._remembered(file.key, lambda: choice)

    def from_url(self, project: str, url: str) -> Choice:
        place = direct(self.catalog.context.client.credentials.learn_in(url))
        choice = self._remembered((project, place), lambda: self._direct(project, place))
        assert choice is not None
        if not self.described(choice).file.is_wheel and choice.fault:
            raise EnvlockError(f"{place.location} cannot be used: {choice.fault}")
        return choice

    def _direct(self, project: str, place: Direct) -> Choice:
        context, pin = self.catalog.context, self._pins.get(project)
        if pin and comes_from(pin, place) and not pin.is_local:
            return Choice(pin, complete=True)
        file = PypiFile(project, "", place.kind, place.location, ref=place.ref, subdirectory=place.subdirectory)  # type: ignore[arg-type]
        if place.kind == "git":
            from envlock.sources.git import remote_url, snapshot

            url = remote_url(place.location, self._root)
            commit, content = self.catalog.once((url, place.ref), lambda: snapshot(context, url, place.ref))
            return Choice(msgspec.structs.replace(file, commit=commit, content=content))
        if place.kind != "url":
            return Choice(file)
        filename = file.url_filename
        version = str(version_of((split_filename(filename) or ("", ""))[1]) or "")
        link = Link(filename, location_url(place.location, self._root), place.sha256 or None)
        choice = Choice(msgspec.structs.replace(file, filename=filename, version=version), link)
        if filename.endswith(".whl") and not self.chooser.fits(project, filename):
            choice.fault = f"{filename} is not for this Python and platform"
        return choice

    def described(self, choice: Choice) -> Choice:
        """Fill in its hash and requirements, or its fault."""
        file, link = choice.file, choice.link
        if not choice.complete:
            if link:
                self._look_further(choice)
                artifact = self.catalog.once(("artifact", link.url), lambda: artifact_of(self.catalog.context, link))
                link.sha256 = artifact.hashes["sha256"]
                file = msgspec.structs.replace(file, sha256=link.sha256, size=link.size)
            if link and file.is_wheel:
                metadata = self.catalog.metadata(link)
            else:
                metadata = self._describe(file) if self._describe else Metadata(fault="it needs a build")
            if metadata.fault or file.name not in (metadata.name, OWN_PROJECT):
                choice.fault = f"{choice} has invalid metadata: {metadata.fault or f'it calls itself {metadata.name}'}"
            elif file.version and _public(metadata.version) != _public(file.version):
                choice.fault = f"{choice} has invalid metadata: it calls itself version {metadata.version}"
            choice.file = msgspec.structs.replace(
                file,
                version=file.version or str(version_of(metadata.version) or ""),
                requires=metadata.requires,
                requires_python=metadata.requires_python,
                license=metadata.license,
            )
            choice.complete = True
        choice.fault = choice.fault or self.stack.disagreement(choice.file)
        if not choice.fault and not python_fits(choice.file.requires_python, self.markers.python):
            choice.fault = f"{choice} needs Python {choice.file.requires_python}, and this is {self.markers.python}"
        return choice

    def look_ahead(self, wanted: Iterable[Requirement], skip: Callable[[str], bool]) -> None:
        """Follow the likeliest choices in the background. It only warms caches."""
        for each in wanted if self.catalog.looks_ahead else ():
            project = project_name(each.name)
            label = f"{project}{sorted(each.extras)}"
            if label not in self._started and not (each.url or project in self._pins or skip(project)):
                self._started.add(label)
                self.catalog.ahead(partial(self._follow, project, each, skip))

    def _follow(self, project: str, wanted: Requirement, skip: Callable[[str], bool]) -> None:
        for choice in islice(self.from_indexes(project, [wanted]), 1):
            if choice.link and choice.file.is_wheel and choice.link.sha256 and not choice.fault:
                requires = self.catalog.metadata(choice.link).requires
                for extra in ["", *map(project_name, wanted.extras)]:
                    self.look_ahead(self.markers.active(requires, extra), skip)

    def _look_further(self, choice: Choice) -> None:
        project = choice.file.name
        count = self._looked_at[project] = self._looked_at.get(project, 0) + 1
        if self.catalog.looks_ahead and choice.file.kind != "url" and count % (_BATCH // 2) == 3:
            with suppress(EnvlockError):
                older = requirement(f"{project}<{choice.file.version.partition('+')[0]}")
                for other in islice(self.from_indexes(project, [older]), _BATCH):
                    if other.link and other.file.is_wheel and other.link.sha256:
                        self.catalog.ahead(partial(self.catalog.metadata, other.link))


def _public(version: str) -> object:
    return version_of(version.partition("+")[0])
