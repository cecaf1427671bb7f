"""The environments that builds need, which are locked beside the project's own."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.versions import version_key
from envlock.project import platforms
from envlock.project.builds.base_tools import SHELL, UTILITIES, python_header_needs
from envlock.project.builds.matrix import BuildMatrix, Run, has_gpu
from envlock.project.builds.projects import ProjectOutput
from envlock.project.compose import outputs_of
from envlock.project.definitions import EnvironmentDefinition, Features
from envlock.project.manifest.build_schema import WheelTestTable
from envlock.project.manifest.dependency_schema import PypiSpec
from envlock.project.manifest.pyproject import Declared
from envlock.project.manifest.schema import Feature, Manifest, Platform, Workspace
from envlock.project.matrix import Axes, Cell
from envlock.project.requirements.pypi import project_name
from envlock.project.roles import Role, environment_name

_OLDEST_BACKEND_PYTHON = (3, 7)
_STEP_TOOLS = (*SHELL, *UTILITIES, "patch", "which")


def step_environments(
    manifest: Manifest, workspace: Workspace, builds: BuildMatrix, features: Features
) -> list[EnvironmentDefinition]:
    """One for each run of a step, and for each check and test of a wheel of steps."""

    def define(run: Run, own: list[Feature], tools: tuple[str, ...]) -> EnvironmentDefinition:
        of_cell = features.named(*Cell(run.cell, run.axes).features, "default")
        chosen = [*own, *map(_settings_only, of_cell)]
        if not any(feature.platforms for feature in own):
            chosen.append(_linux_only(workspace))
        tools = (*tools, *python_header_needs(run.axes.get("python", "")))
        bounds = builds.shared_cudnn(run.axes)
        return EnvironmentDefinition(run.environment, chosen, run.axes, tools=tools, bounds=bounds)

    definitions = {}
    for name, runs in builds.steps.items():
        for run in runs.values():
            definitions[run.environment] = define(run, [manifest.steps[name]], _STEP_TOOLS)
    for name, output in manifest.outputs.items():
        if output.kind != "wheel" or output.project is not None:
            continue
        if output.imports != []:
            for check, own in _wheel_checks(manifest, builds, name, Role.IMPORT_CHECK):
                definitions[check.environment] = define(check, own, SHELL)
        if output.test:
            for check, own in _wheel_checks(manifest, builds, name, Role.TEST):
                definitions[check.environment] = define(check, [_test_feature(output.test), *own], _STEP_TOOLS)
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


def _wheel_checks(
    manifest: Manifest, builds: BuildMatrix, name: str, role: Role
) -> Iterator[tuple[Run, list[Feature]]]:
    """Each check of a wheel, and the features that its environment is made of."""
    needs = Declared(requirements=outer_requirements(manifest, name), requires_python="*")
    for output in builds.outputs(name):
        features: list[Feature] = [needs]
        # What the wheel leaves unbundled, the steps' own packages supply.
        if manifest.outputs[name].no_bundle or has_gpu(output.run.axes):
            steps = dict.fromkeys(part.name for part in output.parts)
            features += [manifest.steps[step] for step in steps]
        for check in builds.wheel_checks(role, output.run, output.cells):
            yield check, features


def _test_feature(test: WheelTestTable) -> Feature:
    return Feature(dependencies=test.dependencies, pypi_dependencies=test.pypi_dependencies)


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


def with_output_needs(
    manifest: Manifest, projects: dict[str, ProjectOutput], definition: EnvironmentDefinition
) -> EnvironmentDefinition:
    """An environment that installs an output locks what that output depends on."""
    needs = []
    supplied = definition.supplied
    for name in outputs_of(definition.features):
        _check_installable(manifest, projects, definition, name)
        if name in projects:  # Only its backend knows, so it is locked as a dependency on its folder.
            itself = f"{_package_for(definition, name)} @ {projects[name].location}"
            needs.append(Declared(requirements=[itself, *_beyond_backends(manifest, projects[name])]))
            supplied = supplied or _supplied_to(manifest, projects[name])
        elif manifest.outputs[name].kind == "wheel":
            needs.append(Declared(requirements=outer_requirements(manifest, name), requires_python="*"))
        else:
            needs.append(Declared(conda_requirements=outer_requirements(manifest, name)))
    with_keys = [project for project in projects.values() if project.table.kind == "wheel" and not project.is_implied]
    return replace(definition, features=[*definition.features, *needs], projects=with_keys, supplied=supplied)


def _beyond_backends(manifest: Manifest, project: ProjectOutput) -> list[str]:
    """What its table adds to its needs, and what the wheels of steps that it depends on need."""
    added = project.table.requirements()
    inner = steps_wheels_among(manifest, [*project.requirements, *added])
    return [*added, *(text for name in inner for text in outer_requirements(manifest, name))]


def _supplied_to(manifest: Manifest, project: ProjectOutput) -> tuple[str, ...]:
    return tuple(sorted(_steps_wheels(manifest).keys() - {project.package}))


def _package_for(definition: EnvironmentDefinition, output: str) -> str:
    """The name under which an environment asks for an output."""
    for feature in definition.features:
        for target in (feature, *feature.target.values()):
            for name, spec in target.pypi_specs():
                if isinstance(spec, PypiSpec) and spec.output == output:
                    return project_name(name)
    raise EnvlockError(f"{output} is a wheel", "ask for it under [pypi-dependencies]")


def _check_installable(
    manifest: Manifest, projects: dict[str, ProjectOutput], definition: EnvironmentDefinition, name: str
) -> None:
    message = f"{definition.name} cannot depend on {name}: it takes a wheel or conda package from [outputs]"
    if definition.tools and not definition.subject:
        raise EnvlockError(message, "a step takes other steps' files with `needs`")
    table = projects[name].table if name in projects else manifest.outputs.get(name)
    if table is None or table.kind not in ("wheel", "conda"):
        raise EnvlockError(message, did_you_mean(name, manifest.outputs))


def _steps_wheels(manifest: Manifest) -> dict[str, str]:
    """The outputs that are wheels of steps, by their projects' names."""
    tables = manifest.outputs.items()
    return {project_name(table.name or name): name for name, table in tables if table.kind == "wheel" and table.steps}


