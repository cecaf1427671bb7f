"""What all kinds of output share: gathering the files of steps."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path
from envlock.build.step import Step
from envlock.context import Context
from envlock.project.manifest.build_schema import OutputTable
from envlock.store import records
from envlock.store.contents import copy_out, files_of, tree_name
from envlock.store.listing import Entry

# What a packing step may leave beside its file.
CONDA_RECORD = "record.json"
NEEDS_DRIVER = "needs-driver"  # The wheel cannot be imported without a GPU.


class Packer(msgspec.Struct, frozen=True):
    """Its fields go into the step's key. With none changed, the same files give the same bytes."""

    table: OutputTable
    axes: dict[str, str]
    suffix: str  # Tells this run's file from those of the output's other runs.
    licences: dict[str, bytes]

    def pack(self, context: Context, step: Step, contents: Mapping[str, str], out: Path) -> None:
        if self.table.kind == "files":
            self.gather(context, step, contents, out / "-".join(filter(None, [self.table.name, step.cell])))
            for name, content in self.licences.items():
                (next(out.iterdir()) / name).write_bytes(content)
            return
        # These import the ELF tools, which a build with nothing to do has no use for.
        from envlock.build.outputs.conda_package import pack_conda
        from envlock.build.outputs.wheel import pack_wheel

        with context.store.scratch() as folder:
            self.gather(context, step, contents, folder)
            (pack_wheel if self.table.kind == "wheel" else pack_conda)(context, self, step, contents, folder, out)

    def gather(self, context: Context, step: Step, contents: Mapping[str, str], folder: Path) -> None:
        from pathspec import GitIgnoreSpec

        include, exclude = (
            GitIgnoreSpec.from_lines(lines) for lines in (self.table.include or ["*"], self.table.exclude)
        )
        top = f"{inner_path(self.table.root)}/".lstrip("/")
        owners: dict[str, tuple[str, Entry]] = {}
        parents: dict[str, str] = {}
        for name in (name for name in contents if not name.startswith("(")):
            taken = []
            for entry in records.read_listing(context.store.path(tree_name(contents[name]))):
                path = entry.path.removeprefix(top)
                if (
                    entry.kind == "folder"
                    or not entry.path.startswith(top)
                    or not include.match_file(path)
                    or exclude.match_file(path)
                ):
                    continue
                above = [path[:index] for index, letter in enumerate(path) if letter == "/"]
                parents |= dict.fromkeys(above, name)
                other, first = owners.setdefault(path, (name, entry))
                rival = parents.get(path) or next((owners[each][0] for each in above if each in owners), None)
                if rival or (first.kind, first.content) != (entry.kind, entry.content):
                    hint = "make it in one step only, or leave it out with `exclude`"
                    raise EnvlockError(
                        f"{step}: {rival or other} and {name} both write {path}, with different bytes", hint
                    )
                taken += [entry] * (first is entry)
            copy_out(files_of(context.store, contents[name]), taken, folder, top)
        if not owners:
            raise EnvlockError(
                f"{step} holds no file", "its steps must write under $OUT; check root, include and exclude"
            )
