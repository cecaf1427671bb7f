"""An environment's tasks, in one form however the manifest spells them.

They are typed dictionaries, since a stamp keeps them and the fast path reads them back without importing a class.
"""

import re
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import TypedDict

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.project.manifest.schema import Target, TaskArgument, TaskDependency, TaskTable, TaskValue


class Parameter(TypedDict):
    name: str
    default: str | None
    choices: list[str]  # Empty if any value will do.


class Dependency(TypedDict):
    """A task that runs first, and the arguments that it gets."""

    task: str
    positional: list[str]
    named: dict[str, str]
    environment: str  # "" if it names none.


class Task(TypedDict):
    command: str
    parameters: list[Parameter]
    depends_on: list[Dependency]
    folder: str
    variables: dict[str, str]
    inputs: list[str]
    outputs: list[str]
    clean: bool  # Whether it runs without the caller's variables.
    home: str | None  # The environment that it runs in when none is named.
    description: str


def tasks_of(layers: Iterable[list[Target]]) -> dict[str, Task]:
    """`layers` are each feature's tables for a platform; earlier features win."""
    chosen: dict[str, TaskValue] = {}
    for targets in reversed(list(layers)):
        for target in targets:
            chosen |= target.tasks
    return {name: _task(name, _as_table(value)) for name, value in chosen.items()}


def _as_table(value: TaskValue) -> TaskTable:
    if isinstance(value, str):
        return TaskTable(cmd=value)
    if isinstance(value, list):
        return TaskTable(depends_on=value)
    return value


def _task(name: str, table: TaskTable) -> Task:
    depends_on = table.depends_on or table.older_depends_on
    if isinstance(depends_on, str):
        depends_on = [depends_on]
    return {
        "command": _command(table.cmd),
        "parameters": [_parameter(name, entry) for entry in table.args],
        "depends_on": [_dependency(entry) for entry in depends_on],
        "folder": table.cwd or ".",
        "variables": table.env,
        "inputs": table.inputs,
        "outputs": table.outputs,
        "clean": table.clean_env,
        "home": table.default_environment,
        "description": table.description or "",
    }


def _command(command: str | list[str]) -> str:
    if isinstance(command, list):
        command = " ".join(_one_word(word) for word in command)
    return command.replace("\r\n", "\n").strip()


def _one_word(word: str) -> str:
    """As in pixi, each word of a list is one argument, and its variables are still filled in."""
    if word and not re.search(r"[\s\[\]]", word):
        return word
    escaped = word.replace('"', '\\"')
    return f'"{escaped}"'


def _parameter(task: str, entry: str | TaskArgument) -> Parameter:
    if isinstance(entry, str):
        entry = TaskArgument(entry)
    if not entry.arg.isidentifier():
        raise EnvlockError(f"tasks.{task}.args: {entry.arg!r} cannot be an argument's name", "use letters and '_'")
    return {"name": entry.arg, "default": entry.default, "choices": entry.choices}


def _dependency(entry: str | TaskDependency) -> Dependency:
    if isinstance(entry, str):
        entry = TaskDependency(entry)
    positional = []
    named: dict[str, str] = {}
    for argument in entry.args:
        if isinstance(argument, str):
            positional.append(argument)
        else:
            named |= argument
    return {"task": entry.task, "positional": positional, "named": named, "environment": entry.environment or ""}


def check_tasks(by_environment: dict[str, dict[str, Task]]) -> None:
    known = {name for tasks in by_environment.values() for name in tasks}
    for tasks in by_environment.values():
        for name, task in tasks.items():
            _check_references(name, task, by_environment, known)
    _check_no_cycle(by_environment)


def _check_references(name: str, task: Task, environments: Collection[str], tasks: Collection[str]) -> None:
    named_environments = [task["home"], *(dependency["environment"] for dependency in task["depends_on"])]
    for other in named_environments:
        if other and other not in environments:
            raise EnvlockError(f"tasks.{name}: there is no environment {other}", did_you_mean(other, environments))
    for dependency in task["depends_on"]:
        needed = dependency["task"]
        if needed not in tasks:
            raise EnvlockError(f"tasks.{name}.depends-on: there is no task {needed}", did_you_mean(needed, tasks))


def _check_no_cycle(by_environment: dict[str, dict[str, Task]]) -> None:
    graph = {}
    for environment, tasks in by_environment.items():
        for name, task in tasks.items():
            needed = [(each["environment"] or environment, each["task"]) for each in task["depends_on"]]
            graph[environment, name] = needed
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = [name for _, name in error.args[1][1:]]
        raise EnvlockError(f"tasks: these depend on each other: {', '.join(cycle)}") from None


def homes(by_environment: dict[str, dict[str, Task]]) -> dict[str, list[str]]:
    """For each task, the environments that it may run in when none is named."""
    found: dict[str, list[str]] = {}
    for environment, tasks in by_environment.items():
        for name, task in tasks.items():
            found.setdefault(name, []).append(task["home"] or environment)
    return {name: list(dict.fromkeys(environments)) for name, environments in found.items()}
