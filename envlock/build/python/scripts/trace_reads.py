# Logs what a build's Pythons read. Each of them, from 3.7 on, loads this at its start.
# A line of the log is a letter and a path in hex: opened, listed or merely looked for.
# With no path, it says that git or another program was started.
import binascii
import os
import sys

LOG = os.environ.get("ENVLOCK_TRACE_LOG")
real_open = os.open
logged = set()


def log(letter, path):
    if (letter, path) in logged:
        return
    logged.add((letter, path))
    # Opened for each line, since a backend may close descriptors that it does not know.
    descriptor = real_open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    os.write(descriptor, letter.encode() + binascii.hexlify(os.fsencode(path)) + b"\n")
    os.close(descriptor)


def touched(letter, path, folder_descriptor=None):
    try:
        if isinstance(path, int):
            path = os.readlink(f"/proc/self/fd/{path}")
            if not os.path.isabs(path):  # A pipe.
                return
        path = os.fsdecode("." if path is None else path)
        if folder_descriptor is not None:
            path = os.path.join(os.readlink(f"/proc/self/fd/{folder_descriptor}"), path)
        if not os.path.isabs(path):
            path = os.path.join(os.getcwd(), path)
    except (OSError, TypeError, ValueError):
        return
    if path != LOG and not path.startswith(sys.base_prefix + "/"):
        log(letter, path)


def started(program):
    is_git = isinstance(program, (str, bytes, os.PathLike)) and os.path.basename(os.fsdecode(program)) == "git"
    log("g" if is_git else "x", "")


def audit(event, arguments):
    if event == "open":
        touched("o", arguments[0])
    elif event in ("os.listdir", "os.scandir"):
        touched("l", arguments[0])
    elif event in ("subprocess.Popen", "os.exec", "os.posix_spawn"):
        started(arguments[0])
    elif event in ("os.system", "os.spawn"):
        started(None)


class Watched:
    """A function that takes a path. Unlike a plain function, it stays unbound as a class's attribute."""

    def __init__(self, letter, function):
        self.letter, self.function = letter, function
        self.__name__ = function.__name__

    def __call__(self, *arguments, **keywords):
        path = arguments[0] if arguments else keywords.get("path", keywords.get("file"))
        touched(self.letter, path, keywords.get("dir_fd"))
        return self.function(*arguments, **keywords)


def watch(module, name, letter):
    function = getattr(module, name)
    watched = Watched(letter, function)
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if function in able:
            able.add(watched)
    setattr(module, name, watched)


def watch_without_audit_hooks():
    import builtins
    import importlib.machinery
    import io

    for module in (builtins, io, os):
        watch(module, "open", "o")
    watch(os, "listdir", "l")
    watch(os, "scandir", "l")
    loader = importlib.machinery.SourceFileLoader
    get_data = loader.get_data
    loader.get_data = lambda self, path: touched("o", path) or get_data(self, path)
    started(None)  # There is no telling.


if LOG and not hasattr(sys, "envlock_traced"):
    sys.envlock_traced = True
    # No audit event tells that a file was looked for.
    for looker in ("stat", "lstat", "access"):
        watch(os, looker, "s")
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(audit)
    else:
        watch_without_audit_hooks()
