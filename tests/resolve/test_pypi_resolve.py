import random

import pytest

from tests.support.index import Index, conda_library, mixed


@pytest.fixture(autouse=True)
def pythons(channel):
    channel.add_python("2.7.18", "3.9.1", "3.12.1")


def locked(project, *arguments, **more):
    project.write(mixed(*arguments, **more)).run("lock")
    project.copy("checker", own_store=True).run("lock", "--check")
    return {name: f"{p['kind']} {p['version']}" for name, p in project.packages().items() if name != "python"}


def test_conda_moves_to_suit_pypi(project, channel, index):
    for version in "12":
        conda_library(channel, "pytorch", version, project="torch")
        conda_library(channel, "py-odd", version, project="odd")
    index.add("torch", "1"), index.add("app", "2", ["torch<2", "odd<2"]), index.add("app", "1")
    pins = locked(project, index, "app = '*'", "pytorch = '*';; py-odd = '*'")
    assert pins == {"app": "pypi 2", "pytorch": "conda 1", "py-odd": "conda 1"}
    said = project.out("why", "torch")
    assert "the manifest asks for app (PyPI) -> app 2 needs torch<2 (PyPI)" in said
    assert "held back from 2 by\n  app 2 needs torch<2" in said


def test_a_conda_namesake_is_not_taken_for_the_project(project, channel, index):
    channel.add("graphviz", "9"), conda_library(channel, "build", "9", project="other")
    index.add("graphviz", "0.2"), index.add("build", "1")
    project.write(mixed(index, "graphviz = '*';; build = '*'", "graphviz = '*';; build = '*'")).run("install")
    assert len(project.json("list")) == 5
    project.copy("checker", own_store=True).run("lock", "--check")


def test_an_unguessable_rename_is_caught_and_can_be_declared(project, channel, index):
    conda_library(channel, "zzz", "1", project="lib"), index.add("lib", "2")
    project.write(mixed(index, "lib = '*'", "zzz = '*'")).run("lock")
    assert "[pypi-names]" in project.fails("install")
    assert locked(project, index, "lib = '*';; [pypi-names];; zzz = 'lib'", "zzz = '*'") == {"zzz": "conda 1"}


def test_extras_of_a_conda_package_come_from_its_metadata(project, channel, index):
    conda_library(channel, "server", "1", requires=["fast; extra == 'standard'"]), index.add("fast")
    pins = locked(project, index, "server = { extras = ['Standard'] }", "server = '*'")
    assert pins == {"server": "conda 1", "fast": "pypi 1.0"}


def test_python_moves_if_it_may(project, index):
    index.add("old", python="<3.10,>=3")
    project.write(mixed(index, "old = '*'", "python = '>=3'", python=None)).run("lock")
    assert project.pins()["python"] == "3.9.1"


def test_markers_and_tags_follow_each_cell(project, channel, index):
    channel.add_python("3.12.1", subdir="win-64"), channel.add_python("3.12.1", subdir="osx-arm64")
    index.add("app", requires=["back; python_version < '3'", "win; sys_platform == 'win32'", "native"])
    index.add("back"), index.add("win")
    tags = ["cp27-cp27mu-manylinux1_x86_64", "cp38-abi3-manylinux2014_x86_64", "cp312-cp312-win_amd64"]
    for tag in [*tags, "cp312-cp312-macosx_10_9_universal2", "cp312-cp312-musllinux_1_2_x86_64"]:
        index.add("native", tag=tag)
    body = "[matrix]\npython = ['2.7', '3.12']\n[feature.py27]\nplatforms = ['linux-64']\n"
    project.write(body + mixed(index, "app = '*'", python=None), platforms=["linux-64", "win-64", "osx-arm64"]).run(
        "lock"
    )
    assert set(project.pins("-e", "py27")) == {"app", "back", "native", "python"}
    assert set(project.pins("-p", "win-64")) == {"app", "win", "native", "python"}
    text = project.lock.read_text()
    assert 'abi3-manylinux2014_x86_64.whl" = { in = ["py312@linux-64"]' in text and "musl" not in text


