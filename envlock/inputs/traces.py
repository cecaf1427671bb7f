"""What a project's build read of its view, and what those paths hold now."""

from envlock.inputs.files import entry, exists, link_target
from envlock.inputs.history import history_digest
from envlock.inputs.record import derived, fingerprint
from envlock.inputs.view import View, every_file, is_own, own_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    EntryOf = Callable[[str], tuple[str, bytes]]

Paths = tuple[str, ...]
# What a backend's Pythons opened, listed and looked for; how far its other programs may have read; and whether
# anything read git's history. It is a plain tuple because records hold it, and marshal takes no other.
Trace = tuple[Paths, Paths, Paths, str, bool]

# How far. For an editable, what such a program reads of Python files does not count.
NOWHERE, OWN_FOLDER, WHOLE_VIEW, EVERY_BYTE = "", "own folder", "whole view", "every byte"
READ_NOTHING: Trace = (), (), (), NOWHERE, False
READ_EVERYTHING: Trace = (), (), (), EVERY_BYTE, True

_PYTHON = (".py", ".pyi")


@derived
def entries(view: "View", whole: bool) -> list[tuple[str, str, bytes]]:
    """Each file's path, kind and content, in order. Without `whole`, those in the project's folder."""
    names = every_file(view) if whole else own_files(view)
    found = [(name, *entry(f"{view[0]}/{name}")) for name in sorted(names)]
    return [(name, kind, content) for name, kind, content in found if kind in ("file", "program", "link", "key")]


@derived
def traced_content(view: "View", trace: "Trace") -> bytes:
    top = view[0]
    files = every_file(view) if _needs_outer_files(view, trace) else own_files(view)
    history = history_digest(top) if trace[4] else b""
    return content_seen(trace, view[1], files, lambda name: entry(f"{top}/{name}"), history)


def _needs_outer_files(view: "View", trace: "Trace") -> bool:
    """Listing a whole repository is slow, and most projects only look in vain for a file or two above them."""
    top, inner, _, _ = view
    opened, listed, looked_for, reach, _ = trace
    if reach in (WHOLE_VIEW, EVERY_BYTE) or any(not is_own(inner, path) for path in listed):
        return True
    outer = [path for path in (*opened, *looked_for) if not is_own(inner, path) and not is_own(path, inner)]
    return any(exists(f"{top}/{path}") or link_target(f"{top}/{path}") for path in outer)


def files_read(trace: "Trace", inner: str, files: dict[str, str]) -> list[str]:
    """Those whose content a traced run can depend on. Any path can lead through a link."""
    opened_paths, _, looked_for, reach, _ = trace
    opened, touched = set(opened_paths), set(looked_for)
    read = []
    for name, kind in files.items():
        is_near = is_own(inner, name) or reach == WHOLE_VIEW
        by_program = reach != NOWHERE and is_near and not name.endswith(_PYTHON)
        as_link = kind == "link" and (is_near or name in touched)
        if reach == EVERY_BYTE or name in opened or by_program or as_link:
            read.append(name)
    return sorted(read)


def content_seen(trace: "Trace", inner: str, files: dict[str, str], entry_of: "EntryOf", history: bytes) -> bytes:
    """A digest of all that a traced run could have learnt of a project."""
    opened, listed, looked_for, _, _ = trace
    children = _names_in_each_folder(files)
    return fingerprint(
        [
            [(name, entry_of(name)) for name in files_read(trace, inner, files)],
            [(folder, sorted(children.get(folder, ()))) for folder in listed],
            [(path, path in files, path in children) for path in (*opened, *looked_for)],
            history,
        ]
    )


def _names_in_each_folder(files: dict[str, str]) -> dict[str, set[str]]:
    children: dict[str, set[str]] = {}
    for path in files:
        while path:
            parent, _, name = path.rpartition("/")
            if parent in children:  # Then so are all the folders above it.
                children[parent].add(name)
                break
            children[parent] = {name}
            path = parent
    return children
