"""Archives that expand without end, text that tries to be code, and mangled files."""

import hashlib
import io
import json
import os
import resource
import tarfile
import zipfile
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import msgspec
import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pypi_simple import RepositoryPage

from envlock.base.errors import EnvlockError
from envlock.build.outputs.dist_indexes import Indexed, write_indexes
from envlock.cache.packs import read_pack
from envlock.context import Context
from envlock.index.pypi_pages import FILENAME, releases
from envlock.interop.pixi_lock import read_pixi_lock
from envlock.lockfile.merge import both_sides
from envlock.lockfile.read import parse_lock
from envlock.project.load import parse_project
from envlock.project.manifest.validation import check_specs
from envlock.workspace.import_ import import_file
from tests.support.channel import tar_bytes
from tests.support.project import REPOSITORY

NASTY = "\x1b]0;x\x07\x9b2J $(touch pwned) `touch pwned` '\"\n"
FIXTURES = REPOSITORY / "tests/fixtures/v1"


def header(size, kind=tarfile.REGTYPE, name="big"):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [
        header(1 << 40),
        header(1 << 33, tarfile.XHDTYPE),
        header(1 << 33, tarfile.GNUTYPE_LONGNAME),
        header(0, name="d/" * 300),
    ],
    ids=["size", "header", "name", "depth"],
)
def test_a_huge_expansion_is_refused_under_caps(project, channel, start):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("pkg-a-1-0.tar.zst", zstandard.compress(start) + zstandard.compress(bytes(1 << 26)) * 256)
        archive.writestr("info-a-1-0.tar.zst", zstandard.compress(tar_bytes([("info/index.json", "{}")])))
    record = {"name": "a", "version": "1", "build": "0", "build_number": 0, "subdir": "linux-64", "depends": []}
    channel.add_file("a-1-0.conda", buffer.getvalue(), record)
    project.needs("a").run("lock")
    assert "is refused" in project.fails("install", preexec_fn=capped) and not project.objects("trees")


@pytest.mark.slow
def test_text_stays_text_in_every_message(project, channel):
    quoted = json.dumps(NASTY)
    channel.add("a", license=NASTY), channel.add("bad", unlisted=[(f"../{NASTY}", "")])
    project.write(f"[dependencies]\na = '*'\n[tasks]\nt = {{ cmd = 'printf %s', description = {quoted} }}")
    printed = []
    for words in (
        *(["lock"], ["list"], ["list", "--json"], ["tasks"], ["why", NASTY], ["add", NASTY], ["remove", NASTY]),
        *(["run", NASTY], ["run", "-e", NASTY, "a"], ["import", NASTY], ["unpack", NASTY], ["diff", NASTY]),
        *(["export", "cyclonedx"], ["export", NASTY], ["-C", NASTY, "list"], ["list", NASTY], [f"--{NASTY}"]),
        *([NASTY], ["add", "bad"], ["install"]),
    ):
        printed.append((words, "".join(project.start(*words).communicate())))
    assert not [each for each in printed if set(each[1]) & set("\x1b\x07\x9b") or "Traceback" in each[1]]
    assert project.run("remove", "bad") and project.run("run", "t", NASTY).stdout == NASTY
    assert not list(project.folder.rglob("pwned"))


def test_an_escaped_nul_is_explained(project, channel):
    channel.add_python("3.12.1")
    for table in ('[activation.env]\nA = "\\u0000"', '[pypi-dependencies]\na.url = "file:///a%00.whl"'):
        message = project.write(f"[dependencies]\npython = '*'\n{table}").run("run", "true", status=1).stderr
        assert "NUL" in message


PIECES = st.sampled_from(
    [
        *"\n\t\0 \"'[]{}=:,.#@*-/\\$%!<>|&;0é\ufeff",
        "",
        "..",
        "[]",
        "{}",
        "null",
        "-1",
        "1e999",
        "9" * 30,
        "\n- ",
        "://[",
    ]
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), PIECES), min_size=1, max_size=3)
fuzzing = settings(
    suppress_health_check=list(HealthCheck), max_examples=int(os.environ.get("ENVLOCK_TEST_EXAMPLES", 150))
)


