"""`matrix`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import show, show_grid, show_json
from envlock.workspace import queries


@click.command()
@options.as_json
def matrix(as_json: bool) -> None:
    with api.load(offline=True) as workspace:
        cells = queries.cells(workspace)
        if as_json:
            show_json(cells)
            return
        environments = workspace.project.environments
        for platform in dict.fromkeys(cell.platform for cell in cells):
            show(platform)
            own = [cell for cell in cells if cell.platform == platform]
            grid = [(cell.name, environments[cell.name].axes, cell.python or "none locked") for cell in own]
            show_grid(grid, ("pinned stack", {cell.name: _stack(cell) for cell in own}))


def _stack(cell: queries.CellPins) -> str:
    parts = {"cuda": cell.cuda, "cudnn": cell.cudnn, "rocm": cell.rocm}
    return ", ".join(f"{name} {version}" for name, version in parts.items() if version)
