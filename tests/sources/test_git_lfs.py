"""Git LFS files in git sources and dependencies."""

import hashlib
import os
import shutil

import pytest

from tests.sources.git_server import LOGIN, git_server
from tests.support.builds import add_host_shell, copying, delivered
from tests.support.local import local_project, value
from tests.support.project import commit, git

ATTRIBUTES = {".gitattributes": "*.bin filter=lfs -text\n"}


def pointer(repository, data):
    """Keep the data where git-lfs would, and give the text that stands for it."""
    digest = hashlib.sha256(data.encode()).hexdigest()
    stored = repository / ".git/lfs/objects" / digest[:2] / digest[2:4] / digest
    stored.parent.mkdir(parents=True)
    stored.write_text(data)
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(data)}\n"


@pytest.fixture
def paths(tools, tmp_path):
    """A PATH with git alone, and one with git-lfs too."""
    (tmp_path / "bin").mkdir()
    for program in ("git", "sh"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    return {"PATH": str(tmp_path / "bin")}, {"PATH": f"{os.environ['PATH']}:{tools}"}


def test_a_source_gets_its_data_through_mirrors_and_passwords(local, channel, paths, tmp_path):
    add_host_shell(channel)
    without, with_lfs = paths
    inner, outer = tmp_path / "git/inner", tmp_path / "git/outer"
    commit(inner, ATTRIBUTES | {"i.bin": pointer(inner, "inner data")})
    text = pointer(outer, "outer data")
    commit(outer, ATTRIBUTES | {"o.bin": text, "example.txt": text, ".lfsconfig": "[lfs]\nfetchexclude = *\n"})
    git(outer, "submodule", "add", "../inner", "sub"), commit(outer)
    data = {path.name: path.read_bytes() for path in tmp_path.glob("git/*/.git/lfs/objects/*/*/*")}
    with git_server(tmp_path / "git", data) as url:
        mirror = f"[mirrors]\n'https://host.invalid' = '{url.replace('://', f'://{LOGIN}@')}'"
        local.settings(mirror)
        source = "[sources.g]\ngit = 'https://host.invalid/outer'\n"
        assert "install git-lfs, or set `lfs = false`" in local.write(source).fails("lock", env=without)
        assert "LFS" not in local.write(copying("g", source + "lfs = false")).run("build", env=without).stderr
        assert delivered(local)["o.bin"] == text

        # The lock of a release that knew nothing of LFS.
        local.lock.write_text(local.lock.read_text().replace("lfs = false\n", ""))
        released = local.write(copying("g", source)).copy("released", own_store=True)
        released.settings(mirror)
        released.variables |= {"ENVLOCK_SANDBOX": "none"}
        assert "run `envlock lock --update g`" in released.run("build", "--locked", env=without).stderr

        local.run("lock", "--update", "g", env=with_lfs)
        other = local.copy("other", own_store=True)
        other.settings(mirror)
        assert "LFS" not in other.run("build", "--locked", env=with_lfs | {"ENVLOCK_SANDBOX": "none"}).stderr
    files = delivered(other)
    assert (files["o.bin"], files["sub/i.bin"], files["example.txt"]) == ("outer data", "inner data", text)


def test_a_dependency_follows_its_lfs_key_and_is_clean(local, paths):
    status = f"__import__('subprocess').check_output([{shutil.which('git')!r}, 'status', '--short'], text=True)"
    local_project(local, "lib", f"files['lib.py'] = 'SEEN = ' + repr(open('d.bin').read() + {status})")
    repository = local.folder / "lib"
    commit(repository, ATTRIBUTES | {"d.bin": pointer(repository, "the data")})
    local.variables |= paths[1]
    local.depends(f"lib = {{ git = '{repository.as_uri()}' }}")
    assert value(local, "lib.SEEN", "--offline") == "the data"
    local.depends(f"lib = {{ git = '{repository.as_uri()}', lfs = false }}")
    assert value(local, "lib.SEEN").startswith("version ")
