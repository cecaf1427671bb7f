"""`cache`."""

import ipaddress
import os
import re
import socket
from pathlib import Path
from typing import Any

import click

from envlock import api
from envlock.cache import writing
from envlock.cache.backends import open_backend
from envlock.cache.signing import generate
from envlock.cli import options
from envlock.cli.output import say, show, show_json, size_text
from envlock.context import Context
from envlock.inputs.discovery import find_manifest
from envlock.workspace.push import cache_named, push_project

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)b?", text.lower())
    if not match:
        raise click.BadParameter("give a size such as 500M or 2T")
    return int(float(match[1]) * _UNITS[match[2]])


@click.group()
def cache() -> None:
    pass


@cache.command()
@click.argument("file", type=options.FILE)
def keygen(file: Path) -> None:
    """Write a secret key to FILE, and print the public one."""
    show(generate(file))


@cache.command()
@click.argument("url")
@options.signing_key
@options.also
@click.option("--force", is_flag=True, help="Send entries that the cache has too, to replace damaged ones.")
@options.as_json
def push(url: str, key: Path | None, also: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Send what the cache lacks. URL can be a configured cache's name."""
    with api.load() as workspace:
        sent = push_project(workspace, url, key, also, force)
    say(f"sent {sent.sent} entries to {url}, {size_text(sent.bytes)}")
    if as_json:
        show_json(sent)


@cache.command()
@click.argument("url")
@click.option("--older-than", "days", required=True, type=click.FloatRange(0), help="An age in days.")
@click.option("-n", "--dry-run", is_flag=True, help="List what would go, and remove nothing.")
def prune(url: str, days: float, dry_run: bool) -> None:
    """Remove entries that were pushed long ago."""
    if find_manifest(os.getcwd()):
        workspace = api.load()
        context = workspace.context
        tables = workspace.project.manifest.caches
        root = workspace.project.root
    else:
        context = Context()
        tables = {}
        root = Path()
    with context:
        backend = open_backend(context, *cache_named(context, url, tables, root))
        removed = writing.prune(backend, days, dry_run)
    if dry_run:
        for name, _ in removed:
            show(name)
    verb = "would remove" if dry_run else "removed"
    total = sum(size for _, size in removed)
    say(f"{verb} {len(removed)} entries, {size_text(total)}")


@cache.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8750, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option("--read-token", envvar="ENVLOCK_READ_TOKEN", default="", show_envvar=True)
@click.option("--write-token", envvar="ENVLOCK_WRITE_TOKEN", default="", show_envvar=True)
@click.option("--max-object", default="16G", show_default=True, callback=_size, help="The largest upload.")
@click.option("--max-total", callback=_size, help="The most that the folder may hold.")
def serve(folder: Path | None, host: str, port: int, read_token: str, write_token: str, **limits: Any) -> None:
    """Serve FOLDER, by default `served` in the store. Off loopback, writing needs a token."""
    from envlock.cache.server import CacheServer, Policy
    from envlock.store.location import store_folder

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    address, port = listener.getsockname()[:2]
    open_writes = ipaddress.ip_address(address).is_loopback and not (write_token or read_token)
    server = CacheServer(folder or store_folder() / "served", Policy(read_token, write_token, open_writes, **limits))
    shown = f"[{address}]" if family == socket.AF_INET6 else address
    print(f"http://{shown}:{port}", flush=True)
    if not (open_writes or write_token):
        say("there is no write token, so this cache is read-only")
    server.serve(listener)