def test_glibc_picks_the_release(project, index):
    index.add("w", "1.0", ["rare"], tag="py3-none-manylinux_2_31_x86_64")
    index.add("w", "2.0", tag="py3-none-manylinux_2_34_x86_64")
    index.add("rare", tag="py3-none-manylinux_2_18_x86_64")
    assert locked(project, index, "w = '*';; [system-requirements];; libc = '2.31'") == {
        "w": "pypi 1.0",
        "rare": "pypi 1.0",
    }
    message = project.write(mixed(index, "w = '>=2'")).fails("lock")
    assert "has wheels for py3-none-manylinux_2_34_x86_64" in message
    assert "wanted was cp312-cp312-manylinux_2_28_x86_64" in message


def test_versions_of_every_kind(project, index):
    index.add("a", "1"), index.add("a", "2rc1"), index.add("only", "1b1")
    index.add("y", "1"), index.add("y", "2", yanked=True), index.add("t", "2.4.0"), index.add("t", "2.4.0+cu124")
    index.add("bad", "1"), index.add("bad", "2", ["x (>=1.0<2)"])
    pins = locked(project, index, "a = '*';; only = '*';; y = '*';; t = '==2.4.0';; bad = '*'")
    assert list(pins.values()) == ["pypi 1", "pypi 1", "pypi 1b1", "pypi 2.4.0+cu124", "pypi 1"]
    assert locked(project, index, "a = '>=2rc1';; y = '==2'") == {"a": "pypi 2rc1", "y": "pypi 2"}


def test_a_yanked_wheel_is_left_out_but_a_locked_one_installs(project, index):
    index.add("a", tag="cp312-cp312-manylinux1_x86_64", yanked=True), index.add("a")
    locked(project, index, "a = '*'")
    assert "manylinux1" not in project.lock.read_text()
    index.entries["a"][1]["yanked"] = True
    index.write_page("a")
    project.copy("other", own_store=True).run("install", "--locked")


def test_overrides_cutoff_and_no_build(project, index, serve):
    index.add("app", requires=["lib<2"]), index.add("lib", "1"), index.add("lib", "2")
    index.add("lib", "3", uploaded="2024-01-01T00:00:00Z"), index.add_sdist("lib", "2.5", {})
    options = "dependency-overrides = { lib = '>=2' }\nno-build = true"
    project.write(mixed(serve(index.path).url, "app = '*'", options=options), workspace="exclude-newer = 2023-01-01")
    project.run("lock")
    assert project.pins()["lib"] == "2"
    assert "no-build is set" in project.write(mixed(index, "lib = '==2.5'", options="no-build = ['lib']")).fails("lock")


def test_the_first_index_owns_a_name(project, index, tmp_path, serve):
    private, links = Index(tmp_path / "private"), Index(tmp_path / "links")
    private.add("a", "1"), private.add("b", "1"), links.add("d", "1")
    index.add("a", "9"), index.add("b", "9"), index.add("c", "9")
    options = f"extra-index-urls = ['{serve(private.path).url}']\nfind-links = [{{ path = '{links.path}/files' }}]"
    pins = locked(project, index, f"a = '*';; b = {{ index = '{index.path}' }};; c = '*';; d = '*'", options=options)
    assert pins == {"a": "pypi 1", "b": "pypi 9", "c": "pypi 9", "d": "pypi 1"}
    project.run("lock", "--update", "--offline")
    project.copy("other", own_store=True).run("install")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["separate", "ranges", "whole"])
@pytest.mark.parametrize("json_pages", [True, False])
def test_metadata_is_had_without_the_whole_wheel(project, tmp_path, serve, way, json_pages):
    index = Index(tmp_path / "served", json_pages, separate_metadata=way == "separate")
    index.add("big", requires=["small"], files={"data": random.Random(0).randbytes(1 << 20)}, python=">=3")
    index.add("small"), index.add("big", "2", python=">=4")
    server = serve(index.path)
    server.ranges = way != "whole"
    assert locked(project, server.url, "big = '*'") == {"big": "pypi 1.0", "small": "pypi 1.0"}
    assert (
        set(server.statuses("big-1.0-py2.py3-none-any.whl"))
        == {"separate": set(), "ranges": {206}, "whole": {200}}[way]
    )
    server.log.clear()
    project.run("lock", "--update")
    assert [status for _, _, status, _ in server.log] == [304, 304]


