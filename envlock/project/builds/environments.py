"""The environments that builds need, which are locked beside the project's own."""

from collections.abc import Callable

from msgspec.structs import replace

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.versions import version_key
from envlock.project import platforms
from envlock.project.builds.base_tools import SHELL, UTILITIES
from envlock.project.builds.matrix import BuildMatrix, Run
from envlock.project.compose import EnvironmentDefinition, outputs_of
from envlock.project.manifest.pyproject import Declared
from envlock.project.manifest.schema import Feature, Manifest, Workspace
from envlock.project.matrix import Cell
from envlock.project.requirements.pypi import project_name
from envlock.project.roles import Role, environment_name

OWN_PROJECT = "this-project"  # Stands for a project whose name only its build knows.
Named = Callable[..., list[Feature]]


def step_environments(
    manifest: Manifest, workspace: Workspace, builds: BuildMatrix, named: Named
) -> list[EnvironmentDefinition]:
    linux = [entry for entry in workspace.platforms if platforms.subdir_of(entry).startswith("linux")]

    def definition(run: Run, features: list[Feature], tools: tuple[str, ...]) -> EnvironmentDefinition:
        # Of the cell's features a step takes the settings, and none of the packages.
        settings = [
            Feature(
                channels=f.channels, gpu=f.gpu, system_requirements=f.system_requirements, pypi_options=f.pypi_options
            )
            for f in named(*Cell(run.cell, run.axes).features, "default")
        ]
        where = (
            []
            if any(f.platforms for f in features) or not linux
            else [Feature(platforms=[platforms.name_of(p) for p in linux])]
        )
        old_python = (3,) < version_key(run.axes.get("python", "9")) < (3, 9)  # Its Python.h includes crypt.h.
        return EnvironmentDefinition(
            run.environment,
            [*features, *settings, *where],
            run.axes,
            tools=(*tools, *["libxcrypt"] * old_python),
            bounds=builds.shared_cudnn(run.axes),
        )

    definitions = {
        run.environment: definition(run, [manifest.steps[name]], (*SHELL, *UTILITIES, "patch", "which"))
        for name, runs in builds.steps.items()
        for run in runs.values()
    }
    for name, output in manifest.outputs.items():
        for run, parts, cells in builds.outputs(name) if output.kind == "wheel" and output.imports != [] else ():
            for check in builds.import_checks(run, cells):
                # What the wheel leaves unbundled, the steps' own packages supply.
                unbundled = output.no_bundle or run.axes.keys() & {"cuda", "rocm"}
                own = [manifest.steps[step] for step in dict.fromkeys(part.name for part in parts)] if unbundled else []
                needs = Declared(requirements=outer_requirements(manifest, name), requires_python="*")
                definitions[check.environment] = definition(check, [needs, *own], SHELL)
    return list(definitions.values())


def inner_outputs(manifest: Manifest, name: str) -> list[str]:
    """An output, and the project's other outputs of its kind that it depends on."""
    kind = manifest.outputs[name].kind
    same = {project_name(table.name or key): key for key, table in manifest.outputs.items() if table.kind == kind}
    found = [name]
    for each in found:
        found += [
            n
            for text in manifest.outputs[each].requirements()
            if (n := same.get(project_name(text))) and n not in found
        ]
    return found


def outer_requirements(manifest: Manifest, name: str) -> list[str]:
    inner = inner_outputs(manifest, name)
    names = {project_name(manifest.outputs[each].name or each) for each in inner}
    return [text for each in inner for text in manifest.outputs[each].requirements() if project_name(text) not in names]


def with_output_needs(manifest: Manifest, definition: EnvironmentDefinition) -> EnvironmentDefinition:
    """An environment that installs an output locks what that output depends on."""
    needs = []
    for name in outputs_of(definition.features):
        kind = manifest.outputs[name].kind if name in manifest.outputs else None
        if kind not in ("wheel", "conda") or definition.tools:
            hint = (
                "a step takes other steps' files with `needs`"
                if definition.tools
                else did_you_mean(name, manifest.outputs)
            )
            raise EnvlockError(
                f"{definition.name} cannot depend on {name}: it takes a wheel or conda package from [outputs]", hint
            )
        texts = outer_requirements(manifest, name)
        needs.append(
            Declared(requirements=texts, requires_python="*") if kind == "wheel" else Declared(conda_requirements=texts)
        )
    return replace(definition, features=[*definition.features, *needs])


def wheel_environments(definitions: list[EnvironmentDefinition], project: str) -> list[EnvironmentDefinition]:
    """For a project that only has a [build-system]: each cell, with the project in it."""
    cells = [r for r in definitions if r.axes] or [r for r in definitions if r.name == "default"]
    itself = Declared(requirements=[f"{project} @ ."], requires_python="*")
    return [
        replace(
            cell,
            name=environment_name(Role.WHEEL, cell.name),
            features=[itself, *cell.features],
            solve_group=None,
            beside=cell.name,
        )
        for cell in cells
        if version_key(cell.axes.get("python", "9")) >= (3, 7)
    ]
