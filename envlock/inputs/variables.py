"""Environment variables."""

import os
from _thread import allocate_lock, get_ident

from envlock.inputs.record import live

_Environ = type(os.environ)
_look_up = _Environ.__getitem__
_watching = allocate_lock()


@live
def variable(name: str) -> str | None:
    try:
        return str(_look_up(os.environ, name))
    except KeyError:
        return None


@live
def variables_like(start: str, end: str) -> dict[str, str]:
    """Those whose names start and end so."""
    return {name: os.environ[name] for name in sorted(os.environ) if name.startswith(start) and name.endswith(end)}


def passed_on() -> dict[str, str]:
    """All variables, unrecorded: for a program that runs afresh each time, or for secrets.

    A secret decides only whether pinned bytes can be had, and not even its hash should be written.
    """
    return dict(os.environ)


class watching_variables:
    """Record the variables that a library reads in the `with` block, whichever they are."""

    def __enter__(self) -> None:
        watcher = get_ident()

        def look_up(environ: object, name: str) -> str:
            if get_ident() == watcher:
                variable(name)
            return str(_look_up(os.environ, name))

        _watching.acquire()
        # Libraries hold on to os.environ itself, so its class is swapped and not the object.
        os.environ.__class__ = type(_Environ.__name__, (_Environ,), {"__getitem__": look_up})

    def __exit__(self, *failure: object) -> None:
        os.environ.__class__ = _Environ
        _watching.release()


def expand_user(path: str) -> str:
    if not path.startswith("~"):
        return path
    with watching_variables():
        return os.path.expanduser(path)


def expand_variables(text: str) -> str:
    if "$" not in text:
        return text
    with watching_variables():
        return os.path.expandvars(text)
