"""envlock removes or replaces only what it wrote, and gc keeps what people use."""

import json
import os
import shutil
import subprocess
import time

import pytest

from envlock.base.files import remove
from tests.support.builds import copying, delivered
from tests.support.project import commit, git
from tests.support.services import wait_until

pytestmark = pytest.mark.usefixtures("as_both")
DAY = 24 * 3600


@pytest.fixture
def wheels(local):
    local.file("src/m.py", "1")
    local.wheel = "[outputs.w]\nkind = 'wheel'\nversion = '1'\nsteps = ['copy']\nimports = []\n"
    return local.write(local.wheel + copying("s", "[sources.s]\npath = 'src'"))


def test_the_users_files_in_dist_are_kept(wheels):
    names = ["noarch/repodata.json", "osx-64/repodata.json", "simple/index.html", "simple/theirs/index.html", "out/x"]
    for name in names:
        wheels.file(f"dist/{name}", "mine")
    assert "simple/index.html was not written by envlock" in wheels.run("build").stderr
    wheels.file("src/m.py", "2"), wheels.run("build")
    assert {(wheels.folder / "dist" / name).read_text() for name in names} == {"mine"}
    assert delivered(wheels)["m.py"] == "2"
    wheels.file("dist/out/m.py", "edited"), wheels.file("src/m.py", "3")
    assert "dist/out/m.py is in the way" in wheels.fails("build") and delivered(wheels)["m.py"] == "edited"


def test_a_dist_that_envlock_wrote_is_adopted_wherever_it_is_copied(wheels):
    wheels.run("build")
    dist = wheels.folder / "dist"
    ledger = json.loads((dist / ".envlock-outputs.json").read_text())
    as_released = {path: each | {"mark": [1, 2, 3], "record": None} for path, each in ledger.items()}
    (dist / ".envlock-outputs.json").write_text(json.dumps(as_released))
    (
        wheels.file("src/m.py", "2"),
        wheels.manifest.write_text(wheels.manifest.read_text().replace("outputs.w", "outputs.v")),
    )
    assert "not written" not in wheels.run("build").stderr and delivered(wheels) == {"m.py": "2"}
    assert [path.name for path in (*dist.glob("*.whl"), *dist.glob("simple/*/"))] == ["v-1-py3-none-any.whl", "v"]


@pytest.mark.slow
def test_a_target_is_replaced_only_by_its_own_format(project, channel):
    channel.add("a"), project.needs("a").run("lock")
    notes = project.file("notes", "my own words, here\n")
    forms = ["explicit", "environment", "requirements", "pylock", "cyclonedx"]
    channel.add_python("3.12.1"), project.needs("a", "python").run("lock")
    for words in [["pack"], *(["export", form, "-o"] for form in forms)]:
        assert "is there already" in project.fails(*words, "notes") and notes.read_text() == "my own words, here\n"
        project.run(*words, f"{words[-2:][0]}.out"), project.run(*words, f"{words[-2:][0]}.out")
    project.fails("pack", "envlock.toml"), project.fails("export", "explicit", "-o", "pack.out")


def test_prune_removes_only_entries_and_its_own_leftovers(project):
    own = [f"v1/files/sha256-{'a' * 64}", f"v1/trees/.{'a' * 64}.tar.zst.{'b' * 12}.tmp"]
    for name in (*own, "v1/data/x.tmp", "v1/files/x.tmp"):
        project.file(f"cache/{name}", "")
    project.run("cache", "prune", "./cache", "--older-than", "0")
    assert [path.name for path in (project.folder / "cache").glob("v1/*/*")] == ["x.tmp"] * 2


def test_edits_from_several_stores_all_survive(project, channel, tmp_path):
    for name in "abcd":
        channel.add(name)
    adding = [project.start("add", name, env={"ENVLOCK_STORE": str(tmp_path / name)}) for name in "abcd"]
    assert [process.wait() for process in adding] == [0] * 4 and list(project.pins()) == list("abcd")
    project.run("lock", "--check")


