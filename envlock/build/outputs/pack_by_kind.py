"""Packing an output as its kind asks."""

from pathlib import Path

from envlock.build.outputs.conda_package import pack_conda
from envlock.build.outputs.gather import gather
from envlock.build.outputs.pack_inputs import Packing, PackTools
from envlock.build.outputs.sdist import pack_sdist
from envlock.build.outputs.wheel import pack_wheel
from envlock.store.store import Store


def pack(tools: PackTools, packing: Packing, out: Path) -> None:
    store, kind = tools.context.store, packing.output.table.kind
    if kind == "files":
        _pack_files(store, packing, out)
        return
    with store.scratch() as folder:
        gather(store, packing, folder)
        if kind == "wheel":
            pack_wheel(tools, packing, folder, out)
        elif kind == "sdist":
            pack_sdist(packing, folder, out)
        else:
            pack_conda(tools.context, packing, folder, out)


def _pack_files(store: Store, packing: Packing, out: Path) -> None:
    folder = out / "-".join(filter(None, [packing.output.table.name, packing.cell]))
    gather(store, packing, folder)
    for name, content in packing.output.licences.items():
        (folder / name).write_bytes(content)
