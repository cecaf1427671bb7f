"""Turning what `pip install --target` left back into the files of a wheel."""

import csv
import re
import shutil
from pathlib import Path

from envlock.base.files import inner_path
from envlock.build.outputs.table_metadata import EntryPoints

_INSTALLERS_OWN = ("INSTALLER", "REQUESTED", "RECORD", "direct_url.json", "uv_cache.json", "uv_build.json")
# RECORD is written for lib/python, before pip moves that and all beside it to the target.
_OUTSIDE = "../../"
# An installer writes the second form for a Python whose path the kernel would not take.
_PYTHON_LINE = re.compile(rb"\A#!(\S*python[\w.]*|/bin/sh\n'''exec' .*\n' ''')\n")


def undo_install(info: Path, data: Path) -> None:
    """Scripts and data files go to `data`. What the installer generated is removed."""
    folder = info.parent
    if not any((info / name).exists() for name in _INSTALLERS_OWN):
        return
    entry_points = EntryPoints(info)
    for group in {"console_scripts", "gui_scripts"}.intersection(entry_points):
        for script in folder.glob("bin/*"):
            if script.name in entry_points[group] and script.is_file():
                script.unlink()
    for path in _outside_site_packages(info):
        if (folder / path).is_file():
            _move_back(folder, path, data)
    for cache in list(folder.rglob("__pycache__")):
        shutil.rmtree(cache, ignore_errors=True)
    for bytecode in list(folder.rglob("*.pyc")):  # Python 2 keeps it beside the source.
        if bytecode.with_suffix(".py").exists():
            bytecode.unlink()
    for name in _INSTALLERS_OWN:
        (info / name).unlink(missing_ok=True)
    (folder / ".lock").unlink(missing_ok=True)  # uv's.


def _outside_site_packages(info: Path) -> list[str]:
    if not (info / "RECORD").is_file():
        return []
    rows = csv.reader((info / "RECORD").read_text("utf-8", "replace").splitlines())
    paths = [row[0].removeprefix(_OUTSIDE) for row in rows if row and row[0].startswith((_OUTSIDE, "bin/"))]
    return [path for path in paths if inner_path(path) == path and "__pycache__" not in path]


def _move_back(folder: Path, path: str, data: Path) -> None:
    is_script = path.startswith("bin/")
    target = data / "scripts" / path.removeprefix("bin/") if is_script else data / "data" / path
    target.parent.mkdir(parents=True, exist_ok=True)
    (folder / path).rename(target)
    if is_script:
        target.write_bytes(_PYTHON_LINE.sub(b"#!python\n", target.read_bytes()))
