"""What all steps share: a place in a graph, an environment, and a key."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter

import msgspec

from envlock.base import host
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.lockfile.model import Pins
from envlock.store.substitutes import StepResult

# Raised when the same inputs would now give other bytes.
RULES_VERSION = 1

Inputs = dict[str, str]  # All that decides an output, by labels that a person can read. The labels are in the key.
Needed = Mapping[str, StepResult]  # The results of a step's needs, by its names for them.


class StepFailed(EnvlockError):
    pass


class BuildEnvironment(msgspec.Struct, frozen=True):
    """A locked environment, with the steps that build those of its packages that are source code."""

    pins: Pins
    root: str
    builds: dict[str, "Step"] = {}
    target: "BuildEnvironment | None" = None  # In a cross build, the packages of the platform that it is for.
    compiler_cache: Pins | None = None  # An environment with ccache. It is in no key, as it changes no bytes.

    @property
    def result_pins(self) -> Pins:
        """Those of the platform that the step's files are for."""
        return (self.target or self).pins


class Step(msgspec.Struct, frozen=True, eq=False, kw_only=True):
    name: str
    cell: str
    environment: BuildEnvironment
    needs: dict[str, "Step"] = {}

    def __str__(self) -> str:
        where = ", ".join(filter(None, [self.cell, self.other_platform]))
        return f"{self.name} ({where})" if where else self.name

    @property
    def other_platform(self) -> str:
        """The subdir that it builds for, if that is not this machine's."""
        subdir = self.environment.result_pins.request.subdir
        return "" if subdir == host.subdir() else subdir

    @property
    def address(self) -> str:
        address = f"{self.name}:{self.cell}" if self.cell else self.name
        return f"{address}@{self.other_platform}" if self.other_platform else address

    @property
    def is_declared(self) -> bool:
        """Whether the manifest asks for it. Only such steps are reported, and kept for a shell when they fail."""
        return False

    @property
    def depends_on_this_machine(self) -> bool:
        """If so, no other machine's result can stand for it."""
        return False

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        """Each kind of step adds its own."""
        inputs = environment_inputs(context, self.environment)
        for name, result in needed.items():
            inputs[f"output of {name}"] = result.content
        return inputs

    def inputs_as_package(self, context: Context) -> Inputs:
        """For the key of a step that has this one's output in its environment."""
        return self.inputs(context, {})

    def recall(self, context: Context) -> None:
        """Get from the caches what its key depends on."""

    def companions(self, context: Context) -> list[StepResult]:
        """Results without which its own could not be found again."""
        return []


def environment_inputs(context: Context, environment: BuildEnvironment) -> Inputs:
    inputs = {"platform": environment.pins.request.subdir}
    for package in environment.pins.conda:
        inputs[f"package {package.name}"] = package.sha256 or package.md5 or ""
    if not context.settings.build.link_scripts:
        inputs["link scripts"] = "skipped"
    for file in environment.pins.pypi:
        if build := environment.builds.get(file.name):
            inputs[f"wheel {file.name}"] = step_key(build.inputs_as_package(context))
        elif file.sha256:
            inputs[f"wheel {file.name}"] = file.sha256
    if environment.target:
        inputs |= {f"target {label}": value for label, value in environment_inputs(context, environment.target).items()}
    return inputs


def script_input(script: str, check: str = "", sees_host: bool = False, installs: Iterable[str] = ()) -> Inputs:
    return {"script": key_of(script, check, sees_host, tuple(installs))}


def step_key(inputs: Mapping[str, str]) -> str:
    return key_of(RULES_VERSION, inputs, length=32)


def in_order(steps: Iterable[Step]) -> list[Step]:
    """The steps and all that they need, each after its needs."""
    graph: dict[Step, list[Step]] = {}
    waiting = list(steps)
    for step in waiting:
        if step not in graph:
            graph[step] = list(step.needs.values())
            waiting += graph[step]
    return list(TopologicalSorter(graph).static_order())
