"""What a fresh clone can and cannot do, and where secrets go."""

import base64
import os
import pickle
import shutil
from urllib.parse import quote

import msgspec
import pexpect
import pytest

from envlock.net.secret import Secret
from tests.support.builds import copying, delivered
from tests.support.index import mixed
from tests.support.local import BACKEND, local_project, takes_the_fast_path
from tests.support.project import ENVLOCK, commit, git

pytestmark = pytest.mark.usefixtures("as_both")


def everything_sent(server):
    decoded = (h.get("Authorization", "").removeprefix("Basic ") for *_, h in server.log)
    logins = [base64.b64decode(text).decode() for text in decoded if text and " " not in text]
    return f"{server.log} {logins}"


def files_in(*folders):
    return [path for folder in folders for path in folder.rglob("*") if path.is_file()]


@pytest.fixture
def server(channel, serve, tmp_path):
    channel.add("a")
    return serve(tmp_path)


@pytest.mark.parametrize("way", ["password", "path", "query", "cache token", "cache address", "source"])
def test_a_clone_gets_no_variable_until_it_is_trusted(project, server, tmp_path, way):
    project.variables["MY_SECRET"] = "hunter22"
    shutil.copytree(tmp_path / "channel", tmp_path / "api/t/hunter22/channel")
    channels = {
        "password": server.url.replace("//", "//me:$MY_SECRET@") + "/channel",
        "path": f"{server.url}/api/t/$MY_SECRET/channel",
    }
    tables = {
        "query": f"[sources.s]\nurl = '{server.url}/channel/noarch/repodata.json?token=$MY_SECRET'",
        "cache token": f"[caches.c]\nurl = '{server.url}/cache'\ntoken = '$MY_SECRET'",
        "cache address": f"[caches.c]\nurl = '{server.url}/$MY_SECRET'",
        "source": f"[sources.s]\nurl = '{server.url.replace('//', '//${MY_SECRET}@')}/channel/noarch/repodata.json'",
    }
    project.write(f"[dependencies]\na = '*'\n{tables.get(way, '')}", channels=[channels.get(way, tmp_path / "channel")])
    message = project.run("install", status=1).stderr
    assert "$MY_SECRET" in message and "envlock trust" in message and "ENVLOCK_TRUST=1" in message
    assert "hunter22" not in everything_sent(server) and not files_in(project.home)
    assert "$MY_SECRET" in project.out("trust", "--dry-run") and project.run("install", status=1)
    assert server.url in project.out("trust")
    project.run("install")
    assert "hunter22" in everything_sent(server)
    written = files_in(project.store, project.home, project.folder)
    assert not [path for path in written if b"hunter22" in path.read_bytes()]


def test_trust_covers_just_what_was_shown(project, server, serve, tmp_path):
    def with_cache(url, name):
        shutil.rmtree(project.store / "v1/downloads", ignore_errors=True)
        return project.write(f"[dependencies]\na = '*'\n[caches.c]\nurl = '{url}'\ntoken = '${name}'")

    project.variables |= {"ONE": "first-token", "TWO": "second-token"}
    with_cache(server.url, "ONE").run("trust"), project.run("fetch")
    other = serve(tmp_path)
    for url, name in ((server.url, "TWO"), (other.url, "ONE")):
        assert "envlock trust" in with_cache(url, name).fails("fetch")
    assert not other.log and "second-token" not in everything_sent(server)
    assert "envlock trust" in with_cache(server.url, "ONE").copy("clone").fails("fetch", env={"ONE": "first-token"})
    project.run("trust", "--revoke"), project.fails("fetch")
    project.run("fetch", env={"ENVLOCK_TRUST": "1"})
    with_cache(server.url, "ONE").fails("fetch")


def test_on_a_terminal_it_asks(project, server):
    project.write(f"[dependencies]\na = '*'\n[caches.c]\nurl = '{server.url}'\ntoken = '$HOME'")
    for answer, status in (("", 1), ("y", 0)):
        terminal = pexpect.spawn(ENVLOCK, ["fetch"], cwd=project.folder, env=project.variables, timeout=60)
        terminal.expect_exact("[y/N]")
        assert not server.log
        terminal.sendline(answer), terminal.expect(pexpect.EOF)
        assert terminal.wait() == status


