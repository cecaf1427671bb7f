import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from envlock.cache.backends import open_backend
from envlock.cache.writing import prune
from envlock.context import Context
from envlock.net.transfer import Transfer
from tests.support.builds import built, delivered, hashes, statuses
from tests.support.channel import tar_bytes
from tests.support.index import mixed, source_files
from tests.support.project import REPOSITORY, commit
from tests.support.server import DRIPS
from tests.support.services import S3_KEYS, cache_server, running, s3_server, wait_until

NO_NETWORK = ["unshare", "--user", "--map-root-user", "--net"]
STEPS = """
[matrix.build]
n = ["1", "2"]
[sources.src]
path = "src"
[steps.first]
sources = ["src"]
script = "cp src/text $OUT"
[steps.second]
for-each = ["n"]
needs = ["first"]
script = "echo $N $(cat $NEEDS/first/text) > $OUT/made"
[outputs.out]
kind = "files"
steps = ["second"]
"""


@pytest.fixture
def builder(real, tmp_path):
    """A machine that has a key, and a project whose steps no other test has run."""
    real.file("src/text", str(tmp_path))
    real.public = real.out("cache", "keygen", tmp_path / "key")
    real.trusting = lambda url, keys=None: (
        f"[caches.team]\nurl = '{url}'\ntrusted-keys = {[real.public] if keys is None else keys}\n"
    )
    return real


@pytest.fixture
def places(tmp_path, request):
    """Starts a back end, and gives the variables that stores/ names it by."""
    with ExitStack() as stack:

        def start(kind):
            if kind == "http":
                server = stack.enter_context(
                    cache_server(tmp_path / "served", "--read-token", "r", "--write-token", "w")
                )
                return {"CACHE_URL": server.url, "CACHE_TOKEN": "w"}
            if kind == "s3":
                endpoint = stack.enter_context(s3_server(request.getfixturevalue("tools") / "minio", tmp_path / "s3"))
                return S3_KEYS | {"BUCKET": "bucket", "S3_ENDPOINT": endpoint, "AWS_ENDPOINT_URL": endpoint}
            return {"SHARED": str(tmp_path / "nfs")}

        yield start


@pytest.mark.parametrize("kind", ["shared-folder", "http", pytest.param("s3", marks=pytest.mark.network)])
def test_each_back_end_keeps_the_contract(places, kind, tmp_path, monkeypatch):
    for name, value in (
        places(kind)
        | {"ENVLOCK_STORE": str(tmp_path / "store"), "ENVLOCK_CONFIG": str(REPOSITORY / f"stores/{kind}.toml")}
    ).items():
        monkeypatch.setenv(name, value)
    data = os.urandom(20 << 20)
    (tmp_path / "data").write_bytes(data)
    name, sink = f"v1/files/sha256-{hashlib.sha256(data).hexdigest()}", io.BytesIO()
    with Context() as context:
        backend = open_backend(context, context.settings.caches["team"], Path())
        assert backend.size(name) is None and not backend.get(name, Transfer(sink))
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(lambda _: backend.put(name, tmp_path / "data"), range(6)))
        assert backend.size(name) == len(data) and backend.get(name, Transfer(sink)) and sink.getvalue() == data
        assert prune(backend, days=1) == [] and prune(backend, days=-1) == [(name, len(data))]
        assert list(backend.entries()) == []


