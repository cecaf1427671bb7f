"""Source packages, built in a real Python."""

import json

import pytest

from tests.support.index import mixed, source_files
from tests.support.project import commit, git


@pytest.fixture(autouse=True)
def backend(index):
    index.add_backend()


def value(project, expression):
    return project.out("run", "python", "-c", f"import {expression.partition('.')[0]}; print({expression})")


def test_build_requirements_are_locked(real, index):
    index.add("helper"), index.add("lib")
    index.add_sdist("app", "1.0", source_files("app", requires=None, needs="lib", asks="helper"))
    real.write(mixed(index, "app = '*'")).run("lock")
    assert "lib" in real.pins() and "helper" not in real.pins() and "helper-1.0" in real.lock.read_text()
    index.add_backend("2.0", "raise SystemExit('broken')")
    assert value(real.copy("other", own_store=True), "app.BUILT_BY") == "1.0"
    index.add_backend("3.0")
    real.run("lock", "--update", "backend")
    assert value(real, "app.BUILT_BY") == "3.0"


def test_a_failed_build_shows_the_end_of_its_log(real, index):
    index.add_sdist("broken", "1.0", source_files("broken", fail=""))
    real.write(mixed(index, "broken = '*'")).run("lock")
    message = real.fails("install")
    assert "line 99" in message and "line 3\n" not in message
    with open(message.split()[-1]) as log:
        assert "line 3\n" in log.read()


def test_git_is_pinned_to_a_commit_on_any_platform(real, index, tmp_path):
    files = {f"sub/{path}": text for path, text in source_files("tool", requires=None).items()}
    first = commit(tmp_path / "repo", files)
    wanted = f"tool = {{ git = '{(tmp_path / 'repo').as_uri()}', branch = 'main', subdirectory = 'sub' }}"
    real.write(mixed(index, wanted), platforms=["linux-64", "osx-arm64"]).run("lock")
    commit(tmp_path / "repo", {"sub/tool.py": "VALUE = 2"})
    assert first in real.lock.read_text() and real.pins("-p", "osx-arm64")["tool"] == "1.0"
    assert value(real, "tool.VALUE") == "1"
    [record] = real.prefix().glob("lib/python3.12/site-packages/tool-*/direct_url.json")
    assert json.loads(record.read_text())["vcs_info"]["commit_id"] == first
    real.run("lock", "--update", "tool")
    assert value(real, "tool.VALUE") == "2"


def test_a_path_is_rebuilt_when_it_changes(real, index):
    for name, text in source_files("local").items():
        real.file(f"my lib/{name}", text)
    real.write(mixed(index, "local = { path = 'my lib' }"))
    assert value(real, "local.VALUE") == "1"
    real.file("my lib/local.py", "VALUE = 2")
    real.run("lock", "--check")
    assert value(real, "local.VALUE") == "2"


def test_an_editable_project_with_a_git_dependency(real, index, tmp_path):
    commit(tmp_path / "repo", source_files("tool"), tag="v1"), index.add("lib")
    needs = [f"tool @ git+{(tmp_path / 'repo').as_uri()}@v1"]
    for name, text in source_files("mine", requires=needs).items():
        real.file(f"src/{name}", text)
    real.write(mixed(index, "")).run("add", "--pypi", "--editable", "mine @ ./src")
    real.run("install", "--locked")
    real.file("src/mine.py", "import tool; VALUE = tool.VALUE + 1")
    assert value(real, "mine.VALUE") == "2"
    assert "click" not in real.run("run", "true", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    real.file("src/pyproject.toml", source_files("mine", requires=[*needs, "lib"])["pyproject.toml"])
    assert "dependencies of mine (./src) changed" in real.fails("run", "--locked", "true")
    assert value(real, "lib.VERSION") == "1.0"


def test_a_version_from_git_stays_out_of_the_lock(real):
    pyproject = """
        [build-system]
        requires = ["hatchling", "hatch-vcs"]
        build-backend = "hatchling.build"
        [project]
        name = "mine"
        dynamic = ["version"]
        requires-python = "==3.12.*"
        [tool.hatch.version]
        source = "vcs"
    """
    real.manifest.unlink()
    commit(real.folder, {"pyproject.toml": pyproject, "src/mine/__init__.py": ""})
    real.run("init"), commit(real.folder, tag="v1.2")
    assert real.out("run", "python", "-c", "from importlib.metadata import version; print(version('mine'))") == "1.2"
    before = real.lock.read_bytes()
    git(real.folder, "commit", "--allow-empty", "-m", "empty")
    real.run("lock", "--check")
    real.run("lock")
    assert real.lock.read_bytes() == before


def test_a_c_extension_links_to_a_conda_library(real, index):
    setup = """
        from setuptools import Extension, setup
        setup(name="yamlv", version="1.0", ext_modules=[Extension("yamlv", ["m.c"], libraries=["yaml"])])
    """
    code = """
        #include <Python.h>
        #include <yaml.h>
        static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "yamlv", NULL, -1, NULL};
        PyMODINIT_FUNC PyInit_yamlv(void) {
            PyObject *module = PyModule_Create(&definition);
            PyModule_AddStringConstant(module, "VERSION", yaml_get_version_string());
            return module;
        }
    """
    sdist = index.add_sdist("yamlv", "1.0", {"setup.py": setup, "m.c": code})
    real.write(
        f"[dependencies]\npython = '3.12.*'\nyaml = '*'\npip = '*'\n[pypi-dependencies]\nyamlv = {{ path = '{sdist}' }}"
    )
    assert value(real, "yamlv.VERSION") == real.pins()["yaml"]
    assert "gxx_linux-64" in real.lock.read_text() and "gxx_linux-64" not in real.pins()
    assert str(real.prefix() / "lib") in real.out(
        "run", "sh", "-c", "ldd $CONDA_PREFIX/lib/python3.12/site-packages/yamlv*.so"
    )
    real.run("run", "pip", "check")
