"""After any edits, a project that remembers answers as one with an empty store and no `.envlock` does.

ENVLOCK_TEST_HISTORIES sets how many random histories there are.
"""

import os
import random
import shutil
import subprocess

import pytest

from envlock.base.files import remove
from tests.support.index import mixed
from tests.support.local import MINOR, add_own_python, local_project
from tests.support.project import Project, commit, git

HISTORIES = int(os.environ.get("ENVLOCK_TEST_HISTORIES", 1))
EDITS_AT_ONCE = 3

TABLES = """
[activation.env]
FLAVOUR = "{flavour}"
[tasks.sum]
cmd = "(echo $FLAVOUR; a; cat conf/* conf/.??* code/*.[ch]) > sum.out"
inputs = ["conf/**", "code/*.{{c,h}}"]
outputs = ["sum.out"]
[toolchains.vendor]
path = "$VENDOR"
[sources.code]
path = "code"
[steps.make]
sources = ["code"]
toolchains = ["vendor"]
script = '''echo "SEEN = '$(cat $TOOLCHAINS/vendor/cc code/* | tr -d '\\n')'" > $OUT/demo.py'''
[outputs.demo]
kind = "wheel"
version = "1"
steps = ["make"]
imports = []
[outputs.{output}]
kind = "wheel"
version = "{version}"
steps = ["make"]
imports = []
"""
PYPI = """lib = { path = 'lib' };; mine = { path = 'mine', editable = true };; demo = { output = 'demo' }
made = { path = 'made-1-py2.py3-none-any.whl' }"""
MAKE_LIB = """
import os
seen = {name: os.readlink(name) if os.path.islink(name) else (open(name).read(), os.access(name, os.X_OK))
        for name in sorted(os.listdir())}
files["lib.py"] = f"SEEN = {seen!r}"
"""
MAKE_MINE = """
import os, subprocess
needs = open("deps.in").read().split()
kernels = subprocess.check_output("cat kernels/*", shell=True, text=True)
open("mine/_built.py", "w").write(f"SEEN = {[kernels, sorted(os.listdir('mine')), open('mine/about.py').read()]!r}")
open("mine/table.txt", "w").write(kernels)
"""
REPORT = """
import importlib.metadata, os, pathlib, subprocess, sys
import demo, lib, made, mine._built, mine.plain
print(demo.SEEN, lib.SEEN, made.SEEN, mine._built.SEEN, mine.plain.SEEN, os.environ["FLAVOUR"])
print(pathlib.Path(mine.__file__).with_name("table.txt").read_text(), os.path.exists(sys.prefix + "/linked"))
print(sorted((each.name, each.version) for each in importlib.metadata.distributions()), subprocess.check_output("a"))
"""


