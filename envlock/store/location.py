"""Where the store is."""

from pathlib import Path

from envlock import inputs
from envlock.base.settings import user_folder

FORMAT_FOLDER = "v1"
# This file changes when a package is found edited, since every environment that shares its files is then in doubt.
LAST_EDIT = "last-edit"


def store_folder() -> Path:
    if named := inputs.variable("ENVLOCK_STORE"):
        return Path(inputs.real_path(inputs.expand_user(named)))
    return Path(inputs.real_path(user_folder("data")))