@pytest.mark.parametrize("kind", ["one-user", "shared-folder", "http", "s3"])
def test_a_second_machine_builds_nothing(builder, places, kind, tmp_path):
    builder.write(STEPS).run("lock")
    other = builder.copy("other", own_store=True)
    other.home = builder.home if kind == "one-user" else other.home
    variables = places(kind)
    for machine in (builder, other):
        machine.variables |= variables | {"HOME": str(machine.home)}
        machine.settings((REPOSITORY / f"stores/{kind}.toml").read_text().replace("[]", str([builder.public])))
        shutil.copy(tmp_path / "key", machine.home / ".config/envlock/signing.key")
    first = builder.json("build")
    second = other.json("build", before=None if kind in ("http", "s3") else NO_NETWORK)
    assert set(statuses(second).values()) == {"cached"} and second["outputs"] and hashes(second) == hashes(first)
    assert not other.objects("downloads") and len(other.objects("trees")) == 2
    assert builder.json("cache", "push", "mine" if kind == "one-user" else "team")["bytes"] == 0
    assert set(statuses(other.json("build", "--offline")).values()) == {"stored"}


def test_packages_come_from_a_static_server(project, channel, index, serve, tmp_path):
    channel.add_python("3.12.1"), index.add("w")
    server = serve(tmp_path / "cache")
    project.write(mixed(index, "w = '*'") + f"[caches.c]\nurl = '{server.url}'").run("install")
    project.run("cache", "push", tmp_path / "cache")
    shutil.rmtree(channel.path), shutil.rmtree(index.path)
    assert project.copy("other", own_store=True).out("run", "python") == "python 3.12.1"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["down", "stall", 503, 401, "wrong", *DRIPS])
def test_a_failing_cache_costs_one_warning(project, channel, serve, tmp_path, fault):
    for name in "abc":
        channel.add(name)
    project.needs(*"abc").run("install")
    project.run("cache", "push", tmp_path / "cache")
    server = serve(tmp_path / "cache")
    server.faults[""] = [fault] * (1 if fault == "wrong" else 99)
    other = project.copy("other", own_store=True)
    other.settings(f"[network]\ntimeout = 1\n[caches.c]\nurl = '{server.url.replace('//', '//me:s3cret@')}'")
    if fault == "down":
        server.stop()
    done = other.run("run", "a")
    assert done.stdout == "a 1.0\n" and done.stderr.count("warning") == 1 and "s3cret" not in done.stderr


@pytest.mark.slow
def test_an_s3_cache_that_drips_costs_one_warning(project, channel, serve, tmp_path):
    channel.add("a")
    server = serve(tmp_path)
    server.faults[""] = ["drip body"] * 99
    project.needs("a").settings(f"[caches.c]\nurl = 's3://bucket'\nendpoint = '{server.url}'\nregion = 'here'")
    done = project.run("run", "a", env={"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"})
    assert done.stdout == "a 1.0\n" and done.stderr.count("warning") == 1 and server.faults[""].count("drip body") < 99


@pytest.mark.parametrize("fault", ["stranger", "unsigned", "forged", "swapped", "damaged tree", "swapped tree"])
def test_a_bad_entry_is_named_and_never_used(builder, tmp_path, fault):
    cache = tmp_path / "cache"
    builder.write(STEPS + builder.trusting(cache)).run("build")
    builder.run("cache", "keygen", tmp_path / "stranger")
    builder.run("cache", "push", "team", "--key", tmp_path / ("stranger" if fault == "stranger" else "key"))
    paths = sorted(cache.glob("v1/trees/*" if "tree" in fault else "v1/steps/*"))
    originals = [path.read_bytes() for path in paths]
    for path, own, neighbour in zip(paths, originals, originals[1:] + originals[:1], strict=True):
        if fault in ("unsigned", "forged"):
            change = {"signature": ""} if fault == "unsigned" else {"content": json.loads(neighbour)[0]["content"]}
            path.write_text(json.dumps([json.loads(own)[0] | change]))
        elif fault != "stranger":
            path.write_bytes(neighbour if "swapped" in fault else own[:-9])
    other = builder.copy("other", own_store=True)
    done = other.run("build", "--json")
    assert f"{cache}/v1/" in done.stderr and "is not used" in done.stderr
    assert len(built(json.loads(done.stdout))) == 3 and delivered(other, "out-n2") == delivered(builder, "out-n2")


