"""Where the store is."""

from pathlib import Path

from envlock import inputs

FORMAT_FOLDER = "v1"
# This file changes when a package is found edited, since every environment that shares its files is then in doubt.
LAST_EDIT = "last-edit"


def store_folder() -> Path:
    if named := inputs.variable("ENVLOCK_STORE"):
        return Path(inputs.real_path(inputs.expand_user(named)))
    import platformdirs  # Not needed where variables name both the store and the settings.

    with inputs.watching_variables():
        usual = platformdirs.user_data_dir("envlock")
    return Path(inputs.real_path(usual))
