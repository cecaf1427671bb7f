"""`doctor`."""

import os
import shutil
from pathlib import Path

import click
import msgspec

from envlock.base import host
from envlock.cli import options
from envlock.cli.output import show, show_json, size_text
from envlock.cli.tables import show_table
from envlock.gpu.detect import detect
from envlock.inputs.discovery import find_manifest
from envlock.project.load import load_project
from envlock.project.model import Project
from envlock.store.location import store_folder
from envlock.workspace.select_environment import gpu_obstacle, host_glibc, platform_here, select_name


class CellStatus(msgspec.Struct):
    name: str
    runs: bool
    reason: str | None


class Diagnosis(msgspec.Struct):
    platform: str
    glibc: str | None
    driver: str | None
    cuda: str | None
    gpus: list[str]
    store: str
    writable: bool
    free: int
    default: str | None
    cells: list[CellStatus]


@click.command()
@options.as_json
def doctor(as_json: bool) -> None:
    diagnosis = _diagnose()
    if as_json:
        show_json(diagnosis)
        return
    _show_machine(diagnosis)
    if diagnosis.cells:
        show("")
        rows = [(cell.name, "yes" if cell.runs else f"no: {cell.reason}") for cell in diagnosis.cells]
        show_table(("environment", "runs here"), rows)


def _diagnose() -> Diagnosis:
    gpus = detect()
    store = store_folder()
    existing = next(folder for folder in (store, *store.parents) if folder.exists())
    cells = []
    default = None
    if find_manifest(os.getcwd()):
        project = load_project(Path())
        cells = [_cell_status(project, name) for name in project.environments]
        default = select_name(project, None)
    return Diagnosis(
        platform=host.subdir(),
        glibc=host_glibc() or None,
        driver=gpus.driver,
        cuda=gpus.cuda,
        gpus=[f"{gpu.name} ({gpu.arch or 'unknown'})" for gpu in (*gpus.nvidia, *gpus.amd)],
        store=str(store),
        writable=os.access(existing, os.W_OK),
        free=shutil.disk_usage(existing).free,
        default=default,
        cells=cells,
    )


def _cell_status(project: Project, name: str) -> CellStatus:
    if not platform_here(project, name):
        return CellStatus(name, runs=False, reason=f"it is not for {host.subdir()}")
    obstacle = gpu_obstacle(project.environments[name])
    return CellStatus(name, runs=not obstacle, reason=obstacle or None)


def _show_machine(diagnosis: Diagnosis) -> None:
    lines = {
        "platform:": diagnosis.platform,
        "glibc:": diagnosis.glibc,
        "driver:": diagnosis.driver,
        "cuda:": diagnosis.cuda,
        "gpus:": ", ".join(diagnosis.gpus),
        "store:": diagnosis.store,
        "writable:": "yes" if diagnosis.writable else "no",
        "free:": size_text(diagnosis.free),
        "default:": diagnosis.default,
    }
    for label, value in lines.items():
        show(f"{label:10}{value or 'none'}")
