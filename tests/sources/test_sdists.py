"""`[sources.NAME] pypi = "NAME==VERSION"`."""

import hashlib
import json
import shutil

from tests.support.builds import add_host_shell, copying, delivered
from tests.support.index import Index

PATCH = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+two\n"


def test_an_sdist_is_pinned_by_name_and_needs_no_index_afterwards(local, channel, index, serve, tmp_path):
    add_host_shell(channel)
    first = Index(tmp_path / "first")
    sdist = first.add_sdist("my-lib", "1.0", {"a.txt": "one\n", "b.txt": "b"})
    first.add("my-lib"), first.add_sdist("my-lib", "2.0", {"a.txt": "newer"})
    index.add_sdist("my-lib", "1.0", {"a.txt": "from the later index"})
    server = serve(first.path)
    local.file("p.patch", PATCH), local.file("over/b.txt", "laid")
    options = f"[pypi-options]\nindex-url = '{index.path}'\nextra-index-urls = ['{server.url}']\n"
    source = "[sources.lib]\npypi = 'My_Lib == 1.0.0'\npatches = ['p.patch']\noverlay = 'over'\n"
    local.write(options + source).run("lock")
    local.run("lock", "--check")
    assert hashlib.sha256(sdist.read_bytes()).hexdigest() in local.lock.read_text()
    [component] = json.loads(local.out("export", "cyclonedx"))["components"]
    assert component["purl"] == "pkg:pypi/my-lib@1.0"
    assert component["externalReferences"][0]["url"] == f"{server.url}/files/{sdist.name}"
    local.run("pack", tmp_path / "all.pack")
    local.run("cache", "push", tmp_path / "cache")
    shutil.rmtree(first.path)

    packed, cached = local.copy("packed", own_store=True), local.copy("cached", own_store=True)
    assert "run `envlock lock --update lib`" in packed.fails("fetch")
    packed.run("unpack", tmp_path / "all.pack")
    packed.write(copying("lib", options + source)).run("build", "--offline", env={"ENVLOCK_SANDBOX": "none"})
    assert delivered(packed) == {"a.txt": "two\n", "b.txt": "laid"}
    cached.settings(f"[caches.team]\nurl = '{tmp_path}/cache'")
    cached.run("fetch", "--offline")


def test_what_is_no_sdist_is_refused(project, index):
    index.add("wheels"), index.add_sdist("lib", "1.0", {"a": ""})
    for keys, message in {
        "pypi = 'lib>=1'": "is not one exact release",
        "pypi = 'lib==1.*'": "is not one exact release",
        "pypi = 'lib==3'": "lib has no release 3",
        "pypi = 'absent==1'": "no index offers absent",
        "pypi = 'wheels==1.0'": "has wheels and no sdist",
        f"pypi = 'lib==1.0'\nsha256 = '{'0' * 64}'": "has the wrong sha256 hash",
    }.items():
        assert message in project.write(f"[pypi-options]\nindex-url = '{index.path}'\n[sources.s]\n{keys}").fails(
            "lock"
        )
