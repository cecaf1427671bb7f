"""pixi.lock is not imported. A pixi project's first lock keeps its pins, through `interop/pixi_lock.py`."""

from envlock.base.errors import EnvlockError
from envlock.interop.imported import Imported
from envlock.interop.importers import ForeignFile


def read(file: ForeignFile) -> Imported:
    raise EnvlockError("a pixi project needs no import", "run `envlock lock` in it, which keeps these pins")