def test_another_server_with_another_layout(project, index, tmp_path, serve):
    other = Index(tmp_path / "other", files="deep/er")
    index.add("a"), other.add("a")
    first = serve(index.path)
    locked(project, first.url, "a = '*'")
    first.stop()
    machine = project.copy("machine", own_store=True)
    machine.settings(f'[mirrors]\n"{first.url}" = "{serve(other.path).url}"')
    machine.run("install", "--locked")


def test_the_default_index_can_be_mirrored(project, index):
    index.add("a")
    project.settings(f'[mirrors]\npypi = "{index.path}"')
    project.write("[dependencies]\npython = '*'").run("add", "--pypi", "--offline", "a>=1")
    assert '"pypi/a-1.0-py2.py3-none-any.whl"' in project.lock.read_text()
    project.run("install", "--offline")
    project.run("remove", "a")
    assert list(project.pins()) == ["python"]


def test_passwords_stay_out_of_the_lock(project, index, serve):
    index.add("a"), index.add("b")
    server = serve(index.path)
    server.authorization = "Basic bWU6czNjcmV0"
    url = server.url.replace("//", "//me:s3cret@")
    locked(project, url, f"a = '*';; b = {{ url = '{url}/files/b-1.0-py2.py3-none-any.whl' }}")
    other = project.copy("other", own_store=True)
    other.run("install")
    for path in [other.lock, *other.store.rglob("*")]:
        assert not path.is_file() or b"s3cret" not in path.read_bytes(), path


def test_relocking_keeps_pins_and_is_repeatable(project, index):
    index.add("app", "1", ["x; extra == 'x'", "y; extra == 'y'"]), index.add("x"), index.add("y"), index.add("z")
    texts = set()
    for seed in range(5):
        project.write(mixed(index, "app = { extras = ['y', 'x'] }")).run(
            "lock", "--update", env={"PYTHONHASHSEED": str(seed)}
        )
        texts.add(project.lock.read_text())
    assert len(texts) == 1
    index.add("x", "2"), index.add("y", "2")
    project.run("add", "--pypi", "z")
    assert "only the lock" in project.out("why", "x")
    project.run("lock", "--update", "X")
    assert (project.pins()["x"], project.pins()["y"]) == ("2", "1.0")


def test_a_pyproject_gives_dependencies_extras_and_groups(project, channel, index):
    for name in "abcd":
        index.add(name)
    project.manifest.unlink()
    project.file(
        "pyproject.toml",
        f"""
        [project]
        name = "me"
        requires-python = ">=3, <3.10"
        dependencies = ["a", "d; python_version > '3.10'"]
        optional-dependencies = {{ one = ["b"], all = ["me[one]"] }}
        [dependency-groups]
        lint = ["c"]
        dev = [{{ include-group = "lint" }}]
        [tool.envlock]
        workspace = {{ channels = ["{channel.path}"], platforms = ["linux-64"] }}
        pypi-options = {{ index-url = "{index.path}" }}
        environments = {{ full = ["all", "dev"] }}
        """,
    )
    project.run("lock")
    assert project.pins() == {"a": "1.0", "python": "3.9.1"}
    assert set(project.pins("-e", "full")) == {"a", "b", "c", "python"}
    project.run("add", "--pypi", "-f", "lint", "d")
    project.run("add", "--pypi", "a<2")
    assert '["a<2", "d; ' in (project.folder / "pyproject.toml").read_text() and "d" in project.pins("-e", "full")
    project.run("remove", "a")
    assert list(project.pins()) == ["python"]


def test_adding_again_keeps_extras_and_a_wrong_extra_is_named(project, index):
    index.add("a", requires=["b; extra == 'x'"]), index.add("b"), index.add("c")
    project.write(mixed(index, "a = { extras = ['x'] }")).run("add", "--pypi", "a>=1")
    assert "b" in project.pins()
    assert "nothing under an extra named nope" in project.run("add", "--pypi", "--offline", "c[nope]").stderr
    assert "given twice" in project.fails("add", "--pypi", "a<2", "a>0")


