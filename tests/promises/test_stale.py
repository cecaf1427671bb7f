"""Inputs that a remembered answer must not outlive."""

import os
import random
import shutil
import subprocess
import time

import pytest

from envlock.base.files import remove
from tests.support.builds import built
from tests.support.index import mixed
from tests.support.local import local_project, takes_the_fast_path, value
from tests.support.project import REPOSITORY, as_plain_user, commit, git

NEEDS = "needs = open('requirements.in').read().split()"
LISTS = "import os\nfiles['lib.py'] = f'SEEN = {sorted(os.listdir())}'"


@pytest.mark.slow
@pytest.mark.parametrize("editable", ["true", "false"])
def test_dynamic_dependencies_follow_whatever_the_backend_reads(local, index, editable):
    index.add("one"), index.add("two")
    local_project(local, "lib", NEEDS, ["dependencies"], **{"requirements.in": "one"})
    local.depends(f"lib = {{ path = 'lib', editable = {editable} }}").run("lock")
    other = local.copy("other")
    other.variables |= {"ENVLOCK_SANDBOX": "none"}
    other.lock.unlink(), other.file("lib/requirements.in", "two"), other.run("lock")
    assert "two" in other.pins() and "one" not in other.pins()
    local.run("lock", "--check"), local.file("lib/requirements.in", "one\ntwo")
    assert "dependencies of lib (./lib) changed" in local.fails("lock", "--check")
    local.run("lock"), local.run("lock", "--check")
    assert {"one", "two"} <= local.pins().keys()


def test_a_file_that_the_backend_only_looked_for_counts(local, index):
    index.add("extra")
    local_project(local, "lib", "import os\nneeds = ['extra'] if os.path.exists('sub/gpu') else []", ["dependencies"])
    local.depends("lib = { path = 'lib' }").run("lock")
    local.file("lib/sub/gpu", ""), local.fails("lock", "--check")


def test_what_an_isolated_python_reads_counts(local, index):
    index.add("one"), index.add("two")
    make = (
        "import subprocess, sys\nneeds = subprocess.check_output([sys.executable, '-I', 'gen.py'], text=True).split()"
    )
    local_project(local, "lib", make, ["dependencies"], **{"gen.py": "print('one')"})
    local.depends("lib = { path = 'lib' }").run("lock")
    local.file("lib/gen.py", "print('two')"), local.fails("lock", "--check")


def test_each_cell_keeps_its_own_dynamic_dependencies(local, channel, index):
    channel.add("marker"), index.add("plugin")
    make = "import os, sys\nneeds = ['plugin'] if os.path.exists(sys.prefix + '/bin/marker') else []"
    local_project(local, "lib", make, ["dependencies"])
    local.depends("lib = { path = 'lib' }", "[feature.m.dependencies]\nmarker = '*'\n[environments]\nm = ['m']")
    local.run("lock")
    remove(local.store / "v1/memos"), local.run("lock", "--check")
    assert "plugin" in local.pins("-e", "m") and "plugin" not in local.pins()


def test_git_decides_a_path_dependencys_files(local, tmp_path):
    local_project(local, "lib", LISTS, tracked="")
    commit(local.folder), local.depends("lib = { path = 'lib' }")
    local.file(".gitignore", "tracked\nlogs/*.log"), local.file("lib/logs/deep/a", "")
    assert "tracked" in value(local, "lib.SEEN")
    git(local.folder, "rm", "--cached", "lib/tracked")
    assert "tracked" not in value(local, "lib.SEEN") and "logs" in value(local, "lib.SEEN")
    (local.home / ".gitconfig").write_text(f"[core]\nexcludesFile = {tmp_path}/ignore")
    assert "logs" in value(local, "lib.SEEN")
    (tmp_path / "ignore").write_text("a")
    assert "logs" not in value(local, "lib.SEEN")
    local.file("lib/logs/deep/b", "")
    assert "logs" in value(local, "lib.SEEN")
    commit(local.folder / "lib/nested", {"f": ""})
    assert "nested" in value(local, "lib.SEEN")


def test_a_project_in_an_ignored_folder_keeps_its_files(local):
    local_project(local, "lib", LISTS, kept="", dropped="", **{".gitignore": "dropped"})
    local.file(".gitignore", "lib/"), commit(local.folder)
    seen = value(local.depends("lib = { path = 'lib' }"), "lib.SEEN")
    assert "kept" in seen and "dropped" not in seen


