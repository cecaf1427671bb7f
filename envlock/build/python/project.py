"""A Python project's source: how it builds, and what it says of itself without being built."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text, remove
from envlock.base.schema import convert, parse_toml
from envlock.context import Context
from envlock.index.pypi_metadata import Metadata, read_metadata, valid_python_range
from envlock.inputs.folders import endings_among, files_named
from envlock.lockfile.model import PypiFile
from envlock.net.urls import without_secrets
from envlock.project.builds.base_tools import Language
from envlock.project.builds.projects import OWN_PROJECT
from envlock.project.manifest.pyproject import BuildSystem, Pyproject, with_marker
from envlock.project.requirements.pypi import project_name, source_in
from envlock.sources.archives import Sdist
from envlock.sources.git import Checkout, dependency_checkout
from envlock.sources.model import Source
from envlock.sources.paths import ProjectPath
from envlock.sources.project_view import ProjectView
from envlock.store.contents import add_tree, files_of, has_content, write_folder
from envlock.store.memos import asked, remembered

# These decide which compilers are locked, and nothing else.
_C_FILES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", "CMakeLists.txt", "meson.build")
_FORTRAN_FILES = (".f", ".f90", ".F90")
_C_TOOLS = {"cython", "pybind11", "nanobind", "maturin", "setuptools-rust"}
_RUST_TOOLS = {"maturin", "setuptools-rust"}
_BRINGS_CMAKE = {"cmake", "scikit-build-core", "py-build-cmake", "meson-python"}
_DECLARES_EXTENSION = re.compile(rb"ext[_-]modules|cffi_modules")
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "meson.build", "CMakeLists.txt", "Cargo.toml")
_STABLE_ABI = re.compile(rb"abi3|limited.api|py-api|stable_abi", re.IGNORECASE)


def source_of(file: PypiFile, root: Path) -> Sdist | Checkout | ProjectPath:
    if file.kind == "git":
        return dependency_checkout(file, root)
    if file.is_local:
        return ProjectPath(os.path.normpath(root / inputs.expand_user(file.location)), str(root))
    return Sdist(file, str(root))


class PythonProject:
    def __init__(self, context: Context, file: PypiFile, root: Path, declared: Callable[[str], Source]) -> None:
        """`declared` gives one of the manifest's [sources]."""
        self._context, self._root = context, root
        self.file = file
        in_source = source_in(file.location) if file.is_local else None
        self.source: Source = declared(in_source[0]) if in_source else source_of(file, root)
        self.subdirectory = in_source[1] if in_source else file.subdirectory
        self.is_users_folder = file.is_local and not in_source

    @cached_property
    def top(self) -> Path:
        """That of its source."""
        context, source = self._context, self.source
        if isinstance(source, Sdist | Checkout | ProjectPath):
            return source.folder(context)
        content = remembered(context.store, str, self._stored_copy, source.identity(context))
        return files_of(context.store, content if has_content(context.store, content) else self._stored_copy(""))

    def _stored_copy(self, identity: str) -> str:
        """Gives the content. `identity` is for the memo."""
        with self._context.store.scratch() as copy, inputs.Recording(apart=True):
            self.source.copy_to(self._context, copy)
            remove(copy / ".git")
            return add_tree(self._context.store, self.file.location, lambda writer: write_folder(writer, copy))

    @property
    def _title(self) -> str:
        return "an output's `project`" if self.file.name == OWN_PROJECT else self.file.name

    @cached_property
    def folder(self) -> Path:
        folder = self.top / self.subdirectory
        if not inputs.is_folder(folder):
            raise EnvlockError(f"there is no folder {self.file.key} for {self._title}", "check its path")
        if not any(inputs.is_file(folder / name) for name in ("pyproject.toml", "setup.py")):
            raise EnvlockError(f"{self.file.key} has no pyproject.toml or setup.py, so it is no Python project")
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

    @property
    def _ignore_root(self) -> str:
        return str(self._root) if self.is_users_folder else ""

    def _says(self, pattern: re.Pattern[bytes]) -> bool:
        paths = [self.folder / name for name in _BUILD_FILES]
        return any(pattern.search(inputs.read(path)) for path in paths if inputs.is_file(path))

    @cached_property
    def languages(self) -> set[Language]:
        """Those that it may compile. A pure backend compiles none, whatever lies beside it."""
        if self.build_system.build_backend.startswith("flit_core"):
            return set()
        endings = (*_C_FILES, *_FORTRAN_FILES)
        found = set(asked(self._context.store, endings_among, str(self.folder), self._ignore_root, endings))
        tools = set(map(project_name, self.build_system.requires))
        if not (found.intersection(_C_FILES) or tools & _C_TOOLS or self._says(_DECLARES_EXTENSION)):
            return set()
        holds = {
            Language.C: True,
            Language.CUDA: ".cu" in found,
            Language.FORTRAN: not found.isdisjoint(_FORTRAN_FILES),
            Language.RUST: not tools.isdisjoint(_RUST_TOOLS),
            Language.CMAKE: "CMakeLists.txt" in found and tools.isdisjoint(_BRINGS_CMAKE),
        }
        return {language for language in holds if holds[language]}

    def may_use_stable_abi(self, settings: str) -> bool:
        """By its build files, or by the text of the manifest's `settings`. A wrong answer costs only time."""
        return bool(_STABLE_ABI.search(settings.encode())) or self._says(_STABLE_ABI)

    @cached_property
    def cargo_lock(self) -> Path | None:
        """Its own, or that of the Cargo workspace around it."""
        if Language.RUST not in self.languages:
            return None
        inner = asked(self._context.store, files_named, str(self.folder), self._ignore_root, "Cargo.lock")
        if inner:
            return self.folder / inner[0]
        top = (
            Path(ProjectView(self._context, str(self.folder), str(self._root)).top)
            if self.is_users_folder
            else self.top
        )
        above = [parent / "Cargo.lock" for parent in self.folder.parents if parent.is_relative_to(top)]
        return next(filter(inputs.is_file, above), None)

    def static_metadata(self) -> Metadata | None:
        if isinstance(self.source, Sdist) and (self.folder / "PKG-INFO").is_file():
            metadata = read_metadata(self.folder / "PKG-INFO")
            if metadata.reliable:
                return metadata
        table = self._pyproject.project
        if table is None or {"dependencies", "optional-dependencies", "requires-python"} & set(table.dynamic):
            return None
        # Poetry 2 takes them from its own table where [project] has none.
        if not table.dependencies and "dependencies" in (self._pyproject.tool.get("poetry") or ()):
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
