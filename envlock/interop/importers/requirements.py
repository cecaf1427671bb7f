"""requirements.txt, and the pip section of an environment.yml."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.interop.imported import EVERYWHERE, Imported, Scope, left_out
from envlock.interop.importers import ForeignFile
from envlock.interop.importers.pip_locations import as_pep_508, from_root
from envlock.interop.pip_syntax import logical_lines
from envlock.project.manifest.validation import located
from envlock.project.requirements.pypi import project_name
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


def read(file: ForeignFile) -> Imported:
    imported = Imported()
    reader = RequirementsReader(imported, file.root, EVERYWHERE)
    with reader.inside(file.path):
        reader.read_lines(logical_lines(file.text), file.path)
    return imported


class RequirementsReader:
    """Adds lines to `imported`, and follows the files that they include."""

    def __init__(self, imported: Imported, root: Path, scope: Scope) -> None:
        self._imported = imported
        self._root = root
        self._scope = scope
        self._open_files: list[Path] = []
        self._files_read = 0

    @contextmanager
    def inside(self, path: Path) -> Iterator[None]:
        """For as long as a file is being read, in which time it cannot be included again."""
        self._files_read += 1
        if path.resolve() in self._open_files or self._files_read > MAX_INCLUDES:
            raise EnvlockError(f"{path} includes itself, or is past the limit of {MAX_INCLUDES} files")
        if not path.is_file():
            raise EnvlockError(f"there is no file {path}")
        self._open_files.append(path.resolve())
        yield
        self._open_files.pop()

    def read_lines(self, lines: Iterable[tuple[int, str]], path: Path, constraints: bool = False) -> None:
        for number, raw in lines:
            line = re.sub(r"(^|\s)#.*", "", raw).strip()
            if not line:
                continue
            where = f"{path}:{number}"
            with located(where):
                # Before other options, since its path can be followed by a marker, which is no shell syntax.
                if editable := re.fullmatch(r"(?:-e\s*|--editable[=\s]\s*)(.+)", line):
                    self._add_requirement(editable[1].strip("'\""), path.parent, editable=True)
                elif line.startswith("-"):
                    for name, value in _options_in(line):
                        self._apply_option(name, value, path.parent, where)
                else:
                    self._add_requirement(line, path.parent, constraints)

    def _apply_option(self, name: str, value: str, folder: Path, where: str) -> None:
        options = self._imported.pypi_options
        match name:
            case "--requirement" | "--constraint":
                path = folder / inputs.expand_variables(value.removeprefix("file:"))
                with self.inside(path):
                    self.read_lines(logical_lines(read_text(path)), path, constraints=name == "--constraint")
            case "--index-url":
                options["index-url"] = self._location(value, folder)
            case "--extra-index-url":
                options.setdefault("extra-index-urls", []).append(self._location(value, folder))
            case "--find-links":
                key = "url" if "://" in value else "path"
                options.setdefault("find-links", []).append({key: self._location(value, folder)})
            case "--no-binary":
                _add_projects(options, "no-binary", value)
            case "--only-binary":
                _add_projects(options, "no-build", value)
            case "--pre":
                options["prerelease-mode"] = "allow"
            case "--no-index" | "--no-build-isolation":
                options[name.removeprefix("--")] = True
            case "--require-hashes":
                pass  # A lock always has them.
            case _:
                left_out(where, name, "envlock has no such setting")

    def _location(self, value: str, folder: Path) -> str:
        if "://" in value or value.startswith("$"):
            return value
        return from_root(value, folder, self._root)

    def _add_requirement(self, line: str, folder: Path, constraint: bool = False, editable: bool = False) -> None:
        line, *options = re.split(r"\s+(?=--[a-z])", line)
        hashes = {_hash_in(option) for option in options}
        if re.match(r"[\w.-]+\s*=\s*\d", line):
            raise EnvlockError(f"{line} has one = sign", "pip needs ==; conda packages belong in an environment.yml")
        text = as_pep_508(line, folder, self._root, editable)
        requirement(text)  # Refuses what is none.
        if hashes:
            self._imported.hashes.setdefault(project_name(text), set()).update(hashes)
        if constraint:
            listed = self._imported.pypi_options.setdefault("constraints", [])
        else:
            listed = self._imported.pypi[self._scope]
        if text not in listed:
            listed.append(text)


def _options_in(line: str) -> Iterator[tuple[str, str]]:
    """Each one's long name, and its value or ""."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise EnvlockError(f"{line!r}: {error}") from None
    while words:
        word = words.pop(0)
        if word.startswith("--"):
            name, _, value = word.partition("=")
        else:
            name, value = word[:2], word[2:]
        name = _SHORT.get(name, name)
        if name in _NO_VALUE:
            yield name, ""
        elif name in _WITH_VALUE and (value or words):
            yield name, value or words.pop(0)
        else:
            raise EnvlockError(f"{word} is not an option that envlock knows, or lacks its value", "take it out")


def _add_projects(options: dict[str, Any], key: str, value: str) -> None:
    """To an option that is either a list of projects, or true for all of them."""
    known = options.get(key, [])
    if value == ":all:" or known is True:
        options[key] = True
    elif value == ":none:":
        options[key] = []
    else:
        options[key] = [*known, *value.split(",")]


def _hash_in(option: str) -> str:
    found = re.fullmatch(r"--hash[=\s]\s*sha256:([0-9a-fA-F]{64})", option)
    if not found:
        raise EnvlockError(f"{option} cannot be carried over", "only --hash=sha256:... can follow a requirement")
    return found[1].lower()