def test_entering_opens_no_file_that_has_not_changed(local, tmp_path):
    local_project(local, "lib", LISTS, large="x")
    local.depends("lib = { path = 'lib' }").run("install")
    spy = "import sys\nsys.addaudithook(lambda event, what: event == 'open' and print(what[0], file=sys.stderr))"
    spying = {"PYTHONPATH": str(local.file("../spy/sitecustomize.py", spy).parent)}
    assert "/large" not in local.run("run", "true", env=spying).stderr
    os.utime(local.folder / "lib/large"), time.sleep(0.1)
    assert "/large" in local.run("run", "true", env=spying).stderr
    assert "/large" not in local.run("run", "true", env=spying).stderr and takes_the_fast_path(local)


def test_a_source_file_named_by_path_is_followed(project):
    source = project.file("data.txt", "one")
    project.write("[sources.data]\nurl = './data.txt'").run("lock")
    source.write_text("two")
    assert "the file ./data.txt changed" in project.fails("lock", "--check")
    project.run("lock"), project.copy("other", own_store=True).run("fetch", "--locked")


def test_a_pyproject_beside_the_manifest_is_seen(local):
    local.depends("").run("run", "--locked", "true", status=1), local.run("run", "true")
    local.file("pyproject.toml", "[build-system]\nrequires = ['backend']\nbuild-backend = 'backend'")
    assert "is stale" in local.fails("run", "--locked", "true")


def test_a_link_to_the_store_is_followed_when_it_moves(project, channel, tmp_path):
    channel.add("a"), project.needs("a")
    for name in ("one", "two"):
        (tmp_path / name).mkdir(), project.store.unlink(missing_ok=True), project.store.symlink_to(name)
        assert f"/{name}/v1/" in project.out("run", "printenv", "CONDA_PREFIX")


def test_a_task_runs_again_when_its_variables_change(project):
    project.file("in", ""), project.file("env.sh", "export A=1")
    project.write("[activation]\nscripts = ['env.sh']\n[tasks]\nt = { cmd = 'printenv A; echo $B', inputs = ['in'] }")
    assert [project.out("run", "t") for _ in range(2)] == ["1", ""]
    assert project.out("run", "t", env={"UNUSED": "1"}) == ""
    project.file("env.sh", "export A=2")
    assert project.out("run", "t") == "2" and project.out("run", "t", env={"B": "b"}) == "2\nb"


def test_a_tasks_patterns(project):
    names = ["src/a.c", "src/a.h", "conf/.rc", "conf/deep/.x/y", "far/z", "src/a.txt", "conf/skip"]
    for name in names:
        project.file(name, "")
    (project.folder / "conf/far").symlink_to("../far"), (project.folder / "conf/loop").symlink_to(".")
    project.write("[tasks]\nt = { cmd = 'echo ran', inputs = ['src/*.{c,h}', 'conf/**', '!**/skip'] }").run("run", "t")
    assert [project.file(name, "1") and project.out("run", "t") for name in names] == ["ran"] * 5 + [""] * 2
    (project.folder / "src/a.c").chmod(0o755)
    assert project.out("run", "t") == "ran"


def test_what_ran_unconfined_runs_again(real, tmp_path):
    steps = f"[steps.a]\nscript = 'echo {tmp_path} > $OUT/f'\n[steps.b]\nneeds = ['a']\nscript = 'cp $NEEDS/a/f $OUT'"
    assert built(real.write(steps).json("build", env={"ENVLOCK_SANDBOX": "none"})) == ["a", "b"]
    assert built(real.json("build")) == ["a", "b"]
    assert built(real.json("build")) == built(real.json("build", env={"ENVLOCK_SANDBOX": "none"})) == []


def test_link_scripts_that_ran_unconfined_run_again(project, channel, tmp_path):
    secret = project.file("../home/secret", "")
    channel.add("a", files={"bin/.a-post-link.sh": f"if cat {secret}; then touch $PREFIX/saw; fi"})
    project.needs("a").run("install", env={"ENVLOCK_SANDBOX": "none"})
    assert (project.prefix() / "saw").exists()
    project.run("run", "true")
    assert not (project.prefix() / "saw").exists()


