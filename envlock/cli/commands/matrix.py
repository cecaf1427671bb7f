"""`matrix`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import show, show_json
from envlock.cli.tables import GridCell, show_grid
from envlock.workspace import queries


@click.command()
@options.as_json
def matrix(as_json: bool) -> None:
    with api.load(offline=True) as workspace:
        cells = queries.cells(workspace)
    if as_json:
        show_json(cells)
        return
    grids: dict[str, list[GridCell]] = {}
    for cell in cells:
        axes = workspace.project.environments[cell.name].axes
        shown = GridCell(cell.name, axes, cell.python or "none locked", remark=_stack(cell))
        grids.setdefault(cell.platform, []).append(shown)
    for platform, grid in grids.items():
        show(platform)
        show_grid(grid, remarks_heading="pinned stack")


def _stack(cell: queries.CellPins) -> str:
    parts = {"cuda": cell.cuda, "cudnn": cell.cudnn, "rocm": cell.rocm}
    return ", ".join(f"{name} {version}" for name, version in parts.items() if version)
