"""Keys of pixi's that envlock reads only in part."""

from pathlib import Path

import msgspec

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.project.schema import Manifest, Workspace


def pixi_renames(manifest: Manifest, workspace: Workspace, root: Path) -> dict[str, str]:
    """The names from a local conda-pypi-map. It also names what has no effect here."""
    if manifest.package or workspace.build_variants or workspace.build_variants_files:
        report.warn("[package] and build-variants are for pixi's build backends, and are not used; see [steps]")
    renames: dict[str, str] = {}
    for source in workspace.conda_pypi_map.values() if isinstance(workspace.conda_pypi_map, dict) else ():
        if not isinstance(source, str) or "://" in source.removeprefix("file://"):
            report.warn("conda-pypi-map is read only from local files; names are matched by the packages' own files")
            continue
        try:
            names = msgspec.json.decode(read_text(root / source.removeprefix("file://")), type=dict[str, str | None])
        except msgspec.DecodeError as error:
            raise EnvlockError(f"workspace.conda-pypi-map: {source} is not a map of names: {error}") from None
        renames |= {conda: project for conda, project in names.items() if project}
    return renames
