"""pip's requirements that are a path or an address, where PEP 508 wants `NAME @` first."""

import os
import re
from pathlib import Path
from urllib.parse import parse_qs, unquote

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.base.schema import parse_toml
from envlock.project.builds.projects import OWN_PROJECT
from envlock.project.requirements.pypi import path_text

_NAMED = re.compile(r"(?P<name>[\w.-]+)\s*(?P<extras>\[[^\]]*\])?\s*@\s*(?P<rest>.+)")
_BEFORE_MARKER = re.compile(r"(\s;|;\s|$)")
_EXTRAS_AT_END = re.compile(r"(.*?)(\[[^\]]*\])?", re.DOTALL)
_PATH_OR_SCHEME = re.compile(r"[.~/]|[\w+]+:|[\w.-]+/")
_ARCHIVE = re.compile(r"\.(whl|zip|tgz|tar(\.\w+)?)$")
_NAME_IN_SETUP = re.compile(r"""(?m)^name\s*=\s*([\w.-]+)\s*$|\bname\s*=\s*['"]([\w.-]+)['"]""")


def from_root(path: str, folder: Path, root: Path) -> str:
    """A path that a file in `folder` names, as one from the manifest's folder."""
    path = inputs.expand_user(inputs.expand_variables(path))
    if not os.path.isabs(path):
        path = os.path.relpath(folder / path, root)
    return path if path.startswith((".", "/")) else f"./{path}"


def as_pep_508(line: str, folder: Path, root: Path, editable: bool) -> str:
    """A line of a file in `folder`. One that names no location stays as it is."""
    named = _NAMED.fullmatch(line)
    location, marker = _split_marker(named["rest"] if named else line)
    if not (named or editable or _PATH_OR_SCHEME.match(location) or _ARCHIVE.search(location)):
        return line
    location, extras = _split_extras(location)
    location, _, fragment = location.partition("#")
    if re.match(r"(hg|svn|bzr)\+", location):
        raise EnvlockError(f"{location} cannot be carried over", "git is the only version control that envlock reads")
    options = {key: values[0] for key, values in parse_qs(fragment).items()}
    name = options.pop("egg", "")
    if named:
        name = named["name"]
        extras = named["extras"] or extras

    if "://" in location and not location.startswith("file:"):
        name = name or _name_at_end(location)
        if options:
            location += "#" + "&".join(f"{key}={value}" for key, value in options.items())
    else:
        path = _existing_path(location, folder, root)
        name = name or _name_in(root / path) or _name_at_end(location)
        location = path_text(path)
        if editable:
            location += "#editable"

    text = f"{name}{extras} @ {location}"
    return f"{text} ; {marker}" if marker else text


def _split_marker(text: str) -> tuple[str, str]:
    location, _, marker = _BEFORE_MARKER.split(text, maxsplit=1)
    return location.strip(), marker.strip()


def _split_extras(text: str) -> tuple[str, str]:
    found = _EXTRAS_AT_END.fullmatch(text)
    assert found is not None
    return found[1], found[2] or ""


def _existing_path(location: str, folder: Path, root: Path) -> str:
    path = from_root(unquote(re.sub("^file:(//)?", "", location)), folder, root)
    if not (root / path).exists():
        hint = "correct it; `pip list --format=freeze` writes versions where `pip freeze` writes build folders"
        raise EnvlockError(f"there is nothing at {path}", hint)
    return path


def _name_at_end(location: str) -> str:
    """That of the archive or the repository."""
    last = unquote(location.rstrip("/").rpartition("/")[2])
    return re.split(r"-\d|\.git\b|@", last)[0]


def _name_in(folder: Path) -> str:
    """That of the project in a folder, or "" if this is a file."""
    if not folder.is_dir():
        return ""
    pyproject = folder / "pyproject.toml"
    if pyproject.is_file():
        project = parse_toml(read_text(pyproject), str(pyproject)).get("project")
        if isinstance(project, dict) and "name" in project:
            return str(project["name"])
    texts = [read_text(path) for path in (folder / "setup.cfg", folder / "setup.py") if path.is_file()]
    if found := _NAME_IN_SETUP.search("\n".join(texts)):
        return found[1] or found[2]
    return OWN_PROJECT
