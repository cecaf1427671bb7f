"""Staging an environment: all its files and its record, in a scratch folder away from its final path."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from envlock.base.errors import EnvlockError, some
from envlock.base.versions import version_key
from envlock.context import Context
from envlock.fetch.trees import ensure_trees
from envlock.install import conda_tree, wheel_tree
from envlock.install.conda_info import Facts, LinkScript, read_facts
from envlock.install.install_conda import link_conda
from envlock.install.link_packages import OWN_PART, Assembly, Part, assemble
from envlock.install.linker import Target
from envlock.install.own_files import link_own_files
from envlock.install.spec import LAYOUT, Built, EnvSpec, Realise, Wheel, kept_by_build, python_of
from envlock.lockfile.model import CondaFile, dependencies_first
from envlock.project.requirements.pypi import project_name
from envlock.store import records
from envlock.store.listing import Entry, encode_listing
from envlock.store.store import Store, TreeKind


class Staged(NamedTuple):
    top: Path
    folders: set[str]
    built: Built


class _CondaPackage(NamedTuple):
    file: CondaFile
    url: str
    tree: str  # Its name in the store.
    facts: Facts


class _Packages(NamedTuple):
    """An environment's packages, unpacked in the store, in the order in which they are linked."""

    conda: list[_CondaPackage]
    wheel_trees: dict[Wheel, str]


def stage(context: Context, spec: EnvSpec, top: Path, realise: Realise) -> Staged:
    store = context.store
    packages = _unpack(context, spec)
    seen_at = spec.seen_at or str(store.path(spec.name))
    _check_prefix(Path(seen_at), [package.facts for package in packages.conda])

    parts = _parts(store, spec, packages)
    python = python_of(package.file for package in packages.conda)
    target = Target(str(top), seen_at, python)
    assembly = assemble(parts, target)
    _check_no_twins(spec, assembly.folders)

    scripts = _link_scripts(packages)
    unconfined = False
    if scripts and spec.link_scripts:
        # Few environments have any, and the sandboxes take 9 ms to import.
        from envlock.install.link_scripts import run_link_scripts

        assembly = run_link_scripts(context, spec.name, scripts, parts, target, assembly, realise)
        unconfined = context.settings.build.sandbox == "none"
    elif scripts:
        assembly.notices.append(f"these link scripts were not run: {some((each.path for each in scripts), 20)}")

    built = Built(msgspec.Raw(msgspec.json.encode(spec)), python, assembly.notices, LAYOUT, unconfined)
    _write_record(top, assembly, _refs(store, spec, packages), built)
    return Staged(top, assembly.folders, built)


def _unpack(context: Context, spec: EnvSpec) -> _Packages:
    files = dependencies_first(spec.conda)
    conda_trees = [conda_tree.wanted(context, file, spec.folder) for file in files]
    wanted = list(conda_trees)
    wheel_trees = {}
    for wheel in dict.fromkeys(spec.wheels):
        if wheel.content:  # A build has put it in the store.
            wheel_trees[wheel] = TreeKind.CONTENT.named(wheel.content)
        else:
            tree = wheel_tree.wanted(context, wheel.file, spec.folder)
            wanted.append(tree)
            wheel_trees[wheel] = tree.name
    ensure_trees(context, wanted)
    conda = []
    for file, tree in zip(files, conda_trees, strict=True):
        facts = read_facts(context.store.path(tree.name))
        conda.append(_CondaPackage(file, tree.artifact.urls[0], tree.name, facts))
    return _Packages(conda, wheel_trees)


def _parts(store: Store, spec: EnvSpec, packages: _Packages) -> list[Part]:
    parts = []
    for package in packages.conda:
        link = partial(link_conda, package.file, package.url, store.path(package.tree))
        parts.append(Part(package.file.name, package.file.size or 0, link))
    for wheel in spec.wheels:
        parts.append(_wheel_part(wheel, store.path(packages.wheel_trees[wheel])))
    parts.append(Part(OWN_PART, 0, partial(link_own_files, _has_old_pip(spec))))
    return parts


def _wheel_part(wheel: Wheel, tree: Path) -> Part:
    from envlock.install.install_wheel import link_wheel  # This spares an install with no wheels 3 ms.

    if not tree.exists():
        hint = "run `envlock install` in its project"
        raise EnvlockError(f"the build of {wheel.file.name} is not in the store", hint)
    return Part(wheel.file.name, wheel.file.size or 0, partial(link_wheel, wheel, tree))


def _has_old_pip(spec: EnvSpec) -> bool:
    versions = [file.version for file in spec.conda if file.name == "pip"]
    versions += [wheel.file.version for wheel in spec.wheels if wheel.file.name == "pip"]
    return any(version_key(version) < (23,) for version in versions)


def _link_scripts(packages: _Packages) -> list[LinkScript]:
    scripts = []
    for package in packages.conda:
        scripts += [LinkScript(package.file, path) for path in package.facts.link_scripts]
    pre_link = [script for script in scripts if script.is_pre_link]
    post_link = [script for script in scripts if not script.is_pre_link]
    return pre_link + post_link


def _refs(store: Store, spec: EnvSpec, packages: _Packages) -> list[str]:
    """What gc keeps for as long as it keeps the environment."""
    refs = [package.tree for package in packages.conda]
    for wheel in spec.wheels:
        refs.append(packages.wheel_trees[wheel])
        refs += kept_by_build(store, wheel)
    return refs


def _write_record(top: Path, assembly: Assembly, refs: list[str], built: Built) -> None:
    (top / records.RECORD_FOLDER / "used").mkdir(parents=True)
    # Listed, a folder that is empty can be told from one that was added.
    folders = [Entry(path, "folder") for path in sorted(assembly.folders) if path and not records.is_unlisted(path)]
    records.write_record(top, [encode_listing(folders), *assembly.listings], refs, built)


def _check_no_twins(spec: EnvSpec, folders: set[str]) -> None:
    """A conda package under a name that envlock could not guess may hold a locked PyPI project."""
    if not spec.wheels:
        return
    projects = _installed_projects(folders)
    for wheel in spec.wheels:
        if projects.count(wheel.file.name) > 1:
            hint = f'name that package under [pypi-names], as CONDA-NAME = "{wheel.file.name}"'
            raise EnvlockError(f"a conda package also holds the PyPI project {wheel.file.name}", hint)


def _installed_projects(folders: set[str]) -> list[str]:
    """A name for each metadata folder in site-packages."""
    projects = []
    for folder in folders:
        if not folder.endswith((".dist-info", ".egg-info")):
            continue
        parent, _, name = folder.rpartition("/")
        if parent.endswith("/site-packages"):
            projects.append(project_name(name.partition("-")[0]))
    return projects


def _check_prefix(prefix: Path, facts: list[Facts]) -> None:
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
