"""Keys of pixi's that envlock reads only in part."""

from pathlib import Path

import msgspec

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.project.manifest.schema import Manifest, Workspace


def name_maps(workspace: Workspace, root: Path) -> list[Path | None]:
    """Each conda-pypi-map's file, or None for one that is not local."""
    if not isinstance(workspace.conda_pypi_map, dict):
        return []
    return [_local_file(source, root) for source in workspace.conda_pypi_map.values()]


def _local_file(source: object, root: Path) -> Path | None:
    if not isinstance(source, str):
        return None
    path = source.removeprefix("file://")
    return None if "://" in path else root / path


def pixi_renames(manifest: Manifest, workspace: Workspace, root: Path) -> dict[str, str]:
    """The names from a local conda-pypi-map. It also names what has no effect here."""
    if manifest.package or workspace.build_variants or workspace.build_variants_files:
        report.warn("[package] and build-variants are for pixi's build backends, and are not used; see [steps]")
    renames: dict[str, str] = {}
    for source in name_maps(workspace, root):
        if source is None:
            report.warn("conda-pypi-map is read only from local files; names are matched by the packages' own files")
            continue
        try:
            names = msgspec.json.decode(read_text(source), type=dict[str, str | None])
        except msgspec.DecodeError as error:
            raise EnvlockError(f"workspace.conda-pypi-map: {source} is not a map of names: {error}") from None
        renames |= {conda: project for conda, project in names.items() if project}
    return renames
