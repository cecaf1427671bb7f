"""Steps that try what other steps made, and deliver nothing."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from envlock.base.digest import key_of
from envlock.build.place import Place, Shown
from envlock.build.shell_text import with_variables
from envlock.build.steps.sandboxed import SandboxedStep, Shell, WorkFailed
from envlock.build.steps.script import ScriptStep
from envlock.build.steps.step import BuildEnvironment, Inputs, Needed, Step, script_input
from envlock.context import Context
from envlock.project.manifest.build_schema import WheelTestTable
from envlock.sources.model import Source
from envlock.store.substitutes import StepResult

# This text is in the key of every import check, so an edit to it makes them all run again.
_IMPORTER = (Path(__file__).parents[1] / "scripts/import_check.py").read_text("utf-8")
_IMPORT_SCRIPT = f"python - \"$NEEDS\"/wheel0/*.whl <<'END_OF_CHECK'\n{_IMPORTER}END_OF_CHECK\n"


class Check(SandboxedStep, frozen=True, kw_only=True):
    script: str
    gpu: str = ""  # The identity of the GPU that it runs on, if any. A pass says nothing of another card or driver.
    obstacle: str = ""  # Why no machine like this one can run it.

    @property
    def runs_target(self) -> bool:
        return self.environment.target is not None

    @property
    def axes(self) -> dict[str, str]:
        return self.environment.result_pins.request.axes

    @property
    def uses_gpu(self) -> bool:
        return bool(self.gpu)

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        inputs = super().inputs(context, needed)
        if self.gpu:
            inputs["settings"] = self.gpu
        return inputs

    def work(self, shell: Shell) -> None:
        self.run_script(shell, self.script)


class GpuCheck(Check, frozen=True, kw_only=True):
    """A step's `gpu-check`. It has all that the step had, and sees the step's output as `$NEEDS/<step>`."""

    @classmethod
    def of(cls, step: ScriptStep, script: str, gpu: str) -> "GpuCheck":
        return cls(
            name=f"the GPU check of {step.name}",
            cell=step.cell,
            environment=step.environment,
            needs=step.needs | {step.name: step},
            sources=step.sources,
            toolchains=step.toolchains,
            variables=step.variables,
            others=step.others,
            host=step.host,
            script=script,
            gpu=gpu,
        )

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        return super().inputs(context, needed) | script_input(self.script, sees_host=self.host)


class WheelCheck(Check, frozen=True, kw_only=True):
    """It installs its needs, which are wheels. The first is the one that it is about."""

    @property
    def wheel(self) -> Step:
        return self.needs["wheel0"]

    def on(self, wheel: Step) -> Self:
        return replace(self, needs=self.needs | {"wheel0": wheel})

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        return super().inputs(context, needed) | script_input(self.script, installs=needed.keys())

    def packages_among(self, needed: Needed) -> list[StepResult]:
        return list(needed.values())


def _numbered(wheels: list[Step]) -> dict[str, Step]:
    return {f"wheel{number}": wheel for number, wheel in enumerate(wheels)}


class ImportCheck(WheelCheck, frozen=True, kw_only=True):
    @classmethod
    def of(cls, wheels: list[Step], cell: str, environment: BuildEnvironment, modules: list[str]) -> "ImportCheck":
        """With no `modules`, it imports all that the wheel holds."""
        return cls(
            name=f"the import check of {wheels[0].name}",
            cell=cell,
            environment=environment,
            needs=_numbered(wheels),
            variables={"ENVLOCK_IMPORTS": " ".join(modules)},
            script=_IMPORT_SCRIPT,
        )


class WheelTest(WheelCheck, frozen=True, kw_only=True):
    """An output's `test`. It starts in an empty folder, so that the project's source does not hide the wheel."""

    folder: str  # The project's, within its source.
    env: dict[str, str]
    needs_gpu: bool

    @classmethod
    def of(
        cls,
        wheels: list[Step],
        cell: str,
        environment: BuildEnvironment,
        table: WheelTestTable,
        source: Source,
        folder: str,
        declared: Callable[[str], Source],
    ) -> "WheelTest":
        return cls(
            name=f"{wheels[0].name}.test",
            cell=cell,
            environment=environment,
            needs=_numbered(wheels),
            sources={"project": source} | {f"sources/{name}": declared(name) for name in table.sources},
            script=table.script.replace("\r\n", "\n"),
            folder=folder,
            env=table.env,
            needs_gpu=table.gpu,
        )

    @property
    def is_declared(self) -> bool:
        return True

    @property
    def sources_key(self) -> str:
        return f"the `test` of [outputs.{self.wheel.name}]"

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        return super().inputs(context, needed) | {"test": key_of(self.folder, self.env)}

    def provide(self, place: Place, prefix: Shown) -> None:
        super().provide(place, prefix)
        empty = place.work.inner("test")
        place.export("PROJECT", f"{place.work.seen}/project/{self.folder}".rstrip("/"))
        place.export("SOURCES", f"{place.work.seen}/sources")
        place.prologue.append('export WHEEL="$(printf %s "$NEEDS"/wheel0/*.whl)"')
        place.prologue.append(f"mkdir -p {shlex.quote(empty.seen)} && cd {shlex.quote(empty.seen)}")

    def exports(self) -> list[str]:
        return [f"export {name}={with_variables(value)}" for name, value in self.env.items()]

    def work(self, shell: Shell) -> None:
        if not shell.run(self.script):
            raise WorkFailed(str(self))
