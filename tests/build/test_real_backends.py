"""`project` outputs with real backends, compilers and git, in the sandbox."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.builds import built, hashes, members
from tests.support.project import commit, git

SCM = """
[build-system]
requires = ["setuptools", "setuptools-scm"]
build-backend = "setuptools.build_meta"
[project]
name = "mine"
dynamic = ["version"]
[tool.setuptools_scm]
root = ".."
local_scheme = "dirty-tag"
"""
MODULE = """
#include <Python.h>
#include "word.h"
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast", WORD, -1, NULL};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }
"""


def test_setuptools_scm_gives_what_it_gives_pip_in_one_build(real, tmp_path):
    real.write("[matrix]\npython = ['3.11', '3.12']\n[outputs.mine]\nkind = 'wheel'\nproject = 'python'")
    files = {"python/pyproject.toml": SCM, "python/src/mine/__init__.py": "", "python/src/mine/data/found.txt": ""}
    commit(real.folder, files | {"README": "", ".gitignore": "envlock.lock"}, tag="v2.0.0-rc1")
    if os.geteuid() == 0:  # As a checkout that is mounted in a container.
        real.before = []
        subprocess.run(["chown", "-R", "1234:1234", real.folder], check=True)
        real.folder.chmod(0o700)
    report = real.json("build")
    assert built(report) == ["mine:py311"] and list(hashes(report)) == ["mine-2.0.0rc1-py3-none-any.whl"]
    assert [(check["cell"], check["status"]) for check in report["checks"]] == [
        ("py311", "passed"),
        ("py312", "passed"),
    ]
    real.file("README", "edited")
    [ours] = [Path(output["path"]) for output in real.json("build", "-e", "py312")["outputs"]]
    subprocess.run(["chown", "-R", str(os.geteuid()), real.folder], check=True)
    pip = [sys.executable, "-m", "pip", "wheel", "-q", "-w", tmp_path / "pip", real.folder / "python"]
    subprocess.run(pip, check=True, capture_output=True)
    assert members(ours).keys() == members(tmp_path / "pip" / ours.name).keys() >= {"mine/data/found.txt"}
    assert "dirty" in ours.name


def test_a_git_dependencys_backend_works_out_its_own_version(real, tmp_path):
    files = {"python/pyproject.toml": SCM, "python/src/mine/__init__.py": "", "python/src/mine/found.txt": ""}
    commit(tmp_path / "theirs", files, tag="v1.2.3.post1")
    entry = f"mine = {{ git = '{tmp_path / 'theirs'}', subdirectory = 'python' }}"
    real.write(f"[dependencies]\npython = '3.12.*'\n[pypi-dependencies]\n{entry}").run("lock")
    git(tmp_path / "theirs", "tag", "v9")
    real.run("install")
    assert real.pins()["mine"] == "1.2.3.post1"
    assert {path.name for path in real.prefix().glob("lib/python3.12/site-packages/mine*")} == {
        "mine",
        "mine-1.2.3.post1.dist-info",
    }
    assert list(real.prefix().glob("lib/*/site-packages/mine/found.txt"))


def test_an_abi3_wheel_is_built_once_from_python_3_7_with_sources_above_it(real):
    setup = """
        from setuptools import Extension, setup
        macros = [("Py_LIMITED_API", "0x03070000")]
        module = Extension("fast", ["m.c"], ["../core"], py_limited_api=True, define_macros=macros)
        setup(name="fast", version="1", ext_modules=[module], options={"bdist_wheel": {"py_limited_api": "cp37"}})
    """
    output = "[outputs.fast]\nkind = 'wheel'\nproject = 'python'\ntest.script = 'python $PROJECT/t.py'"
    real.write(f"[matrix]\npython = ['3.12', '3.7']\n{output}")
    files = {"python/setup.py": setup, "python/t.py": "import fast; print(fast.__doc__)", "python/m.c": MODULE}
    commit(real.folder, files | {"core/word.h": '#define WORD "first"'})
    report = real.json("build")
    assert built(report) == ["fast:py37"] and [name.split("-")[2:4] for name in hashes(report)] == [["cp37", "abi3"]]
    assert [check["status"] for check in report["checks"]] == ["passed"] * 4
    real.file("core/word.h", '#define WORD "second"'), real.run("build")
    assert real.out("build", "--log", "fast.test:py312") == "second"
    real.manifest.write_text(real.manifest.read_text().replace("python $PROJECT/t.py", "false"))
    real.run("build", "-e", "py312", status=1)
    assert not list(real.folder.glob("dist/*.whl"))  # It is the other cell's wheel too.


def test_a_single_wheel_holds_each_pythons_module(real):
    setup = "from setuptools import *\nsetup(name='fast', version='1', ext_modules=[Extension('fast', ['m.c'])])"
    real.file("setup.py", setup), real.file("m.c", MODULE), real.file("word.h", '#define WORD ""')
    real.write("[matrix]\npython = ['3.11', '3.12']\n[outputs.fast]\nkind = 'wheel'\nproject = '.'\nsingle = true")
    report = real.json("build")
    assert [name.partition("-manylinux")[0] for name in hashes(report)] == ["fast-1-cp311.cp312-cp311.cp312"]
    assert [check["status"] for check in report["checks"]] == ["passed"] * 2


def test_fetchcontent_takes_a_source_and_the_compiler_can_be_chosen(real, tmp_path):
    cmake = """
        cmake_minimum_required(VERSION 3.20)
        project(fast C)
        include(FetchContent)
        FetchContent_Declare(Words GIT_REPOSITORY https://upstream.invalid/words.git GIT_TAG main)
        FetchContent_MakeAvailable(Words)
        find_package(Python REQUIRED COMPONENTS Development.Module)
        python_add_library(fast MODULE m.c WITH_SOABI)
        target_include_directories(fast PRIVATE ${words_SOURCE_DIR})
        target_compile_definitions(fast PRIVATE GIVEN="${GIVEN}")
        install(TARGETS fast DESTINATION .)
    """
    table = "[build-system]\nrequires = ['scikit-build-core']\nbuild-backend = 'scikit_build_core.build'\n"
    real.file("pyproject.toml", table + "[project]\nname = 'fast'\nversion = '1'")
    real.file("CMakeLists.txt", cmake), real.file("m.c", MODULE)
    output = "[matrix]\npython = ['3.12']\n[outputs.fast]\nkind = 'wheel'\nproject = '.'\ncompiler = 'gcc 13'\n"
    output += "config-settings = { 'cmake.define.GIVEN' = 'given' }\n"
    real.write(output).run("lock")
    assert '[sources.words]\n    git = "https://upstream.invalid/words.git"' in real.fails("build")
    commit(tmp_path / "words", {"word.h": '#define WORD GIVEN " to gcc " __VERSION__'})
    real.write(f"{output}sources = ['words']\n[sources.words]\ngit = '{tmp_path / 'words'}'\nbranch = 'main'").run(
        "build"
    )
    [module] = [data for name, data in members(next(real.folder.glob("dist/*.whl"))).items() if name.endswith(".so")]
    assert b"given to gcc 13." in module


def test_a_steps_own_tools_are_not_held_to_an_old_targets_glibc(real):
    real.write("[system-requirements]\nlibc = '2.12'\n[steps.s]\nscript = ':'").run("build")
    real.run("lock", "--check")
