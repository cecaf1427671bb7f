"""Combining features into an environment, by pixi's rules."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.gpu.architectures import cuda_arch, cuda_bounds, gfx_targets
from envlock.project import platforms
from envlock.project.builds.base_tools import compiler_bounds
from envlock.project.manifest.pyproject import Declared
from envlock.project.manifest.schema import Activation, Channel, CondaSpec, Feature, PypiSpec, Target, Workspace
from envlock.project.matrix import part, stack_of
from envlock.project.model import Environment, Request
from envlock.project.requirements.conda import channel_text, spec_name, spec_text, split_channel
from envlock.project.requirements.pypi import PypiRules, project_name, requirement_text, rules_of
from envlock.project.tasks import tasks_of

T = TypeVar("T")


class EnvironmentDefinition(msgspec.Struct, frozen=True):
    """An environment before its features are combined. Earlier features win."""

    name: str
    features: list[Feature]
    axes: dict[str, str] = {}
    solve_group: str | None = None
    tools: tuple[str, ...] = ()  # Set for a build's environment.
    bounds: list[str] = []
    beside: str | None = None


def compose(
    definition: EnvironmentDefinition, workspace: Workspace, exclude_newer: str | None, renames: dict[str, str]
) -> Environment:
    features = definition.features
    channels = _channels([*(channel for f in features for channel in f.channels), *workspace.channels])
    priority = _agreed((f.channel_priority for f in features), "channel-priority", definition.name)
    strategy = next(filter(None, (f.solve_strategy for f in features)), workspace.solve_strategy)
    declared = [feature for feature in features if isinstance(feature, Declared)]
    options = [feature.pypi_options for feature in features]
    stack = stack_of(definition.axes)
    variables, bounds = gpu_variables(definition)
    requests, activations, tasks = {}, {}, {}
    for name, (subdir, stated) in _platforms(definition, workspace).items():
        if stack.subdirs and subdir not in stack.subdirs:
            continue
        layers = [targets_of(feature, name, subdir) for feature in features]
        requires = {*stack.requires, *(spec for targets in layers for spec in _requires(targets))}
        constraints = {spec for targets in layers for spec in _specs(t.constraints for t in targets)}
        if not any(spec_name(spec) == "python" for spec in requires):
            requires |= {f"python {f.requires_python}".removesuffix(" *") for f in declared if f.requires_python}
        else:
            constraints |= {f"python {f.requires_python}" for f in declared if f.requires_python not in (None, "*")}
        pypi, index_of = _pypi(layers)
        pypi += [text for feature in declared for text in feature.requirements]
        requires |= {spec for feature in declared for spec in feature.conda_requirements}
        if definition.beside:  # The project itself goes in once, and not as an editable.
            pypi = [text for text in pypi if not text.endswith(" @ .#editable")]
        _check_channels(requires | constraints, channels)
        constraints |= {*stack.constraints, *bounds}
        stated_by_features = [platforms.stated(feature.system_requirements) for feature in features]
        system = _with_driver(platforms.system_for(subdir, stated_by_features, stated), definition.axes)
        constraints |= {
            *definition.bounds,
            *(compiler_bounds(subdir, definition.axes, system) if definition.tools else ()),
        }
        rules = (
            rules_of([*options, workspace.pypi_options], index_of, renames, definition.axes) if pypi else PypiRules()
        )
        hosted = {project_name(n) for ts in layers for t in ts for n, s in t.pypi_specs() if getattr(s, "host", False)}
        requests[name] = Request(
            subdir=subdir,
            axes=definition.axes,
            channels=channels,
            requires=tuple(sorted(requires)),
            constraints=tuple(sorted(constraints)),
            optional=tuple(sorted({*stack.optional, *definition.tools})),
            system=system,
            beside=definition.beside,
            channel_priority=priority or workspace.channel_priority or "strict",
            solve_strategy=strategy or "highest",
            exclude_newer=exclude_newer,
            solve_group=definition.solve_group,
            pypi=tuple(sorted(set(pypi))),
            pypi_rules=msgspec.structs.replace(rules, host=tuple(sorted(hosted))),
        )
        activations[name], tasks[name] = _activation(layers), tasks_of(layers)
    return Environment(definition.name, definition.axes, requests, activations, variables, outputs_of(features), tasks)


def gpu_variables(definition: EnvironmentDefinition) -> tuple[dict[str, str], list[str]]:
    """Variables for build tools, and the constraints that the architectures bring."""
    tables = [feature.gpu for feature in definition.features]
    archs = [cuda_arch(str(arch)) for arch in next((t.cuda_archs for t in tables if t.cuda_archs), [])]
    targets = gfx_targets(next((t.rocm_archs for t in tables if t.rocm_archs), []))
    variables, bounds = {}, []
    if cuda := definition.axes.get("cuda"):
        variables = {"CUDA_VERSION": cuda, "CUDAARCHS": ";".join(archs)}
        bounds = cuda_bounds(cuda, archs, part("cuda", cuda))
    elif rocm := definition.axes.get("rocm"):
        variables = {"ROCM_VERSION": rocm, "AMDGPU_TARGETS": ";".join(targets)}
    return {name: value for name, value in variables.items() if value}, bounds


def _with_driver(system: dict[str, str], axes: dict[str, str]) -> dict[str, str]:
    """A CUDA cell is solved for a driver that suits it, and other cells for none."""
    if cuda := axes.get("cuda"):
        return dict(sorted((system | {"cuda": cuda if "." in cuda else f"{cuda}.99"}).items()))
    return {name: value for name, value in system.items() if name != "cuda" or not axes.keys() & {"rocm", "cpu"}}


def targets_of(feature: Feature, platform: str, subdir: str) -> list[Target]:
    """A feature's tables for a platform, the one that wins last."""
    names = platforms.selectors(platform, subdir)
    return [feature, *(feature.target[name] for name in names if name in feature.target)]


