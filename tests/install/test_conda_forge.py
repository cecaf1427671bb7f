"""Real packages."""

import json
import os
import subprocess
import sys

import pytest

from envlock.store.listing import walk
from tests.support.project import REPOSITORY

RATTLER_INSTALL = """
import asyncio, glob, os, sys, rattler
prefix, target, cache = sys.argv[1:]
records = [rattler.PrefixRecord.from_path(path) for path in glob.glob(prefix + "/conda-meta/*.json")]
asyncio.run(rattler.install(records, target, cache, execute_link_scripts=False, show_progress=False,
                            alternative_target_prefix=prefix))
os._exit(0)
"""


def contents(folder):
    return {
        path: os.readlink(child) if child.is_symlink() else (child.stat().st_mode & 0o100, (folder / path).read_bytes())
        for path, child in walk(str(folder))
        if not child.is_dir(follow_symlinks=False) and not path.startswith(("conda-meta/", ".envlock/", "CACHEDIR"))
    }


@pytest.mark.parametrize(
    "dependencies", ["python = '2.7.*'\nnumpy = '*'\nsix = '*'", "python = '3.11.*'\npygments = '*'\nlxml = '*'"]
)
def test_file_for_file_as_rattler_installs(real, tmp_path, dependencies):
    real.write(f"[dependencies]\n{dependencies}").run("install")
    theirs = tmp_path / "rattler"
    subprocess.run([sys.executable, "-c", RATTLER_INSTALL, real.prefix(), theirs, tmp_path / "cache"], check=True)
    generated = set()
    for path in theirs.glob("conda-meta/*.json"):
        meta = json.loads(path.read_text())
        assert sorted(meta["files"]) == sorted(
            json.loads((real.prefix() / "conda-meta" / path.name).read_text())["files"]
        )
        generated |= {p["_path"] for p in meta["paths_data"]["paths"] if "entry_point" in p["path_type"]}
    ours, expected = contents(real.prefix()), contents(theirs)
    guards = {"EXTERNALLY-MANAGED", "_envlock_guard.py", "_envlock_guard.pth"}
    guards |= {"_envlock_prefix.py", "00_envlock_prefix.pth", "01_envlock_trace.pth", "zz_envlock_prefix.pth"}
    assert {os.path.basename(path) for path in ours.keys() - expected.keys()} <= guards
    assert len(expected) > 3000 and generated <= ours.keys()
    assert [path for path in expected.keys() - generated if ours.get(path) != expected[path]] == []


def test_the_quickstart(real):
    script = 'python -c "import numpy, sys; print(sys.version[:3])"'
    assert real.out("-C", REPOSITORY / "specs/quickstart", "shell", "--locked", "py37", stdin=script) == "3.7"


def test_python_2_7_to_the_newest_and_other_platforms(real):
    versions = ["2.7", "3.6", "3.9", "3.14"]
    real.write(f"[matrix]\npython = {versions}\n[dependencies]\nnumpy = '*'").run("lock")
    assert [cell["python"].rpartition(".")[0] for cell in real.json("matrix")] == versions
    platforms = ["linux-64", "osx-arm64", "win-64", "linux-aarch64"]
    real.write("[dependencies]\npython = '3.12.*'", platforms=platforms).run("lock")
    assert "ucrt" in real.pins("-p", "win-64") and "ncurses" in real.pins("-p", "osx-arm64")


@pytest.mark.parametrize("python", ["2.7", "3.6", "3.12"])
def test_pip_install_is_turned_away(real, python):
    real.write(f"[dependencies]\npython = '{python}.*'\npip = '*'")
    for pip in (["pip"], ["python", "-m", "pip"]):
        assert "envlock add --pypi" in real.run("run", *pip, "install", "--no-index", "six", status=1).stderr
    assert "pip" in real.out("run", "pip", "list")


def test_bytecode_is_cached_and_user_packages_are_ignored(real):
    stray = real.home / ".local/lib/python3.12/site-packages/pytz.py"
    stray.parent.mkdir(parents=True)
    stray.write_text("raise SystemExit('stray')")
    real.write("[dependencies]\npython = '3.12.*'\npandas = '*'\npytz = '*'")
    real.run("run", "python", "-c", "import pandas, pytz")
    second = real.run("run", "python", "-v", "-c", "import pandas, pytz").stderr
    loaded = [line for line in second.splitlines() if line.startswith("# code object from")]
    assert len(loaded) > 300 and all(line.endswith(".pyc'") for line in loaded)
