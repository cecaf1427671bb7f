"""Combining features into an environment, by pixi's rules."""

from collections.abc import Iterable

import msgspec

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.gpu.architectures import cuda_arch, cuda_bounds, gfx_targets
from envlock.project import platforms
from envlock.project.builds.base_tools import compiler_bounds, for_own_platform
from envlock.project.builds.projects import OWN_PROJECT
from envlock.project.definitions import EnvironmentDefinition
from envlock.project.manifest.dependency_schema import BuildKeys, CondaSpec, PypiSpec
from envlock.project.manifest.pyproject import Declared
from envlock.project.manifest.schema import Activation, Channel, ChannelPriority, Feature, Platform, Target, Workspace
from envlock.project.matrix import Stack, part, stack_of
from envlock.project.model import Environment, Request
from envlock.project.requirements.build_options import NO_OPTIONS, BuildOptions, options_of
from envlock.project.requirements.conda import channel_text, spec_name, spec_text, split_channel
from envlock.project.requirements.pypi import PypiRules, folder_of, project_name, requirement_text, rules_of
from envlock.project.roles import Role, role_of
from envlock.project.tasks import tasks_of

Layers = list[list[Target]]  # Each feature's tables for one platform. The first feature wins, and its last table.


class _Platform(msgspec.Struct, frozen=True):
    subdir: str
    stated: dict[str, str]  # The system requirements in its own table.


def compose(
    definition: EnvironmentDefinition, workspace: Workspace, exclude_newer: str | None, renames: dict[str, str]
) -> Environment:
    channels = _channels(definition, workspace)
    priority = _channel_priority(definition) or workspace.channel_priority or "strict"
    strategies = [table.solve_strategy for table in definition.features] + [workspace.solve_strategy]
    stack = stack_of(definition.axes)
    variables, gpu_bounds = _gpu_settings(definition)
    requests = {}
    activations = {}
    tasks = {}
    for name, platform in _platforms(definition, workspace).items():
        if stack.subdirs and platform.subdir not in stack.subdirs:
            continue
        layers = [_targets(feature, name, platform.subdir) for feature in definition.features]
        requires, constraints = _conda_specs(definition, stack, layers)
        pypi = _pypi_requirements(definition, layers)
        _check_channels(requires | constraints, channels)
        system = _system(definition, platform)
        constraints.update(stack.constraints, gpu_bounds, definition.bounds)
        if definition.tools:
            requires = {for_own_platform(spec, platform.subdir) for spec in requires}
            constraints.update(compiler_bounds(platform.subdir, definition.axes, system))
        rules = _pypi_rules(definition, workspace, layers, renames) if pypi else PypiRules()
        origins = [_targets(feature, name, platform.subdir) for feature in definition.origins]
        if definition.subject:
            rules = _with_origins(rules, definition, origins)
        requests[name] = Request(
            subdir=platform.subdir,
            axes=definition.axes,
            channels=channels,
            requires=tuple(sorted(requires)),
            constraints=tuple(sorted(constraints)),
            optional=tuple(sorted({*stack.optional, *definition.tools})),
            system=system,
            beside=definition.beside,
            channel_priority=priority,
            solve_strategy=next(filter(None, strategies), "highest"),
            exclude_newer=exclude_newer,
            solve_group=definition.solve_group,
            pypi=tuple(sorted(pypi)),
            pypi_rules=_with_build_keys(rules, definition, layers + origins, pypi),
            under_test=definition.subject.package
            if definition.subject and role_of(definition.name) is Role.TEST
            else "",
        )
        activations[name] = _activation(layers)
        tasks[name] = tasks_of(layers)
    outputs = outputs_of(definition.features)
    return Environment(definition.name, definition.axes, requests, activations, variables, outputs, tasks)


def _channels(definition: EnvironmentDefinition, workspace: Workspace) -> tuple[str, ...]:
    entries = [entry for feature in definition.features for entry in feature.channels] + workspace.channels
    tables = [Channel(entry) if isinstance(entry, str) else entry for entry in entries]
    tables.sort(key=lambda table: -table.priority)
    return tuple(dict.fromkeys(channel_text(table.channel) for table in tables))


def _channel_priority(definition: EnvironmentDefinition) -> ChannelPriority | None:
    given = {feature.channel_priority for feature in definition.features} - {None}
    if len(given) > 1:
        raise EnvlockError(f"the features of {definition.name} set channel-priority differently", "set it in one place")
    return given.pop() if given else None


