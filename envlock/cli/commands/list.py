"""`list`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import show_json
from envlock.cli.tables import show_table
from envlock.workspace import queries


@click.command("list")
@options.environment
@options.platform
@options.as_json
def list_packages(environment: str | None, platform: str | None, as_json: bool) -> None:
    with api.load(offline=True) as workspace:
        packages = queries.packages(workspace, environment, platform)
    if as_json:
        show_json(packages)
        return
    rows = [(each.name, each.version or "(from its build)", each.build, each.kind, each.source) for each in packages]
    show_table(("name", "version", "build", "kind", "from"), rows)
