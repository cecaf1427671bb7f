import gzip
import hashlib
import shutil

import pytest

from tests.support.builds import built, copying, delivered
from tests.support.channel import tar_bytes
from tests.support.project import commit, git

ARCHIVE = gzip.compress(tar_bytes([("lib-1/a.txt", "one\n"), ("lib-1/b.txt", "b")]), mtime=0)
PATCH = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-{}\n+{}\n"


@pytest.fixture
def server(tmp_path, serve):
    (tmp_path / "www").mkdir()
    (tmp_path / "www/lib.tar.gz").write_bytes(ARCHIVE)
    return serve(tmp_path / "www")


def test_archives_by_either_hash_with_fallbacks_and_mirrors(real, server):
    digest = hashlib.sha3_512(ARCHIVE).hexdigest()
    real.write(
        copying(
            "lib", f"[sources.lib]\nurl = ['{server.url}/no.tar.gz', '{server.url}/lib.tar.gz']\nsha3-512 = '{digest}'"
        )
    )
    real.run("build")
    assert delivered(real) == {"a.txt": "one\n", "b.txt": "b"}
    (server.folder / "note").write_text("plain")
    real.write(copying("lib", "[sources.lib]\nurl = 'https://host.invalid/note'\nrename = 'n.txt'\nextract = false"))
    real.run("build", env={"URL_MIRROR_host_invalid": server.url})
    assert delivered(real) == {"n.txt": "plain"}
    assert hashlib.sha256(b"plain").hexdigest() in real.lock.read_text() and "127.0.0.1" not in real.lock.read_text()


def test_a_wrong_hash_shows_both_and_stores_nothing(project, server):
    project.write(f"[sources.lib]\nurl = '{server.url}/lib.tar.gz'\nsha256 = '{'0' * 64}'").run("lock")
    message = project.fails("fetch")
    assert "0" * 64 in message and hashlib.sha256(ARCHIVE).hexdigest() in message
    assert not project.objects("downloads")
    project.write(f"[sources.lib]\nurl = '{server.url}/lib.tar.gz'").run("fetch")


def test_patches_and_overlays_apply_to_a_clean_copy(real, server):
    source = f"[sources.lib]\nurl = '{server.url}/lib.tar.gz'\noverlay = 'over'\npatches = ['1.patch', '2.patch']"
    real.file("over/b.txt", "laid"), real.file("1.patch", PATCH.format("one", "two"))
    for word in ("three", "four"):
        real.file("2.patch", PATCH.format("two", word))
        assert built(real.write(copying("lib", source)).json("build")) == ["copy"]
        assert delivered(real) == {"a.txt": f"{word}\n", "b.txt": "laid"}
    real.file("2.patch", PATCH.format("nine", "ten"))
    assert "the patch 2.patch does not apply" in real.fails("fetch")


def test_a_manual_source(real, tmp_path):
    data = tar_bytes([("sdk/v", str(tmp_path))])
    (tmp_path / "sdk.tar").write_bytes(data)
    real.write(
        copying(
            "sdk",
            f"[sources.sdk]\nmanual = true\nhint = 'ask the vendor'\nsha3-512 = '{hashlib.sha3_512(data).hexdigest()}'",
        )
    )
    real.run("lock")
    assert "ask the vendor\nthen run `envlock store add FILE`" in real.fails("build")
    real.run("store", "add", tmp_path / "sdk.tar")
    real.run("build")
    assert delivered(real) == {"v": str(tmp_path)}


def test_added_files_outlive_gc(project):
    project.run("store", "add", project.manifest)
    project.run("store", "gc")
    assert len(project.objects("downloads")) == 2
    project.run("store", "gc", "--added")
    assert not project.objects("downloads")


def test_submodules_can_be_replaced_by_other_sources(real, tmp_path):
    commit(tmp_path / "inner", {"i": "inner"}), commit(tmp_path / "outer", {"o": "outer"})
    for path in ("kept", "swapped"):
        git(tmp_path / "outer", "submodule", "add", "../inner", path)
    commit(tmp_path / "outer", tag="v1"), real.file("mine/m", "mine")
    source = f"[sources.g]\ngit = '{tmp_path}/outer'\ntag = 'v1'\n"
    source += "submodules = { swapped = 'mine' }\n[sources.mine]\npath = 'mine'"
    real.write(copying("g", source)).run("build")
    assert delivered(real).keys() == {".gitmodules", "o", "kept/i", "swapped/m"}


def test_a_moved_tag_is_named(project, tmp_path):
    commit(tmp_path / "repo", {"f": "1"}, tag="v1")
    project.write(f"[sources.g]\ngit = '{tmp_path}/repo'\ntag = 'v1'").run("lock")
    commit(tmp_path / "repo", {"f": "2"}, tag="v1")
    assert "the tag v1" in project.copy("second", own_store=True).run("fetch").stderr
    shutil.rmtree(tmp_path / "repo")
    moved = commit(tmp_path / "repo", {"f": "3"}, tag="v1")
    assert "has moved" in project.copy("third", own_store=True).fails("fetch")
    project.run("lock", "--update", "g")
    assert moved in project.lock.read_text()


def test_a_path_honours_gitignore_and_stays_out_of_the_lock(real):
    real.file(".gitignore", "*.o\n"), real.file("src/.gitignore", "!keep.o\nout/\n")
    for name in ("a.c", "a.o", "keep.o", "out/x"):
        real.file(f"src/{name}", name)
    real.write(copying("src", "[sources.src]\npath = 'src'")).run("build")
    assert delivered(real).keys() == {".gitignore", "a.c", "keep.o"}
    before = real.lock.read_bytes()
    real.file("src/a.o", "changed")
    assert built(real.json("build")) == []
    real.file("src/a.c", "b.c")
    assert built(real.json("build")) == ["copy"] and real.lock.read_bytes() == before


def test_fetch_is_enough_to_build_offline(real, server, tmp_path):
    commit(tmp_path / "repo", {"f": "1"})
    real.write(
        copying("lib", f"[sources.lib]\nurl = '{server.url}/lib.tar.gz'\n[sources.g]\ngit = '{tmp_path}/repo'")
    ).run("lock")
    other = real.copy("other", own_store=True)
    other.run("fetch"), other.run("store", "gc")
    assert other.json("build", "--offline")["steps"][0]["sandbox"] == "bubblewrap"


def test_an_overlay_is_not_written_through_the_sources_link(local):
    outside = local.file("../outside/kept", "mine")
    local.file("over", "laid")
    (local.file("src/a", "").parent / "door").symlink_to(outside.parent)
    local.write(copying("s", "[sources.s]\npath = 'src'\noverlay = { 'door/kept' = 'over' }")).run("lock")
    assert "leads out of it through a link" in local.fails("build")
    assert outside.read_text() == "mine"
