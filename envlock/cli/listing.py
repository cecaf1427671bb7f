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
        rows: dict[tuple[str, ...], list[str]] = {}
        for environment, own in by_environment.items():
            for name, task in own.items():
                arguments = " ".join(
                    each + f"={default}" * (default is not None) + f"({'|'.join(choices)})" * bool(choices)
                    for each, default, choices in task["arguments"]
                )
                does = task["description"] or task["command"] or ", ".join(needed for needed, _, _ in task["needs"])
                rows.setdefault((name, arguments, does), []).append(environment)
        shown = [(*row, where) for row, where in sorted(rows.items()) if not row[0].startswith("_")]
        if as_json:
            show_json([dict(zip(("name", "arguments", "does", "environments"), row, strict=True)) for row in shown])
        else:
            table = [(*row, "all" if len(where) == len(by_environment) else ", ".join(where)) for *row, where in shown]
            show_table(("task", "arguments", "does", "in"), table)
