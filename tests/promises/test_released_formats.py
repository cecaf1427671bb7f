"""What version 1 of each format wrote still opens. Never write tests/fixtures/v1 again."""

import shutil
import subprocess

import pytest

from envlock.base.files import remove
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
