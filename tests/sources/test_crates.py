"""The crates of a Cargo.lock, from a registry on loopback and from git."""

import gzip
import hashlib
import json
import os
import re
import subprocess

import pytest

from envlock.base.errors import EnvlockError
from envlock.base.files import remove
from envlock.context import Context
from envlock.sources.crates import cargo_config, vendor_crates
from envlock.store.contents import add_tree, files_of, tree_name
from tests.support.channel import tar_bytes
from tests.support.project import commit

BUILD_SCRIPT = 'fn main() { panic!("no code may run while crates are fetched") }'


def package(name, more=""):
    return f"[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n{more}"


def serve_registry(folder, serve):
    """It has the crate `leaf`. Gives the cargo settings by which it replaces the default registry."""
    server = serve(folder)
    members = [("leaf-1.0.0/Cargo.toml", package("leaf")), ("leaf-1.0.0/src/lib.rs", "pub const N: u8 = 40;")]
    crate = gzip.compress(tar_bytes(members), mtime=0)
    entry = {"name": "leaf", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    (folder / "le/af").mkdir(parents=True)
    (folder / "le/af/leaf").write_text(json.dumps(entry))
    (folder / "leaf.crate").write_bytes(crate)
    (folder / "config.json").write_text(json.dumps({"dl": server.url + "/{crate}.crate"}))
    return f"[source.crates-io]\nreplace-with = 'near'\n[source.near]\nregistry = 'sparse+{server.url}/'\n"


def test_crates_are_stored_alike_everywhere_and_serve_offline(real, serve, tmp_path, monkeypatch):
    real.needs("rust").run("install")
    cargo = real.prefix() / "bin/cargo"
    settings = serve_registry(tmp_path / "registry", serve)

    def use_home(name, text=settings):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.toml").write_text(text)
        monkeypatch.setenv("CARGO_HOME", str(tmp_path / name))

    def run_cargo(*arguments):
        variables = os.environ | {"RUSTC": str(cargo.with_name("rustc"))}
        subprocess.run([cargo, *arguments], cwd=app, env=variables, check=True)

    twig, app = tmp_path / "twig", tmp_path / "app"
    commit(twig, {"Cargo.toml": package("twig"), "src/lib.rs": "pub const N: u8 = 2;"})
    needs = f"[dependencies]\nleaf = '1'\ntwig = {{ git = '{twig.as_uri()}' }}\n"
    code = "pub const N: u8 = leaf::N + twig::N;"
    commit(app, {"Cargo.toml": package("app", needs), "src/lib.rs": code, "build.rs": BUILD_SCRIPT})
    commit(tmp_path / "bare", {"Cargo.toml": package("bare"), "src/lib.rs": ""})
    monkeypatch.setenv("HOME", str(real.home)), monkeypatch.setenv("ENVLOCK_STORE", str(app / ".store"))
    use_home("first")
    with Context() as context, pytest.raises(EnvlockError) as failure:
        vendor_crates(context, cargo, app / "Cargo.toml")
    assert "Cargo.lock is missing or out of date" in failure.value.hint
    run_cargo("generate-lockfile"), run_cargo("generate-lockfile", "--manifest-path", tmp_path / "bare/Cargo.toml")
    commit(app, {".cargo/config.toml": "this is not TOML"})
    before = sorted(app.iterdir())

    with Context() as context:
        content = vendor_crates(context, cargo, app / "Cargo.toml")
        empty = vendor_crates(context, cargo, tmp_path / "bare/Cargo.toml")
        assert cargo_config(context, empty, "/crates") == "[net]\noffline = true\n"
    assert sorted(app.iterdir()) == before
    use_home("second")
    with Context(offline=True) as context, pytest.raises(EnvlockError, match="offline"):
        vendor_crates(context, cargo, app / "Cargo.toml")
    with Context() as context:
        assert vendor_crates(context, cargo, app / "Cargo.toml") == content
        config = cargo_config(context, content, str(files_of(context.store, content)))
    assert "127.0.0.1" not in config

    use_home("build", config)
    (app / ".cargo/config.toml").unlink(), (app / "build.rs").unlink()
    twig.rename(tmp_path / "gone")
    run_cargo("check", "--locked")


def test_a_rust_project_builds_with_its_crates_and_fetches_them_again(real, serve, tmp_path):
    real.variables["CARGO_HOME"] = str(tmp_path / "cargo")
    real.file("../cargo/config.toml", serve_registry(tmp_path / "registry", serve))
    real.file("Cargo.toml", package("tool", "[dependencies]\nleaf = '1'"))
    real.file("src/main.rs", 'fn main() { println!("{}", leaf::N + 2) }')
    real.needs("rust").run("run", "cargo", "generate-lockfile")
    table = "[build-system]\nrequires = ['maturin']\nbuild-backend = 'maturin'\n[project]\nname = 'tool'\nversion = '1'"
    real.file("pyproject.toml", table)
    real.write("[matrix]\npython = ['3.12']\n[outputs.tool]\nkind = 'wheel'\nproject = '.'\ntest.script = 'tool'").run(
        "lock"
    )
    [content] = re.findall(r'crates = "(\w+)"', real.lock.read_text())
    remove(real.store / "v1" / tree_name(content))
    real.run("build", "--locked")
    assert real.out("build", "--log", "tool.test") == "42"


def test_caches_and_packs_carry_locked_crates(project, channel, tmp_path, monkeypatch):
    channel.add("a")
    project.needs("a").run("lock")
    monkeypatch.setenv("HOME", str(project.home)), monkeypatch.setenv("ENVLOCK_STORE", str(project.store))
    with Context() as context:
        content = add_tree(context.store, "crates", lambda writer: writer.file("sources.toml", [], False))
    project.lock.write_text(project.lock.read_text().replace("subdir =", f'crates = "{content}"\nsubdir ='))
    project.run("cache", "push", tmp_path / "cache"), project.run("pack", "--frozen", tmp_path / "pack")
    cached, packed = project.copy("cached", own_store=True), project.copy("packed", own_store=True)
    assert "crates for default (linux-64) are left out" in cached.run("fetch", "--frozen").stderr
    cached.settings(f"[caches.team]\nurl = '{tmp_path}/cache'")
    cached.run("fetch", "--frozen"), packed.run("unpack", tmp_path / "pack")
    for other in (cached, packed):
        assert (other.store / "v1" / tree_name(content)).is_dir()