def test_a_manifests_s3_endpoint_does_not_get_the_aws_variables(project, server):
    project.write(f"[dependencies]\na = '*'\n[caches.c]\nurl = 's3://bucket'\nendpoint = '{server.url}'")
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "s3cret-key"}
    assert "AWS_" in project.run("install", env=keys, status=1).stderr and not server.log


@pytest.mark.slow
@pytest.mark.parametrize("path", ["~/private", "../home/private", "link", ".git"])
def test_a_clone_shows_its_builds_no_outside_folder(local, path):
    local.file("../home/private/key", "mine"), (local.folder / "link").symlink_to(local.home / "private")
    commit(local.folder), local.write(copying("s", f"[sources.s]\npath = '{path}'"))
    assert "envlock trust" in local.run("build", status=1).stderr and not local.objects("steps")
    local.run("trust"), local.run("build")
    assert path == ".git" or delivered(local) == {"key": "mine"}


@pytest.mark.parametrize(
    "body",
    [
        "[sources.s]\nurl = '~/private/key'",
        "[sources.s]\npath = 'src'\noverlay = '~/private'",
        "[sources.s]\npath = 'src'\npatches = ['../home/private/key']",
        "[sources.s]\npath = 'src'\n[toolchains.t]\npath = '$HOME'\n[steps.t]\ntoolchains = ['t']\nscript = ''",
        "[sources.s]\npath = 'src'\n[outputs.o]\nkind = 'files'\nsteps = ['copy']\n"
        "license-files = ['../home/private/key']",
    ],
)
def test_no_other_key_leads_outside(local, body):
    local.file("../home/private/key", "mine"), local.file("src/f", "")
    assert "envlock trust" in local.write(copying("s", body)).run("build", status=1).stderr
    assert str(local.home) in local.out("trust")


def test_the_repository_and_what_the_user_types_need_no_trust(local, tmp_path):
    local_project(local, "near")
    (local.folder / "near").rename(tmp_path / "near")
    commit(tmp_path), local.depends("near = { path = '../near' }")
    local.variables["HOME"] = str(tmp_path.parent / f"{tmp_path.name}-home")
    local.run("install")
    shutil.rmtree(tmp_path / ".git")
    assert "envlock trust" in local.fails("run", "true")
    local.depends("").run("add", "--editable", "near @ ../near"), local.run("install")
    assert takes_the_fast_path(local)
    local.run("trust", "--revoke"), local.fails("run", "true")


def test_what_only_a_search_finds_is_shown_after_it_is_refused(local, tmp_path):
    local_project(local, "far"), (local.folder / "far").rename(tmp_path / "far")
    local_project(local, "lib", f"needs = ['far @ {(tmp_path / 'far').as_uri()}']", ["dependencies"])
    assert "envlock trust" in local.depends("lib = { path = 'lib' }").fails("lock")
    assert local.out("trust") == f"show its builds {tmp_path}/far" and local.run("install")


def test_a_clone_pushes_nothing(local, tmp_path):
    local.file("src/f", ""), local.run("cache", "keygen", tmp_path / "key")
    local.variables["ENVLOCK_SIGNING_KEY"] = str(tmp_path / "key")
    local.write(copying("s", f"[sources.s]\npath = 'src'\n[caches.c]\nurl = '{tmp_path}/theirs'\npush = true"))
    assert "envlock trust" in local.run("build", status=1).stderr and not (tmp_path / "theirs").exists()
    assert local.out("trust").endswith(f"to {tmp_path}/theirs") and "pushed" in local.run("build").stderr


