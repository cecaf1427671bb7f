"""`doctor`."""

import os
import shutil
from pathlib import Path

import click

from envlock.base import host
from envlock.cli import options
from envlock.cli.output import show, show_json, show_table, size_text
from envlock.gpu.detect import detect
from envlock.inputs.discovery import find_manifest
from envlock.project.load import load_project
from envlock.store.location import store_folder
from envlock.workspace.select_environment import gpu_obstacle, host_glibc, platform_here, select_name


@click.command()
@options.as_json
def doctor(as_json: bool) -> None:
    gpus, store = detect(), store_folder()
    existing = next(folder for folder in (store, *store.parents) if folder.exists())
    project = load_project(Path()) if find_manifest(os.getcwd()) else None
    cells = {
        name: gpu_obstacle(environment) if platform_here(project, name) else f"it is not for {host.subdir()}"
        for name, environment in (project.environments.items() if project else ())
        if project
    }
    facts = {
        "platform": host.subdir(),
        "glibc": host_glibc() or None,
        "driver": gpus.driver,
        "cuda": gpus.cuda,
        "gpus": [f"{gpu.name} ({gpu.arch or 'unknown'})" for gpu in (*gpus.nvidia, *gpus.amd)],
        "store": str(store),
        "writable": os.access(existing, os.W_OK),
        "free": shutil.disk_usage(existing).free,
        "default": select_name(project, None) if project else None,
    }
    if as_json:
        show_json(facts | {"cells": [{"name": n, "runs": not why, "reason": why or None} for n, why in cells.items()]})
        return
    facts |= {"free": size_text(shutil.disk_usage(existing).free), "writable": "yes" if facts["writable"] else "no"}
    for label, value in facts.items():
        show(f"{label + ':':10}{(', '.join(value) if isinstance(value, list) else value) or 'none'}")
    if cells:
        show("")
        show_table(("environment", "runs here"), [(n, f"no: {why}" if why else "yes") for n, why in cells.items()])