class Scene:
    """Each method that starts with `edit_` is one kind of edit."""

    def __init__(self, project, channel, index, chance):
        self.project, self.index, self.chance, self.count = project, index, chance, 0
        add_own_python(project, channel, index)
        for version in "123":
            channel.add("a", version), index.add(f"dep{version}")
        channel.add("scripted", files={"bin/.scripted-post-link.sh": "touch $PREFIX/linked"})
        local_project(project, "lib", MAKE_LIB, ["version"], data="0", other="1", junk="")
        mine = {"mine/__init__.py": "", "mine/about.py": "", "mine/plain.py": "SEEN = 0", "kernels/k.hip": "0"}
        local_project(project, "mine", MAKE_MINE, ["dependencies"], **mine, **{"deps.in": ""})
        for name in ("conf/a", "conf/.hidden", "code/a.c", "code/a.h", "../vendor1/cc", "../vendor2/cc"):
            project.file(name, name[-4:].strip("/"))
        project.file(".gitignore", "dist/\nsum.out\ntable.txt\n_built.py\n*.egg-info\n")
        (project.folder / "lib/link").symlink_to("data")
        self.manifest = {"a": "1", "flavour": "plain", "output": "first", "version": 9}
        project.variables |= {"VENDOR": str(project.folder.parent / "vendor1"), "ENVLOCK_TRUST": "1"}
        self.write_manifest(), self.edit_wheel(), project.run("lock")
        self.locks = []
        commit(project.folder, tag="v1.0"), git(project.folder, "branch", "other")

    def word(self):
        """Of one size, so that sizes tell nothing."""
        self.count += 1
        return f"{self.count:04}"

    def write_manifest(self, **changes):
        self.manifest |= changes
        conda = f"a = '{self.manifest['a']}';; scripted = '*'"
        self.project.write(mixed(self.index, PYPI, conda, MINOR) + TABLES.format(**self.manifest))

    def rewrite(self, name):
        """In place, and with its old times."""
        path = self.project.folder / name
        before = path.stat()
        path.write_text(self.word())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def edit_dependency(self):
        self.write_manifest(a=self.chance.choice("123".replace(self.manifest["a"], "")))

    def edit_activation(self):
        self.write_manifest(flavour=self.word())

    def edit_output(self):
        self.write_manifest(output=f"out{self.word()}", version=self.chance.randrange(9))

    def edit_lock(self):
        self.project.lock.write_text(self.chance.choice(self.locks))

    def edit_settings(self):
        path = self.project.home / ".config/envlock/config.toml"
        self.project.settings("" if path.exists() and path.read_text() else "[build]\nlink-scripts = false")

    def edit_settings_folder(self):
        if not self.project.variables.pop("XDG_CONFIG_HOME", None):
            self.project.file("../config/envlock/config.toml", "[build]\nlink-scripts = false")
            self.project.variables["XDG_CONFIG_HOME"] = str(self.project.folder.parent / "config")

    def edit_toolchain(self):
        self.rewrite(self.project.variables["VENDOR"] + "/cc")

    def edit_toolchain_variable(self):
        vendor = self.project.variables["VENDOR"]
        self.project.variables["VENDOR"] = vendor[:-1] + {"1": "2", "2": "1"}[vendor[-1]]

    def edit_path_source(self):
        self.rewrite("lib/data")

    def edit_mode(self):
        path = self.project.folder / "lib/data"
        path.chmod(path.stat().st_mode ^ 0o111)

    def edit_link(self):
        link = self.project.folder / "lib/link"
        target = {"data": "other", "other": "data"}[os.readlink(link)]
        link.unlink(), link.symlink_to(target)

    def edit_ignore_rules(self):
        name = f"note{self.word()}"
        self.project.file(f"lib/{name}", ""), self.project.run("run", "true")
        with (self.project.folder / self.chance.choice([".gitignore", ".git/info/exclude"])).open("a") as file:
            file.write(f"{name}\n")

    def edit_tag(self):
        git(self.project.folder, "commit", "--allow-empty", "-m", "release")
        git(self.project.folder, "tag", f"v2.{int(self.word())}")

    def edit_branch(self):
        """There and back, with an entry on the way."""
        folder = self.project.folder
        commit(folder), git(folder, "checkout", "-B", "other")
        self.edit_kernel(), commit(folder), self.project.run("run", "true")
        git(folder, "checkout", "main")

    def edit_kernel(self):
        self.rewrite("mine/kernels/k.hip")

    def edit_new_kernel(self):
        self.project.file(f"mine/kernels/{self.word()}.txt", self.word())

    def edit_new_module(self):
        self.project.file(f"mine/mine/m{self.word()}.py", "")

    def edit_module_that_the_build_reads(self):
        self.project.file("mine/mine/about.py", f"# {self.word()}")

    def edit_plain_module(self):
        self.project.file("mine/mine/plain.py", f"SEEN = {'x' * int(self.word())!r}")

    def edit_dynamic_dependencies(self):
        path = self.project.folder / "mine/deps.in"
        path.write_text(self.chance.choice([name for name in ("dep1", "dep2", "dep3") if name != path.read_text()]))

    def edit_wheel(self):
        made = self.index.add("made", "1", files={"made.py": f"SEEN = {self.word()!r}"})
        shutil.copy(made, self.project.folder)

    def edit_task_input(self):
        self.rewrite(self.chance.choice(["conf/.hidden", "code/a.h"]))

    def edit_by_deleting_products(self):
        built = self.project.out("run", "python", "-c", "import mine._built as built; print(built.__file__)")
        products = [built, *(self.project.folder / name for name in ("mine/mine/table.txt", "sum.out", "dist"))]
        remove(self.project.folder / self.chance.choice(products))


def answers(project):
    check = project.start("lock", "--check")
    found = {"lock --check": (check.communicate()[1].partition("error:")[2], check.returncode)}
    found["run"] = project.out("run", "python", "-c", REPORT)
    found["lock"] = project.lock.read_text()
    project.run("run", "sum"), project.run("build")
    found["task"] = (project.folder / "sum.out").read_text()
    dist = project.folder / "dist"
    found["build"] = {str(path.relative_to(dist)): path.read_bytes() for path in dist.rglob("[!.]*") if path.is_file()}
    return found


def fresh_clone(project, top):
    """The same files, variables and settings, with nothing that envlock made."""
    remove(top)
    clone = Project(top / "project", top / "store", project.home)
    subprocess.run(["cp", "-a", f"{project.folder}/.", clone.folder], check=True)
    for made in (".envlock", "dist", "sum.out", "mine/mine/table.txt", "mine/mine/_built.py"):
        remove(clone.folder / made)
    clone.variables = project.variables | {"ENVLOCK_STORE": str(clone.store)}
    return clone


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_warm_answer_is_the_cold_one(project, channel, index, tmp_path, seed):
    chance = random.Random(seed)
    scene = Scene(project, channel, index, chance)
    edits = sorted(name for name in vars(Scene) if name.startswith("edit_"))
    chance.shuffle(edits)
    scene.locks.append(answers(project)["lock"])
    while edits:
        # An edit that envlock notices can hide one that it does not, so groups vary from one edit upwards.
        made = [edits.pop() for _ in range(min(len(edits), chance.randint(1, EDITS_AT_ONCE)))]
        for name in made:
            getattr(scene, name)()
        cold = answers(fresh_clone(project, tmp_path / "cold"))
        assert answers(project) == cold, f"after {made}"
        scene.locks.append(cold["lock"])
