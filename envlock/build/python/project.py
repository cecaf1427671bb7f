"""A Python project's source: how it builds, and what it says of itself without being built."""

import os
import re
from functools import cached_property
from pathlib import Path

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.base.schema import convert, parse_toml
from envlock.context import Context
from envlock.index.pypi_metadata import Metadata, read_metadata, valid_python_range
from envlock.inputs.folders import has_file_ending
from envlock.lockfile.model import PypiFile
from envlock.net.urls import without_secrets
from envlock.project.manifest.pyproject import BuildSystem, Pyproject, with_marker
from envlock.project.requirements.pypi import project_name
from envlock.sources.archives import Sdist
from envlock.sources.git import Checkout, dependency_checkout, described_version
from envlock.sources.paths import ProjectPath
from envlock.store.memos import asked

# These decide whether a compiler is locked, and nothing else.
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", "CMakeLists.txt", "meson.build")


def source_of(file: PypiFile, root: Path) -> Sdist | Checkout | ProjectPath:
    if file.kind == "git":
        return dependency_checkout(file, root)
    if file.is_local:
        return ProjectPath(os.path.normpath(root / inputs.expand_user(file.location)), str(root))
    return Sdist(file, str(root))


class PythonProject:
    def __init__(self, context: Context, file: PypiFile, root: Path) -> None:
        self._context, self._root = context, root
        self.file = file
        self.source = source_of(file, root)

    @cached_property
    def folder(self) -> Path:
        folder = self.source.folder(self._context) / self.file.subdirectory
        if not inputs.is_folder(folder):
            raise EnvlockError(f"there is no folder {self.file.key} for {self.file.name}", "check its path")
        if not any(inputs.is_file(folder / name) for name in ("pyproject.toml", "setup.py")):
            raise EnvlockError(f"{self.file.key} has no pyproject.toml or setup.py, so it cannot be {self.file.name}")
        return folder

    @cached_property
    def _pyproject(self) -> Pyproject:
        path = self.folder / "pyproject.toml"
        if not inputs.exists(path):
            return Pyproject()
        return convert(parse_toml(read_text(path), str(path)), Pyproject, str(path))

    @property
    def build_system(self) -> BuildSystem:
        return self._pyproject.build_system or BuildSystem()

    def _has_file_ending(self, *endings: str) -> bool:
        root = str(self._root) if self.file.is_local else ""
        return asked(self._context.store, has_file_ending, str(self.folder), root, endings)

    @property
    def is_native(self) -> bool:
        """Whether it may need a compiler. A pure backend never does, whatever lies beside it."""
        pure = self.build_system.build_backend.startswith("flit_core")
        return not pure and self._has_file_ending(*_COMPILED)

    @property
    def has_cuda(self) -> bool:
        return self._has_file_ending(".cu")

    def version_from_tags(self) -> str:
        """For backends that ask git, which a build cannot: it has the files and not the history."""
        if not any(re.search("scm|vcs|dynamic.versioning|pdm", text) for text in self.build_system.requires):
            return ""
        if isinstance(self.source, Checkout):
            return self.file.version or self.source.version(self._context)
        return described_version(self._context.store, self.folder) if self.file.is_local else ""

    def static_metadata(self) -> Metadata | None:
        if isinstance(self.source, Sdist) and (self.folder / "PKG-INFO").is_file():
            metadata = read_metadata(self.folder / "PKG-INFO")
            if metadata.reliable:
                return metadata
        table = self._pyproject.project
        if table is None or {"dependencies", "optional-dependencies", "requires-python"} & set(table.dynamic):
            return None
        version = table.version or self.file.version
        if not version and not self.file.is_local:
            return None
        requires = list(table.dependencies)
        for extra, texts in table.optional_dependencies.items():
            requires += [with_marker(text, f'extra == "{project_name(extra)}"') for text in texts]
        credentials = self._context.client.credentials
        return Metadata(
            project_name(table.name),
            self.static_version() if self.file.is_local else version,
            tuple(without_secrets(credentials.learn_in(text)) for text in requires),
            valid_python_range(table.requires_python),
        )

    def static_version(self) -> str:
        """A version that the build works out is kept out of the lock, where it would change with each commit."""
        table = self._pyproject.project
        return table.version if table and table.version else ""
