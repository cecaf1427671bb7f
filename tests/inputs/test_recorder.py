"""No code reads a project's file or a variable around the recorder, and the fast path parses as click does."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envlock import inputs
from envlock.base.workers import in_threads
from envlock.cli import fast
from envlock.cli.commands import run, shell, shell_hook
from envlock.cli.main import envlock
from tests.promises.test_warm_is_cold import Scene
from tests.support.project import REPOSITORY

# Each of these reads variables. Only envlock/inputs may name them.
READERS = {"environ", "environb", "getenv", "expanduser", "expandvars", "get_exec_path", "home", "gettempdir"}

# It notes each path and variable that the recorder touches, and reports any that other code touches without it.
SPY = """
import os, sys
ROOT, LOG, PROCESS = os.environ["SPY_ROOT"], os.environ["SPY_LOG"], os.getpid()
recorded, log = set(), open(LOG, "a", buffering=1)

def reader():
    frame, names = sys._getframe(2), []
    while frame:
        names.append(frame.f_code.co_filename.rpartition("/envlock/")[1:] + (frame.f_code.co_name,))
        frame = frame.f_back
    return next((f"{file} {function}" for mark, file, function in names if mark), "")

def touched(path, how):
    if not isinstance(path, (str, bytes, os.PathLike)):
        return
    path = os.path.abspath(os.fsdecode(path))
    if path.startswith(ROOT) and not any(part in f"{path}/" for part in ("/.envlock/", "/dist/")) and (who := reader()):
        if who == "inputs/record.py signature":  # It stands for all that is there.
            recorded.update((path, each) for each in ("read", "list", "stat"))
        elif who.startswith("inputs/"):
            recorded.update({(path, how), (path, "stat")})
        elif who == "base/files.py remove":  # It opens names in other folders.
            return
        elif (path, how) not in recorded:
            print(who, how, path, file=log)

def audit(event, arguments):
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        touched(arguments[0], "read")
    elif event in ("os.listdir", "os.scandir"):
        touched(arguments[0], "list")

def watch(name, real):
    def watched(path, *rest, **more):
        if more.get("dir_fd") is None:
            touched(path, "stat")
        return real(path, *rest, **more)
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able.add(watched)
    setattr(os, name, watched)

sys.addaudithook(audit)
for name in ("stat", "lstat", "readlink", "access"):
    watch(name, getattr(os, name))
"""


def test_only_the_recorder_reads_variables():
    found = []
    for path in (REPOSITORY / "envlock").rglob("*.py"):
        if path.parent.name in ("inputs", "scripts") or path.name == "supervisor.py":  # A program of its own.
            continue
        text = path.read_text()
        for node in ast.walk(ast.parse(text)):
            names = [alias.name for alias in node.names] if isinstance(node, ast.ImportFrom) else []
            # psutil's `process.environ()` gives another process's variables.
            if isinstance(node, ast.Attribute) and ast.unparse(node) != "process.environ":
                names.append(node.attr)
            found += [f"{path}:{node.lineno}: {name}" for name in names if name in READERS]
        if "platformdirs" in text and "watching_variables" not in text:
            found.append(f"{path}: platformdirs")
    assert not found


def reads_around_the_recorder(project, tmp_path, *commands, more=""):
    log = tmp_path / "spy.log"
    spy = project.file("../spy/sitecustomize.py", SPY + more)
    variables = {"PYTHONPATH": str(spy.parent), "SPY_ROOT": f"{project.folder}/", "SPY_LOG": str(log)}
    for words in commands:
        project.run(*words, env=variables)
    return sorted(set(log.read_text().splitlines()))


@pytest.mark.network  # `fetch` gets bubblewrap.
def test_only_the_recorder_reads_a_projects_files(project, channel, index, tmp_path):
    Scene(project, channel, index, None)
    project.file("code.patch", "--- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-a.c\n+b\n"), project.file("code/a.c", "a.c\n")
    project.file("over/f", ""), project.file("LICENSE", ""), project.file("env.sh", "")
    text = project.manifest.read_text().replace(
        'path = "code"', 'path = "code"\npatches = ["code.patch"]\noverlay = "over"'
    )
    text = text.replace("[activation.env]", "[activation]\nscripts = ['env.sh']\n[activation.env]")
    project.manifest.write_text(text + 'license-files = ["LICENSE"]')
    commands = (["install"], ["lock", "--check"], ["run", "sum"], ["build"], ["fetch"], ["list"])
    assert reads_around_the_recorder(project, tmp_path, *commands) == []


def test_the_spy_sees_a_read_around_the_recorder(project, tmp_path):
    cheat = """
import envlock.workspace.select_environment as choose
code = "def host_glibc():\\n    open('cheat').close()\\n    return ''"
exec(compile(code, choose.__file__, "exec"), vars(choose))
"""
    project.file("cheat", "")
    found = reads_around_the_recorder(project, tmp_path, ["install"], more=cheat)
    assert found == [f"workspace/select_environment.py host_glibc read {project.folder}/cheat"]


def test_a_record_holds_until_an_answer_changes(tmp_path, monkeypatch):
    path = tmp_path / "f"
    path.write_text("1")
    monkeypatch.setenv("PLACE", "here")
    with inputs.Recording() as record:
        in_threads(inputs.read, [path, path])
        inputs.expand_variables("$PLACE/bin")
    path.write_text("1"), monkeypatch.setenv("OTHER", "x")
    assert record.holds() and b"here" not in repr(record.answers).encode()
    monkeypatch.setenv("PLACE", "there")
    assert not record.holds()


def test_an_edit_within_one_tick_of_the_clock_is_seen(tmp_path):
    path = tmp_path / "f"
    for _ in range(200):
        path.write_text("1")
        with inputs.Recording() as record:
            inputs.read(path)
        path.write_text("2")
        assert not record.holds()


def test_what_changed_while_it_was_in_use_never_holds(tmp_path):
    path = tmp_path / "f"
    with inputs.Recording() as record:
        for text in "121":
            path.write_text(text), inputs.read(path)
    assert not record.holds()


WORDS = ["-e", "--environment", "--shell", "--locked", "--frozen", "--offline", "--quiet", "--", "-", "", "-C", "-h"]
WORDS += ["py3", "py*", "bash", "fish", "a b", "--all", "-j", "-epy3", "--environment=x", "--shell=zsh", "@", "run"]


@settings(max_examples=3000)
@given(st.sampled_from(["run", "shell", "shell-hook", "install"]), st.lists(st.sampled_from(WORDS), max_size=5))
def test_the_fast_path_parses_as_the_full_parser_does(verb, words):
    entry = fast.parse([verb, *words])
    if entry is None:
        return
    with pytest.MonkeyPatch.context() as patch:
        seen = []
        for command in (run, shell, shell_hook):
            patch.setattr(
                command, "prepare_and_enter", lambda asked, name=None, **rest: seen.append((asked, name, rest))
            )
        envlock.main([verb, *words], "envlock", standalone_mode=False)
    [(invocation, name, rest)] = seen
    assert (invocation.verb, invocation.command, invocation.shell, invocation.quiet) == (
        verb,
        entry.invocation.command,
        entry.invocation.shell,
        entry.invocation.quiet,
    )
    assert not (name and rest["environment"]) and (name or rest["environment"] or "") == entry.environment
    assert [f"--{flag}" for flag in ("frozen", "locked", "offline") if rest[flag]] == entry.invocation.flags
