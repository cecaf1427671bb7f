"""Turning away a stray `pip install`."""

from envlock.env.linker import Linker, Placed, Target

ADVICE = "This environment is made from envlock.lock. To add a package, run: envlock add --pypi NAME"

# pip reads EXTERNALLY-MANAGED only from version 23, and Python 3.6 stops at 21.
_OLD_PIP_HOOK = f"""import sys


class Guard(object):
    def find_spec(self, name, *rest):
        words = getattr(sys, "argv", [])
        elsewhere = any(word.startswith(("-t", "--target", "--prefix", "--root", "--help")) for word in words)
        if name.startswith("pip.") and ("install" in words or "uninstall" in words) and not elsewhere:
            sys.exit("error: {ADVICE}")

    find_module = find_spec


sys.meta_path.insert(0, Guard())
"""


def link_guard(old_pip: bool, target: Target) -> Placed:
    linker = Linker(target, "envlock")
    linker.write("conda-meta/history", [])
    linker.write("conda-meta/frozen", [b'{"message": "This environment is made from envlock.lock."}\n'])
    if python := target.python:
        linker.write(f"{python.stdlib}/EXTERNALLY-MANAGED", [f"[externally-managed]\nError={ADVICE}\n".encode()])
        if old_pip:
            linker.write(f"{python.site_packages}/_envlock_guard.py", [_OLD_PIP_HOOK.encode()])
            linker.write(f"{python.site_packages}/_envlock_guard.pth", [b"import _envlock_guard\n"])
    return linker.placed()
