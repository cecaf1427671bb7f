import os

import pytest
from hypothesis import settings

from envlock.base.files import remove
from tests.support.channel import Channel
from tests.support.index import Index, mixed
from tests.support.local import MINOR, add_own_python
from tests.support.project import Project, as_plain_user, spec_environment
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# A test that uses one of these, even through another fixture, needs the network.
NETWORK_FIXTURES = {"real", "shared_store", "tools"}


def pytest_addoption(parser):
    parser.addoption("--rewrite-snapshots", action="store_true", help="Write tests/cli/snapshots from what is printed.")


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses.
def pytest_collection_modifyitems(items):
    for item in items:
        if NETWORK_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.network)


@pytest.fixture(scope="session")
def refusing_proxy():
    proxy = Server(None)
    yield proxy
    proxy.stop()


@pytest.fixture(autouse=True)
def no_network_unless_marked(request, refusing_proxy):
    """Keeps the mark true. Even a request whose failure envlock would get over fails the test."""
    if request.node.get_closest_marker("network"):
        yield
        return
    refusing_proxy.log.clear()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"https_proxy": refusing_proxy.url, "no_proxy": "127.0.0.1,localhost"}.items():
            patch.setenv(name, value)
            patch.setenv(name.upper(), value)
        yield
    hosts = {host for _, host, _, _ in refusing_proxy.log}
    assert not hosts, "this test uses the network, so it needs @pytest.mark.network"


@pytest.fixture
def channel(tmp_path):
    return Channel(tmp_path / "channel")


@pytest.fixture
def project(tmp_path, channel):
    """A project on a generated channel, with an empty store."""
    return Project(tmp_path / "project", tmp_path / "store", tmp_path / "home").write(channels=[channel.path])


@pytest.fixture(params=["plain user", pytest.param("root", marks=pytest.mark.slow)])
def as_both(request):
    """Runs a test twice. Where the tests are not run by root, a user namespace gives root's powers."""
    root = [] if os.geteuid() == 0 else ["unshare", "--user", "--map-root-user"]
    for name in {"project", "real"}.intersection(request.fixturenames):
        request.getfixturevalue(name).before = root if request.param == "root" else as_plain_user()


@pytest.fixture
def local(project, channel, index):
    """A project whose own packages build in a moment."""
    add_own_python(project, channel, index)
    project.depends = lambda pypi, more="": project.write(mixed(index, pypi, python=MINOR) + more)
    return project


@pytest.fixture
def pixi(project):
    """A project whose manifest is pixi's."""
    project.manifest = project.folder / "pixi.toml"
    (project.folder / "envlock.toml").unlink()
    project.file("sub/f", "")
    return project


@pytest.fixture
def index(tmp_path):
    return Index(tmp_path / "index")


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    """One store for all tests that use real packages, on all workers."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "store"


@pytest.fixture
def real(tmp_path, shared_store):
    """A project on conda-forge."""
    return Project(tmp_path / "real", shared_store, tmp_path / "home").write(channels=["conda-forge"])


@pytest.fixture(scope="session")
def tools():
    """Other tools' programs, from specs/tools."""
    return spec_environment("tools") / "bin"


@pytest.fixture
def serve():
    servers = []

    def start(folder, **options):
        servers.append(Server(folder, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def pytest_sessionfinish(session, exitstatus):
    # Stores are large and read-only, so pytest would keep gigabytes of them.
    if exitstatus == 0 and not os.environ.get("PYTEST_XDIST_WORKER"):
        remove(session.config._tmp_path_factory.getbasetemp())
