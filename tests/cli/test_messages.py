"""What users read. Each scenario's transcript is in snapshots/; `--rewrite-snapshots` writes those again."""

import inspect
import re
from pathlib import Path

import pytest

from envlock.base.files import remove
from tests.support.builds import add_host_shell, copying, step
from tests.support.index import mixed
from tests.support.project import commit, force_append
from tests.support.snapshots import Transcript

SNAPSHOTS = Path(__file__).with_name("snapshots")
SCENARIOS = {}
MATRIX = "[matrix]\npython = ['3.11', '3.12']\n"
TASKS = """
[tasks]
greet = { cmd = "echo hello {{ who }}", args = ["who"], description = "Say hello." }
count = { cmd = "echo counted", inputs = ["envlock.toml"] }
broken = "exit 3"
"""


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def commands_in(help_text):
    return re.findall(r"(?m)^  ([a-z][\w-]+)  ", help_text.partition("Commands:")[2])


@pytest.fixture
def envlock(project, channel, index, tmp_path):
    """Runs the command, for the transcript, in a project whose channel and index hold a few packages."""
    channel.add_python("3.11.1", "3.12.1"), add_host_shell(channel)
    channel.add("lib", "1.0"), channel.add("lib", "2.0"), channel.add("app", "1.0", ["lib <2"])
    index.add("util", "1.0"), index.add("util", "2.0"), index.add("web", "1.0", ["util<2"])
    project.variables |= {"CONDA_OVERRIDE_CUDA": "", "CONDA_OVERRIDE_GLIBC": "2.35", "ENVLOCK_SANDBOX": "none"}
    project.settings("[build]\njobs = 1\n[network]\nretries = 0")
    transcript = Transcript(project, tmp_path)
    transcript.channel, transcript.index = channel, index
    return transcript


def usual_project(envlock, more=""):
    return envlock.project.write(MATRIX + mixed(envlock.index, "web = '*'", "app = '*'", python=None) + more)


@scenario
def help_pages(envlock):
    envlock("--version")
    for command in commands_in(envlock("--help").stdout):
        for inner in commands_in(envlock(f"{command} --help").stdout):
            envlock(f"{command} {inner} --help")


@scenario
def first_steps(envlock):
    envlock.project.manifest.unlink()
    envlock("list", 1)
    envlock("init -c ../channel --python 3.11 --python 3.12")
    envlock("init", 1)
    envlock("add app")
    force_append(envlock.project.manifest, "[pypi-options]\nindex-url = '../index'\n")
    envlock("add --pypi web")
    envlock("install --all")
    envlock("run app")
    envlock("shell py311", stdin="python")
    envlock("remove app")


@scenario
def questions(envlock):
    project = usual_project(envlock)
    envlock("lock")
    envlock("lock")
    envlock("lock --check")
    envlock("list")
    envlock("matrix")
    envlock("why lib")
    envlock("why util -e py311")
    envlock("outdated")
    commit(project.folder)
    envlock.note("The channel gains app 2.0.")
    envlock.channel.add("app", "2.0", ["lib >=2"])
    envlock("outdated")
    envlock("lock --update")
    envlock("diff")
    envlock("diff --format markdown")


@scenario
def machine(envlock):
    envlock.project.write(MATRIX)
    envlock("doctor")
    envlock.lines = [re.sub(r"(gpus: +).*", r"\1<gpus>", line) for line in envlock.lines]
    envlock.project.variables["PATH"] = "/usr/bin:/bin"
    envlock("shell-hook py311 --shell bash")
    envlock("completions tcsh", 2)


@scenario
def tasks(envlock):
    envlock.project.write(MATRIX + TASKS).run("install", "--all")
    envlock("tasks")
    envlock("run greet you")
    envlock("run count")
    envlock("run count")
    envlock("run greet", 1)
    envlock("run broken", 3)
    envlock("run gret you", 127)
    envlock("run --all -j 1 sh -c 'python | grep 3.12'", 1)


@scenario
def builds(envlock):
    project = envlock.project.write(copying("src", "[sources.src]\npath = 'src'"))
    project.file("src/text", "one")
    envlock("build")
    envlock("build")
    envlock.note("src/text is edited.")
    project.file("src/text", "two")
    envlock("build --why")
    envlock("build --check")
    envlock("build ot", 1)
    envlock("build -e py39", 1)
    envlock("build -p linux-arm", 1)


@scenario
def failed_step(envlock):
    envlock.project.write(step("echo compiling; echo 'a.c:1: error' >&2; exit 2")).run("lock")
    envlock("build", 1)
    envlock("build --log s")
    envlock("build --log t", 1)


@scenario
def sharing(envlock):
    envlock.project.needs("app").run("lock")
    envlock("cache keygen ../key")
    envlock("cache keygen ../key", 1)
    envlock("fetch")
    envlock("cache push ../cache")
    envlock("cache push ../cache")
    envlock("cache push team", 1)
    envlock("cache prune ../cache --older-than 0")
    envlock("pack ../all.pack")
    envlock("unpack ../all.pack")
    envlock("unpack envlock.toml", 1)