@pytest.mark.slow
def test_stepping_back_through_many_releases(project, index):
    index.add("sock", "1"), index.add("sock", "2")
    for version in range(1, 150):
        index.add("core", str(version), ["sock" if version < 3 else "sock>=2"])
        index.add("top", str(version), [f"core>={version}"])
    assert locked(project, index, "top = '*';; sock = '<2'") == {"top": "pypi 2", "core": "pypi 2", "sock": "pypi 1"}


def test_a_conflict_is_a_chain_from_the_manifest(project, channel, index):
    index.add("web", "1", ["http"]), index.add("http", "1", ["sock<2"]), index.add("sock", "1"), index.add("sock", "2")
    message = project.write(mixed(index, "web = '*';; sock = '>=2'")).fails("lock")
    assert "the manifest asks for web -> web 1 needs http -> http 1 needs sock<2" in message
    assert "the manifest asks for sock>=2" in message and "hint" in message
    conda_library(channel, "sock", "1"), conda_library(channel, "sock", "2"), channel.add("tool", depends=["sock >=2"])
    message = project.write(mixed(index, "web = '*'", "tool = '*'")).fails("lock")
    assert "http 1 needs sock<2" in message and "tool" in message and len(message.splitlines()) < 12
    assert "no project named absent" in project.write(mixed(index, "absent = '*'")).fails("lock")
    assert 'write "==1"' in project.write(mixed(index, "web = '1'")).fails("lock")


@pytest.mark.slow
def test_a_search_that_gives_up_says_where(project, index):
    holes = range(7)  # Eight pigeons cannot share seven holes, which takes a search very long to learn.
    for pigeon in range(8):
        for hole in holes:
            index.add(f"p{pigeon}", str(hole), [f"h{hole}=={pigeon}"])
            index.add(f"h{hole}", str(pigeon))
    message = project.write(mixed(index, ";; ".join(f"p{n} = '*'" for n in range(8)))).fails("lock")
    assert "gave up after 20,000 steps, stuck on " in message


def test_wheels_install_by_their_scheme(project, index):
    files = {
        "m.py": "",
        "a-1.0.data/scripts/s": "#!python -u\n",
        "a-1.0.data/data/share/d": "",
        "a-1.0.data/headers/h.h": "",
    }
    index.add("a", files=files | {"INFO/entry_points.txt": "[console_scripts]\nGo = m:main [x]"})
    index.add("b", files={"m.py": "b"})
    assert (
        "a and b share lib/python3.12/site-packages/m.py"
        in project.write(mixed(index, "a = '*';; b = '*'")).run("install").stderr
    )
    prefix = project.prefix()
    assert "python3.12" in (prefix / "bin/s").read_text() and project.out("run", "Go") == "python 3.12.1"
    assert (prefix / "share/d").exists() and (prefix / "include/python3.12/a/h.h").exists()
    assert "../../../bin/Go,sha256=" in (prefix / "lib/python3.12/site-packages/a-1.0.dist-info/RECORD").read_text()
    index.add("evil", files={"../x": ""})
    project.run("add", "--pypi", "evil")
    assert "leaves its folder" in project.fails("install")


def test_extras_of_a_conda_package_come_from_its_egg_info(project, channel, index):
    info = "site-packages/old-1.0-py3.egg-info"
    files = {f"{info}/PKG-INFO": "Metadata-Version: 1.1\nName: old\nVersion: 1.0\n"}
    files[f"{info}/requires.txt"] = "[fast]\nspeed\n\n[fast:sys_platform == 'win32']\nwindows\n\n[other]\nunasked\n"
    channel.add("old", "1.0", ["python"], files, subdir="noarch", noarch="python")
    index.add("old"), index.add("speed"), index.add("app", requires=["old[fast]"])
    project.write(mixed(index, "app = '*'", "old = '*'")).run("lock")
    kinds = {name: package["kind"] for name, package in project.packages().items()}
    assert kinds == {"app": "pypi", "old": "conda", "python": "conda", "speed": "pypi"}
