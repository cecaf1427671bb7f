"""Editables with compiled code, built by real backends."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.index import mixed
from tests.support.local import MINOR, local_project, takes_the_fast_path, value
from tests.support.project import Project, commit, git

MODULE = """
#include <Python.h>
#include "word.hip"
#if __has_include(<yaml.h>)
#define CELL "yaml"
#else
#define CELL "plain"
#endif
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, NULL};
PyMODINIT_FUNC PyInit__fast(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "SEEN", WORD " " CELL);
    return module;
}
"""
BACKENDS = {
    "setuptools": (
        "setuptools.build_meta",
        "setup.py",
        "import setuptools as s\ns.setup(packages=['mine'], ext_modules=[s.Extension('mine._fast', ['m.c'])])",
    ),
    "scikit-build-core": (
        "scikit_build_core.build",
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(mine C)\n"
        "find_package(Python REQUIRED COMPONENTS Development.Module)\n"
        "python_add_library(_fast MODULE m.c WITH_SOABI)\ninstall(TARGETS _fast DESTINATION mine)",
    ),
    "meson-python": (
        "mesonpy",
        "meson.build",
        "project('mine', 'c')\npy = import('python').find_installation(pure: false)\n"
        "py.extension_module('_fast', 'm.c', install: true, subdir: 'mine')\n"
        "py.install_sources('mine/__init__.py', subdir: 'mine')",
    ),
}
CELLS = """
[dependencies]
python = "3.12.*"
[pypi-dependencies]
mine = { path = ".", editable = true }
[feature.yaml.dependencies]
yaml = "*"
[environments]
yaml = ["yaml"]
"""


def compiled(project, backend):
    module, name, text = BACKENDS[backend]
    table = f"[build-system]\nrequires = {json.dumps([backend])}\nbuild-backend = '{module}'\n"
    project.write(CELLS)
    files = {"pyproject.toml": table + "[project]\nname = 'mine'\nversion = '1'", name: text, "m.c": MODULE}
    commit(project.folder, files | {"word.hip": '#define WORD "main"', "mine/__init__.py": "from ._fast import SEEN"})
    return project


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_cell_and_each_branch_has_its_own_binary(real, backend):
    compiled(real, backend)
    assert [value(real, "mine.SEEN", "-e", name) for name in ("default", "yaml")] == ["main plain", "main yaml"]
    assert (
        git(real.folder, "status", "--porcelain", "--ignored", "--", ":!*__pycache__*")
        == "?? compile_commands.json\n?? envlock.lock\n!! .envlock/"
    )
    (real.folder / ".git/info").mkdir(exist_ok=True)
    (real.folder / ".git/info/exclude").write_text("compile_commands.json\n")
    # An editor runs this command, outside any sandbox, and must be led to the project's own files.
    [entry] = json.loads((real.folder / "compile_commands.json").read_text())
    assert entry["file"] == f"{real.folder}/m.c" and entry["directory"] == str(real.folder)
    headers = subprocess.check_output([*entry["arguments"], "-M"], cwd=entry["directory"], text=True)
    assert f"{real.folder}/word.hip" in headers
    assert takes_the_fast_path(real) and takes_the_fast_path(real, "-e", "yaml")
    both = real.out("run", "--all", "python", "-c", "import mine; print(mine.SEEN, mine.__file__)").splitlines()[:2]
    assert sorted(both) == [f"main {cell} {real.folder}/mine/__init__.py" for cell in ("plain", "yaml")]

    # As editors save: a new file takes the old one's name.
    real.file("mine/new", "from ._fast import SEEN\nMORE = 1").rename(real.folder / "mine/__init__.py")
    git(real.folder, "add", "mine/__init__.py")
    assert takes_the_fast_path(real) and value(real, "mine.MORE") == "1"

    git(real.folder, "checkout", "-b", "other"), commit(real.folder, {"word.hip": '#define WORD "other"'})
    assert value(real, "mine.SEEN") == "other plain"
    git(real.folder, "checkout", "main")
    done = real.run("run", "python", "-c", "import mine; print(mine.SEEN)")
    assert done.stdout == "main plain\n" and "building" not in done.stderr

    binary = Path(value(real, "mine._fast.__file__"))
    binary.parent.chmod(0o755), binary.unlink()
    assert value(real, "mine.SEEN") == "main plain"


@pytest.mark.network
def test_gc_keeps_what_an_editable_needs_to_run(tmp_path):
    project = Project(tmp_path / "project", tmp_path / "store", tmp_path / "home").write(channels=["conda-forge"])
    compiled(project, "meson-python").run("install"), project.run("store", "gc")
    assert takes_the_fast_path(project) and value(project, "mine.SEEN") == "main plain"
    [ninja] = project.store.glob("v1/envs/*/bin/ninja")
    ninja.parent.chmod(0o755), ninja.unlink()
    project.run("install", "--offline")
    assert value(project, "mine.SEEN") == "main plain"


@pytest.mark.parametrize("python", ["3.7", "3.12"])
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_pure_editable_follows_its_version_and_packages(real, python, sandbox):
    real.variables["ENVLOCK_SANDBOX"] = sandbox
    real.file("setup.cfg", "[metadata]\nname = mine\nversion = attr: mine.VERSION\n[options]\npackages = find:")
    real.file("setup.py", "import setuptools\nsetuptools.setup()")
    real.file("mine/__init__.py", "VERSION = '1'"), real.file("mine/plain.py", "")
    real.write(f"[dependencies]\npython = '{python}.*'\n[pypi-dependencies]\nmine = {{ path = '.', editable = true }}")
    real.run("install"), real.file("mine/plain.py", "MORE = 1")
    assert takes_the_fast_path(real)
    real.file("mine/__init__.py", "VERSION = '2'"), real.run("run", "true")
    assert list(real.prefix().glob("lib/*/site-packages/mine-2.dist-info"))
    real.file("added/__init__.py", "")
    assert value(real, "added.__file__", cwd=real.folder / "mine") == str(real.folder / "added/__init__.py")


@pytest.fixture
def local(local, channel):
    channel.add("marker")
    cells = "[feature.m.dependencies]\nmarker = '*'\n[environments]\nm = ['m']"
    return local.depends("mine = { path = 'mine', editable = true }", cells)


def test_a_library_or_data_that_is_found_by_path_is_each_cells_own(local):
    make = """
        import os, subprocess, sys
        number = int(os.path.exists(sys.prefix + "/bin/marker"))
        os.mkdir("mine/lib"), open("mine/cell.txt", "w").write(str(number))
        code = f"int cell(void) {{ return {number}; }}".encode()
        subprocess.run("cc -shared -x c - -o mine/lib/libcell.so", shell=True, input=code, check=True)
    """
    load = "import ctypes, pathlib\npath = pathlib.Path(__file__).parent / 'lib/libcell.so'\n"
    load += "CELL = ctypes.CDLL(path.resolve()).cell(), path.parents[1].joinpath('cell.txt').read_text()"
    local_project(local, "mine", make, **{"mine/__init__.py": load})
    waiting = local.start("run", "python", "-c", "print(flush=True); input(); import mine; print(mine.CELL)")
    waiting.stdout.readline()
    assert value(local, "mine.CELL", "-e", "m") == "(1, '1')"
    assert waiting.communicate("\n")[0] == "(0, '0')\n"
    assert "building" not in local.run("run", "true").stderr


def test_products_never_replace_a_file_and_go_when_they_are_no_longer_made(local):
    make = "for name in open('names').read().split():\n    open(f'mine/{name}', 'w').write('built')"
    local_project(local, "mine", make, names="a b", **{"mine/__init__.py": "", "mine/b": "mine", ".gitignore": "b"})
    assert "mine/mine/b" in local.run("install").stderr
    assert [(local.folder / "mine/mine" / name).read_text() for name in "ab"] == ["built", "mine"]
    local.file("mine/names", ""), local.run("run", "true")
    assert sorted(path.name for path in (local.folder / "mine/mine").iterdir()) == ["__init__.py", "b"]


def test_generated_packages_and_large_files(local):
    make = """
        import os
        os.makedirs("mine/made/deep"), os.makedirs("build/lib")
        for name in ("mine/__init__.py", "mine/made/deep/m.py", "build/lib/m.py"):
            open(name, "w").write(f"SIZE = {os.path.getsize('large')}, {open('large').read(1)!r}")
    """
    local_project(local, "mine", make, **{"mine/plain.py": "V = 1"})
    script = (
        "import importlib.util as u, mine.plain, mine.made.deep.m as m; print(m.SIZE, mine.SIZE, u.find_spec('build'))"
    )
    for letter in "ab":
        with local.file("mine/large", letter).open("a") as large:
            large.truncate(40 << 20)
        assert local.out("run", "python", "-c", script) == f"{(40 << 20, letter)} {(40 << 20, letter)} None"


def test_a_rebuild_can_be_forced(local, index):
    make = "import os\nfiles[NAME + '_id.py'] = f'ID = {os.urandom(8)!r}'"
    for name in ("mine", "lib"):
        local_project(local, name, make.replace("NAME", repr(name)))
    local.write(mixed(index, "mine = { path = 'mine', editable = true };; lib = { path = 'lib' }", python=MINOR))
    before = {name: value(local, f"{name}_id.ID") for name in ("mine", "lib")}
    for name in before:
        local.run("install")
        assert value(local, f"{name}_id.ID") == before[name]
        local.run("install", "--rebuild", name)
        assert value(local, f"{name}_id.ID") != before[name]
    assert "did you mean mine" in local.fails("install", "--rebuild", "mien")


def test_a_python_edit_costs_nothing_though_only_a_whole_wheel_tells_its_needs(local):
    make = "import sys\nif not sys._getframe(1).f_locals['editable']:\n    needs = open('mine.py').read().split()[1:]"
    local_project(local, "mine", make, dynamic=["dependencies"], **{"mine.py": "#"})
    for path in (local.folder / "mine").iterdir():
        path.rename(local.folder / path.name)
    local.depends("mine = { path = '.', editable = true }").run("install"), local.file("mine.py", "# scm")
    assert takes_the_fast_path(local)
    assert "wheel:default" in local.fails("lock", "--check")


def test_a_path_that_a_backend_works_out_serves_every_checkout(local):
    make = "import pathlib\nneeds = ['lib @ ' + pathlib.Path('lib').resolve().as_uri()]"
    local_project(local, "mine", make, dynamic=["dependencies"]), local_project(local, "lib")
    (local.folder / "lib").rename(local.folder / "mine/lib"), local.run("lock")
    assert str(local.folder) not in local.lock.read_text()
    other = local.copy("other")
    other.run("install", "--locked", env={"ENVLOCK_SANDBOX": "none"})
    assert list(other.prefix().glob("lib/*/site-packages/lib-1.0.dist-info"))
