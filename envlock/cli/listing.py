"""`list`, `matrix` and `tasks`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import show, show_grid, show_json, show_table
from envlock.workspace import views


@click.command("list")
@options.environment
@options.platform
@options.as_json
def list_packages(environment: str | None, platform: str | None, as_json: bool) -> None:
    with api.load(offline=True) as workspace:
        packages = views.packages(workspace, environment, platform)
    if as_json:
        show_json(packages)
    else:
        rows = [(p.name, p.version or "(from its build)", p.build, p.kind, p.source) for p in packages]
        show_table(("name", "version", "build", "kind", "from"), rows)


@click.command()
@options.as_json
def matrix(as_json: bool) -> None:
    with api.load(offline=True) as workspace:
        cells = views.cells(workspace)
    if as_json:
        show_json(cells)
        return
    environments = workspace.project.environments
    for platform in dict.fromkeys(cell.platform for cell in cells):
        show(platform)
        own = [cell for cell in cells if cell.platform == platform]
        grid = [(cell.name, environments[cell.name].axes, cell.python or "none locked") for cell in own]
        show_grid(grid, ("pinned stack", {cell.name: _stack(cell) for cell in own}))


def _stack(cell: views.CellPins) -> str:
    parts = {"cuda": cell.cuda, "cudnn": cell.cudnn, "rocm": cell.rocm}
    return ", ".join(f"{name} {version}" for name, version in parts.items() if version)


@click.command()
@options.as_json
def tasks(as_json: bool) -> None:
    with api.load(offline=True) as workspace:
        by_environment = workspace.project.tasks()
    rows = {name: task for each in by_environment.values() for name, task in each.items() if not name.startswith("_")}
    if as_json:
        show_json(
            [
                {"name": name, "command": task["command"], "description": task["description"]}
                for name, task in rows.items()
            ]
        )
    else:
        show_table(
            ("task", "does"), [(name, task["description"] or task["command"]) for name, task in sorted(rows.items())]
        )
