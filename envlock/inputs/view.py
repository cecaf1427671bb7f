"""What a Python project's build sees: the files of its whole repository, as the project's `files` change them."""

import os

from envlock.inputs.files import listing, real_path
from envlock.inputs.git import repository_of
from envlock.inputs.globs import files_matching
from envlock.inputs.record import derived
from envlock.inputs.selection import STATE, is_ignored_whole, is_product_link, project_files
from envlock.inputs.variables import expand_user

# The top folder, the project's folder from there or "", the manifest's folder, and the patterns of `files`.
# It is a plain tuple because records hold it.
View = tuple[str, str, str, tuple[str, ...]]

_MOST_FOLDERS = 1000  # An ignored folder can hold a data set.
_BY_PRODUCTS = (".pyc", ".pyo", ".so", ".pyd", ".dylib", ".o", ".c", ".cpp", ".html", ".swp", "~", ".DS_Store")


@derived
def top_of(folder: str, root: str) -> tuple[str, bool]:
    """With whether it is a repository. One that holds the whole home is not the project's, unless it is the project."""
    repository = repository_of(folder)
    if repository and not is_ignored_whole(repository, folder):
        holds_home = f"{real_path(expand_user('~'))}/".startswith(f"{repository.top.rstrip('/')}/")
        if not holds_home or repository.top in (folder, root):
            return repository.top, True
    is_below_root = folder.startswith(f"{root}/")
    if is_below_root and not repository:
        return root, False
    return folder, False


def is_own(inner: str, name: str) -> bool:
    """Whether a path from the top is the project's folder, or in it."""
    return not inner or f"{name}/".startswith(f"{inner}/")


def own_files(view: View) -> dict[str, str]:
    """The kind of each file in the project's folder, by its path from the top."""
    top, inner, root, _ = view
    found = project_files(os.path.join(top, inner).rstrip("/"), root)
    selected = _with_patterns(view, {os.path.join(inner, name): kind for name, kind in found.items()})
    return {name: kind for name, kind in selected.items() if is_own(inner, name)}


def every_file(view: View) -> dict[str, str]:
    top, inner, root, _ = view
    if not inner:
        return own_files(view)
    selected = _with_patterns(view, project_files(top, root))
    return {name: kind for name, kind in selected.items() if not is_own(inner, name)} | own_files(view)


def from_top(inner: str, pattern: str) -> str:
    """A pattern starts from the project's folder, or with a slash from the top."""
    bare = pattern.removeprefix("!")
    start = "" if bare.startswith("/") else inner
    return os.path.normpath(os.path.join(start, bare.lstrip("/")))


def _with_patterns(view: View, selected: dict[str, str]) -> dict[str, str]:
    """A pattern that names a folder brings back the files that git selects there, or all if it selects none."""
    top, inner, _, patterns = view
    files = dict(selected)
    for pattern in patterns:
        path = from_top(inner, pattern)
        below = {name: kind for name, kind in selected.items() if path == "." or is_own(path, name)}
        if pattern.startswith("!"):
            for name in below or _matching(top, path):
                files.pop(name, None)
        else:
            files |= below or _matching(top, path)
    return files


def _matching(top: str, pattern: str) -> dict[str, str]:
    """Nothing is taken through a link to a folder, which could lead anywhere."""
    found = {}
    for path in files_matching(top, pattern):
        folder, name = os.path.split(path)
        is_inside = path.startswith(f"{top}/") and real_path(folder) == folder
        if is_inside and STATE.isdisjoint(path[len(top) :].split("/")) and not is_product_link(path):
            found[path[len(top) + 1 :]] = "link" if real_path(path) != f"{folder}/{name}" else "file"
    return found


@derived
def patterns_in_vain(view: View) -> list[str]:
    """Those that should add files, and match none."""
    top, inner, _, patterns = view
    return [each for each in patterns if not each.startswith("!") and not files_matching(top, from_top(inner, each))]


@derived
def ignored_in_packages(view: View) -> list[str]:
    """What lies in the project's packages that builds do not see, less what tools leave there. From the top."""
    top, inner, _, patterns = view
    files = own_files(view)
    if any(pattern.startswith("!") for pattern in patterns):
        files |= own_files((top, inner, view[2], ()))  # What the user took out needs no mention.
    packages = {os.path.dirname(name) for name in files if name.endswith("/__init__.py")}
    waiting = sorted(package for package in packages if os.path.dirname(package) not in packages)
    folders = {os.path.dirname(name) for name in files}
    left_out = []
    for folder in waiting:  # It grows as it is walked.
        for name, kind in listing(f"{top}/{folder}").items():
            path = f"{folder}/{name}"
            if name in STATE or name.startswith(".") or name.endswith(".egg-info"):
                continue
            if kind == "folder":
                if path in folders or len(waiting) < _MOST_FOLDERS:
                    waiting.append(path)
            elif path not in files and not name.endswith(_BY_PRODUCTS) and not is_product_link(f"{top}/{path}"):
                left_out.append(path)
    return sorted(left_out)
