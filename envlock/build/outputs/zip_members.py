"""Members of a zip file that are the same wherever and whenever they are made."""

import time
import zipfile

from envlock.store.listing import FIXED_TIME

_UNIX = 3


def zip_member(name: str, size: int = 0, executable: bool = False) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name, time.gmtime(FIXED_TIME)[:6])
    member.create_system = _UNIX
    member.external_attr = (0o100755 if executable else 0o100644) << 16
    member.file_size = size
    return member
