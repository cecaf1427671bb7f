"""Questions about a whole folder of the user's."""

from envlock.inputs.files import entry
from envlock.inputs.record import derived
from envlock.inputs.selection import all_files, project_files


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
def endings_among(folder: str, root: str, endings: tuple[str, ...]) -> list[str]:
    """Those that some file's path has."""
    names = [name for name in _names(folder, root) if name.endswith(endings)]
    return [ending for ending in endings if any(name.endswith(ending) for name in names)]


@derived
def files_named(folder: str, root: str, name: str) -> list[str]:
    """The nearest to the top first."""
    found = [path for path in _names(folder, root) if path.rpartition("/")[2] == name]
    return sorted(found, key=lambda path: (path.count("/"), path))
