"""requirements.txt, and the pip section of an environment.yml."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import parse_qs, unquote

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.base.schema import parse_toml
from envlock.interop.imported import Imported, Scope, left_out
from envlock.project.builds.environments import OWN_PROJECT
from envlock.project.manifest.validation import located
from envlock.project.requirements.pypi import path_text, project_name
from envlock.project.requirements.pypi_parsing import requirement

MAX_INCLUDES = 100
_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url", "-f": "--find-links"}
_NO_VALUE = (
    "--pre",
    "--no-index",
    "--require-hashes",
    "--prefer-binary",
    "--no-deps",
    "--no-build-isolation",
    "--upgrade",
    "-U",
)
_WITH_VALUE = (*_SHORT.values(), "--extra-index-url", "--no-binary", "--only-binary", "--trusted-host", "--use-feature")
_ARCHIVE = r"\.(whl|zip|tgz|tar(\.\w+)?)"


class RequirementsReader:
    def __init__(self, imported: Imported, root: Path, scope: Scope = ("", "")) -> None:
        self._imported, self._root, self._scope = imported, root, scope
        self._open: list[Path] = []
        self._count = 0

    def read_file(self, path: Path, constraints: bool = False) -> None:
        self._count += 1
        if path.resolve() in self._open or self._count > MAX_INCLUDES:
            raise EnvlockError(f"{path} includes itself, or is past the limit of {MAX_INCLUDES} files")
        if not path.is_file():
            raise EnvlockError(f"there is no file {path}")
        self._open.append(path.resolve())
        self.read_lines(_joined(read_text(path)), path, constraints)
        self._open.pop()

    def read_lines(self, lines: Iterable[tuple[int, str]], path: Path, constraints: bool = False) -> None:
        for number, raw in lines:
            if line := re.sub(r"(^|\s)#.*", "", raw).strip():
                with located(f"{path}:{number}"):
                    if line.startswith("-"):
                        self._options(line, path, f"{path}:{number}")
                    else:
                        self._requirement(line, path.parent, constraints)

    def _options(self, line: str, path: Path, where: str) -> None:
        # An editable's path can be followed by a marker, which is no shell syntax.
        if editable := re.fullmatch(r"(?:-e\s*|--editable[=\s]\s*)(.+)", line):
            self._requirement(editable[1].strip("'\""), path.parent, editable=True)
            return
        try:
            words = shlex.split(line)
        except ValueError as error:
            raise EnvlockError(f"{line!r}: {error}") from None
        while words:
            word = words.pop(0)
            name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
            name = _SHORT.get(name, name)
            if name not in _NO_VALUE and (name not in _WITH_VALUE or not (value or words)):
                raise EnvlockError(f"{word} is not an option that envlock knows, or lacks its value", "take it out")
            self._option(name, value or (words.pop(0) if name in _WITH_VALUE else ""), path, where)

    def _option(self, name: str, value: str, path: Path, where: str) -> None:
        options = self._imported.pypi_options
        location = value if "://" in value or value.startswith("$") else self._local(value, path.parent)
        if name in ("--requirement", "--constraint"):
            self.read_file(path.parent / inputs.expand_variables(value.removeprefix("file:")), name == "--constraint")
        elif name == "--index-url":
            options["index-url"] = location
        elif name in ("--extra-index-url", "--find-links"):
            entry = location if name == "--extra-index-url" else {"url" if "://" in value else "path": location}
            options.setdefault(name[2:] + "s" * name.endswith("url"), []).append(entry)
        elif name in ("--no-binary", "--only-binary"):
            key = "no-build" if name == "--only-binary" else "no-binary"
            known = options.get(key, [])
            options[key] = (
                value == ":all:" or known is True or ([] if value == ":none:" else [*known, *value.split(",")])
            )
        elif name == "--pre":
            options["prerelease-mode"] = "allow"
        elif name in ("--no-index", "--no-build-isolation"):
            options[name[2:]] = True
        elif name != "--require-hashes":  # A lock always has them.
            left_out(where, name, "envlock has no such setting")

    def _local(self, path: str, folder: Path) -> str:
        path = inputs.expand_user(inputs.expand_variables(path))
        relative = path if os.path.isabs(path) else os.path.relpath(folder / path, self._root)
        return relative if relative.startswith((".", "/")) else f"./{relative}"

    def _requirement(self, line: str, folder: Path, constraint: bool = False, editable: bool = False) -> None:
        line, *options = re.split(r"\s+(?=--[a-z])", line)
        hashes = set()
        for option in options:
            if not (given := re.fullmatch(r"--hash[=\s]\s*sha256:([0-9a-fA-F]{64})", option)):
                raise EnvlockError(
                    f"{option} cannot be carried over", "only --hash=sha256:... can follow a requirement"
                )
            hashes.add(given[1].lower())
        if re.match(r"[\w.-]+\s*=\s*\d", line):
            raise EnvlockError(f"{line} has one = sign", "pip needs ==; conda packages belong in an environment.yml")
        text = self._with_name(line, folder, editable)
        requirement(text)
        if hashes:
            self._imported.hashes.setdefault(project_name(text), set()).update(hashes)
        target = (
            self._imported.pypi_options.setdefault("constraints", [])
            if constraint
            else self._imported.pypi[self._scope]
        )
        target += [text] * (text not in target)

    def _with_name(self, line: str, folder: Path, editable: bool) -> str:
        """pip also takes a bare path or address, where PEP 508 wants `NAME @` first."""
        named = re.fullmatch(r"([\w.-]+)\s*(\[[^\]]*\])?\s*@\s*(.+)", line)
        place, _, marker = (part.strip() for part in re.split(r"(\s;|;\s|$)", named[3] if named else line, maxsplit=1))
        if not (named or editable or re.match(r"[.~/]|[\w+]+:|[\w.-]+/", place) or re.search(f"{_ARCHIVE}$", place)):
            return line
        place, extras = re.fullmatch(r"(.*?)(\[[^\]]*\])?", place, re.DOTALL).groups("")  # type: ignore[union-attr]
        place, _, fragment = place.partition("#")
        options = parse_qs(fragment)
        name = named[1] if named else options.pop("egg", [""])[0]
        if re.match(r"(hg|svn|bzr)\+", place):
            raise EnvlockError(f"{place} cannot be carried over", "git is the only version control that envlock reads")
        last = unquote(place.rstrip("/").rpartition("/")[2])
        if "://" not in place or place.startswith("file:"):
            local = self._local(unquote(re.sub("^file:(//)?", "", place)), folder)
            if not (self._root / local).exists():
                hint = "correct it; `pip list --format=freeze` writes versions where `pip freeze` writes build folders"
                raise EnvlockError(f"there is nothing at {local}", hint)
            name = name or (_name_in(self._root / local) if (self._root / local).is_dir() else "")
            place = path_text(local) + "#editable" * editable
        elif kept := "&".join(f"{key}={values[0]}" for key, values in options.items() if key != "egg"):
            place += f"#{kept}"
        name = name or re.split(r"-\d|\.git\b|@", last)[0]
        return f"{name}{(named and named[2]) or extras} @ {place}" + f" ; {marker}" * bool(marker)


def is_requirements(text: str) -> bool:
    """Whether each line is an option, a path, an address or a requirement."""
    for _, raw in _joined(text):
        line = re.split(r"(?:^|\s)#|\s--[a-z]", raw)[0].strip()
        if line and not re.match(r"--?[a-z]|\.{0,2}/\w|\.\.?$|[\w+]+://", line):
            try:
                requirement(line)
            except EnvlockError:
                return False
    return True


def _name_in(folder: Path) -> str:
    if (path := folder / "pyproject.toml").is_file():
        project = parse_toml(read_text(path), str(path)).get("project")
        if isinstance(project, dict) and "name" in project:
            return str(project["name"])
    texts = (read_text(folder / name) for name in ("setup.cfg", "setup.py") if (folder / name).is_file())
    found = re.search(r"""(?m)^name\s*=\s*([\w.-]+)\s*$|\bname\s*=\s*['"]([\w.-]+)['"]""", "\n".join(texts))
    return found[1] or found[2] if found else OWN_PROJECT


def _joined(text: str) -> Iterator[tuple[int, str]]:
    """Lines with their numbers, those that end in a backslash joined to the next."""
    start, parts = 0, []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        start = start or number
        parts.append(line.rstrip().removesuffix("\\"))
        if not line.rstrip().endswith("\\") or line.lstrip().startswith("#"):
            yield start, "".join(parts)
            start, parts = 0, []