def test_an_edit_made_during_an_add_survives(project, channel, serve):
    channel.add("a"), channel.add("b")
    server = serve(channel.path)
    server.delay = 0.1
    adding = project.needs(channels=[server.url]).start("add", "a")
    wait_until(lambda: server.log), project.needs("b")
    assert adding.wait() == 0 and list(project.pins()) == ["a", "b"]


def age(project, days):
    for path in (*project.objects("roots"), *project.store.glob("v1/envs/*/.envlock/used/*")):
        os.utime(path, (time.time() - days * DAY,) * 2, follow_symlinks=False)
    if (project.folder / ".envlock").exists():
        os.utime(project.folder / ".envlock/.gitignore", (0, 0))


def test_gc_keeps_an_earlier_environment_for_30_days(project, channel):
    channel.add("a"), channel.add("b"), project.needs("a").run("install")
    recorded = project.prefix() / "bin/a"
    age(project, 100), project.run("add", "b"), project.run("install"), project.run("store", "gc")
    assert subprocess.check_output([recorded]) == b"a 1.0\n"
    project.run("remove", "a"), project.run("install"), age(project, 29), project.run("store", "gc")
    assert recorded.exists()
    rows = project.out("store", "gc", "--dry-run", "--older-than", "28").splitlines()
    assert len([row for row in rows if "a-1.0-0.conda" in row]) == 2 and len(rows) == 4
    assert all(f"last used by {project.folder}" in row and "B  " in row for row in rows)
    age(project, 31), project.run("store", "gc")
    assert not recorded.exists() and project.out("run", "--offline", "b") == "b 1.0"


def test_gc_keeps_a_project_whose_disk_is_away_and_frees_a_deleted_envlock(project, channel, tmp_path):
    channel.add("a"), channel.add("b"), project.needs("a").run("install"), project.needs("b").run("install")
    shutil.copytree(project.folder, tmp_path / "disk", symlinks=True), remove(project.folder), project.folder.mkdir()
    project.run("store", "gc")
    assert len(project.objects("envs")) == 2
    shutil.copy(tmp_path / "disk/envlock.toml", project.folder), project.run("store", "gc")
    assert not project.objects("envs")


def test_gc_keeps_the_toolchains_of_the_latest_builds(local, channel):
    channel.add("compiler")
    local.write("[steps.s]\ndependencies = { compiler = '*' }\nscript = 'compiler > $OUT/f'").run("build")
    local.run("build"), local.run("store", "gc"), remove(channel.path)
    local.manifest.write_text(local.manifest.read_text().replace("$OUT/f", "$OUT/g"))
    local.run("build", "--offline"), age(local, 31), local.run("store", "gc")
    assert not local.objects("envs") and local.objects("steps")


def test_new_files_look_new_to_a_scratch_purge(project, channel):
    def long_unread():
        return [p for p in project.store.rglob("*") if p.is_file() and p.lstat().st_atime < time.time() - 28 * DAY]

    channel.add("a", files={"share/a": ""}), channel.add("b"), project.needs("a").run("install")
    assert long_unread() == []
    for path in project.store.glob("v1/trees/*/**/*"):
        os.utime(path, (0, 0 if path.name == "listing" else path.stat().st_mtime))
    project.needs("a", "b").run("install")
    assert not [path for path in long_unread() if path.is_relative_to(project.prefix())]


def test_a_purged_program_is_mended_and_the_hosts_does_not_stand_in(project, channel):
    channel.add("true"), project.needs("true").run("run", "true"), project.run("run", "true")
    for path in project.store.glob("v1/**/bin/true"):
        path.parent.chmod(0o755), path.unlink()
    assert project.out("run", "true") == "true 1.0"


@pytest.mark.parametrize("command", ["build", pytest.param("fetch", marks=pytest.mark.network), "add"])
def test_git_never_stages_the_state_folder(wheels, channel, command):
    channel.add("a"), commit(wheels.folder)
    wheels.run(command, *(["a"] if command == "add" else [])), git(wheels.folder, "add", "-A")
    assert (wheels.folder / ".envlock").exists() and ".envlock/" not in git(wheels.folder, "ls-files")
