"""Entry points, and the scripts that start them.

`installer` is not used: it takes 20 ms to import, its parser fails on repeated names and indented lines that some
wheels have, and its scripts differ from those in existing environments.
"""

import re
from typing import NamedTuple

from envlock.base.errors import EnvlockError
from envlock.install.prefix_rewrite import shebang

_ENTRY_POINT = re.compile(r"\s*([^/\0=\s][^/\0=]*?)\s*=\s*([\w.]+)\s*:\s*([\w.]+)\s*(\[.*\])?\s*")
_SCRIPT = """
# -*- coding: utf-8 -*-
import sys

from {module} import {first}

if __name__ == '__main__':
    sys.exit({function}())
"""


class EntryPoint(NamedTuple):
    name: str
    module: str
    function: str  # It may have dots.

    def script(self, python: str) -> bytes:
        first = self.function.partition(".")[0]
        body = _SCRIPT.format(module=self.module, first=first, function=self.function).encode()
        return shebang(python.encode(), body=body.removeprefix(b"\n")) + body


def parse_entry_point(text: str, package: str) -> EntryPoint:
    """From `name = module:function [extras]`."""
    match = _ENTRY_POINT.fullmatch(text)
    if not match or match[1] in (".", ".."):
        raise EnvlockError(f"{package} has an invalid entry point: {text!r}")
    return EntryPoint(name=match[1], module=match[2], function=match[3])
