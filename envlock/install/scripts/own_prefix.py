# A Python that was started through a project's link goes on from the folder that the link led to.
# So it keeps its packages when the link moves, and bytecode that is kept by path is never another version's.
# This runs in every Python from 2.7 on.
import os
import sys

SEEN = getattr(sys, "base_prefix", sys.prefix)
REAL = os.path.realpath(SEEN)
NAMES = ("prefix", "exec_prefix", "base_prefix", "base_exec_prefix", "executable", "_base_executable", "_stdlib_dir")


def real(path):
    if isinstance(path, str) and (path + "/").startswith(SEEN + "/"):
        return REAL + path[len(SEEN) :]
    return path


def pin():
    if SEEN == REAL:
        return
    for name in NAMES:
        if hasattr(sys, name):
            setattr(sys, name, real(getattr(sys, name)))
    sys.path[:] = map(real, sys.path)
    sys.path_importer_cache.clear()
    for module in list(sys.modules.values()):
        facts = getattr(module, "__dict__", {})
        for name in ("__path__", "PREFIXES"):
            if isinstance(facts.get(name), list):
                facts[name][:] = map(real, facts[name])
        if "__file__" in facts:
            facts["__file__"] = real(facts["__file__"])


def tell_gc():
    """A collector on another host cannot see this process."""
    try:
        open(os.path.join(REAL, ".envlock/used", os.uname()[1].replace("/", "_")), "w").close()
    except (IOError, OSError):
        return


pin()
tell_gc()
