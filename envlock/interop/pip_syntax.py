"""How pip divides a requirements file into lines."""

from collections.abc import Iterator


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines with their numbers, those that end in a backslash joined to the next."""
    start = 1
    parts = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        parts.append(line.rstrip().removesuffix("\\"))
        is_comment = line.lstrip().startswith("#")
        if line.rstrip().endswith("\\") and not is_comment:
            continue
        yield start, "".join(parts)
        start = number + 1
        parts = []
