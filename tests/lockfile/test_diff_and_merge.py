"""`diff`, and locks that git merges."""

import pytest

from tests.support.index import mixed
from tests.support.project import commit, git


@pytest.fixture
def team(project, channel, index):
    channel.add_python("3.10.1", "3.11.1", "3.12.1")
    for name in ("a", "m", "z", "new1", "new2"):
        channel.add(name, "1"), index.add(f"py{name}", "1")
    body = mixed(index, "pya = '*';; pym = '*';; pyz = '*'", "a = '*';; m = '*';; z = '*'", python=None)
    project.write("[matrix]\npython = ['3.10', '3.11', '3.12']\n" + body).run("lock")
    commit(project.folder)
    return project


def test_a_bump_changes_one_line_and_diff_shows_it(team, channel, index):
    channel.add("m", "2"), channel.add("a", "2")
    assert "m 1 -> 2" in team.run("lock", "--update", "m").stderr
    assert git(team.folder, "diff", "--numstat") == "1\t1\tenvlock.lock"
    first = commit(team.folder)
    team.run("add", "m<2"), team.run("add", "-f", "py311", "new1"), team.run("remove", "pyz")
    rows = [(row["name"], row["change"], row["old"], row["new"], len(row["cells"])) for row in team.json("diff")]
    assert rows == [("m", "downgraded", "2", "1", 3), ("new1", "added", None, "1", 1), ("pyz", "removed", "1", None, 3)]
    assert "| new1 | conda | added |  | 1 | py311 |" in team.out("diff", first, "--format", "markdown")
    assert "downgraded" not in team.out("diff", "HEAD~1")
    assert "cannot read nowhere" in team.fails("diff", "nowhere")


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_conflict_markers_are_repaired_with_both_sides_pins(team, channel, index, style):
    base = team.manifest.read_text()
    edits = {
        "one": [("\na = '*'", "\nnew1 = '*'\na = '*'")],
        "two": [("\nz = '*'", "\nz = '*'\nnew2 = '*'"), ("pyz = '*'", "pyz = '*'\npynew2 = '*'")],
    }
    for branch, replacements in edits.items():
        git(team.folder, "checkout", "-b", branch, "main")
        text = base
        for old, new in replacements:
            text = text.replace(old, new)
        team.manifest.write_text(text)
        team.run("lock")
        commit(team.folder)
    for name in ("a", "new1", "new2"):
        channel.add(name, "2"), index.add(f"py{name}", "2")
    git(team.folder, "-c", f"merge.conflictStyle={style}", "merge", "one", check=False)
    assert "<<<<<<<" in team.lock.read_text() and "<<<<<<<" not in team.manifest.read_text()
    assert "conflict markers" in team.fails("lock", "--check")
    team.run("lock")
    pins = team.pins()
    assert {"new1", "new2", "pynew2"} <= pins.keys() and set(pins.values()) == {"1", "3.12.1"}
    team.copy("other", own_store=True).run("lock", "--check")
