"""Turning a task into the commands to run. Part of the fast path: it imports more only for tasks that need it."""

import os

from envlock.activate.stamp import ActivationPlan
from envlock.activate.variables import expanded, failure

_KEPT_WHEN_CLEAN = ("HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ", "DISPLAY", "SHELL")


class Job:
    """One command. If `environment` is set, it is another environment's task."""

    def __init__(self, name: str, command: str, environment: str = "", arguments: list[str] | None = None) -> None:
        self.name, self.command, self.environment, self.arguments = name, command, environment, arguments or []
        self.inputs: list[str] = []
        self.outputs: list[str] = []


def quoted(word: str) -> str:
    return "'{}'".format(word.replace("'", "'\\''"))


def jobs_for(activation: ActivationPlan, name: str, arguments: list[str]) -> list[Job]:
    """What it depends on comes first, each once."""
    jobs: dict[tuple[str, ...], Job] = {}

    def add(name: str, given: list[str], named: dict[str, str], environment: str) -> None:
        if name not in activation.tasks and not environment:
            environment = activation.task_homes[name][0]
        if environment not in ("", activation.name):
            words = [*given, *(f"--{key}={value}" for key, value in named.items())]
            jobs.setdefault((environment, name, *words), Job(name, "", environment, words))
            return
        task = activation.tasks[name]
        values, extra = _bound(name, task["arguments"], given, named)
        key = ("", name, *values.values(), *extra)
        if key in jobs:
            return
        for needed, passed, where in task["needs"]:
            plain = [_rendered(each, values, activation) for each in passed if isinstance(each, str)]
            by_name = {
                k: _rendered(v, values, activation)
                for each in passed
                if isinstance(each, dict)
                for k, v in each.items()
            }
            add(needed, plain, by_name, where or "")
        command = _rendered(task["command"], values, activation)
        job = jobs[key] = Job(name, command and " ".join([command, *map(quoted, extra)]), arguments=list(key[2:]))
        job.inputs, job.outputs = (
            [_rendered(each, values, activation) for each in task[kind]] for kind in ("inputs", "outputs")
        )

    add(name, arguments, {}, "")
    return [job for job in jobs.values() if job.command or job.environment]


def _bound(
    task: str, declared: list[tuple[str, str | None, list[str]]], given: list[str], named: dict[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Each declared argument's value, and the words to append to the command."""
    if not declared:
        return {}, given[1:] if given[:1] == ["--"] else given
    end = given.index("--") if "--" in given else len(given)
    flags = {f"--{name}": name for name, _, _ in declared}
    named = named | {
        flags[w.partition("=")[0]]: w.partition("=")[2] for w in given[:end] if w.partition("=")[0] in flags
    }
    words = [word for word in given[:end] if word.partition("=")[0] not in flags]
    values = {}
    for name, default, choices in declared:
        value = named[name] if name in named else words.pop(0) if words else default
        if value is None or (choices and value not in choices):
            problem = "needs its argument" if value is None else f"cannot take {value!r} as"
            raise failure(f"the task {task} {problem} {name}", f"give one of {', '.join(choices)}" * bool(choices))
        values[name] = value
    if words:
        raise failure(f"the task {task} takes {len(declared)} arguments at most", "put more for its command after --")
    return values, given[end + 1 :]


def _rendered(text: str, values: dict[str, str], activation: ActivationPlan) -> str:
    if "{{" not in text and "{%" not in text:
        return text
    first, *rest = text.split("{{")
    parts = [part.partition("}}") for part in rest]
    if "{%" not in text and all(name.strip() in values and closed for name, closed, _ in parts):
        return first + "".join(values[name.strip()] + after for name, _, after in parts)
    import minijinja

    from envlock.base import host

    family = host.subdir().partition("-")[0]
    facts = {f"is_{name}": name in (family, "unix") for name in ("linux", "osx", "win", "unix")}
    pixi = {"platform": host.subdir(), "environment": {"name": activation.name}, "init_cwd": os.getcwd(), **facts}
    pixi["manifest_path"] = activation.variables.get("PIXI_PROJECT_MANIFEST", "")
    try:
        return minijinja.Environment(undefined_behavior="strict").render_str(text, **{"pixi": pixi, **values})
    except minijinja.TemplateError as error:
        raise failure(f"cannot fill in the task's template: {error.message}", "check its args") from None


def variables_for(
    activation: ActivationPlan, job: Job, caller: dict[str, str], activated: dict[str, str]
) -> dict[str, str]:
    task = activation.tasks[job.name]
    variables = dict(activated)
    if task["clean"]:
        own = {*_KEPT_WHEN_CLEAN, *activation.variables, *activation.project_variables}
        variables = {name: value for name, value in variables.items() if name in own or caller.get(name) != value}
        variables["PATH"] = ":".join([*activation.path, "/usr/bin", "/bin"])
    variables["INIT_CWD"] = os.getcwd()
    variables["PWD"] = os.path.normpath(os.path.join(activation.root, task["folder"]))
    for name, template in task["variables"].items():
        variables[name] = expanded(template, variables)
    return variables
