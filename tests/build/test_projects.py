"""`project` outputs, with a scripted backend: what it sees, what it is given, and when it runs again."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.support.builds import add_host_shell, built, hashes, members
from tests.support.index import Index, conda_library, mixed, source_files
from tests.support.local import MINOR, local_project, takes_the_fast_path, value
from tests.support.project import commit, git

OUTPUT = "[outputs.mine]\nkind = 'wheel'\nproject = 'mine'\n"
READS = "import subprocess\ndef said(*words): return subprocess.run(words, capture_output=True, text=True).stdout\n"


def wheel_of(project, name="mine"):
    [wheel] = project.folder.glob(f"dist/{name}-*.whl")
    return {path: data.decode() for path, data in members(wheel).items()}


def rebuilds(project):
    return built(project.json("build")) != []


def test_a_backend_sees_the_repository_and_is_keyed_by_what_it_reads_there(local):
    local_project(
        local, "mine", "files['data'] = open('../core/a.txt').read() + open('link').read() + open('lib/x').read()"
    )
    (local.folder / "mine/link").symlink_to("../shared/util.txt")
    commit(local.folder, {"core/a.txt": "a", "shared/util.txt": "u", "README": "", "mine/lib/x": "x"})
    local.file("mine/a\u200db", "")  # Emoji have such joiners.
    commit(local.folder, {".gitignore": "lib/\n"})  # It is tracked all the same.
    local.depends("", OUTPUT)
    assert rebuilds(local) and wheel_of(local)["data"] == "aux"
    commit(local.folder, {"README": "edited", "core/new.txt": ""}, tag="v3")
    assert not rebuilds(local)
    for path, expected in (("core/a.txt", "bux"), ("shared/util.txt", "bbx")):
        local.file(path, "b")
        assert "its repository's files changed" in local.out("build", "--why") and wheel_of(local)["data"] == expected


# As setuptools does with a source file: it looks for it, and the compiler reads it.
CATS = "import os\npath = open('which').read()\nos.stat(path)\nfiles['data'] = said('cat', path)"


def test_what_another_program_reads_above_the_project_counts(local):
    local_project(local, "mine", READS + CATS, which="make.py")
    local.depends("mine = { path = 'mine' }", OUTPUT)
    commit(local.folder, {"core/a.py": "a"})
    assert rebuilds(local) and local.file("core/a.py", "b") and not rebuilds(local)
    local.file("mine/which", "../core/a.py")
    assert rebuilds(local) and local.file("core/a.py", "c") and rebuilds(local) and wheel_of(local)["data"] == "c"


@pytest.mark.parametrize("editable", ["true", "false"])
def test_a_dependency_follows_a_file_beside_its_folder(local, editable):
    local_project(local, "mine", "files['word.py'] = f'W = {open(\"../core/w\").read()!r}'")
    local.depends(f"mine = {{ path = 'mine', editable = {editable} }}")
    commit(local.folder, {"core/w": "a", "other": ""})
    assert value(local, "word.W") == "a"
    local.file("other", "edited"), local.file("output.csv", "")
    assert "building" not in local.run("run", "true").stderr and takes_the_fast_path(local)
    local.file("core/w", "b")
    assert value(local, "word.W") == "b"


def test_git_answers_as_in_the_real_repository_and_shows_no_setting(local):
    asks = "['describe', '--tags', '--dirty'], ['ls-files'], ['status', '--porcelain', '-uno'], ['log', '--format=%s']"
    make = f"files['data'] = '|'.join(said('git', *words) for words in [{asks}])\n"
    local_project(local, "mine", READS + make + "files['config'] = said('git', 'config', '--list')")
    local.depends("", OUTPUT), local.run("lock")
    commit(local.folder, tag="v2.0.0-rc1")  # With the lock, which builds do not see.
    git(local.folder, "config", "remote.origin.url", "https://me:SECRET@example.org/r")
    git(local.folder, "config", "filter.mine.clean", f"touch {local.home}/ran; cat")
    local.file(".git/info/attributes", "* filter=mine")
    (local.folder / "mine/make.py").touch()
    assert rebuilds(local) and not (local.home / "ran").exists()
    assert wheel_of(local)["data"] == "v2.0.0-rc1\n|make.py\npyproject.toml\n||change\n"
    assert "SECRET" not in wheel_of(local)["config"]
    git(local.folder, "branch", "other")
    assert not rebuilds(local)
    local.file("envlock.toml", local.manifest.read_text() + "# edited\n")
    assert "git's history changed" in local.out("build", "--why")
    assert wheel_of(local)["data"].startswith("v2.0.0-rc1-dirty\n")


def test_another_machine_takes_a_wheel_that_read_history_from_a_cache(local, channel, tmp_path):
    add_host_shell(channel)
    local_project(local, "mine", "open('../core/a').read()", dynamic=["version"])
    key = local.out("cache", "keygen", tmp_path / "key")
    local.depends("", f"{OUTPUT}imports = []\n[caches.c]\nurl = '{tmp_path}/cache'\ntrusted-keys = ['{key}']")
    local.run("lock"), commit(local.folder, {"core/a": "", "README": ""}, tag="v1.5")
    first = hashes(local.json("build"))
    assert list(first) == ["mine-1.5-py3-none-any.whl"]
    local.run("cache", "push", "c", "--key", tmp_path / "key", "--also", "unconfined")
    other = local.copy("other", own_store=True)
    other.variables["ENVLOCK_SANDBOX"] = "none"
    report = other.json("build", "--frozen")
    assert built(report) == [] and hashes(report) == first
    other.file("core/a", "edited")
    assert built(other.json("build", "--frozen")) == ["mine:default"]


def test_ignored_data_is_named_and_files_widens_and_narrows(local):
    make = "import glob\nfiles.update({path: '' for path in glob.glob('pkg/**/*.*', recursive=True)})\n"
    local_project(local, "mine", make + "files['above'] = str(glob.glob('../docs/*'))", **{"pkg/__init__.py": ""})
    commit(local.folder, {".gitignore": "*.bin\n", "mine/pkg/data/table.bin": "", "docs/page": ""})
    local.depends("", OUTPUT)
    assert 'add `files = ["pkg/data/table.bin"]` to [outputs.mine]' in local.run("build").stderr
    assert "pkg/data/table.bin" not in wheel_of(local) and wheel_of(local)["above"] == "['../docs/page']"
    local.depends("", OUTPUT + "files = ['pkg/data/table.bin', '!/docs']")
    assert "git ignores" not in local.run("build").stderr
    assert "pkg/data/table.bin" in wheel_of(local) and wheel_of(local)["above"] == "[]"
    assert "nothing matches 'typo/**'" in local.depends("", OUTPUT + "files = ['typo/**']").run("build").stderr
    local.depends("", OUTPUT + "files = ['../../elsewhere']")
    assert "leads out of" in local.fails("build")


KEYS = {
    "config-settings": "{ a.b = 1, c = ['$SOURCES/extra', 'x y'] }",
    "env": "{ WORD = '$SOURCES/extra/f $ORIGIN $(echo no) `no` \"' }",
    "build-dependencies": "{ tool = '*' }",
    "sources": "['extra']",
    "environments": "['other']",
}
GIVEN = """import json, os
given = [settings, os.environ['WORD'], open(os.environ['SOURCES'] + '/extra/f').read(), said('tool')]
given.append(said(os.environ['PIXI_EXE'], 'run', '--frozen', '-e', 'other', 'tool') if 'PIXI_EXE' in os.environ else '')
files['given.py'] = 'G = ' + repr(json.dumps(given).replace(os.environ['SOURCES'], 'S'))
"""


@pytest.mark.parametrize("user", ["output", "dependency", "editable"])
def test_the_build_keys_reach_the_backend(local, channel, user):
    for version in "12":
        channel.add("tool", version, files={"bin/tool": f"#!/bin/sh\necho {version}"})
    local_project(local, "mine", READS + GIVEN)
    local.file("extra/f", "text")
    more = "[sources.extra]\npath = 'extra'\n[environments.other]\nno-default-feature = true\ndependencies.tool = '1'\n"
    keys = [f"{key} = {text}" for key, text in KEYS.items()]
    if user == "dependency":
        local.depends(f"mine = {{ path = 'mine', {', '.join(keys)} }}", more)
    else:
        entry = "{ output = 'mine' }" if user == "output" else "{ path = 'mine', editable = true }"
        local.depends(f"mine = {entry}", more + OUTPUT + "\n".join(keys))
    settings = {"a.b": "1", "c": ["S/extra", "x y"]}
    assert json.loads(value(local, "given.G")) == [
        settings,
        'S/extra/f $ORIGIN $(echo no) `no` "',
        "text",
        "2\n",
        "1\n",
    ]
    assert "tool" not in local.pins()
    local.file("extra/f", "edited")
    assert json.loads(value(local, "given.G"))[2] == "edited"


def test_a_hashed_source_is_a_project_and_can_be_patched(local, index):
    files = source_files("theirs", requires=["dep"], **{"make.py": "files['theirs.py'] = open('theirs.py').read()"})
    index.add_sdist("theirs", "1.0", files | {"theirs.py": "VALUE = 1\n"}), index.add("dep")
    local.file("p.patch", "--- a/theirs.py\n+++ b/theirs.py\n@@ -1 +1 @@\n-VALUE = 1\n+VALUE = 2\n")
    more = "[sources.theirs]\npypi = 'theirs==1.0'\npatches = ['p.patch']\n[outputs.theirs]\nkind = 'wheel'\n"
    more += "project = '$SOURCES/theirs'\ntest.script = 'test -f $PROJECT/make.py && python -c \"import dep\"'"
    local.depends("theirs = { output = 'theirs' }", more)
    assert [check["status"] for check in local.json("build")["checks"]] == ["passed", "passed"]
    assert value(local, "theirs.VALUE") == "2" and "dep" in local.pins()
    local.run("lock", "--check")


def test_the_tables_other_keys_go_over_the_backends(local, index):
    index.add("dep")
    local_project(local, "mine", "files.update({'mine.py': 'import dep', 'junk.txt': ''})")
    keys = "version = '2'\ndependencies = ['dep']\nscripts = { hello = 'mine:main' }\nexclude = ['*.txt']"
    local.depends("", OUTPUT + keys).run("build")
    files = wheel_of(local)
    assert "junk.txt" not in files and "Version: 2\nRequires-Dist: dep\n" in files["mine-2.dist-info/METADATA"]
    assert "hello = mine:main" in files["mine-2.dist-info/entry_points.txt"]


def test_an_sdist_is_the_same_twice_and_is_in_the_index(local, index):
    code = """