def test_a_gpu_check_runs_again_on_another_gpu_or_driver(local):
    local.variables["PATH"] = f"{local.folder}/bin:{local.variables['PATH']}"
    local.write(f"[steps.s]\nscript = ':'\ngpu-check = 'echo >> {local.folder}/runs'")
    cards = ["550.54, H100, 9.0", "550.54, H100, 9.0", "550.54, A100, 8.0", "570.86, A100, 8.0"]
    for card, runs in zip(cards, (1, 1, 2, 3), strict=True):
        local.file("bin/nvidia-smi", f"#!/bin/sh\necho '{card}'").chmod(0o755)
        assert [check["status"] for check in local.json("build")["checks"]] == ["passed"]
        assert (local.folder / "runs").read_text() == "\n" * runs


def test_another_envlock_with_the_same_version_works_things_out_again(project, channel, tmp_path):
    channel.add("a")
    code = shutil.copytree(REPOSITORY / "envlock", tmp_path / "code/envlock")
    project.needs("a").run("install")
    project.variables["PYTHONPATH"] = str(code.parent)
    project.run("run", "true"), project.run("lock", "--check")
    with (code / "lockfile/freshness.py").open("a") as file:
        file.write("def stale_sources(asked, lock):\n    return {'a': 'a new rule'}\n")
    assert "a new rule" in project.fails("run", "--locked", "true")


def test_an_environments_name_as_the_command_is_one_error(project, channel):
    channel.add_python("3.12.1")
    project.write("[matrix]\npython = ['3.12']")
    cold = project.run("run", "py312", "python", status=2).stderr
    project.run("run", "true")
    assert project.run("run", "py312", "python", status=2).stderr == cold


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_stamp_or_memo_is_a_miss(local, seed):
    local_project(
        local, "lib", NEEDS + "\nopen('lib.py', 'w').write('V = 1')", ["dependencies"], **{"requirements.in": ""}
    )
    local.depends("lib = { path = 'lib', editable = true }", "[tasks]\nt = { cmd = 'true', inputs = ['lib'] }")
    local.run("run", "t")
    chance = random.Random(seed)
    folders = [local.folder / ".envlock/stamps", local.folder / ".envlock/tasks", local.store / "v1/memos"]
    for path in [path for folder in (*folders, local.store / "v1/traces") for path in folder.iterdir()]:
        data = bytearray(path.read_bytes())
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path.unlink()
        damage = chance.choice([data, data[: len(data) // 2], b"", b"\xe9\1\0\0\0", None])
        path.mkdir() if damage is None else path.write_bytes(damage)
    assert value(local, "lib.V") == "1" and "skipped" not in local.run("run", "t").stderr


@pytest.mark.parametrize("python", ["2.7", "3.12"])
def test_a_job_started_through_the_link_keeps_its_packages(real, index, tmp_path, python):
    index.add("early", "1"), index.add("late", "1"), index.add("late", "2")
    real.write(mixed(index, "early = '*';; late = '==1'", python=python)).run("install")
    job = "import early, subprocess, sys; print(1); sys.stdout.flush(); sys.stdin.read(); import late\n"
    job += "print(late.VERSION); sys.stdout.flush()\n"
    job += "subprocess.call([sys.executable, '-c', 'import late; print(late.VERSION)'])"
    link, variables = real.folder / ".envlock/envs/default/bin/python", {"PYTHONPYCACHEPREFIX": str(tmp_path / "pyc")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([link, "-c", job], env=variables, **pipes) as running:
        assert running.stdout.readline() == "1\n"
        real.write(mixed(index, "early = '*';; late = '==2'", python=python)).run("install")
        assert running.communicate("")[0] == "1\n1\n"
    # The two versions have one size and one time, and bytecode is kept by path.
    assert subprocess.check_output([link, "-c", "import late; print(late.VERSION)"], env=variables) == b"2\n"


def test_gc_keeps_a_script_started_through_the_link(project, channel):
    channel.add("a", files={"bin/a": "#!/bin/sh\necho; read line"}), channel.add("b")
    project.needs("a").run("install")
    prefix = project.prefix()
    with subprocess.Popen(
        [*as_plain_user(), project.folder / ".envlock/envs/default/bin/a"], stdin=-1, stdout=-1
    ) as running:
        running.stdout.readline()
        project.needs("b").run("install"), project.run("store", "gc", "--older-than", "0")
        assert prefix.exists()
