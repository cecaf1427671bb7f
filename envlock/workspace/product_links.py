"""Links in a project to the libraries and data that its editables' builds made, where pip would leave the files."""

import json
import os
from contextlib import suppress
from pathlib import Path

from envlock import inputs
from envlock.base import report
from envlock.base.errors import some
from envlock.base.files import is_within, symlink_atomic, write_atomic
from envlock.build.editable import products_of
from envlock.inputs.files import file_digest
from envlock.inputs.selection import EDITABLES, is_product_link
from envlock.store.site import Site


def link_products(site: Site, ledgers: Path, environment: str, objects: list[str]) -> None:
    """`objects` are those that the environment's builds keep. `ledgers` lists each environment's links."""
    wanted: dict[str, str] = {}
    for name in objects:
        if name.startswith(f"{EDITABLES}/"):
            products = products_of(site, name)
            project, built = os.fsdecode(products.project), site.store.path(name) / "files"
            inside = [path for path in products.linked if is_within(Path(project, path).parent, project)]
            wanted |= {f"{project}/{path}": f"{built}/{path}" for path in inside}
    if not (wanted or (ledgers / environment).exists()):
        return
    with inputs.Recording(apart=True), suppress(PermissionError):
        _remove_unwanted(ledgers, environment, wanted)
        write_atomic(ledgers / environment, json.dumps(sorted(wanted)).encode(), durable=False)
        foreign = [link for link, target in wanted.items() if not _put(link, target)]
        if foreign:
            names = some(os.path.relpath(link) for link in foreign)
            report.warn(f"the build of an editable makes {names} otherwise; remove your copy to get the build's")
    for link in wanted:
        inputs.digest(link)


def _put(link: str, target: str) -> bool:
    """False if another's file is in the way."""
    if (inputs.exists(link) or inputs.link_target(link)) and not is_product_link(link):
        return inputs.digest(link) == file_digest(target)
    if inputs.link_target(link) != target:
        symlink_atomic(Path(link), target)
    return True


def _listed(ledger: Path) -> set[str]:
    with suppress(OSError, ValueError, TypeError):
        return set(map(str, json.loads(ledger.read_bytes())))
    return set()


def _remove_unwanted(ledgers: Path, environment: str, wanted: dict[str, str]) -> None:
    """A link stays while any environment wants it, since that one may be running."""
    others = [_listed(ledger) for ledger in ledgers.glob("*") if ledger.name != environment]
    for link in _listed(ledgers / environment).difference(wanted, *others):
        if is_product_link(link):
            os.unlink(link)
