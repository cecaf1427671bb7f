"""A step, the environment that it runs in, and the key that stands for both."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import msgspec

from envlock.base.digest import key_of
from envlock.context import Context
from envlock.lockfile.model import Pins
from envlock.sources.model import Source
from envlock.sources.paths import ProjectPath

# Raised when the same inputs would now give other bytes.
RULES_VERSION = 1


class BuildEnvironment(msgspec.Struct, frozen=True):
    """A locked environment, with the steps that build those of its packages that are source code."""

    pins: Pins
    root: str
    builds: dict[str, "Step"] = {}


class Packing(Protocol):
    def pack(self, context: Context, step: "Step", contents: Mapping[str, str], out: Path) -> None: ...


class Step(msgspec.Struct, frozen=True, eq=False, dict=True):
    name: str
    cell: str
    script: str
    toolbox: BuildEnvironment
    sources: dict[str, Source] = {}
    variables: dict[str, str] = {}
    needs: dict[str, "Step"] = {}
    installs: tuple[str, ...] = ()  # The needs that are packages for its environment.
    toolchains: dict[str, ProjectPath] = {}
    check: str = ""
    packer: "Packing | None" = None  # Runs in place of a script.
    host: bool = False
    gpu: bool = False
    is_declared: bool = False  # The user wrote it, or asked for it by [build-system].
    from_backend: bool = False
    traced: bool = False  # Its result is kept by what it read of its source, and stays on this machine.
    editable: str = ""  # The project that it makes an editable install of.
    in_place: str = ""  # A folder that it works in, and sees at its real path.
    shown: tuple[str, ...] = ()  # More folders that it may read, at their real paths.
    installs_to: str = ""  # Where in an environment its output will sit, for run paths.
    stamp: str = ""  # Whatever else should make it run again.

    @property
    def address(self) -> str:
        return f"{self.name}:{self.cell}" if self.cell else self.name

    def __str__(self) -> str:
        return f"{self.name} ({self.cell})" if self.cell else self.name


def inputs_of(context: Context, step: Step, needed: Mapping[str, str]) -> dict[str, str]:
    """All that decides a step's output, by labels that a person can read. `needed` is content by name."""
    inputs = {
        "script": key_of(step.script, step.check, step.host, step.installs),
        "platform": step.toolbox.pins.request.subdir,
    }
    inputs |= {f"variable {name}": value for name, value in step.variables.items()}
    inputs |= {f"source {name}": source.identity(context) for name, source in step.sources.items()}
    inputs |= {f"toolchain {name}": each.identity(context) for name, each in step.toolchains.items()}
    inputs |= {f"output of {name}": content for name, content in needed.items()}
    inputs |= {f"package {file.name}": file.sha256 or file.md5 or "" for file in step.toolbox.pins.conda}
    inputs |= {} if context.settings.build.link_scripts else {"link scripts": "skipped"}
    for file in step.toolbox.pins.pypi:
        if build := step.toolbox.builds.get(file.name):
            inputs[f"wheel {file.name}"] = step_key(inputs_of(context, build, {}))
        elif file.sha256:
            inputs[f"wheel {file.name}"] = file.sha256
    extra = {"destination": step.installs_to, "settings": step.stamp}
    return inputs | {label: value for label, value in extra.items() if value}


def step_key(inputs: Mapping[str, str]) -> str:
    return key_of(RULES_VERSION, inputs, length=32)
