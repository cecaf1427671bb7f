"""Which conda package supplies a PyPI project, by the package's own files."""

import re
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import zstandard

from envlock.context import Context
from envlock.fetch.trees import ensure_trees
from envlock.index.pypi_metadata import read_metadata
from envlock.index.remote_zip import NoRanges, open_remote
from envlock.install import conda_tree
from envlock.install.conda_info import MAX_METADATA_BYTES
from envlock.lockfile.model import CondaFile
from envlock.project.manifest.pyproject import with_marker
from envlock.project.requirements.pypi import project_name
from envlock.resolve.pypi.renames import ALSO, PATTERNS, RENAMES
from envlock.store import records
from envlock.store.memos import remembered

_INFO = re.compile(r"site-packages/(?:[^/]+\.egg/EGG-INFO|[^/]+\.(?:dist|egg)-info)(?=[/\"\n])", re.IGNORECASE)
_UNREADABLE = (NoRanges, zipfile.BadZipFile, tarfile.TarError, zstandard.ZstdError)


class Holdings(msgspec.Struct):
    projects: list[str]
    has_modules: bool


class Suppliers:
    def __init__(self, context: Context, root: Path, renames: dict[str, str], conda_names: Collection[str]) -> None:
        self._context = context
        self._root = root
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        self._declared: dict[str, list[str]] = defaultdict(list)
        self._known: dict[CondaFile, Holdings] = {}
        self._renames = renames
        self.candidates = cache(self._candidates)  # The search asks at every step.
        for name in sorted(conda_names):
            self._by_spelling[project_name(name)].append(name)
            if renamed := renames.get(name, RENAMES.get(name)):
                self._declared[renamed].append(name)
            for project in ALSO.get(name, ()):
                self._declared[project].append(name)

    def _candidates(self, project: str) -> list[str]:
        """Conda names that might supply the project, the likeliest first."""
        spellings = [project, *(pattern.format(project) for pattern in PATTERNS)]
        guessed = [name for spelling in spellings for name in self._by_spelling.get(spelling, ())]
        return list(dict.fromkeys([*self._declared.get(project, ()), *guessed]))

    def supplies(self, file: CondaFile, project: str) -> bool:
        if file.name in self._renames:
            return self._renames[file.name] == project
        if not file.is_python_library:
            return False
        if project in ALSO.get(file.name, ()):
            return True
        holdings = self._holdings(file)
        if holdings.projects:
            return project in holdings.projects
        # With no dist-info to go by, the name decides.
        return holdings.has_modules and project in (project_name(file.name), RENAMES.get(file.name))

    def _holdings(self, file: CondaFile) -> Holdings:
        if file not in self._known:
            self._known[file] = remembered(self._context.store, Holdings, self._read_holdings, file)
        return self._known[file]

    def _read_holdings(self, file: CondaFile) -> Holdings:
        paths = self._path_list(file)
        folders = (found.split("/")[1] for found in _INFO.findall(paths))
        names = {project_name(folder.partition("-")[0].removesuffix(".egg")) for folder in folders}
        return Holdings(sorted(names), "site-packages/" in paths)

    def _path_list(self, file: CondaFile) -> str:
        """A .conda file's list of paths can be had without its payload."""
        wanted = conda_tree.wanted(self._context, file, self._root)
        if file.filename.endswith(".conda") and not self._context.store.path(wanted.name).exists():
            with suppress(*_UNREADABLE), open_remote(self._context.client, wanted.artifact.urls[0]) as archive:
                paths = _paths_json(archive)
                if paths is not None:
                    return paths
        return "".join(f"{entry.path}\n" for entry in records.read_listing(self._tree(file)))

    def _tree(self, file: CondaFile) -> Path:
        wanted = conda_tree.wanted(self._context, file, self._root)
        ensure_trees(self._context, [wanted])
        return self._context.store.path(wanted.name)

    def extra_requirements(self, file: CondaFile, project: str) -> tuple[str, ...]:
        """What the project's extras need. Conda has already met its other requirements."""
        tree = self._tree(file)
        for entry in records.read_listing(tree):
            folder, _, name = entry.path.rpartition("/")
            parent, _, info = folder.rpartition("/")
            if not parent.endswith("site-packages") or project_name(info.partition("-")[0]) != project:
                continue
            if name == "METADATA":
                requires = read_metadata(tree / "files" / entry.path).requires
                return tuple(text for text in requires if "extra" in text.partition(";")[2])
            if name == "requires.txt":
                text = (tree / "files" / entry.path).read_text("utf-8", "replace")
                return tuple(_egg_extras(text.splitlines()))
        return ()


def _paths_json(archive: zipfile.ZipFile) -> str | None:
    info = next((name for name in archive.namelist() if name.startswith("info-")), None)
    if info is None:
        return None
    unpacked = zstandard.ZstdDecompressor().stream_reader(archive.open(info))
    with tarfile.open(fileobj=unpacked, mode="r|") as members:
        for member in members:
            if member.name != "info/paths.json":
                continue
            if stream := members.extractfile(member):
                return stream.read(MAX_METADATA_BYTES).decode(errors="replace")
    return None


def _egg_extras(lines: Iterable[str]) -> Iterable[str]:
    """An egg lists them in sections headed `[EXTRA:MARKER]`."""
    extra = marker = ""
    for line in map(str.strip, lines):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
        elif line and extra:
            yield with_marker(with_marker(line, marker), f'extra == "{project_name(extra)}"')
