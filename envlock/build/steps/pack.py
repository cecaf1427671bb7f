"""The step that packs other steps' files as one of the manifest's [outputs]."""

from pathlib import Path

import msgspec

from envlock.base.digest import key_of
from envlock.build.outputs.pack_inputs import Output, Packing, PackTools, Part
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.step import BuildEnvironment, Inputs, Needed, Step, in_order, script_input
from envlock.context import Context

# Raised when the same files would now give another wheel or conda package.
_PACKING_RULES = "3"


class PackStep(Step, frozen=True, kw_only=True):
    """Its needs are its `parts`, whose files it holds, and the indirect needs that they rest on."""

    output: Output
    parts: dict[str, Step]
    from_backend: bool = False  # Its one part is a backend's wheel or sdist, with metadata of its own.

    @classmethod
    def of(cls, name: str, cell: str, output: Output, steps: list[Step], from_backend: bool = False) -> "PackStep":
        parts = {str(step): step for step in steps}
        indirect = {}
        if output.holds_libraries:  # They can come from steps further back.
            indirect = {f"({step})": step for step in in_order(steps) if step not in steps}
        first = steps[0].environment.target or steps[0].environment
        platform_alone = BuildEnvironment(msgspec.structs.replace(first.pins, conda=(), pypi=()), first.root)
        return cls(
            name=name,
            cell=cell,
            environment=platform_alone,
            needs=parts | indirect,
            output=output,
            parts=parts,
            from_backend=from_backend,
        )

    def inputs(self, context: Context, needed: Needed) -> Inputs:
        inputs = super().inputs(context, needed) | script_input("")
        packages = None
        if self.output.holds_libraries:  # They can come from any step's environment too.
            packages = [_package_hashes(step) for step in self.needs.values()]
            inputs["packing rules"] = _PACKING_RULES
        return inputs | {"settings": key_of(self.output, self.environment.pins.request.system, packages)}

    def pack(self, tools: PackTools, needed: Needed, out: Path) -> None:
        from envlock.build.outputs.pack_by_kind import pack  # For auditwheel, the ELF tools and pathspec.

        sources = {name: _part(name, step, needed[name].content) for name, step in self.needs.items()}
        packing = Packing(
            label=str(self),
            cell=self.cell,
            output=self.output,
            request=self.environment.pins.request,
            parts=[part for name, part in sources.items() if name in self.parts],
            indirect=[part for name, part in sources.items() if name not in self.parts],
            from_backend=self.from_backend,
        )
        pack(tools, packing, out)


def _package_hashes(step: Step) -> list[str | None]:
    files = step.environment.pins.conda
    if step.environment.target:
        files += step.environment.target.pins.conda
    return [file.sha256 or file.md5 for file in files]


def _part(name: str, step: Step, content: str) -> Part:
    toolchains = step.toolchains.values() if isinstance(step, SandboxedStep) else ()
    environment = step.environment.target or step.environment
    cross_tools = step.environment if step.environment.target else None
    return Part(name, content, environment, [Path(toolchain.path) for toolchain in toolchains], cross_tools)
