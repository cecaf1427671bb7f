"""The kinds of member that a source's archive can hold."""

import io
import os
import stat
import tarfile
import zipfile

import pytest

from tests.support.builds import copying, delivered


def tar_of(*members):
    """Each member is a name, a tar type and a link's target. Every file holds `text`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            member.size = 4 if kind == tarfile.REGTYPE else 0
            archive.addfile(member, io.BytesIO(b"text"))
    return buffer.getvalue()


def with_source(project, filename, data, more=""):
    (project.folder / filename).write_bytes(data)
    return project.write(copying("s", f"[sources.s]\nurl = './{filename}'\n{more}"))


def test_a_tar_is_told_by_its_bytes_and_keeps_its_links(local):
    archive = tar_of(
        ("top", tarfile.DIRTYPE, ""),
        ("top/file", tarfile.REGTYPE, ""),
        ("top/hard", tarfile.LNKTYPE, "top/file"),
        ("top/soft", tarfile.SYMTYPE, "file"),
        ("top/hard-to-soft", tarfile.LNKTYPE, "top/soft"),
    )
    with_source(local, "download", archive).run("build")
    assert delivered(local) == dict.fromkeys(("file", "hard", "soft", "hard-to-soft"), "text")
    links = {path.name: os.readlink(path) for path in local.folder.glob("dist/out/*") if path.is_symlink()}
    assert links == {"soft": "file", "hard-to-soft": "file"}
    local.run("store", "verify")


def test_a_zip_keeps_its_links_and_programs(local):
    members = {"top/": (stat.S_IFDIR, ""), "top/run": (stat.S_IFREG, "text"), "top/soft": (stat.S_IFLNK, "run")}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, (kind, text) in members.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (kind | 0o755) << 16
            archive.writestr(member, text)
    with_source(local, "s.zip", buffer.getvalue()).run("build")
    assert delivered(local) == {"run": "text", "soft": "text"}
    assert os.readlink(local.folder / "dist/out/soft") == "run" and os.access(local.folder / "dist/out/run", os.X_OK)


@pytest.mark.parametrize(
    ("member", "expected"),
    [
        (("hard", tarfile.LNKTYPE, "../envlock.toml"), "which is not in it"),
        (("pipe", tarfile.FIFOTYPE, ""), "is a device, a pipe or a sparse file"),
        (("soft", tarfile.SYMTYPE, ""), "has no target"),
        (("caf\udce9", tarfile.REGTYPE, ""), "is not UTF-8"),
    ],
)
def test_members_that_are_no_plain_files_are_refused(local, member, expected):
    assert expected in with_source(local, "s.tar", tar_of(member)).run("build", status=1).stderr
    assert not list(local.store.glob("v1/trees/source-*")) and not (local.folder / "dist").exists()
