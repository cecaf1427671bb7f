import os
import signal
import subprocess

import pexpect
import pytest

from tests.support.project import ENVLOCK, UNMEASURED

SHELLS = ["bash", *(pytest.param(name, marks=pytest.mark.network) for name in ("zsh", "fish"))]
AWKWARD = 'it\'s "q" $(touch ran) `touch ran` \\ \n\x1b[31m ! %s'


@pytest.fixture
def ready(project, channel):
    channel.add_python("3.7.1", "3.12.1")
    files = {
        "etc/conda/activate.d/cc.sh": 'echo noise; export CC="cc$UNSET" FLAGS="${FLAGS:+$FLAGS }-x"',
        "etc/conda/env_vars.d/v.json": '{"FROM_JSON": "1", "PATH": "/no"}',
        "lib/libcc.so.1": "",
        "lib/python3.12/site-packages/locked.py": "",
    }
    channel.add("cc", files=files)
    project.variables["PATH"] += f":{os.path.dirname(ENVLOCK)}"
    return project.write("[matrix]\npython = ['3.7', '3.12']\n[dependencies]\ncc = '*'")


@pytest.fixture(params=SHELLS)
def shell(request, ready):
    if request.param != "bash":
        ready.variables["PATH"] += f":{request.getfixturevalue('tools')}"
    return request.param


