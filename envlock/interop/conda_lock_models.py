"""conda-lock's own models, which check each conda-lock.yml that envlock reads or writes."""

import importlib
import importlib.util
import sys
from functools import cache
from typing import Any

from envlock.base.errors import EnvlockError


@cache
def _models() -> Any:
    if "conda_lock" in sys.modules:
        return importlib.import_module("conda_lock.lockfile.v1.models")
    try:
        # These two packages import all of conda-lock, which takes longer than everything else here.
        for name in ("conda_lock", "conda_lock.lockfile"):
            spec = importlib.util.find_spec(name)
            if not spec:
                hint = "install envlock with its conda-lock extra: pip install '.[conda-lock]'"
                raise EnvlockError("this format needs conda-lock", hint)
            sys.modules[name] = importlib.util.module_from_spec(spec)
        return importlib.import_module("conda_lock.lockfile.v1.models")
    finally:
        for name in list(sys.modules):
            if name.partition(".")[0] == "conda_lock":
                del sys.modules[name]


def validated(data: dict[str, Any]) -> Any:
    """The data as conda-lock's `Lockfile`."""
    try:
        return _models().Lockfile.model_validate(data)
    except KeyError as error:  # conda-lock's checks of one field assume that the others are sound.
        raise EnvlockError(f"a package has no valid {error.args[0]}") from None
    except ValueError as error:
        first = error.errors()[0]  # type: ignore[attr-defined]
        key = ".".join(map(str, first["loc"]))
        raise EnvlockError(f"{key}: {first['msg']}") from None
