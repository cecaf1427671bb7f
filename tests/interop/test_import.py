import hashlib
import random
import tomllib

import pytest

from envlock.workspace.export import export_text
from envlock.workspace.import_ import import_file
from envlock.workspace.workspace import Workspace
from tests.support.channel import Channel
from tests.support.index import Index, mixed, source_files


@pytest.fixture
def empty(project, channel):
    channel.add_python("3.1.0", "3.10.2", "3.12.1")
    for name in "abc":
        channel.add(name, "1.0"), channel.add(name, "2.0")
    project.manifest.unlink()
    project.settings(f'[mirrors]\nconda-forge = "{channel.path}"')
    return project


ENVIRONMENT = """name: demo
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - a>=1,<2
  - b  # [linux]
  - absent  # [win or osx]
  - sel(unix): c
  - pip:
variables:
  N: 1.10
  D: $5
"""
SAVED_FORMS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "quotes": lambda text: text.replace("python=3.10", '"python=3.10"'),
    "case and spacing": lambda text: text.replace("python=3.10", "Python = 3.10").replace(
        "a>=1,<2", "A >= 1, < 2 # why"
    ),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_an_environment_file_however_it_is_saved(empty, form):
    (empty.folder / "environment.yml").write_bytes(SAVED_FORMS[form](ENVIRONMENT).encode())
    empty.run("import", "environment.yml")
    assert empty.pins() == {"python": "3.10.2", "a": "1.0", "b": "2.0", "c": "2.0"}
    targets = tomllib.loads(empty.manifest.read_text())["target"]
    assert {name: list(table["dependencies"]) for name, table in targets.items()} == {
        "unix": ["c"],
        "linux": ["b"],
        "osx": ["absent"],
        "win": ["absent"],
    }
    assert empty.out("run", "printenv", "N", "D") == "1.10\n$5"


def test_a_channel_named_by_url(empty, channel, serve):
    url = f"{serve(channel.path.parent).url}/channel"
    empty.file("e.yml", f"channels: [{url}, nodefaults]\ndependencies:\n- {url}::a=1.0")
    empty.run("import", "e.yml")
    assert tomllib.loads(empty.manifest.read_text())["workspace"]["channels"] == [url] and empty.pins() == {"a": "1.0"}


def test_every_form_of_a_pip_line(real, index, tmp_path):
    extra = Index(tmp_path / "extra")
    index.add_backend(), index.add("pre", "1"), index.add("pre", "2rc1"), index.add("held", "1"), index.add("held", "2")
    index.add("dup", "1"), index.add("dup", "2"), extra.add("other", requires=["held"])
    Index(real.folder / "conf/links").add("linked")
    wheel = index.add("direct")
    digest = hashlib.sha256(index.add("hashed").read_bytes()).hexdigest()
    for name, text in source_files("mine").items():
        real.file(f"conf/{name}", text)
    real.file("conf/sub/limits.txt", "held<2\nunused==9")
    real.file(
        "conf/sub/req.txt",
        f"-c limits.txt\nhashed==1.0 \\\n  --hash=sha256:{digest}\n"
        "dup==1; python_version>'3'\ndup==2; python_version<'3'",
    )
    lines = [
        "-r sub/req.txt",
        "-e .",
        f"--index-url {index.path}",
        f"--extra-index-url={extra.path}",
        "-f links/files",
        "--pre",
    ]
    lines += ["pre", "Other", "linked", str(wheel), "--trusted-host example.org"]
    real.file(
        "conf/env.yml",
        "channels: [conda-forge]\ndependencies:\n- python=3.12\n- pip:\n" + "".join(f"  - {line}\n" for line in lines),
    )
    real.manifest.unlink()
    assert "env.yml:15: --trusted-host is not carried over" in real.run("import", "conf/env.yml").stderr
    pins = {name: package["version"] for name, package in real.packages().items() if package["kind"] == "pypi"}
    assert pins == {"pre": "2rc1", "held": "1", "dup": "1"} | dict.fromkeys(
        ["other", "linked", "direct", "hashed", "mine"], "1.0"
    )
    assert str(real.folder / "conf/mine.py") == real.out("run", "python", "-c", "import mine; print(mine.__file__)")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("e.yml", "dependencies:\n- a\n- a ^1", "e.yml:3"),
        ("e.yml", "dependencies:\n- a\n- npm:\n  - x", "e.yml:4"),
        ("e.yml", "dependencies:\n- a  # [py>3]", "e.yml:2: the selector"),
        ("e.yml", "dependencies:\n- a\n\tb", "not valid YAML"),
        ("e.yml", "dependancies:\n- a", "did you mean dependencies"),
        ("e.yml", "dependencies:\n- absent", "no package named absent"),
        ("e.yml", "a: " + "[ " * 100_000, "nest"),
        ("r.txt", "a\n\nb=1", "r.txt:3"),
        ("r.txt", "six @ file:///build/six_1/work", "r.txt:1"),
        ("x.txt", "@EXPLICIT\n./a\0/linux-64/a-1-0.conda", "x.txt:2"),
        ("r.txt", "-r r.txt", "includes itself"),
        ("r.txt", "--frobnicate", "r.txt:1"),
        ("x.txt", "@EXPLICIT\nnonsense", "x.txt:2"),
        ("pylock.toml", "lock-version = '1.0'", "created-by"),
        ("conda-lock.yml", "metadata: {}\npackage: []", "content_hash"),
    ],
    ids=lambda value: value[:30],
)
def test_a_failed_import_names_the_line_and_writes_nothing(empty, name, text, expected):
    empty.file(name, text)
    assert expected in empty.fails("import", name)
    assert [path.name for path in empty.folder.iterdir()] == [name]


