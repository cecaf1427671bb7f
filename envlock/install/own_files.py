"""The files that envlock adds to each environment."""

from pathlib import Path

from envlock.install.linker import Linker, Placed, Target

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


# A build's Pythons log what they read. This reaches those that ignore PYTHONPATH, as `python -I` does.
_TRACE_HOOK = (
    b"import os; 'ENVLOCK_TRACE_HOOK' in os.environ and "
    b"eval(compile(open(os.environ['ENVLOCK_TRACE_HOOK']).read(), 'trace', 'exec'), {})\n"
)
_OWN_PREFIX = Path(__file__).parent / "scripts/own_prefix.py"


def _pin_prefix(linker: Linker, site_packages: str) -> None:
    """It acts before the packages' .pth files, and again after them, for the folders that they add."""
    first = f"import sys; sys.prefix == {linker.target.prefix!a} or __import__('_envlock_prefix')\n"
    last = "import sys; '_envlock_prefix' in sys.modules and sys.modules['_envlock_prefix'].pin()\n"
    linker.write(f"{site_packages}/_envlock_prefix.py", [_OWN_PREFIX.read_bytes()])
    linker.write(f"{site_packages}/00_envlock_prefix.pth", [first.encode()])
    linker.write(f"{site_packages}/zz_envlock_prefix.pth", [last.encode()])


def link_own_files(old_pip: bool, target: Target) -> Placed:
    linker = Linker(target, "envlock")
    linker.write("conda-meta/history", [])
    linker.write("conda-meta/frozen", [b'{"message": "This environment is made from envlock.lock."}\n'])
    python = target.python
    if python:
        linker.write(f"{python.stdlib}/EXTERNALLY-MANAGED", [f"[externally-managed]\nError={ADVICE}\n".encode()])
        _pin_prefix(linker, python.site_packages)
        linker.write(f"{python.site_packages}/01_envlock_trace.pth", [_TRACE_HOOK])
        if old_pip:
            linker.write(f"{python.site_packages}/_envlock_guard.py", [_OLD_PIP_HOOK.encode()])
            linker.write(f"{python.site_packages}/_envlock_guard.pth", [b"import _envlock_guard\n"])
    return linker.placed()
