"""A NUL is refused with its key, and API callers get the same error as the command line."""

import pytest

from envlock import api
from envlock.net.urls import local_path
from envlock.project.requirements.pypi_parsing import direct


@pytest.fixture(autouse=True)
def own_folders(project, monkeypatch, tmp_path):
    monkeypatch.setenv("ENVLOCK_STORE", str(project.store))
    for kind in ("CONFIG", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind))


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ('[pypi-dependencies]\na.url = "file:///a%00.whl"', "pypi-dependencies.a.url"),
        ('[pypi-dependencies]\na.path = "a\\u0000"', "pypi-dependencies.a.path"),
        ('[pypi-options]\nfind-links = ["here", "file:///a%00"]', "pypi-options.find-links[1]"),
        ('[activation]\nscripts = ["a\\u0000.sh"]', "activation.scripts[0]"),
        ('[tasks]\nt = "echo \\u0000"', "tasks.t"),
        ('[tasks]\n"t\\u0000" = "true"', "tasks.t\\u0000"),
        ('[sources.s]\npath = "\\u0000"', "sources.s.path"),
    ],
)
def test_a_nul_in_the_manifest_is_refused_with_its_key(project, table, key):
    project.write(table)
    with pytest.raises(api.EnvlockError) as raised:
        api.load(project.folder, offline=True)
    assert raised.value.message == f"{project.manifest}: {key}: it holds a NUL character"
    assert "%00" in raised.value.hint


def test_text_that_is_never_decoded_may_spell_one(project):
    project.write('[tasks]\nt = "printf %00d 1"')
    with api.load(project.folder, offline=True) as workspace:
        assert "t" in workspace.project.tasks()["default"]


@pytest.mark.parametrize(
    ("read", "address"),
    [(local_path, "file:///a%00"), (direct, "./a%00.whl"), (direct, "./a\0"), (direct, "git+../a%00")],
)
def test_a_nul_in_a_path_from_elsewhere_is_refused(read, address):
    with pytest.raises(api.EnvlockError, match="NUL"):
        read(address)


def test_a_nul_in_the_settings_is_refused_with_its_key(project):
    project.settings('signing-key = "a\\u0000"')
    assert "config.toml: signing-key: it holds a NUL" in project.fails("lock")


def test_a_nul_in_an_imported_yaml_file_is_refused_with_its_line(project):
    project.write().file("environment.yml", 'dependencies:\n- pip:\n  - "-r a\\0b"\n')
    assert "environment.yml:3: it holds a NUL" in project.fails("import", "environment.yml")