def test_a_push_goes_nowhere_by_mistake(project, channel):
    channel.add("a")
    project.write("[dependencies]\na = '*'\n[caches.team]\nurl = '$UNSET/c'").run("trust"), project.run("install")
    assert "$UNSET, which is not set" in project.fails("cache", "push", "team")
    assert "did you mean team" in project.fails("cache", "push", "tean")
    assert "would replace" in project.fails("pack", "p", "--without", "p")
    assert {path.name for path in project.folder.iterdir()} == {".envlock", "envlock.toml", "envlock.lock"}


def test_trust_is_each_projects_own(builder, tmp_path):
    builder.write(STEPS + builder.trusting(tmp_path / "cache")).run("build")
    builder.run("cache", "push", "team", "--key", tmp_path / "key")
    trusting = builder.copy("trusting", own_store=True)
    assert built(trusting.json("build")) == []
    assert len(built(trusting.copy("wary").write(STEPS).json("build"))) == 3


def test_what_is_not_pushed_by_default(builder, tmp_path):
    data = tar_bytes([("sdk/lib", "vendor's")])
    (builder.folder / "sdk.tar").write_bytes(data)
    body = f"""
        [sources.sdk]
        manual = "sdk.tar"
        sha256 = "{hashlib.sha256(data).hexdigest()}"
        [steps]
        copies = {{ sources = ["sdk"], script = "cp sdk/lib $OUT" }}
        uses = {{ sources = ["sdk"], script = "wc -c sdk/lib > $OUT/size" }}
        secret = {{ script = "echo {tmp_path} > $OUT/f" }}
        hosted = {{ script = "echo host > $OUT/f", host = true }}
        loose = {{ script = "echo loose {tmp_path} > $OUT/f" }}
        [outputs]
        secret = {{ kind = "files", steps = ["secret"], private = true }}
        loose = {{ kind = "files", steps = ["loose"] }}
    """
    unconfined = {"ENVLOCK_SANDBOX": "none"}
    builder.write(body.replace("echo loose", "echo confined")).run("build")
    keys = {step["key"]: step["name"] for step in builder.write(body).json("build", env=unconfined)["steps"]}

    def pushed(*also):
        builder.run("cache", "push", tmp_path / "cache", "--key", tmp_path / "key", *also)
        has_archive = any(path.read_bytes() == data for path in tmp_path.glob("cache/v1/files/*"))
        return {keys.get(path.stem, "packed") for path in tmp_path.glob("cache/v1/steps/*")}, has_archive

    assert pushed() == ({"uses"}, False)
    everything = pushed("--also", "manual", "--also", "private", "--also", "unconfined")
    assert everything == ({"uses", "copies", "secret", "loose", "packed"}, True)


def test_a_pack_installs_and_builds_with_no_network(builder, index, tmp_path):
    index.add_backend(), index.add_sdist("app", "1.0", source_files("app"))
    commit(tmp_path / "repo", source_files("tool"))
    wanted = f"app = '*';; tool = {{ git = '{tmp_path}/repo' }}"
    builder.write(STEPS + mixed(index, wanted) + f"[sources.g]\ngit = '{tmp_path}/repo'\n" + builder.trusting(""))
    builder.run("pack", tmp_path / "one.pack")
    index.add("late")
    builder.run("add", "--pypi", "late"), builder.run("build")
    builder.run(
        "pack", tmp_path / "two.pack", "--without", tmp_path / "one.pack", "--outputs", "--key", tmp_path / "key"
    )
    assert (tmp_path / "two.pack").stat().st_size < 100_000
    shutil.rmtree(index.path), shutil.rmtree(tmp_path / "repo")
    cluster = builder.copy("cluster", own_store=True)
    assert "unpack that one too" in cluster.run("unpack", tmp_path / "two.pack").stderr
    cluster.run("unpack", tmp_path / "one.pack"), cluster.run("store", "gc")
    cluster.run("run", "--locked", "python", "-c", "import app, tool, late", before=NO_NETWORK)
    assert built(cluster.json("build", before=NO_NETWORK)) == []
    cluster.file("src/text", "edited")
    assert len(built(cluster.json("build", before=NO_NETWORK))) == 3


