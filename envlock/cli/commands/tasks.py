"""`tasks`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import show_json
from envlock.cli.tables import show_table
from envlock.workspace import queries


@click.command()
@options.as_json
def tasks(as_json: bool) -> None:
    with api.load(offline=True) as workspace:
        summaries = queries.tasks(workspace)
    if as_json:
        show_json(summaries)
        return
    rows = []
    for task in summaries:
        is_everywhere = len(task.environments) == len(workspace.project.environments)
        where = "all" if is_everywhere else ", ".join(task.environments)
        rows.append((task.name, task.arguments, task.does, where))
    show_table(("task", "arguments", "does", "in"), rows)
