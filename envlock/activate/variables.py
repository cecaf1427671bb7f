"""The variables of an activated environment, for one caller. Part of the fast path.

Scripts read the caller's variables and files, so they run each time, in one bash.
"""

import os

from envlock import inputs
from envlock.activate import failure
from envlock.activate.stamp import ActivationPlan
from envlock.inputs import machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from envlock.activate.stamp import Template

UNDO = "ENVLOCK_UNDO"  # What an activation changed, so that the next one can take it back.
_DROPPED = ("PYTHONHOME", "PYTHONEXECUTABLE", "PYTHONPLATLIBDIR", "VIRTUAL_ENV")
_BASH_OWN = ("_", "PWD", "OLDPWD", "SHLVL", "BASH_ENV", "SHELLOPTS", "BASHOPTS")
_SOURCE_ALL = """__envlock=("$@"); set --
for __envlock_script in "${__envlock[@]}"; do . "$__envlock_script"; set +aeu; done >&2 </dev/null
unset __envlock_script; exec /usr/bin/env -0"""


def activated(activation: ActivationPlan, caller: dict[str, str], notes: list[str]) -> dict[str, str]:
    """What the caller should be told is added to `notes`."""
    base = deactivated(caller)
    variables = {name: value for name, value in base.items() if name not in _DROPPED}
    for name, folders in activation.guarded.items():
        if variables.get(name):
            _drop_hiding_folders(variables, name, folders, notes)
    variables |= activation.variables
    variables["PATH"] = ":".join([*activation.path, base.get("PATH") or os.defpath])
    variables = _sourced(activation.package_scripts, variables)
    variables = _with_projects_activation(activation, variables)
    return variables | {UNDO: _undo_text(base, variables)}


def _with_projects_activation(activation: ActivationPlan, variables: dict[str, str]) -> dict[str, str]:
    for name, template in activation.project_variables.items():
        variables[name] = expanded(template, variables)
    declared = {name: variables[name] for name in activation.project_variables}
    for script in activation.project_scripts:
        _check_script(script)
    variables = _sourced(activation.project_scripts, variables)
    # The manifest's values outrank the scripts', unless a script only added to one.
    for name, value in declared.items():
        if not _extends(variables.get(name), value):
            variables[name] = value
    return variables


def expanded(template: "Template", variables: dict[str, str]) -> str:
    text = ""
    for piece in template:
        text += piece["text"]
        text += variables.get(piece["variable"]) or piece["default"]
    return text


def _extends(later: str | None, value: str) -> bool:
    return later is not None and f":{value}:" in f":{later}:"


def _undo_text(before: dict[str, str], after: dict[str, str]) -> str:
    """Three fields for each variable that changed: its name, its old value and its new one."""
    fields = []
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            fields += [name, _marked(before.get(name)), _marked(after.get(name))]
    return os.fsencode("\0".join(fields)).hex()


def _marked(value: str | None) -> str:
    """The mark tells an empty variable from one that is not set."""
    return "" if value is None else f"={value}"


def deactivated(caller: dict[str, str]) -> dict[str, str]:
    """The caller's variables without what an earlier activation did, but with later changes."""
    variables = dict(caller)
    undo_text = variables.pop(UNDO, "")
    try:
        fields = os.fsdecode(bytes.fromhex(undo_text)).split("\0")
    except ValueError:
        return variables
    for name, before, after in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        if _marked(variables.get(name)) == after:
            variables.pop(name, None)
            if before:
                variables[name] = before[1:]
        elif name in variables and name.endswith("PATH"):
            variables[name] = _without_added_folders(variables[name], before[1:], after[1:])
    return variables


def _without_added_folders(search_path: str, before: str, after: str) -> str:
    added = set(after.split(":")) - set(before.split(":"))
    return ":".join(folder for folder in search_path.split(":") if folder not in added)


def _drop_hiding_folders(variables: dict[str, str], name: str, own_folders: list[str], notes: list[str]) -> None:
    """Take out of a search path each folder that would hide something locked."""
    offered_by = _modules_in if name == "PYTHONPATH" else _libraries_in
    locked: set[str] = set()
    for folder in own_folders:
        locked |= offered_by(folder)
    kept = []
    for folder in variables.pop(name).split(":"):
        offered = offered_by(folder)
        hidden = offered & locked
        has_driver = "libcuda.so.1" in offered  # No package holds the driver, so its folder has to stay.
        if not hidden or folder in own_folders or has_driver:
            kept.append(folder)
        else:
            notes.append(f"{folder or '.'} is left out of {name}: it would hide the locked {min(hidden)}")
    if kept:
        variables[name] = ":".join(kept)


def _libraries_in(folder: str) -> set[str]:
    return {name for name in _names_in(folder) if ".so" in name or name.endswith(".dylib")}


def _modules_in(folder: str) -> set[str]:
    importable = [name for name in _names_in(folder) if "." not in name or name.endswith((".py", ".so"))]
    # Packages often ship the last two by mistake, and the first is in most folders.
    return {name.partition(".")[0] for name in importable} - {"__pycache__", "test", "tests"}


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except OSError:
        return []


def _check_script(path: str) -> None:
    if not inputs.is_file(path):
        raise failure(f"there is no activation script {path}", "add it, or take it out of activation.scripts")
    text = inputs.read(path)
    if b"\r\n" in text or text.startswith(b"\xef\xbb\xbf"):
        hint = "save it as plain UTF-8 with LF line ends"
        raise failure(f"{path} has CRLF line ends or a byte-order mark, which bash would misread", hint)


def bash() -> str:
    if os.path.exists("/bin/bash"):
        return "/bin/bash"
    return machine.program("bash") or "/bin/bash"


def _sourced(scripts: list[str], variables: dict[str, str]) -> dict[str, str]:
    """The variables as these scripts leave them."""
    if not scripts:
        return variables
    result = {name: value for name, value in variables.items() if not _is_settable(name)}
    for entry in _source_in_bash(scripts, variables):
        name, _, value = entry.partition("=")
        if _is_settable(name):
            result[name] = value
    return result


def _source_in_bash(scripts: list[str], variables: dict[str, str]) -> list[str]:
    """Each `NAME=VALUE` that the shell then has."""
    reader, writer = os.pipe()
    process = os.posix_spawn(
        bash(),
        ["bash", "--norc", "-c", _SOURCE_ALL, "envlock", *scripts],
        {name: value for name, value in variables.items() if name not in _BASH_OWN},
        file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)],
        setsigdef=[13],  # SIGPIPE, which Python ignores.
    )
    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        output = pipe.read()
    _, status = os.waitpid(process, 0)
    if status or not output:
        raise failure(f"an activation script ended its shell: {', '.join(scripts)}", "use return, not exit")
    return os.fsdecode(output).split("\0")


def _is_settable(name: str) -> bool:
    return name.isidentifier() and name.isascii() and name not in _BASH_OWN
