import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envlock.install.prefix_rewrite import ENCODINGS, rewritten
from tests.support.channel import PLACEHOLDER, Link
from tests.support.project import Project


@pytest.mark.parametrize("kind", ["conda", "tar.bz2"])
def test_prefixes_are_rewritten(project, channel, kind):
    binary = f"\0x{PLACEHOLDER}/a:{PLACEHOLDER}/b\0tail".encode()
    channel.add("a", files={"t": f"at {PLACEHOLDER}/lib", "b": binary, "l": Link("t"), "same": "x"}, kind=kind)
    channel.add("w", files={"w": binary + f"{PLACEHOLDER}\0".encode("utf-16-le")}, kind=kind)
    project.needs("a", "w").run("install")
    prefix = project.prefix()
    assert f"{prefix}\0".encode("utf-16-le") in (prefix / "w").read_bytes()
    assert (prefix / "l").is_symlink() and (prefix / "l").read_text() == f"at {prefix}/lib"
    assert (prefix / "b").read_bytes() == f"\0x{prefix}/a:{prefix}/b".encode().ljust(len(binary) - 4, b"\0") + b"tail"
    assert (prefix / "same").stat().st_nlink == 2
    meta = json.loads((prefix / "conda-meta/a-1.0-0.json").read_text())
    assert meta["files"] == ["t", "b", "l", "same"] and meta["sha256"] == project.packages()["a"]["sha256"]
    assert (prefix / "conda-meta/history").exists()


@given(
    st.lists(st.sampled_from(["/old/place", "/old", "\0", "x", "\n"])),
    st.integers(1, 30),
    st.sampled_from(["text", "utf-8", "utf-16-le", "utf-32-le"]),
)
def test_rewriting_does_not_depend_on_chunks(pieces, size, form):
    text, encoding = "".join(pieces) + "\0", "utf-8" if form == "text" else form
    data = text.encode(encoding)
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    if form == "text":
        expected = text.replace("/old/place", "/new")
    else:
        expected = re.sub("[^\0]+", lambda m: m[0].replace("/old/place", "/new").ljust(len(m[0]), "\0"), text)
    assert b"".join(rewritten(chunks, "/old/place", "/new", () if form == "text" else ENCODINGS)) == expected.encode(
        encoding
    )


def test_a_package_without_paths_json(project, channel):
    info = {"paths.json": None, "files": "a b\nc\n", "has_prefix": '/p text "a b"\nc\n'}
    channel.add("a", files={"a b": "/p", "c": "/opt/anaconda1anaconda2anaconda3"}, kind="tar.bz2", info=info)
    project.needs("a").run("install")
    assert {(project.prefix() / name).read_text() for name in ("a b", "c")} == {str(project.prefix())}


def test_noarch_python_follows_the_python_record(project, channel):
    channel.add_python("3.13.0", python_site_packages_path="lib/python3.13t/site-packages")
    link = json.dumps({"noarch": {"type": "python", "entry_points": ["go = m.n:o.main"]}})
    files = {"site-packages/m.py": "", "python-scripts/s": "#!/bin/sh\n"}
    channel.add("a", depends=["python"], files=files, subdir="noarch", noarch="python", info={"link.json": link})
    project.needs("a").run("install")
    assert (project.prefix() / "lib/python3.13t/site-packages/m.py").exists()
    assert "from m.n import o\n" in (project.prefix() / "bin/go").read_text()
    project.run("run", "s")


def test_a_shared_path_goes_to_the_dependent_and_is_reported(project, channel):
    channel.add("z", files={"f": "z" * 9, "g": Link("f")})
    channel.add("a", depends=["z"], files={"f": "a", "g": "a"})
    assert "z and a share f, g; the copy from a is used" in project.needs("a").run("install").stderr
    assert [(project.prefix() / name).read_text() for name in "fg"] == ["a", "a"]
    project.run("store", "verify")


def test_files_follow_another_packages_folder_link(project, channel):
    channel.add("a", files={"lib/x": "x", "lib64": Link("lib")})
    channel.add("b", files={"lib64/sub/y": "y"})
    project.needs("a", "b").run("install")
    assert (project.prefix() / "lib64").is_symlink() and (project.prefix() / "lib/sub/y").read_text() == "y"
    project.run("store", "verify")