def _gpu_settings(definition: EnvironmentDefinition) -> tuple[dict[str, str], list[str]]:
    """Variables for build tools, and the constraints that the architectures bring."""
    tables = [feature.gpu for feature in definition.features]
    cuda_archs = next((table.cuda_archs for table in tables if table.cuda_archs), [])
    rocm_archs = next((table.rocm_archs for table in tables if table.rocm_archs), [])
    archs = [cuda_arch(str(arch)) for arch in cuda_archs]
    targets = gfx_targets(rocm_archs)
    variables = {}
    bounds = []
    if cuda := definition.axes.get("cuda"):
        variables = {"CUDA_VERSION": cuda, "CUDAARCHS": ";".join(archs)}
        bounds = cuda_bounds(cuda, archs, part("cuda", cuda))
    elif rocm := definition.axes.get("rocm"):
        variables = {"ROCM_VERSION": rocm, "AMDGPU_TARGETS": ";".join(targets)}
    return {name: value for name, value in variables.items() if value}, bounds


def _platforms(definition: EnvironmentDefinition, workspace: Workspace) -> dict[str, _Platform]:
    """Those that all features which name platforms have in common, or else the workspace's."""
    listed = {
        platforms.name_of(entry): _Platform(platforms.subdir_of(entry), platforms.stated(entry))
        for entry in workspace.platforms
    }
    lists = [feature.platforms for feature in definition.features if feature.platforms is not None]
    if not lists:
        return listed
    common = _named_platforms(lists[0], listed)
    for entries in lists[1:]:
        common = _in_both(common, _named_platforms(entries, listed))
    if not common:
        raise EnvlockError(f"the features of {definition.name} have no platform in common")
    return common


def _named_platforms(entries: list[str | Platform], listed: dict[str, _Platform]) -> dict[str, _Platform]:
    found = {}
    for entry in entries:
        for name, platform in _meant_by(entry, listed).items():
            found[name] = _Platform(platform.subdir, platform.stated | platforms.stated(entry))
    return found


def _meant_by(entry: str | Platform, listed: dict[str, _Platform]) -> dict[str, _Platform]:
    """One of the workspace's platforms by its name, or all of them with that subdir, or else a new one."""
    wanted = platforms.name_of(entry)
    if wanted in listed:
        return {wanted: listed[wanted]}
    with_subdir = {name: platform for name, platform in listed.items() if platform.subdir == wanted}
    return with_subdir or {wanted: _Platform(platforms.subdir_of(entry), {})}


def _in_both(winning: dict[str, _Platform], other: dict[str, _Platform]) -> dict[str, _Platform]:
    return {
        name: _Platform(platform.subdir, other[name].stated | platform.stated)
        for name, platform in winning.items()
        if name in other
    }


def _targets(feature: Feature, platform: str, subdir: str) -> list[Target]:
    """A feature's tables for a platform, the one that wins last."""
    names = platforms.selectors(platform, subdir)
    return [feature, *(feature.target[name] for name in names if name in feature.target)]


def _system(definition: EnvironmentDefinition, platform: _Platform) -> dict[str, str]:
    """A CUDA cell is solved for a driver that suits it, and other cells for none."""
    by_features = [platforms.stated(feature.system_requirements) for feature in definition.features]
    system = platforms.system_for(platform.subdir, by_features, platform.stated)
    if cuda := definition.axes.get("cuda"):
        system["cuda"] = cuda if "." in cuda else f"{cuda}.99"
    elif "rocm" in definition.axes or "cpu" in definition.axes:
        system.pop("cuda", None)
    return dict(sorted(system.items()))


def _conda_specs(definition: EnvironmentDefinition, stack: Stack, layers: Layers) -> tuple[set[str], set[str]]:
    """What is required, and the constraints that the manifest gives."""
    requires = set(stack.requires)
    for targets in layers:
        requires.update(_specs(table for target in targets for table in target.conda_dependencies()))
    constraints: set[str] = set()
    for targets in layers:
        constraints.update(_specs(target.constraints for target in targets))
    # `requires-python` brings Python in, unless something else does.
    has_python = any(spec_name(spec) == "python" for spec in requires)
    for feature in definition.declared:
        requires.update(feature.conda_requirements)
        if has_python and feature.requires_python not in (None, "*"):
            constraints.add(f"python {feature.requires_python}")
        elif not has_python and feature.requires_python:
            requires.add(f"python {feature.requires_python}".removesuffix(" *"))
    return requires, constraints


def _specs(tables: Iterable[dict[str, str | CondaSpec]]) -> Iterable[str]:
    """One for each package, from the last table that has it."""
    by_name = {}
    for table in tables:
        for name, spec in table.items():
            if not _output(spec):
                by_name[name.lower()] = spec_text(name, spec)
    return by_name.values()


def _check_channels(specs: Iterable[str], channels: tuple[str, ...]) -> None:
    for spec in sorted(specs):
        channel, _ = split_channel(spec)
        if channel and channel not in channels:
            hint = did_you_mean(channel, channels, "add it to channels")
            raise EnvlockError(f"{spec} names a channel that is not listed", hint)