import io, tarfile, time
def build_sdist(folder, config_settings=None):
    with tarfile.open(f"{folder}/mine-1.0.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("mine-1.0/PKG-INFO")
        text = b"Metadata-Version: 2.1\\nName: mine\\nVersion: 1.0\\n"
        member.size, member.mtime = len(text), time.time()
        archive.addfile(member, io.BytesIO(text))
    return "mine-1.0.tar.gz"
"""
    index.add_backend("2.0", code)
    local_project(local, "mine")
    local.depends("", OUTPUT.replace("wheel", "sdist"))
    assert list(hashes(local.json("build", "--check"))) == ["mine-1.0.tar.gz"]
    with tarfile.open(local.folder / "dist/mine-1.0.tar.gz") as archive:
        assert "mine-1.0/PKG-INFO" in archive.getnames()
    assert "mine-1.0.tar.gz" in (local.folder / "dist/simple/mine/index.html").read_text()


def test_a_test_has_a_clean_environment_and_a_failing_wheel_stays_out_of_dist(local, index):
    index.add("checker"), index.add("dev-only"), index.add("dep")
    local_project(local, "mine", "files['mine.py'] = open('mine.py').read()", **{"mine.py": "OK = True"})
    local.file("mine/pyproject.toml", (local.folder / "mine/pyproject.toml").read_text() + "dependencies = ['dep']")
    local.file("mine/t.py", "import checker, dep, importlib.util as u, mine\nassert not u.find_spec('dev_only')\n")
    local.file("mine/t.py", (local.folder / "mine/t.py").read_text() + "assert mine.OK, 'it is not OK'")
    test = "test = { script = 'python - < $PROJECT/t.py', pypi-dependencies = { checker = '*' } }"
    local.depends("dev-only = '*'", OUTPUT + test)
    assert "pass" in local.run("build").stderr.partition("tests of mine:")[2] and wheel_of(local)
    local.file("mine/mine.py", "OK = False")
    done = local.run("build", "--json", status=1)
    assert "it is not OK" in done.stderr and "`envlock build --shell mine.test:default`" in done.stderr
    assert "FAIL" in done.stderr and not list(local.folder.glob("dist/*.whl"))
    assert [check["status"] for check in json.loads(done.stdout)["checks"]] == ["passed", "failed"]
    assert "False" in local.out("build", "--shell", "mine.test", stdin="python -c 'import mine; print(mine.OK)'")


def test_a_test_takes_no_public_namesake_of_what_the_cell_has_from_elsewhere(local, index, channel, tmp_path):
    names = ["private", "folder", "fromconda", "core"]
    for name in names:
        index.add(name, "9")
    private = Index(tmp_path / "private")
    private.add("private", "1"), conda_library(channel, "fromconda", "1")
    local_project(local, "folder", "files['folder.py'] = 'VERSION = \"1\"'"), local_project(local, "mine")
    local.file("mine/pyproject.toml", (local.folder / "mine/pyproject.toml").read_text() + f"dependencies = {names}")
    local.file("mine/t.py", f"assert [__import__(name).VERSION for name in {names}] == ['1'] * 4")
    more = (
        OUTPUT + "test.script = 'python $PROJECT/t.py'\n[outputs.core]\nkind = 'wheel'\nversion = '1'\nsteps = ['s']\n"
    )
    more += """[steps.s]\nscript = "echo VERSION = \\\\'1\\\\' > $OUT/core.py"\n"""
    pypi = f"private = {{ index = '{private.path}' }};; folder = {{ path = 'folder' }}"
    local.write(mixed(index, pypi, "fromconda = '*'", MINOR) + more).run("build")
    assert "-9-" not in local.lock.read_text()
    local.run("lock", "--check")
    local.write(mixed(index, f"{pypi};; mine = {{ output = 'mine' }}", "fromconda = '*'", MINOR) + more)
    local.run("run", "python", "mine/t.py")
    assert "-9-" not in local.lock.read_text()


def at_the_top(project, make, more=""):
    local_project(project, "mine", make)
    for path in list((project.folder / "mine").iterdir()):
        path.rename(project.folder / path.name)
    project.file("pyproject.toml", (project.folder / "pyproject.toml").read_text() + more)


def test_cibuildwheels_table_is_read_and_the_rest_is_named(local, index):
    index.add("checker")
    table = """
[tool.cibuildwheel]
skip = "pp*"
environment = 'A="$(echo one) two"'
config-settings = "x=1 x=2 y=3"
test-requires = "-r needs.txt"
test-sources = ["t.py"]
test-command = ["test -f {project}/make.py", "python t.py", "test \\"$A\\" = 'one two'"]
[tool.cibuildwheel.linux]
before-all = "yum install it"
[tool.cibuildwheel.macos]
environment = { A = "mac" }
"""
    at_the_top(local, "import os\nfiles['mine.py'] = f'G = {(os.getenv(\"A\"), settings)}'", table)
    local.file("needs.txt", "# for tests\r\nchecker  # it\r\n"), local.file("t.py", "import checker, mine")
    local.depends("")
    said = local.run("build").stderr
    assert "not read from [tool.cibuildwheel]: before-all, skip" in said and "pass" in said
    assert wheel_of(local)["mine.py"] == "G = ('one two', {'x': ['1', '2'], 'y': '3'})"
    said = (
        local.depends("", "[outputs.mine]\nkind = 'wheel'\nproject = '.'\ntest = { script = 'false', skip = ['def*'] }")
        .run("build")
        .stderr
    )
    assert "[tool.cibuildwheel]: any key" in said and "was not run: it is skipped there" in said


def test_a_step_beside_a_build_system_does_not_stop_the_wheels(local):
    local.depends("", "[steps.s]\nscript = 'echo > $OUT/f'\n[outputs.docs]\nkind = 'files'\nsteps = ['s']")
    local.run("lock")
    at_the_top(local, "files['mine.py'] = ''")
    local.run("lock", "--check")  # A lock that has done without them is not stale.
    assert sorted(hashes(local.json("build"))) == ["f", "mine-1.0-py3-none-any.whl"]
    assert len(hashes(local.json("build", "--locked"))) == 2


def test_a_setup_py_is_not_run_until_its_wheels_are_asked_for(local):
    local.file("setup.py", "raise SystemExit('it sets up something else')")
    local.depends("").run("install")
    assert takes_the_fast_path(local) and "setuptools" in local.fails("build")


def test_a_manifest_of_pixis_locks_its_wheels_only_to_build_them(local, index, channel):
    head = f"[tool.pixi.workspace]\nchannels = ['{channel.path}']\nplatforms = ['linux-64']\n"
    at_the_top(local, "files['mine.py'] = ''", head + mixed(index, "", python=MINOR).replace("[", "[tool.pixi."))
    local.manifest.unlink()
    local.run("lock")
    assert "wheel:" not in local.lock.read_text() and "envlock build" in local.fails("build", "--locked")
    assert list(hashes(local.json("build"))) == ["mine-1.0-py3-none-any.whl"]
    local.run("build", "--locked")


@pytest.mark.parametrize("isolated", [True, False])
def test_metadata_and_the_build_see_the_environments_own_wheels(local, index, isolated):
    index.add("torch", "1.0"), index.add("torch", "2.0")
    make = "import torch\nneeds = [f'torch=={torch.VERSION}']\nfiles['attn.py'] = f'V = {torch.VERSION}'"
    files = source_files("attn", requires=None, **{"make.py": make})
    if isolated:
        files["pyproject.toml"] = files["pyproject.toml"].replace("['backend']", "['backend', 'torch']")
    index.add_sdist("attn", "1.0", files)
    options = "" if isolated else "no-build-isolation = ['attn']"
    local.write(mixed(index, "attn = '*';; torch = '<2'", python=MINOR, options=options))
    assert value(local, "attn.V") == "1.0" and local.pins()["torch"] == "1.0"


def test_poetrys_own_table_gives_the_dependencies(local, index):
    index.add("dep")
    local_project(local, "mine", "needs = ['dep']")
    path = local.folder / "mine/pyproject.toml"
    path.write_text(path.read_text() + "[tool.poetry.dependencies]\ndep = '*'\n")
    local.depends("mine = { path = 'mine' }").run("lock")
    assert "dep" in local.pins()


WANTS = {
    "print('fetching https://example.org/a/fmt-11.0.tar.gz')": ["[sources.fmt]", "$SOURCES/fmt"],
    "print('Subproject sip is buildable: NO')": ["[sources.sip-1]", 'git = "https://example.org/s.git"', 'rev = "v1"'],
    "print('fmt-populate failed')": ['git = "https://example.org/fmt.git"', 'rev = "11.0.2"'],
}


@pytest.mark.parametrize("said", WANTS)
def test_a_build_that_wants_the_network_shows_the_entry_to_add(local, said):
    cmake = "FetchContent_Declare(fmt\n  GIT_REPOSITORY https://example.org/fmt.git  # it\n  GIT_TAG 11.0.2)"
    local_project(local, "mine", f"{said}\nraise SystemExit('Could not resolve host')", **{"deps.cmake": cmake})
    local.file(
        "mine/subprojects/sip.wrap", "[wrap-git]\ndirectory = sip-1\nurl = https://example.org/s.git\nrevision = v1"
    )
    local.depends("", OUTPUT).run("lock")
    message = local.fails("build")
    assert all(text in message for text in [*WANTS[said], '"]` in [outputs.mine]'])


def test_a_long_traceback_does_not_hide_what_came_before(local):
    calls = "".join(f"def f{n}(): f{n + 1}()\n" for n in range(40))
    local_project(local, "mine", f"print('what CMake said', flush=True)\n{calls}f0()")
    local.depends("", OUTPUT).run("lock")
    message = local.fails("build")
    assert "what CMake said" in message and "name 'f40' is not defined" in message


def test_an_editables_build_has_a_shell_and_a_log(local):
    local_project(local, "mine", "print('said by the backend')", marker="in the copy")
    local.depends("mine = { path = 'mine', editable = true, env = { WORD = 'given' } }")
    said = local.out("build", "--shell", "mine", stdin="cat $PROJECT/marker; echo $WORD; touch made")
    assert "in the copy" in said and "given" in said and not list(local.folder.rglob("made"))
    assert "said by the backend" in local.out("build", "--log", "mine", "-e", "default")


BAD = {
    "kind = 'conda'\nproject = '.'": "a project gives a wheel or an sdist",
    "kind = 'sdist'\nproject = '.'\nversion = '2'": "an sdist has its backend's metadata",
    "kind = 'sdist'": 'give it project = "."',
    "kind = 'wheel'\nproject = '$SOURCES/none'": "there is no [sources.none]",
    "kind = 'wheel'\nproject = '.'\ncompiler = 'icc'": 'write "gcc", "clang" or "none"',
    "kind = 'wheel'\nproject = '.'\nsources = ['none']": "there is no [sources.none]",
    "kind = 'wheel'\nproject = '.'\nenvironments = ['none']": "the environment none",
    "kind = 'wheel'\nproject = '.'\nenv = { 'A B' = '' }": "cannot be set as a variable",
    "kind = 'wheel'\nproject = '.'\nconfig-settings = { a = 1.5 }": "put it in quotes",
    "kind = 'wheel'\nproject = 'none'": "there is no folder",
    "kind = 'wheel'\nproject = '.'": "no pyproject.toml or setup.py",
}


def test_bad_tables_are_explained(local):
    for table, expected in BAD.items():
        local.depends("", f"[outputs.mine]\n{table}")
        assert expected in local.fails("build"), table


def test_cells_can_be_built_apart_into_one_dist(project, channel):
    add_host_shell(channel)
    for version in ("3.11.1", "3.12.1", "3.13.1"):
        channel.add("python", version)
    project.variables["ENVLOCK_SANDBOX"] = "none"
    steps = (
        "[steps.core]\nscript = ':'\n[steps.each]\nfor-each = ['python']\nneeds = ['core']\nscript = 'echo > $OUT/f'\n"
    )
    project.write(f"[matrix]\npython = ['3.11', '3.12', '3.13']\n{steps}[outputs.o]\nkind = 'files'\nsteps = ['each']")
    assert built(project.json("build", "-e", "py311")) == ["core", "each:py311"]
    report = project.json("build", "-e", "py31[23]")
    assert built(report) == ["each:py312", "each:py313"]
    assert [Path(each["path"]).parent.name for each in report["outputs"]] == ["o-py312", "o-py313"]
    assert len(list(project.folder.glob("dist/o-*"))) == 3
    assert "no environment named py39" in project.fails("build", "-e", "py39")


def test_after_a_failed_build_why_still_knows_what_changed(project, channel):
    add_host_shell(channel)
    project.variables["ENVLOCK_SANDBOX"] = "none"
    text = "[steps.a]\nscript = 'echo {} > $OUT/f'\n[steps.b]\nneeds = ['a']\nscript = '{}'"
    project.write(text.format(1, "exit 1")).run("build", status=1)
    assert "a: built; script changed" in project.write(text.format(2, ":")).out("build", "--why")


def test_a_platform_that_was_not_built_is_named(project, channel):
    add_host_shell(channel)
    project.variables["ENVLOCK_SANDBOX"] = "none"
    text = "[steps.a]\nscript = 'echo > $OUT/f'\n[outputs.o]\nkind = 'files'\nsteps = ['a']"
    project.write(text, platforms=["linux-64", "osx-arm64"])
    assert "o was not built for osx-arm64" in project.run("build").stderr
    assert "was not built" not in project.run("build", "-p", "linux-64").stderr
