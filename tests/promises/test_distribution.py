"""envlock installed outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.support.project import REPOSITORY, commit


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed(project, channel, tmp_path, tools, source):
    copy = tmp_path / "copy"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".venv", ".git", ".envlock", "*_cache", "__pyc*"))
    commit(copy)
    wanted = f"git+{copy.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, copy], check=True)
        [wanted] = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-compile", wanted], check=True)
    shutil.rmtree(copy)
    channel.add("a")
    project.needs("a").variables["PATH"] += f":{tools}"
    done = subprocess.run(
        [tmp_path / "venv/bin/envlock", "shell", "--shell", "zsh"],
        input='"$ENVLOCK_EXE" run a; echo "[$ZDOTDIR]"',
        cwd=project.folder,
        env=project.variables,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "a 1.0\n[]\n", done.stderr
