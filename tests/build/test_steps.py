import os
import time

import pytest

from tests.support.builds import built, delivered, statuses, step

GRAPH = """
[matrix.build]
batch = ["1", "8"]
[sources.src]
path = "src"
[steps.strip]
sources = ["src"]
script = "grep -v '^#' src/code > $OUT/code"
[steps.each]
for-each = ["batch"]
needs = ["strip"]
script = "echo $BATCH $(cat $NEEDS/strip/code) > $OUT/made"
[steps.last]
needs = ["each"]
script = "cp $NEEDS/each/made $OUT"
[outputs.out]
kind = "files"
steps = ["last"]
"""


def test_steps_run_only_when_their_keys_change(real, tmp_path):
    real.file("src/code", tmp_path.name)
    assert built(real.write(GRAPH).json("build")) == [
        "each:batch1",
        "each:batch8",
        "last:batch1",
        "last:batch8",
        "strip",
    ]
    assert delivered(real, "out-batch8") == {"made": f"8 {tmp_path.name}\n"}
    assert set(statuses(real.json("build")).values()) == {"stored"}
    real.file("src/code", f"# a comment\n{tmp_path.name}")
    said = real.out("build", "--why")
    assert "strip: built; source src changed" in said and said.count("built") == 1
    real.run("build", "--check")


def test_steps_run_side_by_side(real):
    body = "[matrix.build]\nn = ['1', '2']\n" + step(
        f"date +%s%N > $OUT/start; sleep 3; date +%s%N > $OUT/end # {time.time()}", "for-each = ['n']"
    )
    real.settings("[build]\njobs = 2")
    real.write(body).run("build")
    one, two = (delivered(real, f"out-n{n}") for n in "12")
    assert one["start"] < two["end"] and two["start"] < one["end"]
    assert "s (n1): end, start" in real.fails("build", "--check")


def test_a_failed_step_keeps_its_log_and_can_be_entered(real):
    real.write(step("echo left > clue; echo half > $OUT/f; echo said; exec 3<>/dev/tcp/127.0.0.1/9")).run("lock")
    message = real.fails("build")
    assert "| said" in message and "a build has no network" in message
    assert not (real.folder / "dist").exists() and "said" in real.out("build", "--log", "s")
    assert real.out("build", "--shell", "s", stdin="cat clue; echo $OUT") == "left\n/envlock/out"
    real.write(step("echo whole > $OUT/f", "check = 'grep half $OUT/f'"))
    assert "the check of s failed" in real.fails("build")


def test_a_killed_build_leaves_nothing_that_looks_finished(real, tmp_path):
    real.write(step(f"echo half > $OUT/f; echo started; sleep 4; echo {tmp_path} > $OUT/f")).run("lock")
    process = real.start("build")
    while not process.stderr.readline().startswith("building"):
        assert process.poll() is None
    time.sleep(1)
    process.kill(), process.wait()
    assert not (real.folder / "dist").exists()
    assert built(real.json("build")) == ["s"] and delivered(real) == {"f": f"{tmp_path}\n"}


def test_a_toolchains_fingerprint_is_in_the_key(real, tmp_path):
    tool = real.file("../vendor/cc", f"#!/bin/sh\necho {tmp_path}")
    tool.chmod(0o755)
    real.write("[toolchains.v]\npath = '$VENDOR'\n" + step("$TOOLCHAINS/v/cc > $OUT/f", "toolchains = ['v']")).run(
        "lock"
    )
    assert "the toolchain v is not at" in real.fails("build")
    real.variables["VENDOR"] = str(tool.parent)
    real.run("trust")
    real.run("build")
    os.utime(tool)
    assert built(real.json("build")) == []
    tool.write_text("#!/bin/sh\necho 2")
    assert real.json("build")["steps"][0]["why"] == ["toolchain v changed"]


def test_two_steps_cannot_write_one_path_differently(real):
    steps = "[steps.a]\nscript = 'echo 1 > $OUT/same; echo a > $OUT/f'\n"
    steps += "[steps.b]\nscript = 'echo 1 > $OUT/same; echo b > $OUT/f'\n"
    real.write(steps + "[outputs.out]\nkind = 'files'\nsteps = ['a', 'b']").run("lock")
    assert "a and b both write f" in real.fails("build")
    real.write(steps + "[outputs.out]\nkind = 'files'\nsteps = ['a', 'b']\nexclude = ['f']").run("build")
    assert delivered(real) == {"same": "1\n"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("[steps.a]\nscript = ''\nneeds = ['b']\n[steps.b]\nscript = ''\nneeds = ['a']", "cycle: a needs b needs a"),
        ("[steps.core]\nscript = ''\n[steps.b]\nscript = ''\nneeds = ['cor']", "did you mean core"),
        ("[steps.a]\nscript = ''\nfor-each = ['cuda']", "no axis named cuda"),
        ("[steps.a]", "steps.a.script: this key is missing"),
        ("[sources.a]\nurl = 'x'\npath = 'y'", "one of url, pypi, git, path and manual"),
        ("[sources.a]\nurl = 'x'\nsha256 = 'abc'", "sources.a.sha256"),
        ("[sources.a]\npath = 'x'\noverlay = { '../y' = 'z' }", "not a path inside"),
        ("[steps.a]\nscript = ''\n[outputs.o]\nkind = 'wheel'\nsteps = ['a']", "outputs.o.version"),
    ],
)
def test_bad_build_tables_are_named(project, body, expected):
    assert expected in project.write(body).fails("lock")


def test_a_check_is_not_written_through_a_link_that_the_script_left(real, tmp_path):
    (tmp_path / "mine").write_text("mine")
    real.write(step(f"touch $OUT/made; ln -sf {tmp_path}/mine $TMPDIR/.script", "check = 'true'")).run("build")
    assert (tmp_path / "mine").read_text() == "mine"