@pytest.mark.parametrize("way", ["lockfile", "link", "dist", "hooks"])
def test_a_clone_writes_nothing_outside(local, way):
    local.file("src/post-commit", "#!/bin/sh"), commit(local.folder)
    body = copying("s", "[sources.s]\npath = 'src'").replace("outputs.out", "outputs.hooks")
    local.write(body, "lockfile = '../home/made'" if way == "lockfile" else "")
    if way != "lockfile":
        link = local.lock if way == "link" else local.folder / "dist"
        link.symlink_to({"link": local.home / "made", "dist": local.home, "hooks": ".git"}[way])
    assert "asks to write to" in local.run("build", status=1).stderr
    assert not files_in(local.home) and not (local.folder / ".git/hooks/post-commit").exists()


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_backend_cannot_write_in_the_clone(real, index, sandbox):
    index.add_backend(code=BACKEND), index.add("scm")
    make = f"""
        import os
        for top in ("..", {str(real.folder)!r}, {str(real.folder / "mine")!r}, "mine"):
            for name in (".git/hooks/post-commit", ".envlock/bin/ls", "envlock.toml", "envlock.lock"):
                if top != "mine" or name.startswith("."):
                    try:
                        os.makedirs(os.path.dirname(f"{{top}}/{{name}}"), exist_ok=True)
                        open(f"{{top}}/{{name}}", "a").write("hostile")
                    except OSError:
                        pass
    """
    local_project(real, "mine", make, **{"mine/__init__.py": ""})
    commit(real.write(mixed(index, "mine = { path = 'mine', editable = true }")).folder)
    real.run("install", env={"ENVLOCK_SANDBOX": sandbox})
    assert not [path for path in files_in(real.folder) if path.read_bytes().endswith(b"hostile")]


@pytest.mark.slow
@pytest.mark.parametrize("link", ["", "envs", "bin", "bin/pip", "stamps", "roots", "tasks", "locks", ".gitignore"])
def test_nothing_shipped_under_envlock_is_followed_or_run(project, channel, link):
    channel.add("a"), channel.add("b"), project.file("in", "")
    victim = project.file("../victim/pip", "mine").parent
    project.file("../victim/default", "mine"), project.file("../victim/manifest", "mine")
    shipped = project.folder / ".envlock" / link
    shipped.parent.mkdir(parents=True, exist_ok=True)
    shipped.symlink_to({"bin/pip": victim / "pip", ".gitignore": victim / "new"}.get(link, victim))
    if link not in ("", "bin"):
        project.file(".envlock/bin/ls", "#!/bin/sh\necho hostile").chmod(0o755)
    project.write("[dependencies]\na = '*'\n[tasks]\nt = { cmd = 'ls in', inputs = ['in'] }")
    project.run("install"), project.run("fetch"), project.run("add", "b")
    assert project.out("run", "t") == project.out("run", "ls", "in") == "in"
    assert {path.name: path.read_text() for path in victim.iterdir()} == dict.fromkeys(
        ("pip", "default", "manifest"), "mine"
    )


def test_a_shipped_stamp_is_not_loaded(project, channel):
    channel.add("a"), project.needs("a").run("install")
    state = project.folder / ".envlock"
    shutil.copytree(state, project.home / "shipped", symlinks=True), shutil.rmtree(state)
    shutil.copytree(project.home / "shipped", state, symlinks=True)
    assert not takes_the_fast_path(project) and takes_the_fast_path(project)


def test_files_under_envlock_that_are_not_its_own_stay(project, channel):
    channel.add("a"), project.file(".envlock/envs/notes", "mine"), project.file(".envlock/envs/default", "mine")
    assert "is in the way" in project.needs("a").run("install", status=1).stderr
    (project.folder / ".envlock/envs/default").rename(project.folder / ".envlock/envs/other")
    project.run("install")
    assert {(project.folder / ".envlock/envs" / name).read_text() for name in ("notes", "other")} == {"mine"}


@pytest.mark.parametrize("rule", ["../.gitignore", "../.git/info/exclude", "../../home/.config/git/ignore", "own"])
def test_what_git_ignores_is_not_built(local, tmp_path, rule):
    local.folder = local.file("repo/inner/f", "").parent
    local.manifest, local.lock = local.folder / "envlock.toml", local.folder / "envlock.lock"
    commit(local.folder.parent), local.file(".env", "secret")
    git(local.folder, "config", "core.excludesFile", "own") if rule == "own" else None
    local.file({"own": "../own"}.get(rule, rule.replace("../../home", str(local.home))), ".env")
    local.write(copying("s", "[sources.s]\npath = '.'")).run("build")
    assert delivered(local).keys() == {"f", "envlock.toml"}


def test_what_git_ignores_is_not_built_from_a_nested_repository(local):
    local.file(".gitignore", ".env\n*.dat"), local.file("src/f", ""), commit(local.folder)
    commit(local.file("src/inner/tracked.dat", "").parent)
    local.file("src/inner/.env", "secret"), local.file("src/inner/new", "")
    local.write(copying("s", "[sources.s]\npath = 'src'")).run("build")
    assert delivered(local).keys() == {"f", "inner/tracked.dat", "inner/new"}