def _platforms(definition: EnvironmentDefinition, workspace: Workspace) -> dict[str, tuple[str, dict[str, str]]]:
    listed = {platforms.name_of(p): (platforms.subdir_of(p), platforms.stated(p)) for p in workspace.platforms}
    chosen: dict[str, tuple[str, dict[str, str]]] | None = None
    for feature in definition.features:
        if feature.platforms is None:
            continue
        own = {}
        for entry in feature.platforms:
            wanted = platforms.name_of(entry)
            names = [wanted] if wanted in listed else [n for n in listed if listed[n][0] == wanted]
            for name in names or [wanted]:
                subdir, stated = listed.get(name) or (platforms.subdir_of(entry), {})
                own[name] = subdir, stated | platforms.stated(entry)
        chosen = own if chosen is None else {n: (s, own[n][1] | v) for n, (s, v) in chosen.items() if n in own}
    if chosen == {}:
        raise EnvlockError(f"the features of {definition.name} have no platform in common")
    return chosen or listed


def _channels(entries: Sequence[str | Channel]) -> tuple[str, ...]:
    tables = [Channel(entry) if isinstance(entry, str) else entry for entry in entries]
    tables.sort(key=lambda table: -table.priority)
    return tuple(dict.fromkeys(channel_text(table.channel) for table in tables))


def _check_channels(specs: Iterable[str], channels: tuple[str, ...]) -> None:
    for spec in sorted(specs):
        channel = split_channel(spec)[0]
        if channel and channel not in channels:
            hint = did_you_mean(channel, channels, "add it to channels")
            raise EnvlockError(f"{spec} names a channel that is not listed", hint)


def _requires(targets: list[Target]) -> list[str]:
    return _specs(table for t in targets for table in (t.dependencies, t.host_dependencies, t.build_dependencies))


def _specs(tables: Iterable[dict[str, str | CondaSpec]]) -> list[str]:
    return list(
        {name.lower(): spec_text(name, spec) for t in tables for name, spec in t.items() if not _output(spec)}.values()
    )


def _pypi(layers: list[list[Target]]) -> tuple[list[str], dict[str, str]]:
    """Requirements, and the index of each project that names one."""
    texts: list[str] = []
    index_of: dict[str, str] = {}
    for targets in reversed(layers):
        latest = {project_name(name): target for target in targets for name in target.pypi_dependencies}
        chosen = [
            (project_name(n), spec) for t in targets for n, spec in t.pypi_specs() if latest[project_name(n)] is t
        ]
        texts += [requirement_text(name, spec) for name, spec in chosen if not _output(spec)]
        index_of |= {name: spec.index for name, spec in chosen if not isinstance(spec, str) and spec.index}
    return texts, index_of


def _output(spec: str | CondaSpec | PypiSpec) -> str | None:
    return None if isinstance(spec, str) else spec.output


def outputs_of(features: Iterable[Feature]) -> list[str]:
    targets = (target for feature in features for target in (feature, *feature.target.values()))
    found: list[str | None] = []
    for target in targets:
        found += [*map(_output, target.dependencies.values()), *(_output(spec) for _, spec in target.pypi_specs())]
    return list(dict.fromkeys(filter(None, found)))


def _agreed(values: Iterable[T | None], key: str, environment: str) -> T | None:
    given = {value for value in values if value is not None}
    if len(given) > 1:
        raise EnvlockError(f"the features of {environment} set {key} differently", "set it in one place")
    return given.pop() if given else None


def _activation(layers: list[list[Target]]) -> Activation:
    scripts: list[str] = []
    variables: dict[str, str] = {}
    for targets in reversed(layers):
        scripts += next((t.activation.scripts for t in reversed(targets) if t.activation.scripts), [])
        for target in targets:
            variables |= target.activation.env
    return Activation(list(dict.fromkeys(scripts)), variables)
