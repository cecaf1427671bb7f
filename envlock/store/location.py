"""Where the store is."""

import os
from pathlib import Path

FORMAT_FOLDER = "v1"


def store_folder() -> Path:
    if named := os.environ.get("ENVLOCK_STORE"):
        return Path(named).expanduser().resolve()
    import platformdirs

    return platformdirs.user_data_path("envlock").resolve()