def mangled(text, edits):
    for place, length, piece in edits:
        start = int(place * 7919 * len(text)) % len(text)
        text = text[:start] + piece + text[start + length :]
    return text


@pytest.mark.parametrize("spec", ["gpu-matrix", "cuda-plugin", "model-compile"])
@fuzzing
@given(EDITS)
def test_a_mangled_manifest_is_read_or_explained(spec, edits):
    path = REPOSITORY / "specs" / spec / "envlock.toml"
    try:
        check_specs(project := parse_project(path, mangled(path.read_text(), edits)))
    except EnvlockError as error:
        assert error.message
    else:
        assert project.environments


@pytest.mark.parametrize("conflicted", [False, True])
@fuzzing
@given(EDITS)
def test_a_mangled_lock_is_read_or_explained(conflicted, edits):
    path = FIXTURES / "project/envlock.lock"
    text = path.read_text()
    text = f"<<<<<<< a\n{text}=======\n{text}>>>>>>> b\n" if conflicted else text
    try:
        lock = (both_sides if conflicted else parse_lock)(mangled(text, edits), path)
    except EnvlockError as error:
        assert "envlock.lock" in error.message
    else:
        assert all(file.name for pins in lock.targets.values() for file in pins.files())


SAMPLES = {
    "e.yml": "name: x\nchannels: [./channel]\nvariables: {A: b}\ndependencies:\n- a=1.0=0  # [linux and not osx]\n"
    "- sel(unix): python>=3\n- pip:\n  - -i ./index\n  - w[x]>=1; python_version > '3'\n",
    "r.txt": "--index-url ./index --pre\n-f ./index/files\nw==1.0 \\\n  --hash=sha256:{w}\n--no-binary :none:  # c\n",
    "x.txt": "# platform: linux-64\n@EXPLICIT\n./channel/linux-64/a-1.0-0.conda#sha256:{a}\n",
    "conda-lock.yml": "version: 1\nmetadata:\n  content_hash: {linux-64: x}\n  platforms: [linux-64]\n  sources: []\n"
    "  channels:\n  - {url: ./channel, used_env_vars: []}\npackage:\n- name: a\n  version: '1.0'\n  manager: conda\n"
    "  platform: linux-64\n  dependencies: {__glibc: '>=2.17'}\n  url: ./channel/linux-64/a-1.0-0.conda\n"
    "  hash: {md5: '00000000000000000000000000000000', sha256: '{a}'}\n  category: main\n  optional: false\n",
    "pylock.toml": "lock-version = '1.0'\ncreated-by = 'x'\n[[packages]]\nname = 'w'\nversion = '1.0'\n"
    "marker = \"os_name == 'posix'\"\n"
    "wheels = [{ path = 'index/files/w-1.0-py2.py3-none-any.whl', hashes = { sha256 = '{w}' } }]\n",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mangled_import_works_or_writes_nothing(name, tmp_path, channel, index, monkeypatch):
    monkeypatch.setenv("ENVLOCK_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("ENVLOCK_CONFIG", "/dev/null")
    channel.add_python("3.12.1"), index.add("w")
    files = {"{a}": channel.add("a"), "{w}": next(index.path.glob("files/*.whl"))}
    text, manifest = SAMPLES[name], tmp_path / "envlock.toml"
    for mark, path in files.items():
        text = text.replace(mark, hashlib.sha256(path.read_bytes()).hexdigest())
    blank = "[workspace]\nchannels = ['./channel']\nplatforms = ['linux-64']\n"

    def attempt(content):
        manifest.write_text(blank), (tmp_path / "envlock.lock").unlink(missing_ok=True)
        (tmp_path / name).write_text(content)
        import_file(tmp_path / name, tmp_path, offline=True)
        assert (tmp_path / "envlock.lock").exists()

    @fuzzing
    @given(EDITS)
    def fuzz(edits):
        try:
            attempt(mangled(text, edits))
        except (EnvlockError, OSError):
            assert manifest.read_text() == blank and not (tmp_path / "envlock.lock").exists()

    attempt(text)
    fuzz()


PIXI_LOCK = f"""version: 7
platforms:
- name: linux-64
environments:
  default:
    packages:
      linux-64:
      - conda: https://channels.example.org/c/linux-64/python-3.12.1-0.conda
      - pypi: https://files.example.org/w-1.0-py3-none-any.whl
      - pypi: git+https://example.org/g?rev=v1&subdirectory=s#{"b" * 40}
packages:
- conda: https://channels.example.org/c/linux-64/python-3.12.1-0.conda
  sha256: {"a" * 64}
  depends: [__glibc >=2.17]
  size: 1
- pypi: https://files.example.org/w-1.0-py3-none-any.whl
  name: w
  version: '1.0'
  sha256: {"a" * 64}
  requires_dist: ["g>=1 ; python_version > '3'"]
  requires_python: '>=3'
- pypi: git+https://example.org/g?rev=v1&subdirectory=s#{"b" * 40}
  name: g
  version: '2'
"""


def test_a_mangled_pixi_lock_is_read_or_explained(tmp_path):
    head = "[workspace]\nchannels = ['https://channels.example.org/c']\nplatforms = ['linux-64']\n"
    project = parse_project(tmp_path / "pixi.toml", head + "[dependencies]\npython = '*'\n[pypi-dependencies]\nw = '*'")

    def names(text):
        (tmp_path / "pixi.lock").write_text(text)
        return read_pixi_lock(tmp_path / "pixi.lock", project).names()

    @fuzzing
    @given(EDITS)
    def fuzz(edits):
        try:
            names(mangled(PIXI_LOCK, edits))
        except EnvlockError as error:
            assert "pixi.lock" in error.message

    assert names(PIXI_LOCK) == {"python", "w", "g"}
    fuzz()


@pytest.mark.parametrize("page", ["index.html", "index.json"])
def test_a_mangled_index_page_is_read_or_explained(page, index, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVLOCK_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("ENVLOCK_CONFIG", "/dev/null")
    index.json_pages = page == "index.json"
    index.add("w", "1", python=">=3", yanked=True), index.add("w", "2"), index.add_sdist("w", "3", {})
    url, path = serve(index.path).url, index.path / "w" / page
    whole = path.read_text()
    with Context() as context:

        @fuzzing
        @given(EDITS)
        def fuzz(edits):
            path.write_text(mangled(whole, edits))
            try:
                found = releases(context, url, "w", flat=False)
            except EnvlockError as error:
                assert url in error.message
            else:
                assert all(FILENAME.fullmatch(link.filename) for release in found for link in release.links())

        assert [release.version for release in releases(context, url, "w", flat=False)] == ["3", "2", "1"]
        fuzz()


def test_names_stay_text_in_the_pages_of_dist(tmp_path):
    name = 'a-1+"><script>&x #%-py3-none-any.whl'
    write_indexes(tmp_path, {name: Indexed("0" * 64, msgspec.Raw(b"null"))}, [])
    [link] = RepositoryPage.from_html((tmp_path / "simple/a/index.html").read_text()).links
    assert link.text == name and unquote(urlsplit(link.url).path) == f"../../{name}" and list(link.attrs) == ["href"]


def test_a_mangled_pack_puts_nothing_wrong_in_the_store(project, monkeypatch, tmp_path):
    monkeypatch.setenv("ENVLOCK_STORE", str(project.store))
    monkeypatch.setenv("ENVLOCK_CONFIG", "/dev/null")
    whole = (FIXTURES / "pack.tar").read_bytes()
    targets = [place for place, byte in enumerate(whole) if byte]

    @fuzzing
    @given(st.sampled_from(targets), st.integers(0, 255), st.booleans())
    def fuzz(place, byte, cut):
        rest = b"" if cut else whole[place + 1 :]
        (tmp_path / "pack").write_bytes(whole[:place] + bytes([byte]) + rest)
        with Context(offline=True) as context, suppress(EnvlockError):
            read_pack(context.store, tmp_path / "pack")

    fuzz()
    assert project.objects("downloads") and project.run("store", "verify")