@scenario
def store(envlock):
    project = envlock.project.write("[dependencies]\nlib = '*'")
    project.run("install")
    envlock("store info")
    envlock("store verify")
    envlock.note("bin/lib is edited.")
    force_append(project.prefix() / "bin/lib")
    envlock("store verify", 1)
    envlock("store verify --repair")
    envlock.note(".envlock is deleted.")
    remove(project.folder / ".envlock")
    envlock("store gc --dry-run")
    envlock("store gc")
    envlock("store add envlock.toml")


@scenario
def moving(envlock):
    project = usual_project(envlock)
    project.run("lock")
    for form in ("explicit", "environment", "requirements"):
        envlock(f"export {form} -e py312")
    envlock("export pylock -e py312 -o pylock.toml")
    envlock("export explicit -e py312 -o envlock.toml", 2)
    envlock("export poetry", 2)
    project.file("requirements.txt", "util==1.0\n")
    envlock("import requirements.txt")
    envlock.note("Line 2 of requirements.txt is `util=1`.")
    project.file("requirements.txt", "web\nutil=1\n")
    envlock("import requirements.txt", 1)


@scenario
def stale_lock(envlock):
    project = envlock.project.needs("lib")
    envlock("install --locked", 1)
    project.run("lock")
    envlock.note("The manifest now asks for app too.")
    project.needs("lib", "app")
    envlock("lock --check", 1)
    envlock("run --locked app", 1)
    envlock("list")
    envlock.note("The lock is cut short, in a table's name.")
    project.lock.write_text(project.lock.read_text().partition('lib]\n"')[0])
    envlock("install", 1)


@scenario
def conflicts(envlock):
    usual_project(envlock).run("lock")
    envlock("add 'lib>=2'", 1)
    envlock("add 'lib>=3'", 1)
    envlock("add --pypi 'util>=2'", 1)
    envlock("add --pypi 'util>=3'", 1)
    envlock.note("modern needs Python 3.12.")
    envlock.index.add("modern", python=">=3.12")
    envlock("add --pypi modern", 1)


@scenario
def unknown_names(envlock):
    usual_project(envlock).run("lock")
    envlock("lokc", 2)
    envlock("lock --updat", 2)
    envlock("add ap", 1)
    envlock("add util", 1)
    envlock("add --pypi wob", 1)
    envlock("remove ap", 1)
    envlock("why ap", 1)
    envlock("lock --update ap", 1)
    envlock("run -e py313 python", 1)
    envlock("list --platform osx-arm64", 1)


@scenario
def bad_files(envlock):
    project = envlock.project
    for body in (
        "[dependencies\napp = '*'",
        "[dependencies]\napp = *",
        "[dependancies]\napp = '*'",
        "[dependencies]\napp = 1.0",
        "[dependencies]\napp = '>>1'",
        "[environments]\ntest = ['tests']",
    ):
        envlock.note(f"From line 5, the manifest is {body!r}.")
        project.write(body)
        envlock("lock", 1)
    envlock.note("The settings have `retry = 1` under [network].")
    project.write().settings("[network]\nretry = 1")
    envlock("lock", 1)


@scenario
def trust(envlock):
    project = envlock.project.write(copying("src", "[sources.src]\npath = '../outside'"))
    project.file("../outside/text", "")
    envlock("build", 1)
    envlock("trust --dry-run")
    envlock("trust")
    envlock("trust --revoke")


@scenario
def bad_downloads(envlock):
    project = envlock.project.write("[dependencies]\nlib = '*'")
    project.run("lock")
    package = envlock.channel.path / "linux-64/lib-2.0-0.conda"
    envlock.note("The package's bytes change in the channel.")
    package.write_bytes(bytes(package.stat().st_size))
    envlock("install", 1)
    envlock.note("The package is deleted from the channel.")
    package.unlink()
    envlock("install", 1)
    envlock.note("The channel is conda-forge, and then a folder that is not there.")
    project.needs("lib", channels=["conda-forge"])
    envlock("lock --offline", 1)
    project.needs("lib", channels=["./nowhere"])
    envlock("lock", 1)


@pytest.mark.parametrize("name", SCENARIOS)
def test_messages_are_as_in_their_snapshot(envlock, name, request):
    SCENARIOS[name](envlock)
    snapshot = SNAPSHOTS / f"{name}.txt"
    if request.config.getoption("--rewrite-snapshots"):
        snapshot.write_text(envlock.text())
    assert envlock.text() == snapshot.read_text(), "if this is meant: ./dev quick tests/cli --rewrite-snapshots"


def test_each_snapshot_has_a_scenario_and_each_command_is_in_one(project):
    """It reads the scenarios, since another worker may be rewriting the snapshots."""
    assert {path.stem for path in SNAPSHOTS.iterdir()} <= SCENARIOS.keys()
    source = "".join(map(inspect.getsource, SCENARIOS.values()))
    assert set(commands_in(project.out("--help"))) <= set(re.findall(r'envlock\(f?"([\w-]+)', source))
