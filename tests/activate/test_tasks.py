import subprocess

import pytest

from tests.support.index import mixed

TASKS = """
[tasks]
hello = "echo hello"
greet = { cmd = "echo {{ who }} {{ how | upper }}", args = ["who", { arg = "how", default = "hi" }] }
where = { cmd = "echo $PWD $INIT_CWD $V", cwd = "sub", env = { V = "$PIXI_ENVIRONMENT_NAME!" } }
words = { cmd = ["printf", "%s,", "a  b", "$PIXI_PROJECT_NAME"] }
left = { cmd = "echo left", depends-on = ["hello"] }
both = { depends-on = ["left", "hello", { task = "greet", args = ["you"] }, { task = "inner", environment = "test" }] }
fail = "exit 3"
after = { cmd = "echo after", depends-on = ["fail"] }
[feature.test.tasks]
inner = "echo $PIXI_ENVIRONMENT_NAME {{ pixi.platform }}"
[environments]
test = ["test"]
"""


@pytest.fixture
def pixi(project):
    project.manifest = project.folder / "pixi.toml"
    (project.folder / "envlock.toml").unlink()
    project.file("sub/f", "")
    return project


@pytest.mark.parametrize(
    "words",
    [
        ["hello", "a b"],
        ["greet", "me"],
        ["greet", "me", "yo"],
        ["where"],
        ["words"],
        ["both"],
        ["inner"],
        ["after"],
        ["echo a && echo b"],
    ],
)
def test_tasks_do_what_they_do_in_pixi(pixi, tools, words):
    pixi.write(TASKS)
    theirs = subprocess.run(
        [tools / "pixi", "run", *words], cwd=pixi.folder, env=pixi.variables, capture_output=True, text=True
    )
    for _ in range(2):  # The second round takes the fast path.
        assert pixi.run("run", *words, status=theirs.returncode).stdout == theirs.stdout


def test_task_mistakes_are_named(pixi):
    pixi.write(TASKS).run("lock")
    assert "needs its argument who" in pixi.fails("run", "greet")
    assert "use -e test" in pixi.run("run", "-e", "default", "inner", status=127).stderr
    listed = {task["name"]: task for task in pixi.json("tasks")}
    assert listed["inner"]["environments"] == ["test"] and listed["greet"]["arguments"] == "who how=hi"
    assert pixi.out("run", "hello", "$(touch ran)") == "hello $(touch ran)"
    assert "depend on each other" in pixi.write("[tasks]\na = ['b']\nb = ['a']").fails("run", "a")
    assert "did you mean build" in pixi.write("[tasks]\nbuild = ''\nb = ['biuld']").fails("run", "b")


def test_a_task_is_skipped_on_unchanged_inputs(pixi):
    pixi.write("[tasks]\nmake = { cmd = 'cat sub/* > out; echo ran', inputs = ['sub/*'], outputs = ['out'] }")
    assert [pixi.out("run", "make") for _ in range(2)] == ["ran", ""]
    pixi.file("sub/f", "changed")
    assert [pixi.out("run", "make") for _ in range(2)] == ["ran", ""]
    (pixi.folder / "out").unlink()
    assert pixi.out("run", "make") == "ran"


def test_pixi_exe_works_from_a_build_folder(pixi, channel, tmp_path):
    channel.add_python("3.7.1", "3.12.1")
    pixi.write("[feature.py37.dependencies]\npython = '3.7.*'\n[environments]\npy37 = ['py37']")
    assert pixi.out("run", "sh", "-c", f'cd {tmp_path}; "$PIXI_EXE" run -e py37 python') == "python 3.7.1"


@pytest.mark.parametrize("version", [6, 7])
def test_the_first_lock_keeps_pixis_pins(pixi, channel, index, tools, serve, version):
    pixi.file("map.json", "{}")
    body = (
        mixed(serve(index.path).url, "app = '*'", "six = '*'")
        + "[feature.t.dependencies]\nzlib = '*'\n[environments]\nt = ['t']"
    )
    index.add("app", "1", ["six", "lib"]), index.add("lib", "1")
    pixi.write(
        body.replace("six = '*'", "six = '<1.17'"), "conda-pypi-map = { conda-forge = 'map.json' }", ["conda-forge"]
    )
    subprocess.run([tools / "pixi", "lock"], cwd=pixi.folder, env=pixi.variables, check=True, capture_output=True)
    text = (pixi.folder / "pixi.lock").read_text()
    assert text.startswith("version: 7")
    if version == 6:
        older = [line for line in text.splitlines() if not line.startswith(("platforms:", "- name:", "  index:"))]
        pixi.file("pixi.lock", "\n".join(["version: 6", *older[1:]]))
    index.add("lib", "2")
    pixi.write(body, "conda-pypi-map = { conda-forge = 'map.json' }").run("lock", "--offline")
    packages = pixi.packages("-e", "t")
    assert (packages["six"]["version"], packages["lib"]["version"]) == ("1.16.0", "1")
    assert {package["sha256"] for package in packages.values()} == {
        line.split()[1] for line in text.splitlines() if "  sha256: " in line
    } - {package["sha256"] for package in pixi.packages().values() if package not in packages.values()}
    pixi.run("run", "--locked", "python", "-c", "import app, six")


def test_run_all_ends_with_a_grid(project, channel):
    channel.add_python("2.7.1", "3.11.1", "3.12.1")
    project.write("[matrix]\npython = ['2.7', '3.11', '3.12']\n[tasks]\ncheck = 'python | grep -v 3.11'")
    *output, header, row = project.out("run", "--all", "check", status=1).splitlines()
    assert sorted(output) == ["python 2.7.1", "python 3.12.1"] and header.split() == ["py27", "py311", "py312"]
    assert [word for word in row.split() if word in ("pass", "FAIL")] == ["pass", "FAIL", "pass"]
    meet = 'touch "$ENVLOCK_ENVIRONMENT"; timeout 60 sh -c "until [ -e py311 -a -e py312 ]; do sleep 0.1; done"'
    assert "py27" not in project.out("run", "-e", "py3*", "sh", "-c", meet)


def test_outdated_writes_nothing(project, channel):
    channel.add("a", "1")
    project.needs("a").run("lock")
    channel.add("a", "2")
    assert [(row["name"], row["old"], row["new"]) for row in project.json("outdated")] == [("a", "1", "2")]
    assert project.pins() == {"a": "1"}
