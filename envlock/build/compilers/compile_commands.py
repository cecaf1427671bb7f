"""What a build's compilers were asked to do, as an editor's compile_commands.json has it."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

from envlock.build.compilers.wrappers import Compiler

_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|c\+\+|C|cu|m|mm|S|[fF](90|95|03|08)?)")
_TAKE_A_FILE = {"-o", "-MF", "-MT", "-MQ", "-include", "-imacros"}
# dd makes one write of a record, so that those of parallel compilers stay apart.
_APPEND = """if [[ $ENVLOCK_COMPILE_LOG && $action != other ]]; then
  printf '%s\\0' "$#" "$PWD" "$compiler" "$@" | dd bs=4M iflag=fullblock status=none >> "$ENVLOCK_COMPILE_LOG"
fi"""


class Entry(TypedDict):
    directory: str
    file: str
    arguments: list[str]


def log_calls(compiler: Compiler) -> str:
    return "" if compiler.name.endswith("cpp") else _APPEND


def entries(log: Path) -> list[Entry]:
    """One for each source file, from its last compilation. Paths are as the step saw them."""
    found: dict[str, Entry] = {}
    for directory, command in _calls(log):
        pairs = enumerate(pairwise(command), start=1)
        sources = {at for at, (before, word) in pairs if _SOURCE.fullmatch(word) and before not in _TAKE_A_FILE}
        for source in sorted(sources):
            file = os.path.normpath(os.path.join(directory, command[source]))
            arguments = [word for at, word in enumerate(command) if at == source or at not in sources]
            found[file] = Entry(directory=directory, file=file, arguments=arguments)
    return [found[file] for file in sorted(found)]


def _calls(log: Path) -> Iterator[tuple[str, list[str]]]:
    """The build could write anything there, so reading stops at what is no record."""
    if log.is_symlink() or not log.is_file():
        return
    fields = log.read_bytes().decode(errors="replace").split("\0")[:-1]
    at = 0
    while at < len(fields) and re.fullmatch("[0-9]{1,9}", fields[at]):
        end = at + 3 + int(fields[at])
        if end > len(fields):
            return
        yield fields[at + 1], fields[at + 2 : end]
        at = end
