"""Real projects' sdists, by hash."""

import shutil
import tarfile
import tomllib
from pathlib import Path

from pypi_simple import PyPISimple

PROJECTS = tomllib.loads(Path(__file__).with_name("corpus.toml").read_text())


def download_sdist(name, entry, folder):
    with PyPISimple() as index:
        files = index.get_project_page(name).packages
        [sdist] = [file for file in files if file.digests.get("sha256") == entry["sha256"]]
        index.download_package(sdist, folder / f"{name}.tar.gz")
    return folder / f"{name}.tar.gz"


def unpack(sdist, target):
    with tarfile.open(sdist) as archive:
        archive.extractall(target.with_suffix(".top"), filter="data")
    shutil.copytree(next(target.with_suffix(".top").iterdir()), target, dirs_exist_ok=True)
    return target