def test_a_pack_for_another_platform_and_a_damaged_one(project, channel, tmp_path):
    channel.add("a"), channel.add("a", "2", subdir="osx-arm64")
    project.needs("a", platforms=["linux-64", "osx-arm64"]).run("pack", tmp_path / "p", "-p", "osx-arm64")
    other, whole = project.copy("other", own_store=True), (tmp_path / "p").read_bytes()
    for data in (whole[:1800], whole[:1600] + b"x" + whole[1601:], b"not a pack"):
        (tmp_path / "bad").write_bytes(data)
        assert "is damaged" in other.fails("unpack", tmp_path / "bad") and not other.objects("downloads")
    other.run("unpack", tmp_path / "p")
    assert [path.name for path in other.objects("downloads")] == [
        f"sha256-{project.packages('-p', 'osx-arm64')['a']['sha256']}"
    ]


def test_a_cluster_gives_the_same_bytes_and_outlives_a_worker(builder, tmp_path):
    body = STEPS.replace("cp src/text", "echo started; sleep 3; cp src/text") + builder.trusting(tmp_path / "cache", [])
    local = builder.write(body).json("build")
    driver = builder.copy("driver", own_store=True)
    dask, address_file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        address_file,
    ]
    with ExitStack() as stack:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        stack.enter_context(running([*dask, "scheduler", "--port", 0, *common], **quiet))
        address = json.loads(wait_until(lambda: address_file.exists() and address_file.read_text()))["address"]

        def worker(store):
            variables = builder.variables | {"ENVLOCK_STORE": str(store)}
            return stack.enter_context(running([*dask, "worker", "--no-nanny", *common], env=variables, **quiet))

        assert "no folder" in driver.fails("build", "--scheduler", address)
        (tmp_path / "cache").mkdir()
        doomed = worker(tmp_path / "doomed")
        process = driver.start("build", "--json", "--scheduler", address)
        wait_until(lambda: any("started" in log.read_text() for log in tmp_path.glob("doomed/v1/logs/*")))
        doomed.kill()
        worker(tmp_path / "survivor")
        stack.callback(process.kill)
        out, err = process.communicate(timeout=120)
        # A cache that this machine cannot read must not send a step round for ever.
        for entry in (tmp_path / "cache/v1/trees").iterdir():
            entry.chmod(0)
        blind = builder.copy("blind", own_store=True).start("build", "--json", "--scheduler", address)
        stack.callback(blind.kill)
        assert hashes(json.loads(blind.communicate(timeout=120)[0])) == hashes(local)
        # A project travels with its history.
        project = builder.copy("project")
        project.write("[dependencies]\npython = '3.12.*'\n" + builder.trusting(tmp_path / "other-cache", []))
        table = "[build-system]\nrequires = ['hatchling', 'hatch-vcs']\nbuild-backend = 'hatchling.build'\n"
        table += "[project]\nname = 'mine'\ndynamic = ['version']\n[tool.hatch.version]\nsource = 'vcs'"
        commit(project.folder, {"pyproject.toml": table, "mine/__init__.py": ""})
        project.run("lock"), commit(project.folder, tag="v3")
        (tmp_path / "other-cache").mkdir()
        done = project.run("build", "--scheduler", address)
        assert "on the cluster" in done.stderr and "this machine" not in done.stderr and "mine-3-py" in done.stdout
        assert built(project.json("build")) == []
    assert process.returncode == 0 and "this machine" not in err, err
    assert hashes(json.loads(out)) == hashes(local) and len(built(json.loads(out))) == 3
    assert not driver.objects("envs") and "started" in driver.out("build", "--log", "first")