@pytest.mark.parametrize("sandbox", [pytest.param("bubblewrap", marks=pytest.mark.network), "landlock"])
def test_link_scripts_run_confined_and_leave_the_trees_alone(project, channel, sandbox):
    script = f"""cd $PREFIX; echo "$PKG_NAME $PREFIX" > ran; echo more >> data; rm gone; echo hello > .messages.txt
    touch {project.home}/escaped; true"""
    channel.add("a", files={"bin/.a-post-link.sh": script, "data": "own\n", "gone": "", "same": ""})
    assert "hello" in project.needs("a").run("install", env={"ENVLOCK_SANDBOX": sandbox}).stderr
    prefix = project.prefix()
    assert (prefix / "ran").read_text() == f"a {prefix}\n" and (prefix / "data").read_text() == "own\nmore\n"
    assert not (prefix / "gone").exists() and not (project.home / "escaped").exists()
    assert (prefix / "same").stat().st_nlink == 2
    project.run("store", "verify")
    project.settings("[build]\nlink-scripts = false")
    assert "not run: bin/.a-post-link.sh" in project.run("install").stderr
    assert (project.prefix() / "data").read_text() == "own\n"


def test_a_failed_link_script_leaves_no_environment(project, channel):
    channel.add("a", files={"bin/.a-post-link.sh": "echo broke; exit 1"})
    project.needs("a").run("lock")
    assert "| broke" in project.fails("install")
    assert not project.objects("envs")


@pytest.mark.parametrize("kind", ["conda", "tar.bz2"])
@pytest.mark.parametrize(
    "members",
    [
        [("../../../../../../escaped", "x")],
        [("/escaped", "x")],
        [("out", Link("../../../../../..")), ("out/escaped", "x")],
        [("out", Link("/etc"))],
        [("d/up", Link("..")), ("out", Link("d/up/.."))],
        [("twice", "1"), ("./twice", "2")],
    ],
)
def test_harmful_archives_are_refused(project, channel, tmp_path, members, kind):
    channel.add("a", unlisted=members, kind=kind)
    project.needs("a").run("lock")
    assert f"a-1.0-0.{kind} is refused" in project.fails("install")
    assert not project.objects("trees") and not list(tmp_path.rglob("escaped"))


def test_a_listed_path_cannot_escape(project, channel):
    channel.add("a", info={"paths.json": '{"paths": [{"_path": "../x", "path_type": "directory"}]}'})
    project.needs("a").run("lock")
    assert "leaves its folder" in project.fails("install")


@pytest.mark.parametrize(("store", "hint"), [("s" * 150 + "/" + "t" * 100, "shorter path"), ("it's", "no colon")])
def test_a_prefix_that_packages_cannot_hold_is_refused(tmp_path, channel, store, hint):
    channel.add("a", files={"b": f"{PLACEHOLDER}\0".encode()})
    project = Project(tmp_path / "p", tmp_path / store, tmp_path / "home")
    project.needs("a", channels=[channel.path]).run("lock")
    assert hint in project.fails("install")
    assert not project.objects("envs")


@pytest.mark.network
@pytest.mark.parametrize("folder", ["with space", "x" * 130])
def test_scripts_use_their_own_python_under_awkward_paths(tmp_path, folder):
    project = Project(tmp_path / folder / "p", tmp_path / folder / "s", tmp_path / "home")
    project.write("[dependencies]\npython = '3.12.*'\npip = '*'", channels=["conda-forge"])
    assert "len(obj" in project.out("run", "pydoc", "len")
    unactivated = subprocess.run([project.prefix() / "bin/pip", "--version"], env={}, capture_output=True, text=True)
    assert str(project.prefix()) in unactivated.stdout


@pytest.mark.parametrize(("first", "second"), [("share/x", "share/x/y"), ("share/x/y", "share/x")])
def test_a_file_and_a_folder_cannot_share_a_path(project, channel, first, second):
    channel.add("a", files={first: "a"}), channel.add("b", depends=["a"], files={second: "b"})
    project.needs("b").run("lock")
    assert "share/x is a file in one package and a folder in another" in project.fails("install")
    assert not project.objects("envs")


def test_a_script_finds_its_interpreter_under_a_path_with_a_space(tmp_path, channel):
    files = {"bin/lang": '#!/bin/sh\necho "$1 ${2##*/}"', "bin/tool": f"#!{PLACEHOLDER}/bin/lang -w\n"}
    channel.add("a", files=files)
    project = Project(tmp_path / "project", tmp_path / "my store", tmp_path / "home")
    assert project.needs("a", channels=[channel.path]).out("run", "tool") == "-w tool"
