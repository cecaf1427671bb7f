"""Keys, and signed results in caches and packs."""

import json
import shutil
import tarfile

import pytest

from tests.support.builds import add_host_shell, built, copying, delivered
from tests.support.channel import tar_bytes
from tests.support.project import REPOSITORY, commit


@pytest.fixture
def signer(local, channel, tmp_path):
    """A machine with a key, and a project that is built from a git source."""
    add_host_shell(channel), commit(tmp_path / "repo", {"f": "1"})
    local.public = local.out("cache", "keygen", tmp_path / "key")
    local.write(copying("g", f"[sources.g]\ngit = '{tmp_path}/repo'")).run("build")
    return local


def test_a_cache_stands_in_for_a_git_source_and_only_trusted_outputs_are_taken(signer, tmp_path):
    push = ["cache", "push", tmp_path / "cache", "--also", "unconfined", "--key"]
    assert "is not a signing key" in signer.fails(*push, signer.manifest)
    signer.run(*push, tmp_path / "key"), shutil.rmtree(tmp_path / "repo")
    for name, keys, steps in (("stranger", [], ["copy"]), ("friend", [signer.public], [])):
        other = signer.copy(name, own_store=True)
        other.settings(f"[caches.c]\nurl = '{tmp_path}/cache'\ntrusted-keys = {keys}")
        assert built(other.json("build", env={"ENVLOCK_SANDBOX": "none"})) == steps
        assert delivered(other) == {"f": "1"}


def test_a_failed_push_after_a_build_is_only_a_warning(signer, tmp_path):
    (tmp_path / "cache").mkdir(mode=0o555)
    signer.settings(f"[caches.c]\nurl = '{tmp_path}/cache'\npush = true")
    shutil.rmtree(signer.folder / "dist")
    said = signer.run("build", env={"ENVLOCK_SIGNING_KEY": str(tmp_path / "key")}).stderr
    assert "nothing more was pushed to c" in said and delivered(signer) == {"f": "1"}


def test_a_git_source_with_other_files_than_were_locked_is_refused(signer):
    other = signer.copy("other", own_store=True)
    [line] = [line for line in other.lock.read_text().splitlines() if line.startswith("content = ")]
    other.lock.write_text(other.lock.read_text().replace(line, f'content = "{"0" * 64}"'))
    assert "has other files than were locked" in other.fails("build", "--locked", env={"ENVLOCK_SANDBOX": "none"})
    assert not (other.folder / "dist").exists()


@pytest.mark.parametrize(
    ("version", "name", "expected"),
    [
        (2, "envlock-pack.end", "is from a newer envlock"),
        (1, "../outside", "is not a cache entry"),
        (1, "v1/steps/", "it has no valid signature"),
    ],
)
def test_a_pack_with_a_wrong_entry_stores_no_result(project, tmp_path, version, name, expected):
    with tarfile.open(REPOSITORY / "tests/fixtures/v1/pack.tar") as released:
        head = json.load(released.extractfile("envlock-pack.json")) | {"version": version}
    entry = sorted(REPOSITORY.glob("tests/fixtures/v1/cache/v1/steps/*"))[0]
    forged = [result | {"content": "0" * 64} for result in json.loads(entry.read_text())]
    name = name.replace("steps/", f"steps/{entry.name}")
    (tmp_path / "pack").write_bytes(tar_bytes([("envlock-pack.json", json.dumps(head)), (name, json.dumps(forged))]))
    assert expected in project.fails("unpack", tmp_path / "pack")
    assert not project.objects("steps")
