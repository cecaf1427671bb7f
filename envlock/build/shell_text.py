"""Users' values as words of a shell."""

import re
import shlex

_VARIABLE = re.compile(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})", re.ASCII)


def with_variables(value: str) -> str:
    """One word, in which only `$NAME` and `${NAME}` are filled in. A name that is not set stays, as $ORIGIN must."""
    words = []
    for part in _VARIABLE.split(value):
        if _VARIABLE.fullmatch(part):
            words.append(f"${{{part.strip('${}')}-{shlex.quote(part)}}}")
        elif part:
            words.append(shlex.quote(part))
    return "".join(words) or "''"
