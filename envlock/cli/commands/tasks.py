"""`tasks`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import show_json, show_table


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
