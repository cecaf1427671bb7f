"""Making an environment in the store."""

from functools import partial
from pathlib import Path

import msgspec

from envlock.base import report, workers
from envlock.base.errors import EnvlockError, some
from envlock.env import conda_tree
from envlock.env.assemble import Part, assemble, seal
from envlock.env.conda_link import link_conda
from envlock.env.linker import Target
from envlock.env.pip_guard import link_guard
from envlock.env.spec import Built, EnvSpec
from envlock.lockfile.model import dependencies_first
from envlock.project.specs import version_key
from envlock.store import records
from envlock.store.site import Site
from envlock.store.trees import ensure_trees

_WORTH_PROCESSES = 5 << 20


def make(site: Site, spec: EnvSpec, replace: bool = False) -> None:
    """Make the environment unless another process does so first, or with `replace` in any case."""
    store = site.store
    prefix = store.path(spec.name)
    if sum(file.size or _WORTH_PROCESSES for file in spec.conda) >= _WORTH_PROCESSES:
        workers.start_processes()
    with store.lock(spec.name):
        if not replace and records.is_whole(prefix, look_for_edits=False):
            return
        replace = prefix.exists()
        files = dependencies_first(spec.conda)
        trees = [conda_tree.wanted(site, file, spec.folder) for file in files]
        ensure_trees(site, trees)
        facts = [conda_tree.read_facts(store.path(tree.name)) for tree in trees]
        _check_prefix(prefix, facts)
        parts = [
            Part(
                file.name,
                file.size or 0,
                partial(link_conda, file, tree.artifact.urls[0], store.path(tree.name)),
            )
            for file, tree in zip(files, trees, strict=True)
        ]
        old_pip = any(file.name == "pip" and version_key(file.version) < (23,) for file in files)
        parts.append(Part("envlock", 0, partial(link_guard, old_pip)))
        python = spec.python()
        with store.scratch() as staged:
            listings, folders, notices = assemble(parts, Target(str(staged), str(prefix), python))
            if scripts := [script for each in facts for script in each.link_scripts]:
                notices.append(f"these link scripts were not run: {some(scripts, 20)}")
            built = Built(msgspec.Raw(msgspec.json.encode(spec)), python, notices)
            (staged / records.RECORD_FOLDER / "used").mkdir(parents=True)
            seal(str(staged), folders, python2=bool(python and python.minor < "3"))
            records.write_record(staged, listings, [tree.name for tree in trees], built)
            if replace:
                store.discard(spec.name)
            if store.publish(staged, spec.name):
                prefix.chmod(prefix.stat().st_mode & 0o555)
    for notice in notices:
        report.warn(notice)


def _check_prefix(prefix: Path, facts: list[conda_tree.Facts]) -> None:
    # The path goes into PATH, and into packages' scripts inside quotes that envlock cannot see.
    if set(str(prefix)) & set(":'\"\\$`") or not str(prefix).isprintable():
        hint = "set ENVLOCK_STORE to a path with no colon, quote, backslash or dollar sign"
        raise EnvlockError(f"packages cannot be installed under {prefix}", hint)
    length = len(bytes(prefix))
    for each in facts:
        if each.longest_prefix is not None and length > each.longest_prefix:
            raise EnvlockError(
                f"the environment's path is too long: it has {length} bytes, and the binaries of "
                f"{each.artifact.filename} have room for a prefix of {each.longest_prefix}",
                "set ENVLOCK_STORE to a shorter path",
            )
