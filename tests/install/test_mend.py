"""Environments that were written to."""

import os
import subprocess

import pytest

from tests.support.project import force_append


@pytest.fixture
def tree(project, channel):
    channel.add("a", files={"bin/a": "#!/bin/sh\necho a", "lib/pkg/m.py": "1", "lib/pkg/deep/n": "2", "lib/x": "3"})
    project.needs("a").run("install")
    return project


def contents(prefix):
    paths = (path for path in prefix.rglob("*") if ".envlock" not in path.relative_to(prefix).parts)
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        "echo more >> lib/pkg/m.py",
        "rm lib/pkg/m.py",
        "rm -r lib/pkg",
        "chmod -x bin/a",
        "mkdir -p lib/node_modules/x; touch lib/node_modules/x/f bin/x",
        "mkdir lib/empty",
        "rm lib/x; mkdir lib/x",
        "rm -r lib/pkg; ln -s $OUTSIDE lib/pkg",
    ],
)
@pytest.mark.parametrize("how", ["install", "first entry"])
def test_what_root_did_to_an_environment_is_mended(tree, tmp_path, damage, how):
    prefix, outside = tree.prefix(), tree.file("../outside/deep/mine", "").parents[1]
    whole, untouched = contents(prefix), contents(outside)
    script = f"find . -type d -exec chmod u+w {{}} +; chmod u+w lib/pkg/m.py; {damage}; chmod a-w lib/pkg/m.py || true"
    subprocess.run(["bash", "-c", script], cwd=prefix, env=os.environ | {"OUTSIDE": str(outside)}, check=True)
    done = tree.run("install", "--locked") if how == "install" else tree.copy("new").run("run", "true")
    assert "differs from the lock" in done.stderr
    assert contents(prefix) == whole and contents(outside) == untouched
    assert "differs" not in tree.run("install").stderr
    tree.run("store", "verify")


def test_an_edit_through_a_shared_file_is_mended_in_every_environment(tree, channel):
    channel.add("b")
    second = tree.copy("second").needs("a", "b")
    second.run("install"), force_append(tree.prefix() / "bin/a", "; echo tampered")
    second.run("install", "--locked", "--offline")
    assert second.out("run", "a") == tree.out("run", "a") == "a"
