"""Turning a task into the commands to run. Part of the fast path: it imports more only for tasks that need it."""

import os

from envlock.activate import failure
from envlock.activate.stamp import ActivationPlan
from envlock.activate.variables import expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from envlock.project.tasks import Dependency, Parameter

_KEPT_WHEN_CLEAN = ("HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ", "DISPLAY", "SHELL")


class Job:
    """A task of this environment, with its arguments filled in."""

    __slots__ = ("arguments", "command", "inputs", "name", "outputs")

    def __init__(self, name: str, arguments: list[str], command: str, inputs: list[str], outputs: list[str]) -> None:
        self.name = name
        self.arguments = arguments
        self.command = command
        self.inputs = inputs
        self.outputs = outputs


class ForeignJob:
    """A task of another environment, which another `envlock run` sees to."""

    __slots__ = ("arguments", "environment", "name")

    def __init__(self, name: str, arguments: list[str], environment: str) -> None:
        self.name = name
        self.arguments = arguments
        self.environment = environment


def jobs_for(activation: ActivationPlan, name: str, arguments: list[str]) -> list[Job | ForeignJob]:
    """What it depends on comes first, each once."""
    schedule = _Schedule(activation)
    schedule.add(name, arguments, {}, "")
    # A task with no command only groups others.
    return [job for job in schedule.jobs.values() if isinstance(job, ForeignJob) or job.command]


class _Schedule:
    def __init__(self, activation: ActivationPlan) -> None:
        self._activation = activation
        self.jobs: dict[tuple[str, ...], Job | ForeignJob] = {}  # By environment, name and arguments.

    def add(self, name: str, words: list[str], named: dict[str, str], environment: str) -> None:
        """With no environment named, it runs here if it can."""
        if not environment and name not in self._activation.tasks:
            environment = self._activation.task_homes[name][0]
        if environment in ("", self._activation.name):
            self._add_own(name, words, named)
        else:
            arguments = words + [f"--{key}={value}" for key, value in named.items()]
            self.jobs.setdefault((environment, name, *arguments), ForeignJob(name, arguments, environment))

    def _add_own(self, name: str, words: list[str], named: dict[str, str]) -> None:
        task = self._activation.tasks[name]
        own_words, appended = _split_words(task["parameters"], words)
        values = _bound(name, task["parameters"], own_words, named)
        arguments = [*values.values(), *appended]
        key = (self._activation.name, name, *arguments)
        if key in self.jobs:
            return
        for dependency in task["depends_on"]:
            self._add_dependency(dependency, values)
        command = self._rendered(task["command"], values)
        if command:
            command = " ".join([command, *map(_quoted, appended)])
        inputs = [self._rendered(pattern, values) for pattern in task["inputs"]]
        outputs = [self._rendered(pattern, values) for pattern in task["outputs"]]
        self.jobs[key] = Job(name, arguments, command, inputs, outputs)

    def _add_dependency(self, dependency: "Dependency", values: dict[str, str]) -> None:
        words = [self._rendered(text, values) for text in dependency["positional"]]
        named = {key: self._rendered(text, values) for key, text in dependency["named"].items()}
        self.add(dependency["task"], words, named, dependency["environment"])

    def _rendered(self, text: str, values: dict[str, str]) -> str:
        filled = _filled_without_jinja(text, values)
        if filled is not None:
            return filled
        from envlock.activate.task_templates import render

        return render(text, values, self._activation)


def _quoted(word: str) -> str:
    escaped = word.replace("'", "'\\''")
    return f"'{escaped}'"


def _split_words(parameters: "list[Parameter]", words: list[str]) -> tuple[list[str], list[str]]:
    """The words for a task's parameters, and those to append to its command."""
    if not parameters and words[:1] != ["--"]:
        return [], words
    if "--" not in words:
        return words, []
    end = words.index("--")
    return words[:end], words[end + 1 :]


def _bound(task: str, parameters: "list[Parameter]", words: list[str], named: dict[str, str]) -> dict[str, str]:
    """Each parameter's value: by name, or else the next word, or else its default."""
    positional, flagged = _split_flags(parameters, words)
    named = named | flagged
    values = {}
    for parameter in parameters:
        value = named.get(parameter["name"])
        if value is None:
            value = positional.pop(0) if positional else parameter["default"]
        values[parameter["name"]] = _checked(task, parameter, value)
    if positional:
        raise failure(f"the task {task} takes {len(parameters)} arguments at most", "put more for its command after --")
    return values


def _split_flags(parameters: "list[Parameter]", words: list[str]) -> tuple[list[str], dict[str, str]]:
    """The plain words, and the values that are given as `--NAME=VALUE`."""
    flags = {"--" + parameter["name"] for parameter in parameters}
    positional = []
    flagged = {}
    for word in words:
        flag, _, value = word.partition("=")
        if flag in flags:
            flagged[flag.removeprefix("--")] = value
        else:
            positional.append(word)
    return positional, flagged


def _checked(task: str, parameter: "Parameter", value: str | None) -> str:
    choices = parameter["choices"]
    hint = f"give one of {', '.join(choices)}" if choices else ""
    if value is None:
        raise failure(f"the task {task} needs its argument {parameter['name']}", hint)
    if choices and value not in choices:
        raise failure(f"the task {task} cannot take {value!r} as {parameter['name']}", hint)
    return value


def _filled_without_jinja(text: str, values: dict[str, str]) -> str | None:
    """Most templates only name arguments, as in `{{ name }}`. None if this one does more."""
    if "{%" in text:
        return None
    filled, *rest = text.split("{{")
    for piece in rest:
        name, closing, after = piece.partition("}}")
        if not closing or name.strip() not in values:
            return None
        filled += values[name.strip()] + after
    return filled


def variables_for(
    activation: ActivationPlan, job: Job, caller: dict[str, str], activated: dict[str, str]
) -> dict[str, str]:
    task = activation.tasks[job.name]
    variables = _cleaned(activation, caller, activated) if task["clean"] else dict(activated)
    variables["INIT_CWD"] = os.getcwd()
    variables["PWD"] = os.path.normpath(os.path.join(activation.root, task["folder"]))
    for name, template in activation.task_variables[job.name].items():
        variables[name] = expanded(template, variables)
    return variables


def _cleaned(activation: ActivationPlan, caller: dict[str, str], activated: dict[str, str]) -> dict[str, str]:
    """What activation set, and little of the caller's."""
    kept = {*_KEPT_WHEN_CLEAN, *activation.variables, *activation.project_variables}
    variables = {name: value for name, value in activated.items() if name in kept or caller.get(name) != value}
    variables["PATH"] = ":".join([*activation.path, "/usr/bin", "/bin"])
    return variables
