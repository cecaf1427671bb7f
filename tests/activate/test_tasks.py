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


def test_arguments_pass_by_name_and_into_templates(project):
    project.write("""
        [tasks]
        greet = { cmd = "echo {{ who | upper }} {{ how }}", args = ["who", { arg = "how", default = "hi" }] }
        [tasks.both]
        args = ["name"]
        depends-on = [{ task = "greet", args = ["{{ name }}", { how = "{% if pixi.is_linux %}yo{% endif %}" }] }]
        [tasks.wrong]
        cmd = "echo {{ nobody }}"
        args = [{ arg = "x", default = "" }]
    """)
    assert project.out("run", "both", "me") == "ME yo"
    assert project.out("run", "greet", "me", "hey", "--", "a  b") == "ME hey a  b"
    assert "takes 2 arguments at most" in project.fails("run", "greet", "a", "b", "c")
    assert "cannot fill in the task's template" in project.fails("run", "wrong")


def test_a_clean_task_gets_only_the_projects_variables(project):
    project.write("""
        [activation.env]
        ACTIVE = "1"
        [tasks]
        clean = { cmd = "echo $MINE,$ACTIVE,$OWN; echo $PATH", clean-env = true, env = { OWN = "$ACTIVE!" } }
    """)
    variables = {"MINE": "secret", "PATH": f"/mine:{project.variables['PATH']}"}
    values, path = project.out("run", "clean", env=variables).splitlines()
    assert values == ",1,1!" and path.startswith(f"{project.prefix()}/bin:") and "/mine" not in path


def test_a_task_runs_where_it_is_defined_unless_that_is_unclear(project):
    project.write("""
        [feature.one.tasks]
        only = "echo $ENVLOCK_ENVIRONMENT"
        [feature.both.tasks]
        twice = "true"
        [tasks]
        outer = { depends-on = ["only"] }
        [environments]
        a = ["one", "both"]
        b = ["both"]
    """)
    assert project.out("run", "only") == project.out("run", "outer") == "a"
    assert "the task twice is in a, b" in project.fails("run", "twice")
