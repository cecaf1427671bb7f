"""An environment's tasks, in the plain form that entering keeps."""

import re
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.project.manifest.schema import Target, TaskDependency, TaskTable, TaskValue

PlainTask = dict[str, Any]


def tasks_of(layers: Iterable[list[Target]]) -> dict[str, PlainTask]:
    """`layers` are each feature's tables for a platform; earlier features win."""
    chosen = {name: task for targets in reversed(list(layers)) for t in targets for name, task in t.tasks.items()}
    return {name: _plain(name, task) for name, task in chosen.items()}


def _plain(name: str, task: TaskValue) -> PlainTask:
    table = TaskTable(task) if isinstance(task, str) else TaskTable(depends_on=task) if isinstance(task, list) else task
    needs = table.depends_on or table.older_depends_on
    needs = [
        TaskDependency(each) if isinstance(each, str) else each
        for each in ([needs] if isinstance(needs, str) else needs)
    ]
    # As in pixi, each word of a list is one argument, and its variables are still filled in.
    words = [table.cmd] if isinstance(table.cmd, str) else [_word(word) for word in table.cmd]
    arguments = [(a, None, []) if isinstance(a, str) else (a.arg, a.default, a.choices) for a in table.args]
    for argument, _, _ in arguments:
        if not argument.isidentifier():
            raise EnvlockError(f"tasks.{name}.args: {argument!r} cannot be an argument's name", "use letters and '_'")
    return {
        "command": " ".join(words).replace("\r\n", "\n").strip(),
        "arguments": arguments,
        "needs": [(each.task, each.args, each.environment) for each in needs],  # type: ignore[union-attr]
        "folder": table.cwd or ".",
        "variables": table.env,
        "inputs": table.inputs,
        "outputs": table.outputs,
        "clean": table.clean_env,
        "home": table.default_environment,
        "description": table.description or "",
    }


def _word(word: str) -> str:
    return '"{}"'.format(word.replace('"', '\\"')) if re.search(r"[\s\[\]]", word) or not word else word


def check_tasks(by_environment: dict[str, dict[str, PlainTask]]) -> None:
    known = {name for tasks in by_environment.values() for name in tasks}
    graph: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for environment, tasks in by_environment.items():
        for name, task in tasks.items():
            for other in filter(None, [task["home"], *(each[2] for each in task["needs"])]):
                if other not in by_environment:
                    raise EnvlockError(
                        f"tasks.{name}: there is no environment {other}", did_you_mean(other, by_environment)
                    )
            for needed, _, _ in task["needs"]:
                if needed not in known:
                    raise EnvlockError(
                        f"tasks.{name}.depends-on: there is no task {needed}", did_you_mean(needed, known)
                    )
            graph[environment, name] = [(where or environment, needed) for needed, _, where in task["needs"]]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise EnvlockError(
            f"tasks: these depend on each other: {', '.join(name for _, name in error.args[1][1:])}"
        ) from None


def homes(by_environment: dict[str, dict[str, PlainTask]]) -> dict[str, list[str]]:
    """For each task, the environments that it may run in when none is named."""
    found: dict[str, list[str]] = {}
    for environment, tasks in by_environment.items():
        for name, task in tasks.items():
            found.setdefault(name, []).append(task["home"] or environment)
    return {name: list(dict.fromkeys(environments)) for name, environments in found.items()}
