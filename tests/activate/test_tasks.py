import subprocess

import pytest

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
