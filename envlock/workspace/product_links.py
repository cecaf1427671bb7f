"""Links in a project to the libraries and data that its editables' builds made, where pip would leave the files."""

import os
from contextlib import suppress
from pathlib import Path

from envlock import inputs
from envlock.activate.stamp import STATE_FOLDER, seal
from envlock.activate.state_folder import own_folder
from envlock.base import report
from envlock.base.errors import some
from envlock.base.files import is_within, symlink_atomic
from envlock.build.python.editable import binaries_in, products_of
from envlock.build.python.editor_commands import COMPILE_COMMANDS
from envlock.context import Context
from envlock.inputs import saved
from envlock.inputs.files import file_digest
from envlock.inputs.selection import EDITABLES, is_product_link
from envlock.install.spec import EnvSpec, python_of


def link_editables(context: Context, spec: EnvSpec, root: str, environment: str, objects: list[str]) -> None:
    """`objects` are those that the environment's builds keep."""
    _link_products(context, root, environment, objects)
    python = python_of(spec.conda)
    site_packages = context.store.path(spec.name) / (python.site_packages if python else "")
    for wheel in spec.wheels:
        if wheel.file.kind == "editable":
            # Those that a backend puts in the wheel are as much the editable's own as those that stay beside it.
            for path in binaries_in(context, wheel.content):
                inputs.exists(site_packages / path)


def _link_products(context: Context, root: str, environment: str, objects: list[str]) -> None:
    wanted: dict[str, str] = {}
    for name in objects:
        if name.startswith(f"{EDITABLES}/"):
            products = products_of(context, name)
            project, built = os.fsdecode(products.project), context.store.path(name) / "files"
            inside = [path for path in products.linked if is_within(Path(project, path).parent, project)]
            wanted |= {f"{project}/{path}": f"{built}/{path}" for path in inside}
    if not (wanted or os.path.lexists(f"{root}/{STATE_FOLDER}/linked/{environment}")):
        return
    with inputs.Recording(apart=True), suppress(PermissionError):
        ledgers = Path(own_folder(root, "linked"))
        _remove_unwanted({ledger.name: _listed(ledger, root) for ledger in ledgers.iterdir()}, environment, wanted)
        saved.Saved(str(ledgers / environment), sorted(wanted), inputs.Record(), seal(root)).write()
        foreign = [link for link, target in wanted.items() if not _put(link, target)]
        foreign = [link for link in foreign if os.path.basename(link) != COMPILE_COMMANDS]  # One's own is no fault.
        if foreign:
            names = some(os.path.relpath(link) for link in foreign)
            report.warn(f"the build of an editable makes {names} otherwise; remove your copy to get the build's")
    for link in wanted:
        if os.path.basename(link) != COMPILE_COMMANDS:  # Another environment's serves an editor as well.
            inputs.digest(link)


def _put(link: str, target: str) -> bool:
    """False if another's file is in the way."""
    if (inputs.exists(link) or inputs.link_target(link)) and not is_product_link(link):
        return inputs.digest(link) == file_digest(target)
    if inputs.link_target(link) != target:
        symlink_atomic(Path(link), target)
    return True


def _listed(ledger: Path, root: str) -> set[str]:
    kept = saved.load(str(ledger), seal(root))
    return set(kept.value if kept else ())


def _remove_unwanted(listed: dict[str, set[str]], environment: str, wanted: dict[str, str]) -> None:
    """A link stays while any environment wants it, since that one may be running."""
    for link in listed.pop(environment, set()).difference(wanted, *listed.values()):
        if is_product_link(link):
            os.unlink(link)
