"""`store`."""

import os
from pathlib import Path

import click

from envlock.base.errors import EnvlockError, some
from envlock.cli import options
from envlock.cli.output import say, show, show_json, size_text
from envlock.context import Context
from envlock.store.downloads import add_by_hand
from envlock.store.gc.collect import Rules, collect, disk_usage
from envlock.store.gc.dry_run import removable
from envlock.store.gc.roots import GRACE_DAYS, read_roots
from envlock.store.store import KINDS
from envlock.store.verify import find_damage


@click.group()
def store() -> None:
    pass


@store.command()
@options.as_json
def info(as_json: bool) -> None:
    """Show where the store is, what it holds, and what keeps that."""
    with Context() as context:
        counts = {kind: len(context.store.objects(kind)) for kind in KINDS}
        size = disk_usage([context.store.top])
        roots = sorted({os.fsdecode(root.link) for root in read_roots(context.store).current.values()})
    if as_json:
        show_json({"path": str(context.store.folder), "bytes": size, **counts, "roots": roots})
        return
    show(f"path: {context.store.folder}")
    show(f"size: {size_text(size)}")
    for kind, count in counts.items():
        show(f"{kind}: {count}")
    for root in roots:
        show(f"root: {root}")


@store.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
def add(files: tuple[Path, ...]) -> None:
    """Add files that were downloaded by hand, and print their hashes."""
    with Context() as context:
        for path in files:
            for algorithm, digest in add_by_hand(context.store, path).items():
                show(f'{algorithm.replace("_", "-")} = "{digest}"')


@store.command()
@click.option("--added", is_flag=True, help="Also remove what `store add` and `unpack` brought and no project holds.")
@click.option(
    "--older-than",
    "days",
    default=GRACE_DAYS,
    show_default=True,
    type=click.FloatRange(0),
    metavar="DAYS",
    help="How long to keep earlier environments, build toolchains, and projects whose folder is away.",
)
@click.option("-n", "--dry-run", is_flag=True, help="List what would go, and remove nothing.")
def gc(added: bool, days: float, dry_run: bool) -> None:
    """Remove what no project and no running program uses."""
    with Context() as context:
        if not dry_run:
            collection = collect(context.store, Rules(days, added))
            say(f"removed {len(collection.objects)} objects and any old scratch files, {size_text(collection.bytes)}")
            return
        rows, size = removable(context.store, Rules(days, added))
    for row in rows:
        holders = f", last used by {some(row.projects, 3)}" if row.projects else ""
        show(f"{size_text(row.bytes):>9}  {row.what}{holders} ({row.name})")
    say(f"would remove {len(rows)} objects and any old scratch files, {size_text(size)}")


@store.command()
@click.option("--repair", "mend", is_flag=True, help="Make damaged objects again.")
@options.offline
def verify(mend: bool, offline: bool) -> None:
    """Hash everything in the store, and exit 1 on damage that remains."""
    with Context(offline) as context:
        damage = find_damage(context.store)
        if damage:
            _show_damage(context, damage)
        if damage and mend:
            from envlock.install.repair_store import repair

            found = len(damage)
            damage = repair(context, list(damage))
            say(f"repaired {found - len(damage)} of {found} objects")
    if damage:
        hint = "" if mend else "run `envlock store verify --repair`"
        raise EnvlockError(f"damaged objects: {len(damage)}", hint)
    say("the store is whole")


def _show_damage(context: Context, damage: dict[str, list[str]]) -> None:
    roots = read_roots(context.store).current.values()
    for name, faults in damage.items():
        users = [os.fsdecode(root.link) for root in roots if name in root.objects]
        used_by = f" (used by {some(users)})" if users else ""
        show(f"{name}{used_by}: {some(faults, 10)}")