def steps_wheels_among(manifest: Manifest, requirements: Iterable[str]) -> list[str]:
    """The outputs that these ask for, with those that they depend on in turn."""
    wheels = _steps_wheels(manifest)
    asked = [wheels[name] for name in map(project_name, requirements) if name in wheels]
    return list(dict.fromkeys(inner for name in asked for inner in inner_outputs(manifest, name)))


def is_too_old_for_backends(axes: Axes) -> bool:
    return "python" in axes and version_key(axes["python"]) < _OLDEST_BACKEND_PYTHON


def project_cells(environments: Mapping[str, Axes], kind: str) -> list[str]:
    """The environments that a project is built for, the oldest Python first. An sdist is the same from any."""
    names = [name for name, axes in environments.items() if axes] or ["default"]
    pythons = {name: environments[name].get("python", "") for name in names if name in environments}
    able = [name for name in pythons if not is_too_old_for_backends(environments[name])]
    able.sort(key=lambda name: (pythons[name].endswith("t"), version_key(pythons[name])))
    return able[:1] if kind == "sdist" else able


def project_environment_name(role: Role, output: str, project: ProjectOutput, cell: str) -> str:
    return environment_name(role, "" if project.is_implied else output, cell)


def project_environments(
    manifest: Manifest, name: str, project: ProjectOutput, users: list[EnvironmentDefinition]
) -> Iterator[EnvironmentDefinition]:
    """Each cell with the project in it; and for its tests, only what the wheel and they need."""
    by_name = {each.name: each for each in users}
    itself = Declared(requirements=_beyond_backends(manifest, project), requires_python="*")
    supplied = _supplied_to(manifest, project)
    for cell_name in project_cells({each.name: each.axes for each in users}, project.table.kind):
        cell = by_name[cell_name]
        wheel = project_environment_name(Role.WHEEL, name, project, cell.name)
        yield EnvironmentDefinition(
            wheel, [itself, *cell.features], cell.axes, beside=cell.name, subject=project, supplied=supplied
        )
        if not project.table.test:
            continue
        # What the wheel leaves unbundled, the cell's own packages supply.
        is_unbundled = project.table.no_bundle or has_gpu(cell.axes)
        of_cell = cell.features if is_unbundled else [_settings_and_platforms(each) for each in cell.features]
        features = [_test_feature(project.table.test), Declared(requirements=project.test_requirements), itself]
        test = project_environment_name(Role.TEST, name, project, cell.name)
        yield EnvironmentDefinition(
            test,
            features + of_cell,
            cell.axes,
            tools=_STEP_TOOLS,
            beside=wheel,
            subject=project,
            origins=cell.features,
            supplied=supplied,
        )


def _settings_and_platforms(feature: Feature) -> Feature:
    """With where it takes packages from, so that a private name is not asked of the public index."""
    return replace(_settings_only(feature), platforms=feature.platforms, channel_priority=feature.channel_priority)