def _pypi_requirements(definition: EnvironmentDefinition, layers: Layers) -> set[str]:
    texts = {requirement_text(name, spec) for name, spec in _pypi_specs(layers) if not _output(spec)}
    for feature in definition.declared:
        texts.update(feature.requirements)
    if subject := definition.subject:  # It goes in once, and not as an editable.
        texts = {text for text in texts if folder_of(text) != subject.location}
        test = subject.table.test if role_of(definition.name) is Role.TEST else None
        extras = f"[{','.join(sorted(test.extras))}]" if test and test.extras else ""
        texts.add(f"{subject.package}{extras} @ {subject.location}")
    return texts


def _pypi_specs(layers: Layers) -> list[tuple[str, str | PypiSpec]]:
    """Every feature's entries, the winning one's last. Within a feature, a later table replaces a project's."""
    specs = []
    for targets in reversed(layers):
        latest = {project_name(name): target for target in targets for name in target.pypi_dependencies}
        for target in targets:
            for name, spec in target.pypi_specs():
                if latest[project_name(name)] is target:
                    specs.append((project_name(name), spec))
    return specs


def _pypi_rules(
    definition: EnvironmentDefinition, workspace: Workspace, layers: Layers, renames: dict[str, str]
) -> PypiRules:
    options = [feature.pypi_options for feature in definition.features] + [workspace.pypi_options]
    index_of = {name: spec.index for name, spec in _pypi_specs(layers) if isinstance(spec, PypiSpec) and spec.index}
    return rules_of(options, index_of, renames, definition.axes)


def _with_origins(rules: PypiRules, definition: EnvironmentDefinition, origins: Layers) -> PypiRules:
    """No index is asked for a name that the manifest gives another home."""
    assert definition.subject is not None
    specs = [(name, spec) for name, spec in _pypi_specs(origins) if isinstance(spec, PypiSpec)]
    texts = [requirement_text(name, spec) for name, spec in specs if not spec.output]
    texts += [text for feature in definition.origins if isinstance(feature, Declared) for text in feature.requirements]
    texts += [f"{each.package} @ {each.location}" for each in definition.projects if each.package != OWN_PROJECT]
    taken = {definition.subject.package, *map(project_name, rules.overrides)}
    direct = {project_name(text): text for text in reversed(texts) if folder_of(text)}
    overrides = [
        text for name, text in direct.items() if name not in taken and folder_of(text) != definition.subject.location
    ]
    index_of = rules_of([], {name: spec.index for name, spec in specs if spec.index}, {}, definition.axes).index_of
    return msgspec.structs.replace(
        rules,
        overrides=tuple(sorted([*rules.overrides, *overrides])),
        index_of=index_of | rules.index_of,
    )


def _with_build_keys(rules: PypiRules, definition: EnvironmentDefinition, layers: Layers, pypi: set[str]) -> PypiRules:
    given: dict[str, tuple[BuildKeys, BuildOptions]] = {}
    for project in definition.projects:
        for text in (*pypi, *rules.overrides):
            if folder_of(text) == project.location:
                given.setdefault(project_name(text), (project.table, project.options))
    for name, spec in _pypi_specs(layers):
        if isinstance(spec, PypiSpec) and (spec.host or options_of(spec, spec.lfs) != NO_OPTIONS):
            given[name] = spec, options_of(spec, spec.lfs)
    if subject := definition.subject:
        was_host = subject.is_implied and subject.package in given and given[subject.package][0].host
        given[subject.package] = BuildKeys(host=was_host or subject.table.host), subject.options
    host = tuple(sorted(name for name, (keys, _) in given.items() if keys.host))
    builds = {name: given[name][1] for name in sorted(given) if given[name][1] != NO_OPTIONS}
    return msgspec.structs.replace(rules, host=host, builds=builds, supplied=definition.supplied)


def _activation(layers: Layers) -> Activation:
    scripts: list[str] = []
    variables: dict[str, str] = {}
    for targets in reversed(layers):
        # A platform's scripts replace the feature's, while its variables add to them.
        own_scripts: list[str] = []
        for target in targets:
            own_scripts = target.activation.scripts or own_scripts
            variables |= target.activation.env
        scripts += own_scripts
    return Activation(list(dict.fromkeys(scripts)), variables)


def outputs_of(features: Iterable[Feature]) -> list[str]:
    """The project's own outputs that these depend on, on any platform."""
    specs: list[str | CondaSpec | PypiSpec] = []
    for feature in features:
        for target in (feature, *feature.target.values()):
            specs += target.dependencies.values()
            specs += [spec for _, spec in target.pypi_specs()]
    names = filter(None, map(_output, specs))
    return list(dict.fromkeys(names))


def _output(spec: str | CondaSpec | PypiSpec) -> str | None:
    return None if isinstance(spec, str) else spec.output
