"""The real tools take envlock's exports, and envlock takes their files."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from envlock.project.requirements.pypi import project_name
from tests.support.index import mixed

CONDA_LOCK = Path(sys.executable).with_name("conda-lock")


@pytest.fixture
def source(real, tools):
    real.variables |= {
        "PATH": f"{tools}:{real.variables['PATH']}",
        "UV_NATIVE_TLS": "1",
        "CONDA_PKGS_DIRS": str(real.store.with_name("mamba")),
    }
    real.tool = lambda *words: tool(real, *words)
    return real.write("[dependencies]\npython = '3.12.*'\npip = '*'\n[pypi-dependencies]\njinja2 = '<3.1'")


def tool(project, *words):
    done = subprocess.run(
        list(map(str, words)), cwd=project.folder, env=project.variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def of_kind(project, kind):
    return {name: package["version"] for name, package in project.packages().items() if package["kind"] == kind}


def conda_in(prefix):
    return {
        record["name"]: record["version"]
        for record in map(json.loads, map(Path.read_text, prefix.glob("conda-meta/*.json")))
    }


def wheels_in(folder):
    return {
        project_name(path.name.partition("-")[0]): path.stem.partition("-")[2] for path in folder.glob("*.dist-info")
    }


@pytest.mark.parametrize("form", ["explicit", "environment", "conda-lock"])
def test_conda_tools_install_the_exports(source, tools, tmp_path, form):
    name, prefix = (
        {"explicit": "x.txt", "environment": "e.yml", "conda-lock": "conda-lock.yml"}[form],
        tmp_path / "made",
    )
    said = source.run("export", form, "-o", name).stderr
    assert ("jinja2, markupsafe" in said) == (form == "explicit")
    if form == "conda-lock":
        source.tool(CONDA_LOCK, "install", "--conda", tools / "micromamba", "-p", prefix, name)
    else:
        source.tool("micromamba", "create", "-qy", "-p", prefix, "-f", name)
    assert conda_in(prefix) == of_kind(source, "conda")
    assert (
        form == "explicit"
        or wheels_in(prefix / "lib/python3.12/site-packages").items() >= of_kind(source, "pypi").items()
    )


@pytest.mark.parametrize("form", ["requirements", "pylock"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_pip_and_uv_install_the_exports(source, tmp_path, form, installer):
    name = "pylock.toml" if form == "pylock" else "requirements.txt"
    source.run("install"), source.run("export", form, "-o", name)
    python = source.prefix() / "bin/python"
    command = (
        ["uv", "pip", "install", "--python", python]
        if installer == "uv"
        else [python, "-m", "pip", "install", "--isolated"]
    )
    source.tool(*command, "--target", tmp_path / "site", "--require-hashes", "-r", name)
    assert wheels_in(tmp_path / "site") == of_kind(source, "pypi")


def test_the_bill_of_materials_is_valid(source):
    text = source.out("export", "cyclonedx")
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    components = {component["name"]: component for component in json.loads(text)["components"]}
    assert components.keys() == source.pins().keys()
    for name in ("python", "jinja2"):
        assert components[name]["licenses"] and components[name]["externalReferences"][0]["url"].startswith("http")


def test_conda_locks_own_file_imports_whole(source, tools):
    source.manifest.unlink()
    source.file(
        "environment.yml",
        "channels: [conda-forge]\nplatforms: [linux-64]\ndependencies: [python=3.12, pip, six<1.17, pip: [jinja2<3.1]]",
    )
    lookup = source.file("map.json", "{}").as_uri()
    source.tool(
        CONDA_LOCK,
        "lock",
        "--conda",
        tools / "micromamba",
        "-f",
        "environment.yml",
        "--pypi_to_conda_lookup_file",
        lookup,
    )
    source.run("import", "conda-lock.yml", "--offline")
    rows = yaml.safe_load((source.folder / "conda-lock.yml").read_text())["package"]
    assert {p["sha256"] for p in source.json("list")} == {row["hash"]["sha256"] for row in rows}
    source.run("run", "--locked", "python", "-c", "import jinja2, six")


@pytest.mark.parametrize("flags", [["--explicit", "--md5"], []])
def test_micromambas_own_files_import_whole(source, tmp_path, flags):
    source.manifest.unlink()
    source.tool("micromamba", "create", "-qy", "-p", tmp_path / "made", "-c", "conda-forge", "python=3.12", "six<1.17")
    name = "x.txt" if flags else "e.yml"
    source.file(name, source.tool("micromamba", "env", "export", "-p", tmp_path / "made", *flags))
    source.run("import", name)
    assert source.pins() == conda_in(tmp_path / "made")


@pytest.mark.parametrize("maker", ["uv pylock", "uv requirements", "pip pylock"])
def test_pips_and_uvs_own_files_import_whole(source, maker):
    source.run("install")
    python, name = source.prefix() / "bin/python", "pylock.toml" if "pylock" in maker else "requirements.txt"
    source.file("wanted.in", "jinja2<3.1\nmarkupsafe<3\ncolorama; sys_platform == 'win32'")
    if "uv" in maker:
        source.tool(
            "uv", "pip", "compile", "wanted.in", "--python", python, "--universal", "--generate-hashes", "-o", name
        )
    else:
        source.tool(python, "-m", "pip", "--isolated", "lock", "-r", "wanted.in")
    source.manifest.unlink(), source.lock.unlink()
    if "pylock" not in maker:
        source.write("[dependencies]\npython = '3.12.*'")
    source.run("import", name)
    text = (source.folder / name).read_text()
    assert of_kind(source, "pypi") == {"jinja2": "3.0.3", "markupsafe": "2.1.5"}
    assert all(package["sha256"] in text for package in source.json("list") if package["kind"] == "pypi")
    assert ("colorama" in tomllib.loads(source.manifest.read_text())["pypi-dependencies"]) == ("uv" in maker)
    source.run("run", "--locked", "python", "-c", "import jinja2")


@pytest.mark.parametrize("version", [6, 7])
def test_the_first_lock_keeps_pixis_pins(pixi, channel, index, tools, serve, version):
    pixi.file("map.json", "{}")
    body = (
        mixed(serve(index.path).url, "app = '*'", "six = '*'")
        + "[feature.t.dependencies]\nzlib = '*'\n[environments]\nt = ['t']"
    )
    index.add("app", "1", ["six", "lib"]), index.add("lib", "1")
    pixi.write(
        body.replace("six = '*'", "six = '<1.17'"), "conda-pypi-map = { conda-forge = 'map.json' }", ["conda-forge"]
    )
    subprocess.run([tools / "pixi", "lock"], cwd=pixi.folder, env=pixi.variables, check=True, capture_output=True)
    text = (pixi.folder / "pixi.lock").read_text()
    assert text.startswith("version: 7")
    if version == 6:
        older = [line for line in text.splitlines() if not line.startswith(("platforms:", "- name:", "  index:"))]
        pixi.file("pixi.lock", "\n".join(["version: 6", *older[1:]]))
    index.add("lib", "2")
    pixi.write(body, "conda-pypi-map = { conda-forge = 'map.json' }").run("lock", "--offline")
    packages = pixi.packages("-e", "t")
    assert (packages["six"]["version"], packages["lib"]["version"]) == ("1.16.0", "1")
    assert {package["sha256"] for package in packages.values()} == {
        line.split()[1] for line in text.splitlines() if "  sha256: " in line
    } - {package["sha256"] for package in pixi.packages().values() if package not in packages.values()}
    pixi.run("run", "--locked", "python", "-c", "import app, six")
