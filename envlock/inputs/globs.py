"""The files that a task's patterns match."""

import os

from envlock.inputs.files import entry, kind, listing, real_path
from envlock.inputs.record import derived
from envlock.inputs.selection import STATE

MAX_ALTERNATIVES = 1000


@derived
def matches(root: str, patterns: tuple[str, ...]) -> list[tuple[str, str, bytes]]:
    """Each file's path, kind and digest. A folder stands for all that is in it, and `!` takes files out."""
    paths: set[str] = set()
    for pattern in patterns:
        if pattern.startswith("!"):
            paths -= files_matching(root, pattern.removeprefix("!"))
        else:
            paths |= files_matching(root, pattern)
    return [(path, *entry(path, follow=True)) for path in sorted(paths)]


def files_matching(root: str, pattern: str) -> set[str]:
    found: set[str] = set()
    for plain in alternatives(pattern):
        start = "" if plain.startswith("/") else root
        parts = [part for part in plain.split("/") if part not in ("", ".")]
        _collect(start, [*parts, "**"], found, ())
    return found


def alternatives(pattern: str) -> list[str]:
    if "{" not in pattern:
        return [pattern]
    import bracex  # Like fnmatch below, it brings in `re`, which the fast path does without.

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise ValueError(f"the braces of {pattern} stand for more than {MAX_ALTERNATIVES:,} patterns") from None


def _collect(path: str, parts: list[str], found: set[str], above: tuple[str, ...]) -> None:
    """Add to `found` the files under `path` that match the `parts` of a pattern, whose last is `**`.

    `above` are the real paths that links have led to on the way here, so that a loop is entered once.
    """
    from fnmatch import fnmatchcase

    has_wildcard = set(parts[0]) & set("*?[")
    if not has_wildcard:
        _collect(f"{path}/{parts[0]}", parts[1:], found, above)
        return
    what = kind(path or "/")
    if what == "file" and set(parts) == {"**"}:
        found.add(os.path.normpath(path))
    if what != "folder":
        return
    is_deep = parts[0] == "**"
    if is_deep and parts[1:]:
        _collect(path, parts[1:], found, above)
    rest = parts if is_deep else parts[1:]
    for name, child in listing(path or "/").items():
        inner = f"{path}/{name}"
        if name in STATE or not (is_deep or fnmatchcase(name, parts[0])):
            continue
        if child == "file":
            if set(rest) == {"**"}:
                found.add(os.path.normpath(inner))
        elif child == "link":
            target = real_path(inner)
            if target not in above:
                _collect(inner, rest, found, (*above, target))
        else:
            _collect(inner, rest, found, above)
