"""requirements.txt."""

import re

from envlock.base.errors import EnvlockError
from envlock.interop.exporters import Export, Exported
from envlock.interop.exporters.pip_lines import pip_lines
from envlock.interop.pip_syntax import logical_lines
from envlock.project.requirements.pypi_parsing import requirement

_COMMENT_OR_OPTION = re.compile(r"(?:^|\s)#|\s--[a-z]")
_OPTION_PATH_OR_URL = re.compile(r"--?[a-z]|\.{0,2}/\w|\.\.?$|[\w+]+://")


def recognises(start: str) -> bool:
    """The format has no mark, so each line has to be an option, a path, an address or a requirement."""
    for _, raw in logical_lines(start):
        line = _COMMENT_OR_OPTION.split(raw)[0].strip()
        if not line or _OPTION_PATH_OR_URL.match(line):
            continue
        try:
            requirement(line)
        except EnvlockError:
            return False
    return True


def write(export: Export) -> Exported:
    pip = pip_lines(export)
    heading = f"# For {export.pins.request.subdir}. Install it with: pip install --no-deps -r FILE"
    lines = [heading, *pip.options]
    left_out = [file.name for file in export.pins.conda]
    for file, line in pip.requirements.items():
        if file.sha256:
            lines.append(f"{line} --hash=sha256:{file.sha256}")
        else:  # pip takes hashes for all lines or for none.
            left_out.append(file.name)
    return Exported("\n".join(lines) + "\n", left_out)
