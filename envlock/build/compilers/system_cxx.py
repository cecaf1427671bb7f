"""Linking as manylinux's compilers do: to the oldest libstdc++ that the target may have, and statically to the rest."""

import shlex
import struct
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envlock.base.errors import EnvlockError
from envlock.build.compilers.toolchain import Toolchain
from envlock.build.compilers.wrappers import Compiler, Part
from envlock.build.place import Place
from envlock.store.contents import add_tree, files_of, has_content
from envlock.store.memos import remembered
from envlock.store.store import Store
from envlock.store.tree_writer import TreeWriter

_FIRST_WITH_CXX11_ABI = "GLIBCXX_3.4.21"
_OLD_ABI = '[[ $* == *-D_GLIBCXX_USE_CXX11_ABI* ]] || set -- -D_GLIBCXX_USE_CXX11_ABI=0 "$@"'


class _Libraries(NamedTuple):
    content: str
    has_cxx11_abi: bool


def system_cxx(place: Place, toolchain: Toolchain, glibc: str) -> Part:
    store = place.context.store
    derive = partial(_derive, store, toolchain)
    key = (toolchain.identity, toolchain.machine, glibc)
    with store.lock(f"system-cxx/{toolchain.identity}"):
        libraries: _Libraries = remembered(store, _Libraries, derive, *key)
        if not has_content(store, libraries.content):
            libraries = derive(*key)
    folder = place.mount(files_of(store, libraries.content), "system-cxx")
    lines = [f'[[ $action == link ]] && set -- {shlex.quote(f"-L{folder}")} "$@"']
    if not libraries.has_cxx11_abi:
        lines.append(_OLD_ABI)

    def part(compiler: Compiler) -> str:
        return "\n".join(lines) if compiler.is_for_target and not compiler.is_nvcc else ""

    return part


def _derive(store: Store, toolchain: Toolchain, identity: str, machine: str, glibc: str) -> _Libraries:
    """`identity` stands for the toolchain in the memo's key."""
    from envlock.build.outputs.manylinux import Manylinux  # For auditwheel.

    allowed = Manylinux(machine, glibc).symbol_versions_of_target()
    try:
        content = add_tree(store, "the system's C++ library", partial(_write, toolchain, allowed))
    except (ValueError, LookupError, struct.error) as error:
        hint = "take the compiler from conda-forge, or run `envlock store verify`"
        raise EnvlockError(f"cannot read the libstdc++ of {toolchain.triplet}-gcc: {error}", hint) from None
    return _Libraries(content, _FIRST_WITH_CXX11_ABI in allowed)


def _write(toolchain: Toolchain, allowed: set[str], writer: TreeWriter) -> None:
    """No file has a name that the loader looks for, or that `-static-libstdc++` does."""
    from envlock.build.compilers.split_library import OldPart, new_part, old_part

    def write(name: str, data: bytes) -> None:
        writer.file(name, [data], executable=False)

    def write_old_part(name: str, library: Path, rest: str) -> OldPart:
        old = old_part(library.read_bytes(), allowed)
        write(f"{name}_system.so", old.library)
        write(f"{name}.so", f"/* GNU ld script */\nGROUP ( {name}_system.so {rest} )\n".encode())
        return old

    if support := toolchain.library("libgcc_s.so.1"):
        write_old_part("libgcc_s", support, "-lgcc")
    shared, static = toolchain.library("libstdc++.so.6"), toolchain.library("libstdc++.a")
    if shared and static:
        old = write_old_part("libstdc++", shared, "libstdc++_nonshared.a")
        write("libstdc++_nonshared.a", new_part(static.read_bytes(), old))
