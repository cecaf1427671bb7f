"""`export`. The formats are in `interop/exporters`."""

from pathlib import Path

from envlock.interop.exporters import Export, Format, exporter_for
from envlock.workspace.queries import target_for
from envlock.workspace.workspace import Mode, Workspace

__all__ = ["Format", "export_text", "has_format"]


def has_format(form: Format, start: bytes) -> bool:
    return exporter_for(form).recognises(start.decode("utf-8-sig", "replace"))


def export_text(
    workspace: Workspace,
    form: Format,
    folder: Path,
    environment: str | None,
    platform: str | None,
    mode: Mode = "locked",
) -> tuple[str, list[str]]:
    """The text for a file in `folder`, and the packages that the format cannot hold."""
    workspace.ensure_lock(mode)
    target = target_for(workspace, environment, platform)
    export = Export(
        workspace.context,
        workspace.project,
        workspace.read_lock(),
        target,
        only_this_platform=platform is not None,
        folder=folder,
    )
    exported = exporter_for(form).write(export)
    return exported.text, list(exported.left_out)
