"""The variables of an activated environment, for one caller. Part of the fast path.

Scripts read the caller's variables and files, so they run each time, in one bash.
"""

import os

from envlock import inputs
from envlock.activate.stamp import ActivationPlan, Template
from envlock.inputs import machine

UNDO = "ENVLOCK_UNDO"
_DROPPED = ("PYTHONHOME", "PYTHONEXECUTABLE", "PYTHONPLATLIBDIR", "VIRTUAL_ENV")
_BASH_OWN = ("_", "PWD", "OLDPWD", "SHLVL", "BASH_ENV", "SHELLOPTS", "BASHOPTS")
_SOURCE_ALL = """__envlock=("$@"); set --
for __envlock_script in "${__envlock[@]}"; do . "$__envlock_script"; set +aeu; done >&2 </dev/null
unset __envlock_script; exec /usr/bin/env -0"""


def activated(activation: ActivationPlan, caller: dict[str, str], notes: list[str]) -> dict[str, str]:
    base = deactivated(caller)
    variables = {name: value for name, value in base.items() if name not in _DROPPED}
    for name, folders in activation.guarded.items():
        if variables.get(name):
            _drop_rivals(variables, name, folders, notes)
    variables |= activation.variables
    variables["PATH"] = ":".join([*activation.path, base.get("PATH") or os.defpath])
    variables = _sourced(activation.package_scripts, variables)
    own = {}
    for name, template in activation.project_variables.items():
        variables[name] = own[name] = expanded(template, variables)
    for script in activation.project_scripts:
        _check_script(script)
    after = _sourced(activation.project_scripts, variables)
    # The manifest's values outrank the scripts', unless a script only added to one.
    variables = after | {name: value for name, value in own.items() if not _extends(after.get(name), value)}
    changed = sorted(name for name in base.keys() | variables.keys() if base.get(name) != variables.get(name))
    fields = [text for name in changed for text in (name, _marked(base.get(name)), _marked(variables.get(name)))]
    return variables | {UNDO: os.fsencode("\0".join(fields)).hex()}


def expanded(template: Template, variables: dict[str, str]) -> str:
    return "".join(text + (variables.get(name) or default) for text, name, default in template)


def _extends(later: str | None, value: str) -> bool:
    return later is not None and f":{value}:" in f":{later}:"


def _marked(value: str | None) -> str:
    return "" if value is None else f"={value}"


def deactivated(caller: dict[str, str]) -> dict[str, str]:
    """The caller's variables without what an earlier activation did, but with later changes."""
    variables = dict(caller)
    try:
        fields = os.fsdecode(bytes.fromhex(variables.pop(UNDO, ""))).split("\0")
    except ValueError:
        return variables
    for name, before, after in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        if _marked(variables.get(name)) == after:
            variables.pop(name, None)
            if before:
                variables[name] = before[1:]
        elif name in variables and name.endswith("PATH"):
            added = set(after[1:].split(":")) - set(before[1:].split(":"))
            variables[name] = ":".join(part for part in variables[name].split(":") if part not in added)
    return variables


def _offered(folder: str, libraries: bool) -> set[str]:
    try:
        names = os.listdir(folder or ".")
    except OSError:
        return set()
    if libraries:
        return {name for name in names if ".so" in name or name.endswith(".dylib")}
    modules = (name.partition(".")[0] for name in names if "." not in name or name.endswith((".py", ".so")))
    # Packages often ship the last two by mistake, and the first is in most folders.
    return set(modules) - {"__pycache__", "test", "tests"}


def _drop_rivals(variables: dict[str, str], name: str, folders: list[str], notes: list[str]) -> None:
    """Take out of a search path each folder that would hide something locked."""
    libraries = name != "PYTHONPATH"
    locked = set().union(*(_offered(folder, libraries) for folder in folders))
    kept = []
    for folder in variables.pop(name).split(":"):
        offered = _offered(folder, libraries)
        # No package holds the driver, so its folder has to stay.
        if (hidden := offered & locked) and folder not in folders and "libcuda.so.1" not in offered:
            notes.append(f"{folder or '.'} is left out of {name}: it would hide the locked {min(hidden)}")
        else:
            kept.append(folder)
    if kept:
        variables[name] = ":".join(kept)


def failure(message: str, hint: str) -> Exception:
    from envlock.base.errors import EnvlockError

    return EnvlockError(message, hint)


def _check_script(path: str) -> None:
    if not inputs.is_file(path):
        raise failure(f"there is no activation script {path}", "add it, or take it out of activation.scripts")
    text = inputs.read(path)
    if b"\r\n" in text or text.startswith(b"\xef\xbb\xbf"):
        hint = "save it as plain UTF-8 with LF line ends"
        raise failure(f"{path} has CRLF line ends or a byte-order mark, which bash would misread", hint)


def bash() -> str:
    return "/bin/bash" if os.path.exists("/bin/bash") else machine.program("bash") or "/bin/bash"


def _sourced(scripts: list[str], variables: dict[str, str]) -> dict[str, str]:
    if not scripts:
        return variables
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
    if os.waitpid(process, 0)[1] or not output:
        raise failure(f"an activation script ended its shell: {', '.join(scripts)}", "use return, not exit")
    found = dict(item.partition("=")[::2] for item in os.fsdecode(output).split("\0"))
    result = {name: value for name, value in variables.items() if not _is_settable(name)}
    return result | {name: value for name, value in found.items() if _is_settable(name)}


def _is_settable(name: str) -> bool:
    return name.isidentifier() and name.isascii() and name not in _BASH_OWN
