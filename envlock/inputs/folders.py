"""Questions about a whole folder of the user's."""

from envlock.inputs.files import entry
from envlock.inputs.record import derived, fingerprint
from envlock.inputs.selection import all_files, project_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

Paths = tuple[str, ...]
# What a build backend opened, listed and looked for, and whether it started a program that cannot be followed.
# It is a plain tuple because records hold it, and marshal takes no other.
Trace = tuple[Paths, Paths, Paths, bool]

_PYTHON = (".py", ".pyi")


def _names(folder: str, root: str) -> dict[str, str]:
    """With no `root`, nothing is left out."""
    return project_files(folder, root) if root else all_files(folder)


@derived
def entries(folder: str, root: str) -> list[tuple[str, str, bytes]]:
    """Each file's path, kind and content, in order."""
    found = [(name, *entry(f"{folder}/{name}")) for name in sorted(_names(folder, root))]
    return [(name, kind, content) for name, kind, content in found if kind in ("file", "program", "link", "key")]


@derived
def single_entry(path: str) -> list[tuple[str, str, bytes]]:
    """The same for a source that is one file."""
    kind, content = entry(path, follow=True)
    if kind not in ("file", "program", "key"):
        return []
    return [(path.rpartition("/")[2], kind, content)]


@derived
def has_file_ending(folder: str, root: str, endings: "Paths") -> bool:
    return any(name.endswith(endings) for name in _names(folder, root))


@derived
def traced_content(folder: str, root: str, trace: "Trace") -> bytes:
    return content_seen(trace, project_files(folder, root), lambda name: entry(f"{folder}/{name}"))


def files_read(trace: "Trace", files: dict[str, str]) -> list[str]:
    """Those of a project's files whose content a traced run can depend on. Any path can lead through a link."""
    opened_paths, _, _, started = trace
    opened = set(opened_paths)
    return sorted(
        name
        for name, kind in files.items()
        if name in opened or kind == "link" or (started and not name.endswith(_PYTHON))
    )


def content_seen(trace: "Trace", files: dict[str, str], entry_of: "Callable[[str], tuple[str, bytes]]") -> bytes:
    """A digest of all that a traced run could have learnt of a project."""
    opened, listed, looked_for, _ = trace
    children = _names_in_each_folder(files)
    return fingerprint(
        [
            [(name, entry_of(name)) for name in files_read(trace, files)],
            [(folder, sorted(children.get(folder, ()))) for folder in listed],
            [(path, path in files, path in children) for path in (*opened, *looked_for)],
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
