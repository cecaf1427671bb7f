"""Members of a tar file that are the same wherever and whenever they are made."""

import tarfile
from pathlib import Path

from envlock.store.listing import FIXED_TIME, walk


def add_files(archive: tarfile.TarFile, folder: Path) -> None:
    for name, child in sorted(walk(str(folder)), key=lambda found: found[0]):
        if not child.is_dir(follow_symlinks=False):
            archive.add(child.path, name, filter=_same_everywhere)


def _same_everywhere(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    member.mtime = FIXED_TIME
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
