import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envlock.lockfile.model import CondaFile, Lock, Pins
from envlock.lockfile.read import parse_lock
from envlock.lockfile.write import lock_text
from envlock.project.model import LockTarget, Request
from tests.support.channel import Channel

MATRIX = "[matrix]\npython = ['2.7', '3.9', '3.12']\n[dependencies]\napp = '*'\n"


@pytest.fixture
def stocked(project, channel):
    channel.add_python("2.7.18", "3.9.1", "3.12.1")
    channel.add("lib", "1.0", subdir="noarch")
    channel.add("app", "1.0", ["lib", "python >=2.7,<2.8.0a0"], build="py27_0")
    channel.add("app", "2.0", ["lib", "python >=3"])
    return project.write(MATRIX)


def test_every_cell_is_locked_with_one_line_a_file(stocked):
    stocked.run("lock")
    assert stocked.pins("-e", "py27") == {"app": "1.0", "lib": "1.0", "python": "2.7.18"}
    assert [(cell["name"], cell["python"], cell["cuda"]) for cell in stocked.json("matrix")] == [
        ("py27", "2.7.18", None),
        ("py39", "3.9.1", None),
        ("py312", "3.12.1", None),
    ]
    [line] = [line for line in stocked.lock.read_text().splitlines() if "lib-1.0" in line]
    assert 'in = ["py27", "py312", "py39"]' in line


def test_same_inputs_give_the_same_bytes(stocked):
    texts = set()
    for seed in range(10):
        stocked.lock.unlink(missing_ok=True)
        stocked.run("lock", env={"PYTHONHASHSEED": str(seed)})
        texts.add(stocked.lock.read_bytes())
    assert len(texts) == 1


def test_relocking_moves_only_what_it_must(stocked, channel):
    stocked.run("lock")
    channel.add_python("3.12.2"), channel.add("lib", "2.0"), channel.add("app", "3.0", ["lib"])
    channel.add("easy", depends=["lib"]), channel.add("picky", depends=["lib >=2"])
    stocked.run("add", "easy")
    assert stocked.pins() == {"app": "2.0", "lib": "1.0", "python": "3.12.1", "easy": "1.0"}
    stocked.run("add", "picky")
    assert stocked.pins() == {"app": "2.0", "lib": "2.0", "python": "3.12.1", "easy": "1.0", "picky": "1.0"}
    channel.add("lib", "3.0"), channel.add("app", "4.0", ["lib >=3"])
    stocked.run("lock", "--update", "app")
    assert stocked.pins().items() >= {"app": "4.0", "lib": "3.0", "python": "3.12.1"}.items()
    stocked.run("lock", "--update")
    assert stocked.pins()["python"] == "3.12.2"
    assert "did you mean app" in stocked.fails("lock", "--update", "apps")


def test_a_withdrawn_pin_stays_and_patched_metadata_is_followed(stocked, channel):
    stocked.run("lock")
    channel.add("lib", "2.0"), channel.add("extra"), channel.add("other")
    del channel.records["noarch"]["lib-1.0-0.conda"]
    channel.records["linux-64"]["app-2.0-0.conda"]["depends"].append("extra")
    channel.write_index()
    stocked.run("add", "-f", "py39", "other")
    assert stocked.pins("-e", "py312").items() >= {"lib": "1.0", "extra": "1.0"}.items()
    assert stocked.copy("other", own_store=True).run("lock", "--check")


def test_check_names_what_is_stale(stocked):
    assert "no lock" in stocked.fails("lock", "--check")
    stocked.run("lock")
    stocked.write(MATRIX + "lib = '>=1'")
    assert "`dependencies` now has lib >=1" in stocked.fails("lock", "--check")
    assert "stale" in stocked.fails("run", "--locked", "app")
    assert stocked.out("run", "--frozen", "app") == "app 2.0"
    assert "stale" in stocked.fails("run", "--locked", "app")
    stocked.run("lock")
    stocked.lock.write_text("".join(line for line in stocked.lock.open() if "lib-1.0" not in line))
    assert "needs lib >=1, which is not locked" in stocked.fails("lock", "--check")


def test_the_lock_alone_installs_and_loses_packages(stocked, channel):
    stocked.run("lock")
    for path in channel.path.glob("*/repodata.json"):
        path.unlink()
    other = stocked.copy("other", own_store=True)
    assert other.out("run", "-e", "py27", "app") == "app 1.0"
    other.run("remove", "app")
    assert other.pins() == {"python": "3.12.1"}