def test_a_list_that_conda_exported(empty):
    empty.file("requirements.txt", "# platform: linux-64\na=1.0=0\n")
    empty.run("import", "requirements.txt")
    assert empty.pins() == {"a": "1.0"}


def test_a_wrong_hash_stops_an_import(empty, index):
    index.add("w")
    empty.file("r.txt", f"-i {index.path}\nw==1.0 --hash=sha256:{'0' * 64}")
    assert "none of the hashes" in empty.fails("import", "r.txt")


def test_a_manifest_keeps_what_it_says(empty):
    before = empty.write("[dependencies]\na = '1.0'  # mine", channels=["conda-forge"]).manifest.read_text()
    empty.file("e.yml", "dependencies: [a=2.0, b]")
    assert "keeps its own a" in empty.run("import", "e.yml").stderr
    assert empty.manifest.read_text().startswith(before) and empty.pins() == {"a": "1.0", "b": "2.0"}
    empty.run("import", "e.yml", "--feature", "theirs")
    assert empty.pins("-e", "theirs") == {"a": "2.0", "b": "2.0"}


@pytest.mark.parametrize("form", ["conda-lock", "explicit", "environment", "requirements", "pylock"])
def test_export_then_import_gives_the_same_pins(project, tmp_path, monkeypatch, form):
    monkeypatch.setenv("ENVLOCK_STORE", str(project.store))
    monkeypatch.setenv("ENVLOCK_CONFIG", str(project.file("settings", "")))
    for seed in range(12):
        chance, top = random.Random(seed), tmp_path / str(seed)
        channel, index = Channel(top / "channel"), Index(top / "index")
        channel.add_python("3.12.1"), channel.add("pip")

        def publish(version, chance=chance, channel=channel, index=index):
            for number in range(6):
                channel.add(
                    f"c{number}",
                    version,
                    [f"c{n} >=1" for n in chance.sample(range(6), 2) if n != number],
                    subdir=chance.choice(["noarch", "linux-64"]),
                )
                index.add(f"p{number}", version, [f"p{n}" for n in chance.sample(range(6), 1) if n != number])

        publish(f"1.{seed}")
        project.write(mixed(index, "p0 = '*'", "c0 = '*';; c1 = '*';; pip = '*'"), channels=[channel.path]).lock.unlink(
            missing_ok=True
        )
        with Workspace(project.folder) as workspace:
            text, left_out = export_text(workspace, form, top, None, None, "update")
            [before] = workspace.read_lock().targets.values()
        publish("9")
        file = top / {"pylock": "pylock.toml", "environment": "e.yml"}.get(form, "exported")
        file.write_text(text)
        (top / "new").mkdir()
        if form in ("requirements", "pylock"):
            (top / "new/envlock.toml").write_text(
                f"[workspace]\nchannels = ['{channel.path}']\nplatforms = ['linux-64']"
            )
        with Workspace(import_file(file, top / "new").parent) as workspace:
            assert workspace.stale() == {}
            [after] = workspace.read_lock().targets.values()
        kept = [
            {(f.name, f.version, f.sha256) for f in pins.files() if f.name not in left_out} for pins in (before, after)
        ]
        assert kept[0] == kept[1] and kept[0]
