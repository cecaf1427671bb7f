"""`list` and `matrix`."""

import click

from envlock.cli import options
from envlock.cli.output import show_json, show_table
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
    else:
        show_table(("name", "platform", "python"), [(cell.name, cell.platform, cell.python) for cell in cells])
