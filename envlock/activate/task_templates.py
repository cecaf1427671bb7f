"""Task commands that use more of Jinja than an argument's name. Only they pay for importing it."""

import os

import minijinja

from envlock.activate.stamp import ActivationPlan
from envlock.base import host
from envlock.base.errors import EnvlockError


def render(text: str, arguments: dict[str, str], activation: ActivationPlan) -> str:
    names = {"pixi": _pixi_object(activation), **arguments}
    try:
        return minijinja.Environment(undefined_behavior="strict").render_str(text, **names)
    except minijinja.TemplateError as error:
        raise EnvlockError(f"cannot fill in the task's template: {error.message}", "check its args") from None


def _pixi_object(activation: ActivationPlan) -> dict[str, object]:
    """What pixi offers to templates under its own name."""
    family = host.subdir().partition("-")[0]
    return {
        "platform": host.subdir(),
        "environment": {"name": activation.name},
        "init_cwd": os.getcwd(),
        "is_linux": family == "linux",
        "is_osx": family == "osx",
        "is_win": family == "win",
        "is_unix": True,
        "manifest_path": activation.variables.get("PIXI_PROJECT_MANIFEST", ""),
    }
