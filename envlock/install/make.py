"""Making an environment in the store."""

import os
from functools import partial
from pathlib import Path

import msgspec

from envlock.base import report, workers
from envlock.base.errors import EnvlockError, some
from envlock.base.versions import version_key
from envlock.context import Context
from envlock.fetch.trees import ensure_trees
from envlock.install import conda_tree, wheel_tree
from envlock.install.assemble import Part, assemble, seal
from envlock.install.check import ABSENT, OUTDATED, faults_of
from envlock.install.conda_link import link_conda
from envlock.install.linker import Target
from envlock.install.mend import mend
from envlock.install.own_files import link_own_files
from envlock.install.spec import LAYOUT, Built, EnvSpec, Wheel, kept_by_build, python_of
from envlock.lockfile.model import dependencies_first
from envlock.project.requirements.pypi import project_name
from envlock.store import records
from envlock.store.listing import Entry, encode_listing

_WORTH_PROCESSES = 5 << 20


def make(context: Context, spec: EnvSpec, replace: bool = False) -> None:
    """Make or mend the environment unless another process does so first. `replace` makes it anew in any case."""
    store = context.store
    prefix = store.path(spec.name)
    if sum(file.size or _WORTH_PROCESSES for file in spec.conda) >= _WORTH_PROCESSES:
        workers.start_processes()
    with store.lock(spec.name):
        faults = [ABSENT] if replace else faults_of(context, prefix)
        if not faults:
            return
        if faults not in ([ABSENT], [OUTDATED]):
            report.warn(f"{prefix} differs from the lock, and is made again: {some(faults, 3)}")
        was_there = os.path.lexists(prefix)
        with store.scratch() as staged:
            folders, built = _stage(context, spec, staged)
            python2 = bool(built.python and built.python.minor < "3")
            if faults == [ABSENT]:
                seal(str(staged), folders, python2)
                if was_there:
                    store.discard(spec.name)
                store.publish(staged, spec.name)
            else:
                mend(prefix, staged, records.read_listing(staged), folders)
                seal(str(prefix), folders, python2)
                records.adopt_record(prefix, staged)
            prefix.chmod(prefix.stat().st_mode & 0o555)
    if faults == [ABSENT] and not spec.seen_at:
        for notice in built.notices:
            report.warn(notice)


def _stage(context: Context, spec: EnvSpec, staged: Path) -> tuple[set[str], Built]:
    """Link the packages into `staged`, and write its record. Gives its folders too."""
    store = context.store
    files = dependencies_first(spec.conda)
    trees = [conda_tree.wanted(context, file, spec.folder) for file in files]
    wheels = {wheel: wheel_tree.wanted(context, wheel.file, spec.folder) for wheel in spec.wheels if not wheel.content}
    ensure_trees(context, [*trees, *wheels.values()])
    facts = [conda_tree.read_facts(store.path(tree.name)) for tree in trees]
    seen_at = spec.seen_at or str(store.path(spec.name))
    _check_prefix(Path(seen_at), facts)
    parts = [
        Part(file.name, file.size or 0, partial(link_conda, file, tree.artifact.urls[0], store.path(tree.name)))
        for file, tree in zip(files, trees, strict=True)
    ]
    refs = [tree.name for tree in trees]
    for wheel in spec.wheels:
        name = f"trees/content-{wheel.content}" if wheel.content else wheels[wheel].name
        refs += [name, *kept_by_build(store, wheel)]
        parts.append(_wheel_part(wheel, store.path(name)))
    versions = [(file.name, file.version) for file in files] + [(w.file.name, w.file.version) for w in spec.wheels]
    old_pip = any(name == "pip" and version_key(version) < (23,) for name, version in versions)
    parts.append(Part("envlock", 0, partial(link_own_files, old_pip)))
    scripts = [(file, script) for file, each in zip(files, facts, strict=True) for script in each.link_scripts]
    scripts.sort(key=lambda script: not script[1].endswith("-pre-link.sh"))
    python = python_of(files)
    listings, folders, notices = assemble(parts, Target(str(staged), seen_at, python))
    _check_no_twins(spec, folders)
    if scripts and not spec.link_scripts:
        notices.append(f"these link scripts were not run: {some((name for _, name in scripts), 20)}")
    elif scripts:
        from envlock.install.link_scripts import carry_over, run_scripts

        with store.scratch() as copy:
            before = records.joined(assemble(parts, Target(str(copy), seen_at, python, copy=True)).listings)
            run_scripts(context, scripts, copy, spec.name, seen_at)
            listings = [encode_listing(carry_over(copy, before, staged, records.joined(listings), folders))]
    unconfined = bool(scripts) and spec.link_scripts and context.settings.build.sandbox == "none"
    built = Built(msgspec.Raw(msgspec.json.encode(spec)), python, notices, LAYOUT, unconfined)
    (staged / records.RECORD_FOLDER / "used").mkdir(parents=True)
    # Listed, a folder that is empty can be told from one that was added.
    listed = encode_listing(
        [Entry(path, "folder") for path in sorted(folders) if path and not records.is_unlisted(path)]
    )
    records.write_record(staged, [listed, *listings], refs, built)
    return folders, built


def _wheel_part(wheel: Wheel, tree: Path) -> Part:
    from envlock.install.wheel_link import link_wheel

    if not tree.exists():
        raise EnvlockError(
            f"the build of {wheel.file.name} is not in the store", "run `envlock install` in its project"
        )
    return Part(wheel.file.name, wheel.file.size or 0, partial(link_wheel, wheel, tree))


def _check_no_twins(spec: EnvSpec, folders: set[str]) -> None:
    """A conda package under a name that envlock could not guess may hold a locked PyPI project."""
    infos = [f.rpartition("/") for f in folders if f.endswith((".dist-info", ".egg-info"))] if spec.wheels else []
    names = [project_name(info.partition("-")[0]) for parent, _, info in infos if parent.endswith("/site-packages")]
    for wheel in spec.wheels:
        if names.count(wheel.file.name) > 1:
            hint = f'name that package under [pypi-names], as CONDA-NAME = "{wheel.file.name}"'
            raise EnvlockError(f"a conda package also holds the PyPI project {wheel.file.name}", hint)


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
