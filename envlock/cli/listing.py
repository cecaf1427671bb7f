"""`list` and `matrix`."""

import click

from envlock.cli import options
from envlock.cli.output import show, show_json, show_table
from envlock.project.matrix import part
from envlock.workspace import views
from envlock.workspace.workspace import Workspace


@click.command("list")
@options.environment
@options.platform
@options.as_json
def list_packages(environment: str | None, platform: str | None, as_json: bool) -> None:
    with Workspace(offline=True) as workspace:
        packages = views.packages(workspace, environment, platform)
    if as_json:
        show_json(packages)
    else:
        rows = [(p.name, p.version or "(from its build)", p.build, p.kind, p.source) for p in packages]
        show_table(("name", "version", "build", "kind", "from"), rows)


@click.command()
@options.as_json
def matrix(as_json: bool) -> None:
    with Workspace(offline=True) as workspace:
        cells = views.cells(workspace)
    if as_json:
        show_json(cells)
        return
    environments = workspace.project.environments
    for platform in dict.fromkeys(cell.platform for cell in cells):
        show(platform)
        own = [cell for cell in cells if cell.platform == platform]
        if grid := [(environments[cell.name].axes, cell) for cell in own if environments[cell.name].axes]:
            _show_grid(grid)
        if rest := [cell for cell in own if not environments[cell.name].axes]:
            show_table(("environment", "python", "stack"), [(c.name, c.python, _stack(c)) for c in rest])


def _stack(cell: views.CellPins) -> str:
    parts = {"cuda": cell.cuda, "cudnn": cell.cudnn, "rocm": cell.rocm}
    return ", ".join(f"{name} {version}" for name, version in parts.items() if version)


def _show_grid(cells: list[tuple[dict[str, str], views.CellPins]]) -> None:
    """Stacks down the side and Pythons along the top. An excluded cell is a dash."""
    grid: dict[str, dict[str, views.CellPins]] = {}
    for axes, cell in cells:
        row = "-".join(part(*item) for item in axes.items() if item[0] != "python") or "cpu"
        grid.setdefault(row, {})[part("python", axes["python"]) if "python" in axes else "python"] = cell
    columns = sorted({column for row in grid.values() for column in row}, key=lambda name: (name[:3], len(name), name))
    rows = [
        [
            name,
            *((row[c].python or "not locked") if c in row else "-" for c in columns),
            " / ".join(dict.fromkeys(map(_stack, row.values()))),
        ]
        for name, row in grid.items()
    ]
    show_table(("", *columns, "pinned stack"), rows)
