"""Which environments a manifest defines, and which features each is made of."""

import msgspec
from msgspec.structs import replace

from envlock.base import report
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.project import matrix
from envlock.project.builds.projects import ProjectOutput
from envlock.project.manifest.pyproject import Declared, Pyproject, declared_features
from envlock.project.manifest.schema import Environment, Feature, Manifest, Shared
from envlock.project.manifest.validation import check_name, located


class EnvironmentDefinition(msgspec.Struct, frozen=True):
    """An environment before its features are combined. Earlier features win."""

    name: str
    features: list[Feature]
    axes: dict[str, str] = {}
    solve_group: str | None = None
    tools: tuple[str, ...] = ()  # Set for a build's environment.
    bounds: list[str] = []  # Further conda constraints.
    beside: str | None = None  # The cell whose pins it follows.
    projects: list[ProjectOutput] = []  # A dependency on one's folder is built with its keys, unless it has its own.
    subject: ProjectOutput | None = None  # The project that this environment is for building or testing.
    origins: list[Feature] = []  # Their packages are not asked for, but one that is needed comes from where they say.
    supplied: tuple[str, ...] = ()  # Projects that the manifest's own steps make.

    @property
    def declared(self) -> list[Declared]:
        return [feature for feature in self.features if isinstance(feature, Declared)]


class Features:
    """A manifest's features, and those that a pyproject.toml's standard tables give."""

    def __init__(self, manifest: Manifest, pyproject: Pyproject) -> None:
        self._declared = declared_features(pyproject)
        if "default" in manifest.feature:
            raise EnvlockError("feature.default: the top level of the manifest is the default feature", "move it there")
        top_level = Feature(**{key: getattr(manifest, key) for key in Shared.__struct_fields__})
        self._own = manifest.feature | {"default": top_level}
        self.extras_and_groups = set(pyproject.dependency_groups)
        if pyproject.project:
            self.extras_and_groups.update(pyproject.project.optional_dependencies)

    def named(self, *names: str) -> list[Feature]:
        """A name can stand for one of each kind, or for none."""
        found: list[Feature] = []
        for name in names:
            if name in self._own:
                found.append(self._own[name])
            if name in self._declared:
                found.append(self._declared[name])
        return found


def user_environments(manifest: Manifest, cells: list[matrix.Cell], features: Features) -> list[EnvironmentDefinition]:
    """The matrix's cells, or else `default`, and those under [environments]."""
    definitions = {}
    for cell in cells:
        definitions[cell.name] = EnvironmentDefinition(cell.name, features.named(*cell.features, "default"), cell.axes)
    if not cells:
        definitions["default"] = EnvironmentDefinition("default", features.named("default"))
    used = _features_of_cells(manifest)
    for name, entry in manifest.environments.items():
        table = Environment(features=entry) if isinstance(entry, list) else entry
        with located(f"environments.{name}"):
            check_name(name)
            if cells and name in definitions:
                raise EnvlockError("the matrix has a cell of this name", f"add to it with [feature.{name}]")
            _check_features_exist(table.features, manifest, features)
        used.update(table.features)
        chosen = [table, *features.named(*table.features)]
        if not table.no_default_feature:
            chosen += features.named("default")
        definitions[name] = EnvironmentDefinition(name, chosen, solve_group=table.solve_group)
    _warn_of_unused(manifest, features, used)
    return list(definitions.values())


def _features_of_cells(manifest: Manifest) -> set[str]:
    """Excluded cells count too, as a feature for one is no mistake."""
    if not manifest.matrix:
        return set()
    cells = matrix.expand(replace(manifest.matrix, exclude=[]))
    return {name for cell in cells for name in cell.features}


def _check_features_exist(names: list[str], manifest: Manifest, features: Features) -> None:
    for name in names:
        if not features.named(name):
            hint = did_you_mean(name, [*manifest.feature, *features.extras_and_groups], f"add [feature.{name}]")
            raise EnvlockError(f"there is no feature named {name}", hint)


def _warn_of_unused(manifest: Manifest, features: Features, used: set[str]) -> None:
    for name in manifest.feature:
        if name not in used and name not in features.extras_and_groups:
            advice = did_you_mean(name, used, "list it under [environments]")
            report.warn(f"no environment uses [feature.{name}]; {advice}")
