"""Wrong usage, and streams that are not as usual."""

import pytest


def test_wrong_usage_exits_2(project):
    assert "did you mean lock" in project.run("lokc", status=2).stderr
    project.run("run", status=2)
    project.run("install", "--locked", "--frozen", status=2)


@pytest.mark.usefixtures("as_both")
def test_a_closed_or_ascii_stdout_gives_no_traceback(project, channel):
    channel.add("a", license="é"), project.write("[dependencies]\na = '*'\n[tasks]\n'é' = 'true'").run("install")
    for words in ("list", "list --json", "shell-hook", "export explicit", "--help"):
        script = f'exec "$@" {words} >&-'
        done = project.run(before=[*project.before, "sh", "-c", script, "sh"], status=1)
        assert "Traceback" not in done.stderr and "error" in done.stderr
    project.run("install", before=[*project.before, "sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert project.json("tasks", env={"PYTHONIOENCODING": "ascii"})[0]["name"] == "é"
