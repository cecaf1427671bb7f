"""Packing a backend's unpacked sdist again, the same bytes every time."""

import gzip
import tarfile
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.build.outputs.pack_inputs import Packing
from envlock.build.outputs.tar_members import add_files


def pack_sdist(packing: Packing, folder: Path, out: Path) -> None:
    top, *others = folder.iterdir()
    if others or not (top / "PKG-INFO").is_file():
        message = f"{packing.label} is not an sdist, which is one folder NAME-VERSION with a PKG-INFO in it"
        raise EnvlockError(message, "check root, include and exclude")
    with (
        (out / f"{top.name}.tar.gz").open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w|", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive,
    ):
        add_files(archive, folder)