def in_shell(project, shell, script):
    done = subprocess.run([shell, "-c", script], cwd=project.folder, env=project.variables, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def test_status_stdin_and_arguments_pass_through(ready):
    for _ in range(2):  # The second round takes the fast path.
        assert ready.out("run", "-e", "py37", "cat", stdin="in") == "in"
        ready.run("run", "-e", "py37", "sh", "-c", "exit 7", status=7)
        assert ready.out("run", "printf", "%s|", "-e", "a b", "$HOME", "--help") == "-e|a b|$HOME|--help|"
        assert "no such command" in ready.run("run", "absent", status=127).stderr
        done = ready.run("run", "python")
        assert (done.stdout, done.stderr) == ("python 3.12.1\n", "noise\nenvlock: using py312\n")


def test_signals_pass_through(ready):
    process = ready.start("run", "sh", "-c", "grep SigIgn /proc/$$/status; exec sleep 60")
    assert not int(process.stdout.readline().split()[1], 16) & (1 << signal.SIGPIPE - 1)
    process.terminate()
    assert process.wait() == -signal.SIGTERM


def test_the_fast_path_imports_almost_nothing(ready):
    ready.run("install")
    imported = ready.run("run", "true", env=UNMEASURED | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "envlock.cli.fast" in imported
    assert not [name for name in ("click", "msgspec", "rattler", "pathlib") if f" {name}\n" in imported]


@pytest.mark.parametrize("words", [["list"], ["list", "--json"], ["lock", "--check"], ["matrix"], ["tasks"]])
def test_a_repeated_question_is_never_stale(project, channel, words):
    channel.add("a", "1"), channel.add("a", "2")
    project.write("[dependencies]\na = '1'").run("install")
    first, again = project.run(*words), project.run(*words)
    assert (first.stdout, first.stderr) == (again.stdout, again.stderr)
    project.write("[dependencies]\na = '2'\n[tasks]\nt = 'true'")
    project.fails("lock", "--check"), project.run("lock")
    assert project.out(*words) == project.copy("fresh").out(*words)


def test_the_stamp_notices_every_edit(project, channel):
    channel.add("a", "1"), channel.add("a", "2")
    assert project.write("[dependencies]\na = '1'").out("run", "a") == "a 1"
    stat = project.manifest.stat()
    project.write("[dependencies]\na = '2'")
    os.utime(project.manifest, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert project.out("run", "a") == "a 2"
    elsewhere = project.store.with_name("elsewhere")
    assert str(elsewhere) in project.out("run", "printenv", "CONDA_PREFIX", env={"ENVLOCK_STORE": str(elsewhere)})
    assert str(project.store) in project.out("run", "printenv", "CONDA_PREFIX")
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    assert project.out("run", "printenv", "ENVLOCK_PROJECT_ROOT") == str(project.folder)


def test_activation_is_right_for_each_caller(ready):
    assert ready.out("run", "printenv", "FLAGS", "FROM_JSON", env={"FLAGS": "first"}) == "first -x\n1"
    assert ready.out("run", "printenv", "FLAGS") == "-x"


def test_project_activation_runs_live(project):
    project.write("[activation]\nscripts = ['env.sh']\nenv = { A = '${B:-none}/x', PATH = '/mine:$PATH' }")
    for value in "12":
        project.file("env.sh", f'export LIVE={value} A=lost PATH="/script:$PATH"')
        assert project.out("run", "printenv", "LIVE", "A", env={"B": value}) == f"{value}\n{value}/x"
    assert project.out("run", "printenv", "PATH").startswith("/script:/mine:")
    project.file("env.sh", "").write_bytes(b"export A=1\r\n")
    assert "CRLF" in project.fails("run", "true")
    (project.folder / "env.sh").unlink()
    assert "no activation script" in project.fails("run", "true")


def test_hooks_set_the_same_values_as_text(ready, shell):
    ready.variables["GIVEN"] = AWKWARD
    ready.manifest.write_text(ready.manifest.read_text() + "[activation.env]\nV = '$GIVEN $(touch ran)'")
    load = "envlock shell-hook py37 | source" if shell == "fish" else 'set -eu; eval "$(envlock shell-hook py37)"'
    assert in_shell(ready, shell, f"{load}; printenv CC V; python") == f"cc\n{AWKWARD} $(touch ran)\npython 3.7.1\n"
    assert not (ready.folder / "ran").exists()


def test_the_hook_leaves_the_callers_options(ready):
    before, after = in_shell(ready, "bash", 'set -eu; echo $-; eval "$(envlock shell-hook)"; echo $-').split()
    assert before == after


def test_a_piped_shell(ready, shell):
    assert (
        ready.out("shell", "py37", "--shell", shell, stdin="python\necho $CC\nexit 3\n", status=3) == "python 3.7.1\ncc"
    )


def test_a_shell_on_a_terminal(ready, shell):
    rival = ready.file("rival/python", "#!/bin/sh\necho rival")
    rival.chmod(0o755)
    for name in (".bashrc", ".zshrc"):
        (ready.home / name).write_text(f"PATH={rival.parent}:$PATH; PS1='mine> '")
    (ready.home / ".config/fish").mkdir(parents=True)
    (ready.home / ".config/fish/config.fish").write_text(
        f"set -gx PATH {rival.parent} $PATH; function fish_prompt; printf 'mine> '; end"
    )
    variables = ready.variables | {"TERM": "dumb", "SHELL": shell}
    terminal = pexpect.spawn(ENVLOCK, ["shell", "py37"], cwd=ready.folder, env=variables, timeout=60)
    terminal.expect_exact("(py37) mine> ")
    terminal.sendline("python")
    terminal.expect_exact("python 3.7.1")
    terminal.sendline("exit 5")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 5


def test_nothing_leaks_from_one_project_into_another(ready, channel):
    channel.add("b")
    other = ready.copy("b").needs("b")
    script = f'cd {other.folder}; export MINE=1 PATH=/mine:$PATH; echo "b; env" | envlock shell; envlock list'
    seen = ready.out("shell", "py37", stdin=script)
    assert seen.startswith("b 1.0\n") and "MINE=1" in seen and "/mine:" in seen
    for trace in ("\nCC=", "\nFLAGS=", "FROM_JSON", str(ready.prefix("py37")), "py37"):
        assert trace not in seen


def test_envlock_exe_works_from_another_environment(ready):
    script = 'PYTHONHOME=/none "$ENVLOCK_EXE" run -e py37 sh -c "python; printenv FLAGS"'
    assert ready.out("run", "-e", "py312", "sh", "-c", script) == "python 3.7.1\n-x"


def test_search_paths_cannot_hide_what_is_locked(ready):
    rival, harmless = ready.file("rival/locked.py", "").parent, ready.file("harmless/mine.py", "").parent
    ready.file("rival/libcc.so.1", "")
    variables = dict.fromkeys(("PYTHONPATH", "LD_LIBRARY_PATH"), f"{rival}:{harmless}")
    done = ready.run("run", "printenv", *variables, env=variables)
    assert done.stdout.split() == [str(harmless)] * 2 and "would hide the locked libcc.so.1" in done.stderr


def test_pip_from_outside_is_turned_away(ready):
    assert "envlock add --pypi" in ready.run("run", "pip", "install", "six", status=1).stderr


def test_completions(ready, tools):
    ready.variables["PATH"] += f":{tools}"
    assert "py37" in in_shell(ready, "fish", "envlock completions fish | source; complete -C 'envlock shell py3'")
    script = 'eval "$(envlock completions bash)"; COMP_WORDS=(envlock lo); COMP_CWORD=1; _envlock_completion envlock'
    assert in_shell(ready, "bash", f"{script}; echo $COMPREPLY") == "lock\n"
    script = 'eval "$(envlock completions zsh)"; echo $_comps[envlock]'
    assert in_shell(ready, "zsh", script) == "_envlock_completion\n"