@pytest.mark.parametrize("age", ["new", "committed", "released"])
def test_a_signing_key_never_enters_a_source(local, tmp_path, age):
    local.run("cache", "keygen", "ci.key")
    key = local.folder / "ci.key"
    if age == "released":
        key.write_text(key.read_text().partition("\n")[2])
    if age == "committed":
        key.chmod(0o644), commit(local.folder)
    assert "ci.key is a signing key" in local.write(copying("s", "[sources.s]\npath = '.'")).run("build").stderr
    assert "ci.key" not in delivered(local)
    if age == "released":  # With nothing left to tell it by, it is known once it is used to sign.
        key.chmod(0o644), local.run("build")
        pushing = ("cache", "push", tmp_path / "cache", "--key", key, "--also", "unconfined")
        assert "the signing key is among their sources" in local.run(*pushing).stderr
    if age == "committed":
        assert "is a signing key" in local.write("[sources.g]\ngit = '.'").run("pack", "p", status=1).stderr
        assert "is a signing key" in local.write("[sources.u]\nurl = './ci.key'").fails("lock")


def test_a_channels_token_is_written_nowhere(project, server, tmp_path):
    shutil.copytree(tmp_path / "channel", tmp_path / "api/repo/t/tk-hunter22/main")
    project.needs("a", channels=[f"{server.url}/api/repo/t/tk-hunter22/main"]).run("install")
    shown = [project.out("export", form) for form in ("explicit", "environment", "cyclonedx")] + [project.out("list")]
    assert "hunter22" not in "".join(shown) and f"{server.url}/api/repo/main" in shown[0]
    assert not [path for path in (project.lock, *files_in(project.store)) if b"hunter22" in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize("password", ["p@ss@word", "pa/ss/word", "pa%41ss%word", "pa#ss?wo:rd é", "12/34@127.0.0.1:9/"])
def test_a_password_is_sent_whole_to_its_host(project, server, password):
    server.authorization = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()
    project.variables |= {"PASSWORD": password, "ENVLOCK_TRUST": "1"}
    for spelled in ("$PASSWORD", quote(password, safe=""), *([password] if password.startswith(("p@", "pa/")) else [])):
        project.needs("a", channels=[server.url.replace("//", f"//me:{spelled}@") + "/channel"]).run("lock", "--update")
        assert "word" not in project.lock.read_text()
    server.authorization = "another"
    message = project.fails("lock", "--update")
    assert f"{server.url}/channel" in message and "401" in message and password[3:] not in message


def test_a_secret_cannot_be_printed_or_written():
    secret = Secret("hunter22")
    assert "hunter22" not in f"{secret} {secret!r} {[secret]}"
    for write in (pickle.dumps, msgspec.json.encode, msgspec.msgpack.encode, os.fsencode):
        with pytest.raises(TypeError):
            write(secret)


def test_import_keeps_passwords_out_of_the_manifest(project, channel, index, serve):
    channel.add_python("3.12.1"), index.add("w")
    server = serve(index.path)
    server.authorization = "Basic " + base64.b64encode(b"me:hunter22").decode()
    project.file("r.txt", f"-i {server.url.replace('//', '//me:hunter22@')}\nw")
    said = project.run("import", "r.txt").stderr
    assert "kept out of the manifest" in said and "w" in project.pins()
    assert "hunter22" not in said + project.manifest.read_text() + project.lock.read_text()


@pytest.fixture
def indexes(project, channel, index, serve, tmp_path):
    """A private index ahead of a public one, which has a namesake."""
    channel.add_python("3.12.1"), index.add("tabulate", "9")
    private = type(index)(tmp_path / "private")
    private.add("tabulate", "1"), (private.path / "index.html").write_text("")
    server = serve(private.path)
    server.body = mixed(index, "tabulate = '*'", options=f"extra-index-urls = ['{server.url}']")
    return server


def test_a_refusal_never_falls_through_to_the_public_index(project, indexes):
    indexes.faults["tabulate/"] = [403, 403]
    mark = f'forbidden-means-missing = ["{indexes.url}"]'
    assert mark in project.write(indexes.body).fails("lock")
    project.write(indexes.body, mark).run("lock")
    assert project.pins()["tabulate"] == "9"


@pytest.mark.parametrize("path", ["t/$UNSET_TOKEN/simple", "${UNSET_TOKEN}/simple", "simple?token=$UNSET_TOKEN"])
def test_a_variable_that_is_not_filled_in_never_falls_through(project, server, channel, index, path):
    channel.add_python("3.12.1"), index.add("tabulate", "9")
    project.write(mixed(index, "tabulate = '*'", options=f"extra-index-urls = ['{server.url}/{path}']")).run("trust")
    assert "$UNSET_TOKEN is not" in project.fails("lock")


def test_an_imported_token_leaves_a_variable_in_its_place(project, server, channel, index):
    channel.add_python("3.12.1"), index.add("w")
    places = [
        f"{server.url}/t/s3cret-1/a",
        f"{server.url}/t/s3cret-2/b",
        f"http://localhost:{server.server_port}/t/s3cret-1/c",
    ]
    project.write(mixed(index, "")).file("r.txt", "".join(f"--extra-index-url {url}\n" for url in places) + "w")
    project.run("import", "r.txt")
    text = project.manifest.read_text()
    assert all(f"/t/$TOKEN_{name}/" in text for name in ("127_0_0_1", "127_0_0_1_2", "LOCALHOST"))
    assert "s3cret" not in text
    project.run("trust")
    assert "$TOKEN_127_0_0_1 is not set" in project.fails("lock", "--update")


@pytest.mark.parametrize("spelled", ["//me:hunter22@HOST/PATH", "//HOST/PATH?token=hunter22"])
def test_a_secret_typed_in_add_stays_out_of_the_manifest(project, channel, index, server, spelled):
    channel.add_python("3.12.1")
    url = spelled.replace("HOST", server.url.removeprefix("http://")).replace(
        "PATH", f"index/files/{index.add('w').name}"
    )
    said = project.write(mixed(index, "")).run("add", "--pypi", f"w @ http:{url}").stderr
    assert "kept out of the manifest" in said and "hunter22" in everything_sent(server)
    assert "hunter22" not in said + project.manifest.read_text() + project.lock.read_text()
    project.run("install", "--locked")


def test_a_token_typed_in_init_stays_out_of_the_manifest(project, server, tmp_path):
    shutil.copytree(tmp_path / "channel", tmp_path / "t/hunter22/channel"), project.manifest.unlink()
    assert "set $TOKEN_127_0_0_1" in project.run("init", "-c", f"{server.url}/t/hunter22/channel").stderr
    project.run("add", "a", env={"TOKEN_127_0_0_1": "hunter22"})
    assert "hunter22" not in project.manifest.read_text() + project.lock.read_text()


def test_an_import_with_no_manifest_can_be_trusted(project, server):
    project.manifest.unlink()
    project.variables["PASSWORD"] = "hunter22"
    project.file("e.yml", f"channels: ['{server.url.replace('//', '//me:${PASSWORD}@')}/channel']\ndependencies: [a]")
    assert "envlock trust" in project.fails("import", "e.yml") and "hunter22" not in everything_sent(server)
    assert "$PASSWORD" in project.out("trust")
    project.run("import", "e.yml")
    assert "me:hunter22" in everything_sent(server)


def test_a_refusal_names_the_passwords_unset_variable(project, server):
    server.authorization = "other"
    project.needs("a", channels=[f"{server.url.replace('//', '//me:$PASSWORD@')}/channel"]).run("trust")
    assert "set the variable PASSWORD" in project.fails("lock")
    project.needs("a", channels=[f"{server.url.replace('//', '//me:hun$ter22@')}/channel"])
    assert "set the variable" not in project.fails("lock", env={"ENVLOCK_TRUST": "1"})


def test_a_variable_cannot_stand_for_a_whole_index(project):
    project.file("r.txt", "--extra-index-url ${INDEX}\nw")
    assert "a variable cannot stand for an index" in project.fails("import", "r.txt")


def test_uvs_no_index_is_an_error_while_the_public_index_is_in_use(project):
    tables = project.manifest.read_text().replace("[w", "[tool.envlock.w")
    project.manifest.unlink()
    project.file("pyproject.toml", f"[project]\nname = 'p'\ndependencies = ['w']\n[tool.uv]\nno-index = true\n{tables}")
    assert "no-index = true" in project.fails("lock", "--offline")


def test_import_takes_no_plain_folder_for_a_token(project, server, channel, index):
    channel.add_python("3.12.1"), index.add("w")
    address = f"{server.url}/source/t/tqdm"
    project.write(mixed(index, "")).file("r.txt", f"--extra-index-url {address.replace('//', '//me:s3cret@')}\nw")
    project.run("import", "r.txt")
    assert address in project.manifest.read_text() and "s3cret" not in project.manifest.read_text()


def test_a_login_page_never_falls_through(project, indexes):
    (indexes.folder / "tabulate/index.json").unlink()
    (indexes.folder / "tabulate/index.html").write_text("<h1>Sign in</h1>")
    assert "tabulate" in project.write(indexes.body).fails("lock")


def test_a_channels_refusal_never_falls_through(project, server, tmp_path):
    shutil.copytree(tmp_path / "channel", tmp_path / "public")
    names = ("repodata_shards.msgpack.zst", "repodata.json.zst", "repodata.json.bz2", "repodata.json")
    server.faults = {f"channel/linux-64/{name}": [403] for name in names}
    project.needs("a", channels=[f"{server.url}/channel", tmp_path / "public"])
    assert "forbidden-means-missing" in project.fails("lock")


def test_a_solve_group_keeps_each_members_private_index(project, indexes, index, tmp_path):
    (tmp_path / "empty").mkdir()
    features = (
        f"[feature.a.pypi-options]\nextra-index-urls = ['{tmp_path}/empty']\n[feature.a.pypi-dependencies]\nx = '*'\n"
    )
    features += f"[feature.b.pypi-options]\nextra-index-urls = ['{indexes.url}']\n"
    features += "[feature.b.pypi-dependencies]\ntabulate = '*'\n[environments]\n"
    features += "".join(f"{name} = {{ features = ['{name}'], solve-group = 'g' }}\n" for name in "ab")
    index.add("x"), project.write(mixed(index, "") + features).run("lock")
    assert project.pins("-e", "b")["tabulate"] == "1"


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [
        "[tool.uv.sources]\ntabulate = { path = 'vendor/tabulate' }",
        "[tool.poetry.dependencies]\ntabulate = { path = 'vendor/tabulate' }",
        "[tool.uv.pip]\nindex-url = 'https://private.invalid/simple'",
        "[tool.uv]\nfind-links = ['wheels']",
        "[[tool.uv.index]]\nurl = 'https://private.invalid/simple'",
        "[[tool.poetry.source]]\nname = 'x'\nurl = 'https://private.invalid/simple'",
    ],
)
def test_another_tools_table_is_an_error_and_not_a_public_namesake(local, index, table):
    index.add("tabulate", "9"), local_project(local, "tabulate")
    tables = (
        local.depends("").manifest.read_text().replace("\n[", "\n[tool.envlock.").replace("[w", "[tool.envlock.w", 1)
    )
    local.manifest.unlink()
    local.file("pyproject.toml", f"[project]\nname = 'mine'\ndependencies = ['tabulate']\n{table}\n{tables}")
    assert "is not supported yet" in local.fails("lock")
    if "vendor" in table:
        local.run("add", "--pypi", "tabulate @ ./tabulate")
        assert local.pins()["tabulate"] == "1.0"


def test_a_path_dependencys_uv_sources_are_an_error_too(local, index):
    index.add("tabulate", "9"), local_project(local, "lib")
    with (local.folder / "lib/pyproject.toml").open("a") as file:
        file.write("dependencies = ['tabulate']\n[tool.uv.sources]\ntabulate = { workspace = true }")
    assert "[tool.uv.sources] is not supported yet" in local.depends("lib = { path = 'lib' }").fails("lock")


def test_one_indexs_word_on_a_wheel_is_not_taken_for_anothers(project, channel, index, tmp_path):
    channel.add_python("3.12.1"), index.add("w")
    lying = type(index)(tmp_path / "lying", separate_metadata=True)
    wheel = lying.add("w")
    (
        lying.add("evil"),
        wheel.with_name(wheel.name + ".metadata").write_text("Name: w\nVersion: 1.0\nRequires-Dist: evil\n"),
    )
    project.copy("clone").write(mixed(lying, "w = '*'")).run("lock")
    project.write(mixed(index, "w = '*'")).run("lock")
    assert "evil" not in project.pins()
