"""How to enter an environment, and the stamp that keeps this for the next time.

The fast path imports this, so it uses only what the interpreter has built in.
"""

import os

from envlock import inputs
from envlock.inputs import machine, saved

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from envlock.project.tasks import Task

    class TemplatePiece(TypedDict):
        """Text, and then the value of a variable if it names one."""

        text: str
        variable: str
        default: str

    Template = list[TemplatePiece]

STATE_FOLDER = ".envlock"
MARKER = ".gitignore"


class ActivationPlan:
    """All that entering needs. It holds no value from any caller's variables.

    A stamp keeps it with `marshal`, so each field is made of built-in types.
    """

    name: str
    root: str
    prefix: str
    variables: dict[str, str]
    path: list[str]
    package_scripts: list[str]
    project_scripts: list[str]
    project_variables: "dict[str, Template]"
    guarded: dict[str, list[str]]  # Search paths, and the folders whose content they must not hide.
    notes: list[str]
    is_pixis: bool  # Whether the manifest was written for pixi.
    tasks: "dict[str, Task]"
    task_variables: "dict[str, dict[str, Template]]"  # By task.
    task_homes: dict[str, list[str]]  # Where each of the project's tasks may run.
    cells: list[str]  # The names of the matrix's environments.
    code: str  # A digest of the envlock that worked this out.


def seal(root: str) -> bytes:
    """What no repository or archive can set or foresee. Files that envlock reads back are written under it."""
    try:
        found = os.lstat(f"{root}/{STATE_FOLDER}/{MARKER}")
    except OSError:
        return os.urandom(16)
    return b"%d %d " % (found.st_ino, found.st_ctime_ns)


def _stamp_path(manifest: str, asked: str) -> str:
    return f"{os.path.dirname(manifest)}/{STATE_FOLDER}/stamps/for-{asked}"


def write_stamp(manifest: str, asked: str, activation: ActivationPlan, record: inputs.Record, checked: bool) -> None:
    """`record` is all that was read to work out the plan; `checked` says that the lock was found current."""
    value = {"manifest": manifest, "checked": checked, "plan": vars(activation)}
    saved.Saved(_stamp_path(manifest, asked), value, record, seal(os.path.dirname(manifest))).write()


def stamped(manifest: str, asked: str, frozen: bool) -> ActivationPlan | None:
    """The plan from last time, if nothing that it came from has changed."""
    if "/" in asked:
        return None
    stamp = saved.load(_stamp_path(manifest, asked), seal(os.path.dirname(manifest)))
    # The record names envlock's code, so once it holds, the value has this envlock's shape.
    if stamp is None or not stamp.holds():
        return None
    if stamp.value["manifest"] != manifest:
        return None
    if not stamp.value["checked"] and not frozen:
        return None
    activation = ActivationPlan()
    vars(activation).update(stamp.value["plan"])
    return activation


def touch_lease(activation: ActivationPlan, unseen: bool = False) -> None:
    """Tell gc on other hosts that this is in use. `unseen`: no process here will show it either."""
    path = f"{activation.prefix}/{STATE_FOLDER}/used/{machine.host_name()}"
    if unseen:
        path += "+hook"
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644))
    except OSError:
        return