def test_exclude_newer_includes_its_day(project, channel):
    channel.add("a", "1", timestamp=1_577_923_199_000), channel.add("a", "2", timestamp=1_577_923_200_000)
    project.needs("a").run("lock")
    assert project.pins() == {"a": "2"}
    project.needs("a", workspace="exclude-newer = 2020-01-01").run("lock")
    assert project.pins() == {"a": "1"}


def test_channel_priority(project, channel, tmp_path):
    second = Channel(tmp_path / "second")
    channel.add("a", "1"), second.add("a", "2")
    channels = ["../channel", "../second"]
    project.needs("a", channels=channels).run("lock")
    assert project.pins() == {"a": "1"}
    assert str(tmp_path) not in project.lock.read_text()
    project.write("[dependencies]\na = { channel = '../second' }").run("lock")
    assert project.pins() == {"a": "2"}
    project.needs("a", workspace="channel-priority = 'disabled'").run("lock", "--update")
    assert project.out("run", "a") == "a 2"


def test_mistakes_get_suggestions(stocked):
    assert "did you mean py39" in stocked.fails("shell", "py399")
    assert "did you mean python" in stocked.fails("add", "pyton")
    assert 'write "3.9.*"' in stocked.write("[dependencies]\npython = '3.9'").fails("lock")
    assert "no repodata" in stocked.write(channels=["./nowhere"], body="[dependencies]\na = '*'").fails("lock")


def test_a_conflict_names_only_the_requirements_that_clash(project, channel):
    channel.add("lib", "1"), channel.add("lib", "2"), channel.add("bystander")
    channel.add("old", depends=["lib <2"]), channel.add("new", depends=["lib >=2"])
    message = project.needs("old", "new", "bystander").fails("lock")
    assert "new and old cannot be installed together" in message
    assert "lib" in message and "bystander" not in message and len(message.splitlines()) <= 10


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda text: text.replace("version = 1", "version = 99"), "newer envlock"),
        (lambda text: text[:-30], "not valid TOML"),
        (lambda text: text.replace('sha256 = "', 'sha256 = "../', 1), "sha256"),
        (lambda text: "", "version"),
    ],
)
def test_a_bad_lock_is_explained_and_kept(stocked, change, expected):
    stocked.run("install")
    stocked.lock.write_text(change(stocked.lock.read_text()))
    for command in (["lock"], ["run", "app"], ["list"], ["add", "lib"]):
        assert expected in stocked.fails(*command)
    assert (stocked.prefix("py312") / "bin/app").exists()


words = st.text("abc019_.", min_size=1, max_size=4)
files = st.builds(
    lambda name, version, build, subdir, number, license, depends: CondaFile(
        name, version, build, "c/d", subdir, f"{name}-{version}-{build}.conda", number, "0" * 64,
        license=license, depends=tuple(depends),
    ),
    words, words, words, st.sampled_from(["noarch", "linux-64"]), st.integers(0, 3), st.none() | st.text(),
    st.lists(st.text(), max_size=2),
)  # fmt: skip


@given(st.lists(files, unique_by=lambda file: file.name), st.randoms())
def test_a_lock_survives_its_text(pool, random):
    lock = Lock()
    for name in ("a", "b.c"):
        for platform, subdir in (("linux-64", "linux-64"), ("gpu", "linux-64"), ("win-64", "win-64")):
            chosen = [file for file in pool if file.subdir in (subdir, "noarch") and random.random() < 0.7]
            lock.targets[LockTarget(name, platform)] = Pins(
                Request(subdir), tuple(sorted(chosen, key=lambda f: f.name))
            )
    assert parse_lock(lock_text(lock), "lock") == lock


def test_exclude_newer_as_an_age_or_a_moment(project, channel):
    channel.add("a", "1"), channel.add("a", "2", timestamp=1_600_003_600_000)  # 13:26:40 UTC on 2020-09-13.
    channel.add("a", "3", timestamp=int(time.time() - 24 * 3600) * 1000)
    for limit, version in (("7d", "2"), ("2020-09-13T15:00:00+02:00", "1"), ("2020-09-13T15:00:00", "2")):
        project.needs("a", workspace=f"exclude-newer = '{limit}'").run("lock", "--update")
        assert project.pins() == {"a": version}
    assert "is not a date" in project.needs("a", workspace="exclude-newer = 'last week'").fails("lock")
