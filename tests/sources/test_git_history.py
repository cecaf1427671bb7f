"""What git tells the backend of a git dependency."""

import json
import shutil

from envlock.context import Context
from envlock.sources.git import Checkout, snapshot
from envlock.sources.patched import Patched, PatchFile
from tests.sources.git_server import LOGIN, git_server
from tests.support.local import local_project, value
from tests.support.project import commit, git

UNCONFINED = {"ENVLOCK_SANDBOX": "none"}
QUESTIONS = [
    "describe --dirty --long",
    "describe --tags --dirty --long",
    "ls-files",
    "log --format=%H,%an,%ct,%s",
    "status --porcelain",
    "diff-index --name-only HEAD",
    "rev-parse --is-shallow-repository",
    "tag --merged HEAD",
]
MAKE = f"""
import io, json, subprocess, tarfile
seen = {{}}
for question in {QUESTIONS!r}:
    seen[question] = subprocess.check_output([{shutil.which("git")!r}, *question.split()], text=True).strip()
archive = subprocess.check_output([{shutil.which("git")!r}, "archive", "HEAD"])
seen["archive"] = tarfile.open(fileobj=io.BytesIO(archive)).getnames()
seen["config"] = open(".git/config").read()
files["lib.py"] = "SEEN = " + repr(json.dumps(seen))
"""


def seen(project, *arguments):
    return json.loads(value(project, "lib.SEEN", *arguments, env=UNCONFINED))


def test_a_backend_sees_the_history_that_was_locked(local, tmp_path):
    local_project(local, "../git/lib", MAKE)
    repository = tmp_path / "git/lib"
    pyproject = (repository / "pyproject.toml").read_text().replace("../git/", "")
    first = commit(repository, {"pyproject.toml": pyproject, "large": "x" * 3_000_000}, tag="light")
    git(repository, "tag", "-a", "v1.0", "-m", "one"), git(repository, "tag", "-a", "nested", "v1.0", "-m", "two")
    git(repository, "checkout", "-b", "side"), commit(repository, {"side": ""}, tag="unmerged")
    git(repository, "checkout", "main")
    commit(tmp_path / "git/inner", {"i": ""}), git(repository, "submodule", "add", "../inner", "sub")
    commit(repository, {".gitattributes": "*.bat text eol=crlf\nlarge export-ignore\n", "a.bat": "a\n"})
    expected = {question: git(repository, *question.split()) for question in QUESTIONS}

    with git_server(tmp_path / "git", {}) as url:
        local.depends(f"lib = {{ git = '{url.replace('://', f'://{LOGIN}@')}/lib' }}")
        answers = seen(local)
        assert {question: answers[question] for question in QUESTIONS} == expected
        assert "a.bat" in answers["archive"] and "large" not in answers["archive"]
        assert "127.0.0.1" not in answers["config"] and "s3cret" not in answers["config"]

        git(repository, "tag", "-a", "v2.0", "-m", "later"), git(repository, "tag", "a-late-one", first)
        commit(repository, tag="v3.0")
        assert seen(local.copy("later", own_store=True)) == answers
        git(repository, "tag", "-d", "light")
        assert "run `envlock lock --update lib`" in local.copy("deleted", own_store=True).fails(
            "install", env=UNCONFINED
        )

    local.run("cache", "push", tmp_path / "cache")
    cached = local.copy("cached", own_store=True)
    cached.settings(f"[caches.team]\nurl = '{tmp_path}/cache'")
    assert seen(cached, "--offline") == answers


def test_a_patch_shows_as_dirty_in_a_shallow_history(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVLOCK_STORE", str(tmp_path / "store")), monkeypatch.setenv("HOME", str(tmp_path))
    commit(tmp_path / "whole"), commit(tmp_path / "whole", {"a": "one\n", "b": "b"}, tag="v1")
    git(tmp_path, "clone", "--depth=1", (tmp_path / "whole").as_uri(), "shallow")
    url = (tmp_path / "shallow").as_uri()
    patch = PatchFile("p", b"--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n", 1)
    with Context() as context:
        found = snapshot(context, url, "")
        checkout = Checkout(url, found.commit, found.content, history=found.history)
        Patched("s", checkout, {}, {}, [patch]).copy_to(context, tmp_path / "copy")
        assert checkout.identity(context) != Checkout(url, found.commit, found.content).identity(context)
    assert git(tmp_path / "copy", "status", "--porcelain") == "M a"
    assert git(tmp_path / "copy", "describe", "--tags", "--dirty") == "v1-dirty"
    assert git(tmp_path / "copy", "log", "--format=%H") == found.commit


def test_a_plain_source_has_no_history_and_keeps_its_commit_when_lfs_changes(project, tmp_path):
    first = commit(tmp_path / "repo", {"sub/f": ""})
    project.write(f"[sources.g]\ngit = '{tmp_path}/repo'\nbranch = 'main'").run("lock")
    assert "history" not in project.lock.read_text()
    commit(tmp_path / "repo", {"sub/f": "later"})
    project.write(f"[sources.g]\ngit = '{tmp_path}/repo'\nbranch = 'main'\nlfs = false").run("lock")
    assert first in project.lock.read_text() and "lfs = false" in project.lock.read_text()
