"""The environments that builds need, which are locked beside the project's own."""

from collections.abc import Iterator

from msgspec.structs import replace

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.versions import version_key
from envlock.project import platforms
from envlock.project.builds.base_tools import SHELL, UTILITIES
from envlock.project.builds.matrix import BuildMatrix, Run, has_gpu
from envlock.project.compose import outputs_of
from envlock.project.definitions import EnvironmentDefinition, Features
from envlock.project.manifest.pyproject import Declared
from envlock.project.manifest.schema import Feature, Manifest, Platform, Workspace
from envlock.project.matrix import Axes, Cell
from envlock.project.requirements.pypi import project_name
from envlock.project.roles import Role, environment_name

OWN_PROJECT = "this-project"  # Stands for a project whose name only its build knows.
_STEP_TOOLS = (*SHELL, *UTILITIES, "patch", "which")


def step_environments(
    manifest: Manifest, workspace: Workspace, builds: BuildMatrix, features: Features
) -> list[EnvironmentDefinition]:
    """One for each run of a step, and for each check that a wheel can be imported."""

    def define(run: Run, own: list[Feature], tools: tuple[str, ...]) -> EnvironmentDefinition:
        of_cell = features.named(*Cell(run.cell, run.axes).features, "default")
        chosen = [*own, *map(_settings_only, of_cell)]
        if not any(feature.platforms for feature in own):
            chosen.append(_linux_only(workspace))
        if _needs_libxcrypt(run.axes):
            tools = (*tools, "libxcrypt")
        bounds = builds.shared_cudnn(run.axes)
        return EnvironmentDefinition(run.environment, chosen, run.axes, tools=tools, bounds=bounds)

    definitions = {}
    for name, runs in builds.steps.items():
        for run in runs.values():
            definitions[run.environment] = define(run, [manifest.steps[name]], _STEP_TOOLS)
    for name, output in manifest.outputs.items():
        if output.kind == "wheel" and output.imports != []:
            for check, own in _import_checks(manifest, builds, name):
                definitions[check.environment] = define(check, own, SHELL)
    return list(definitions.values())


def _settings_only(feature: Feature) -> Feature:
    """Of its cell's features a step takes the settings, and none of the packages."""
    return Feature(
        channels=feature.channels,
        gpu=feature.gpu,
        system_requirements=feature.system_requirements,
        pypi_options=feature.pypi_options,
    )


def _linux_only(workspace: Workspace) -> Feature:
    """A feature that keeps to the workspace's Linux platforms, if it has any."""
    linux: list[str | Platform] = []
    for entry in workspace.platforms:
        if platforms.family(platforms.subdir_of(entry)) == "linux":
            linux.append(platforms.name_of(entry))
    return Feature(platforms=linux or None)


def _needs_libxcrypt(axes: Axes) -> bool:
    """Before 3.9, Python.h includes crypt.h."""
    return "python" in axes and (3,) < version_key(axes["python"]) < (3, 9)


def _import_checks(manifest: Manifest, builds: BuildMatrix, name: str) -> Iterator[tuple[Run, list[Feature]]]:
    """Each check of a wheel, and the features that its environment is made of."""
    needs = Declared(requirements=outer_requirements(manifest, name), requires_python="*")
    for output in builds.outputs(name):
        features: list[Feature] = [needs]
        # What the wheel leaves unbundled, the steps' own packages supply.
        if manifest.outputs[name].no_bundle or has_gpu(output.run.axes):
            steps = dict.fromkeys(part.name for part in output.parts)
            features += [manifest.steps[step] for step in steps]
        for check in builds.import_checks(output.run, output.cells):
            yield check, features


def inner_outputs(manifest: Manifest, name: str) -> list[str]:
    """An output, and the project's other outputs of its kind that it depends on."""
    kind = manifest.outputs[name].kind
    by_project = {project_name(table.name or key): key for key, table in manifest.outputs.items() if table.kind == kind}
    found = [name]
    for each in found:  # It grows as it is walked.
        for text in manifest.outputs[each].requirements():
            other = by_project.get(project_name(text))
            if other and other not in found:
                found.append(other)
    return found


def outer_requirements(manifest: Manifest, name: str) -> list[str]:
    """What an output and its inner outputs need from elsewhere."""
    inner = inner_outputs(manifest, name)
    own_names = {project_name(manifest.outputs[each].name or each) for each in inner}
    texts = [text for each in inner for text in manifest.outputs[each].requirements()]
    return [text for text in texts if project_name(text) not in own_names]


def with_output_needs(manifest: Manifest, definition: EnvironmentDefinition) -> EnvironmentDefinition:
    """An environment that installs an output locks what that output depends on."""
    needs = []
    for name in outputs_of(definition.features):
        _check_installable(manifest, definition, name)
        texts = outer_requirements(manifest, name)
        if manifest.outputs[name].kind == "wheel":
            needs.append(Declared(requirements=texts, requires_python="*"))
        else:
            needs.append(Declared(conda_requirements=texts))
    return replace(definition, features=[*definition.features, *needs])


def _check_installable(manifest: Manifest, definition: EnvironmentDefinition, name: str) -> None:
    message = f"{definition.name} cannot depend on {name}: it takes a wheel or conda package from [outputs]"
    if definition.tools:
        raise EnvlockError(message, "a step takes other steps' files with `needs`")
    if name not in manifest.outputs or manifest.outputs[name].kind not in ("wheel", "conda"):
        raise EnvlockError(message, did_you_mean(name, manifest.outputs))


def wheel_environments(definitions: list[EnvironmentDefinition], project: str) -> list[EnvironmentDefinition]:
    """For a project that only has a [build-system]: each cell, with the project in it."""
    cells = [each for each in definitions if each.axes]
    if not cells:
        cells = [each for each in definitions if each.name == "default"]
    itself = Declared(requirements=[f"{project} @ ."], requires_python="*")
    environments = []
    for cell in cells:
        if "python" in cell.axes and version_key(cell.axes["python"]) < (3, 7):
            continue
        name = environment_name(Role.WHEEL, cell.name)
        features = [itself, *cell.features]
        environments.append(replace(cell, name=name, features=features, solve_group=None, beside=cell.name))
    return environments
