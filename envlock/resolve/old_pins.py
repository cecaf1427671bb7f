"""Which of the old lock's pins a request starts from."""

from collections.abc import Collection, Sequence

from envlock.lockfile.model import Pins, PypiFile
from envlock.lockfile.soundness import faults, trimmed
from envlock.project.model import Request
from envlock.project.requirements.pypi import PypiRules, applies, project_name

_CONDA_RULES = ("channels", "channel_priority", "exclude_newer", "axes", "optional")


class OldPins:
    """The pins of `previous` that may stay, given what the user asked to update."""

    def __init__(self, request: Request, previous: Sequence[Pins], update: Collection[str]) -> None:
        self._request = request
        self._previous = previous
        projects = set(map(project_name, update))
        self.updated = {*update, *_suppliers(previous, projects)}  # Conda's names for them.
        conda = []
        pypi = []
        for pins in previous:
            conda += [file for file in pins.conda if file.name not in self.updated]
            pypi += [file for file in pins.pypi if file.name not in projects and _may_stay(file, pins.request, request)]
        self.conda = tuple(dict.fromkeys(conda))
        self.pypi = tuple(dict.fromkeys(pypi))

    def as_answer(self) -> Pins | None:
        """The pins themselves, if they answer the request."""
        if not self._previous and self._request.optional:
            return None  # Only the channels can say which optional packages exist.
        if not (self._have_same_rules() and self._are_unambiguous()):
            return None
        pins = trimmed(Pins(self._request, self.conda, self.pypi))
        return None if any(faults(pins)) else pins

    def _have_same_rules(self) -> bool:
        for pins in self._previous:
            if any(getattr(pins.request, rule) != getattr(self._request, rule) for rule in _CONDA_RULES):
                return False
        return True

    def _are_unambiguous(self) -> bool:
        """After a merge, or in a solve group, a name can have several pins."""
        return all(len({file.name for file in files}) == len(files) for files in (self.conda, self.pypi))


def over(cell: Pins, own: Pins | None) -> list[Pins]:
    """A cell's pins, then a lock target's own for the rest: a numpy or torch that both hold should be the cell's."""
    shared_pypi = tuple(file for file in cell.pypi if not file.is_local)
    if own is None:
        return [Pins(cell.request, cell.conda, shared_pypi)]
    conda_names = {file.name for file in cell.conda}
    pypi_names = {file.name for file in shared_pypi}
    other_conda = tuple(file for file in own.conda if file.name not in conda_names)
    other_pypi = tuple(file for file in own.pypi if file.name not in pypi_names)
    return [Pins(own.request, cell.conda, shared_pypi), Pins(own.request, other_conda, other_pypi)]


def _suppliers(previous: Sequence[Pins], projects: Collection[str]) -> list[str]:
    """The conda packages that supply these PyPI projects."""
    names = []
    for pins in previous:
        names += [file.location for file in pins.pypi if file.kind == "conda" and file.name in projects]
    return names


def _may_stay(file: PypiFile, old: Request, new: Request) -> bool:
    """A pin goes when the locations that it could come from change, or the cutoff does."""
    changed_renames = old.pypi_rules.renames.items() ^ new.pypi_rules.renames.items()
    if any(file.name == project for _, project in changed_renames):
        return False
    if not file.is_from_index:
        return True
    if new.exclude_newer and new.exclude_newer != old.exclude_newer:
        return False
    barred = new.pypi_rules.no_binary if file.is_wheel else new.pypi_rules.no_build
    return not applies(barred, file.name) and _location_holds(file, old.pypi_rules, new.pypi_rules)


def _location_holds(file: PypiFile, old: PypiRules, new: PypiRules) -> bool:
    """Whether a pin's location is still listed, with no new index ahead of it."""
    if own := new.index_of.get(file.name):
        return file.location == own
    if file.location not in new.indexes:
        return file.location in new.find_links
    ahead = new.indexes[: new.indexes.index(file.location)]
    return set(ahead) <= set(old.indexes)
