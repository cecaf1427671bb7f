"""A project's steps, outputs and checks, as one graph."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec

from envlock import inputs
from envlock.base import host
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.build.builder import in_order
from envlock.build.outputs.packing import Packer
from envlock.build.step import BuildEnvironment, Step
from envlock.context import Context
from envlock.lockfile.model import Lock, needed_by
from envlock.project.builds.base_tools import SHELL
from envlock.project.builds.environments import inner_outputs
from envlock.project.builds.matrix import Run
from envlock.project.manifest.build_schema import OutputTable
from envlock.project.matrix import Axes, part
from envlock.project.model import LockTarget, Project
from envlock.sources.declared import declared_source
from envlock.sources.paths import ProjectPath, read_for_build

_IMPORT = (Path(__file__).parent / "scripts/import_check.py").read_text("utf-8")


def toolchain_path(project: Project, given: str) -> Path:
    return project.root / inputs.expand_user(inputs.expand_variables(given))


class Plan:
    def __init__(self, context: Context, project: Project, lock: Lock, subdir: str = "") -> None:
        self._context, self._project, self._lock = context, project, lock
        self._manifest, self._builds, self._subdir = project.manifest, project.builds, subdir or host.subdir()
        self._made: dict[tuple[str, str, str], Step] = {}
        self.source = cache(lambda name: declared_source(context, project, lock, name))
        self._toolchain = cache(self._toolchain_named)
        self.toolbox = cache(self._toolbox_named)

    def _target(self, environment: str) -> LockTarget:
        requests = self._project.tooling[environment].requests
        if platform := next((name for name, request in requests.items() if request.subdir == self._subdir), None):
            return LockTarget(environment, platform)
        raise EnvlockError(f"{environment} is not for {self._subdir}", "steps are for Linux unless they list platforms")

    def _toolbox_named(self, environment: str) -> BuildEnvironment:
        target = self._target(environment)
        if not any(file.is_source for file in self._lock.pins(target).pypi):
            return BuildEnvironment(self._lock.pins(target), str(self._project.root))
        from envlock.build.python.backend import build_environment

        return build_environment(self._context, self._lock, target, self._project.root)

    def _toolchain_named(self, name: str) -> ProjectPath:
        given = self._manifest.toolchains[name].path
        path = toolchain_path(self._project, given)
        if not inputs.is_folder(path):
            raise EnvlockError(f"the toolchain {name} is not at {path}", f"install it, or set what {given} names")
        return ProjectPath(inputs.real_path(path), "")

    def steps(self) -> list[Step]:
        return [self.step(run) for runs in self._builds.steps.values() for run in runs.values()] if self._builds else []

    def step(self, run: Run) -> Step:
        if ("step", run.name, run.cell) not in self._made:
            assert self._builds is not None
            table = self._manifest.steps[run.name]
            own = {axis.upper().replace("-", "_"): value for axis, value in run.own.items()}
            needs = [self._builds.step_at(name, run.axes, run.own) for name in table.needs]
            self._made["step", run.name, run.cell] = Step(
                run.name,
                run.cell,
                table.script.replace("\r\n", "\n"),
                self.toolbox(run.environment),
                sources={name: self.source(name) for name in table.sources},
                variables=self._project.tooling[run.environment].variables | own | table.env,
                needs={other.name: self.step(other) for other in needs if other},
                toolchains={name: self._toolchain(name) for name in table.toolchains},
                check=table.check.replace("\r\n", "\n"),
                host=table.host,
                is_declared=True,
            )
        return self._made["step", run.name, run.cell]

    def gpu_check(self, step: Step) -> Step | None:
        """It sees the step's output as `$NEEDS/<step>`."""
        script = self._manifest.steps[step.name].gpu_check if step.is_declared and not step.from_backend else ""
        changes = {"needs": step.needs | {step.name: step}, "check": "", "gpu": True, "is_declared": False}
        return (
            msgspec.structs.replace(step, name=f"the GPU check of {step.name}", script=script, **changes)
            if script
            else None
        )

    def outputs(self, names: Iterable[str] = ()) -> list[tuple[Step, list[Step]]]:
        """Each output's packing step, with its import checks."""
        for name in (names := list(names)):
            if name not in self._manifest.outputs:
                known = list(self._manifest.outputs)
                raise EnvlockError(
                    f"there is no output named {name}", did_you_mean(name, known, f"the outputs are {known}")
                )
        if not self._builds:
            return self._backend_wheels()
        found = []
        for name in names or self._manifest.outputs:
            table = self._manifest.outputs[name]
            for run, _, cells in self._builds.outputs(name):
                checks = self._builds.import_checks(run, cells) if table.kind == "wheel" and table.imports != [] else []
                points = [next(axes for axes in cells if check.axes.items() <= axes.items()) for check in checks]
                imports = [
                    self._import_check(
                        name, check.cell, self.toolbox(check.environment), self.outputs_for(name, axes, run.own), table
                    )
                    for check, axes in zip(checks, points, strict=True)
                ]
                found.append((self._packing(run), imports))
        return found

    def private_steps(self) -> set[Step]:
        """Each private output, its steps, and what only such outputs need."""
        private = [name for name, table in self._manifest.outputs.items() if table.private]
        packings = [step for step, _ in self.outputs(private)] if private else []
        public = in_order(step for step, _ in self.outputs() if step not in packings) if private else []
        parts = {part for step in packings for name, part in step.needs.items() if not name.startswith("(")}
        return (set(in_order(packings)) - set(public)) | parts

    def outputs_for(self, name: str, axes: Axes, own: Axes | None = None) -> list[Step]:
        """What an environment at a point of the matrix installs for an output."""
        assert self._builds is not None
        steps = []
        for each in inner_outputs(self._manifest, name):
            points = [
                p for p in self._builds.points() if axes.items() <= p[0].items() and (own or {}).items() <= p[1].items()
            ]
            runs = [answer[0] for point in points if (answer := self._builds.output_at(each, *point))]
            if not runs or any(run.axes != runs[0].axes for run in runs):
                raise EnvlockError(
                    f"the output {each} has no one build for this environment",
                    "use it in a feature of the matrix's cells",
                )
            steps.append(self._packing(runs[0]))
        return steps

    def _packing(self, run: Run) -> Step:
        if ("output", run.name, run.cell) not in self._made:
            assert self._builds is not None
            table = self._manifest.outputs[run.name]
            table = msgspec.structs.replace(
                table, name=table.name or run.name, version=table.version or self._project.workspace.version
            )
            parts = [
                self.step(each) for other, runs, _ in self._builds.outputs(run.name) if other == run for each in runs
            ]
            licences = {
                os.path.basename(path): read_for_build(self._context, self._project.root / path)
                for path in table.license_files
            }
            words = run.cell.split("-")[-len(run.own) :] if run.own else []
            packer = Packer(table, run.axes, ".".join(filter(None, [self._gpu_suffix(run.axes), *words])), licences)
            self._made["output", run.name, run.cell] = _packing_step(run.name, run.cell, packer, parts)
        return self._made["output", run.name, run.cell]

    def _gpu_suffix(self, axes: Axes) -> str:
        stacks = {
            tuple(i for i in e.axes.items() if i[0] != "python") for e in self._project.environments.values() if e.axes
        }
        cudnns = {value for stack in stacks for axis, value in stack if axis == "cudnn"}
        shown = [part(a, v) for a, v in axes.items() if a != "python" and (a != "cudnn" or len(cudnns) > 1)]
        suffix = ".".join(f"rocm{axes['rocm']}" if word.startswith("rocm") else word for word in shown)
        return suffix if len(stacks) > 1 else ""

    def _import_check(
        self, name: str, cell: str, toolbox: BuildEnvironment, wheels: list[Step], table: OutputTable
    ) -> Step:
        needs = {f"wheel{number}": wheel for number, wheel in enumerate(wheels)}
        script = f"python - \"$NEEDS\"/wheel0/*.whl <<'END_OF_CHECK'\n{_IMPORT}END_OF_CHECK\n"
        variables = {"ENVLOCK_IMPORTS": " ".join(table.imports or ())}
        return Step(
            f"the import check of {name}",
            cell,
            script,
            toolbox,
            variables=variables,
            needs=needs,
            installs=tuple(needs),
        )

    def _backend_wheels(self) -> list[tuple[Step, list[Step]]]:
        found = []
        for name, environment in self._project.tooling.items():
            toolbox, cell = self.toolbox(name), name.removeprefix("wheel:")
            own = next(file for file in toolbox.pins.pypi if file.is_local and file.location == ".")
            build = toolbox.builds[own.name]
            variables = build.variables | environment.variables | {"ENVLOCK_LDFLAGS": ""}
            changes = {"variables": variables, "installs_to": "", "from_backend": True, "is_declared": True}
            build = msgspec.structs.replace(build, name=self._project.name, cell=cell, **changes)
            table = OutputTable("wheel", own.name)
            packing = _packing_step(
                build.name, cell, Packer(table, environment.axes, self._gpu_suffix(environment.axes), {}), [build]
            )
            # The build's shell suits the cell's libraries. Without one, the check would see the host's programs.
            shell = needed_by(SHELL, build.toolbox.pins.conda)
            rest = msgspec.structs.replace(
                toolbox.pins,
                conda=(*toolbox.pins.conda, *(file for file in shell if not toolbox.pins.find(file.name))),
                pypi=tuple(file for file in toolbox.pins.pypi if file is not own),
            )
            others = {key: step for key, step in toolbox.builds.items() if key != own.name}
            found.append(
                (
                    packing,
                    [
                        self._import_check(
                            build.name, cell, BuildEnvironment(rest, toolbox.root, others), [packing], table
                        )
                    ],
                )
            )
        return found


def _packing_step(name: str, cell: str, packer: Packer, parts: list[Step]) -> Step:
    needs = {str(step): step for step in parts}
    # Libraries can come from steps further back, and from any step's environment.
    if packer.table.kind != "files":
        needs |= {f"({step})": step for step in in_order(parts) if step not in parts}
    packages = [[f.sha256 or f.md5 for f in step.toolbox.pins.conda] for step in needs.values()]
    stamp = key_of(packer, parts[0].toolbox.pins.request.system, packages if packer.table.kind != "files" else None)
    toolbox = BuildEnvironment(msgspec.structs.replace(parts[0].toolbox.pins, conda=(), pypi=()), parts[0].toolbox.root)
    return Step(name, cell, "", toolbox, needs=needs, stamp=stamp, packer=packer, from_backend=parts[0].from_backend)
