"""What version 1 of each format wrote still opens. Never write tests/fixtures/v1 again."""

import shutil
import subprocess

import pytest
from msgspec.structs import replace

from envlock.base.files import remove
from envlock.build.python.hook_request import Hook
from envlock.build.scope import BuildScope
from envlock.build.steps.step import BuildEnvironment, step_key
from envlock.context import Context
from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile
from envlock.project.load import parse_project
from envlock.project.model import Request
from tests.support.builds import built, delivered
from tests.support.project import REPOSITORY, Project


@pytest.fixture
def old(tmp_path):
    shutil.copytree(REPOSITORY / "tests/fixtures/v1", tmp_path, dirs_exist_ok=True)
    return Project(tmp_path / "project", tmp_path / "store", tmp_path / "home")


def works_with_no_network(project):
    assert project.out("run", "--locked", "--offline", "a") == "a 1.0"
    assert list(project.prefix().glob("lib/python3.12/site-packages/w-1.0.dist-info"))
    assert built(project.json("build", "--locked", "--offline")) == [] and delivered(project) == {"text": "hello\n"}
    project.run("store", "verify")


def test_a_version_1_lock_opens_unchanged(old):
    before = old.lock.read_bytes()
    old.run("lock", "--offline")
    assert old.lock.read_bytes() == before and old.pins() == {"a": "1.0", "b": "1.0", "python": "3.12.1", "w": "1.0"}


def test_a_version_1_cache_opens(old):
    works_with_no_network(old)


def test_a_version_1_pack_opens(old, tmp_path):
    remove(tmp_path / "cache")
    old.run("unpack", tmp_path / "pack.tar")
    works_with_no_network(old)


def test_a_version_1_store_opens(old, tmp_path):
    remove(tmp_path / "cache")
    subprocess.run(["tar", "-xzpf", "store.tar.gz", "--delay-directory-restore"], cwd=tmp_path, check=True)
    environments = old.objects("envs")
    old.run("store", "verify")
    works_with_no_network(old)
    assert old.objects("envs") == environments != []


# As version 1 worked them out, by the packages that build with the host's files.
SOURCE_PACKAGE_KEYS = {
    (): "6f3e7da0bfb61d5ff14576519596c834df58504699a643b509ba2c5500a8f9cf",
    ("app",): "374a68ca8606f77262076e046add718cdfa6f897bb17d01f9df47b4f08936fcb",
}


@pytest.mark.parametrize("host", SOURCE_PACKAGE_KEYS)
def test_a_source_package_has_the_key_that_version_1_caches_hold(host, monkeypatch, tmp_path):
    monkeypatch.setenv("ENVLOCK_STORE", str(tmp_path)), monkeypatch.setenv("ENVLOCK_CONFIG", "/dev/null")
    request = Request("linux-64", backend=("own:hooks", "tools"))
    request = replace(request, pypi_rules=replace(request.pypi_rules, host=host))
    python = CondaFile("python", "3.12.1", "0", "c", "linux-64", "python.conda", sha256="a" * 64)
    sdist = PypiFile("app", "1.0", "index", "pypi", "app-1.0.tar.gz", sha256="b" * 64)
    with Context() as context:
        environment = BuildEnvironment(Pins(request, (python,)), "/")
        project = parse_project(tmp_path / "envlock.toml", "[workspace]\nchannels = []\nplatforms = ['linux-64']")
        step = replace(
            BuildScope(context, project, Lock()).backend_step(sdist, environment, Hook.BUILD), system_cxx=True
        )
        assert step_key(step.inputs(context, {})) == SOURCE_PACKAGE_KEYS[host]
