"""The folder and the sandbox that a step's script runs in."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from envlock.base.versions import version_key
from envlock.build.step import Step
from envlock.context import Context
from envlock.gpu.detect import visibility_variables
from envlock.install.package_activation import activation_script, package_activation
from envlock.sandbox.jail import Jail, Sandbox
from envlock.store.listing import FIXED_TIME

FIXED_TOP = "/envlock"
FIXED_PREFIX = f"{FIXED_TOP}/env"
_PYTHON_FACTS = """if [ -x "$CONDA_PREFIX/bin/python" ]; then
export PYTHON="$CONDA_PREFIX/bin/python"
{ read -r PY_VER; read -r PY_INCLUDE; read -r EXT_SUFFIX; } <<END
$("$PYTHON" -c 'import sysconfig as s; suffix = s.get_config_var("EXT_SUFFIX") or ".so"
print("\\n".join([s.get_python_version(), s.get_path("include"), suffix]))')
END
export PY_VER PY_INCLUDE EXT_SUFFIX
fi
"""


def seen_prefix(step: Step, sandbox: Sandbox) -> str:
    """An editable runs with its build's libraries and programs, so it must see their real paths."""
    is_editable = step.variables.get("ENVLOCK_KIND") == "editable"
    return FIXED_PREFIX if sandbox.fixes_paths and not is_editable else ""


class StepSandbox:
    def __init__(self, step: Step, sandbox: Sandbox, top: Path, prefix: Path, needs: Mapping[str, Path]) -> None:
        self._step, self._sandbox, self._top, self.prefix, self._needs = step, sandbox, top, prefix, needs
        self.out = top / "out"
        self.seen_top = FIXED_TOP if sandbox.fixes_paths else str(top)
        self.seen_prefix = seen_prefix(step, sandbox) or str(prefix)
        # With no shell among its channels' packages, a step has to use the host's.
        self.uses_host = step.host or step.gpu or not (prefix / "bin/bash").exists()

    def lay_out(self, context: Context) -> None:
        for name in ("work", "out", "tmp", "needs", "toolchains"):
            (self._top / name).mkdir(parents=True)
        for name, source in self._step.sources.items():
            source.copy_to(context, self._top / "work" / name)

    def _mounts(self) -> dict[str, str]:
        mounts = {f"needs/{name}": str(path) for name, path in self._needs.items()}
        return mounts | {f"toolchains/{name}": each.path for name, each in self._step.toolchains.items()}

    def jail(self) -> Jail:
        step, top, fixed = self._step, self.seen_top, self._sandbox.fixes_paths
        readable = {f"{top}/{inner}": path for inner, path in self._mounts().items()} | {
            self.seen_prefix: str(self.prefix)
        }
        # Vendors' programs often hold the path that they were installed at.
        readable |= {each.path: each.path for each in step.toolchains.values()} | {path: path for path in step.shown}
        for inner, path in self._mounts().items() if not fixed else ():
            (self._top / inner).unlink(missing_ok=True)
            (self._top / inner).symlink_to(path)
        temporary = "/tmp" if fixed else f"{top}/tmp"
        writable = {f"{top}/{name}": str(self._top / name) for name in ("work", "out")}
        writable |= {temporary: str(self._top / "tmp")} | ({step.in_place: step.in_place} if step.in_place else {})
        variables = package_activation(self.prefix)[0] | {
            "PATH": f"{self.seen_prefix}/bin" + ":/usr/local/bin:/usr/bin:/bin" * self.uses_host,
            "CONDA_PREFIX": self.seen_prefix,
            "OUT": f"{top}/out",
            "NEEDS": f"{top}/needs",
            "TOOLCHAINS": f"{top}/toolchains",
            "HOME": temporary,
            "TMPDIR": temporary,
            "SOURCE_DATE_EPOCH": str(FIXED_TIME),
            "TZ": "UTC",
            "LANG": "C.UTF-8",
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if step.gpu:
            variables |= visibility_variables()
        folder = step.in_place or f"{top}/work"
        return Jail(folder, variables, readable, writable, f"{self.seen_prefix}/bin", self.uses_host, step.gpu)

    def prologue(self) -> str:
        lines = [activation_script(self.prefix, self.seen_prefix), _PYTHON_FACTS]
        compiler = next((f for f in self._step.toolbox.pins.conda if f.name.startswith("gcc_impl_")), None)
        if compiler and version_key(compiler.version) >= (8,):
            maps = shlex.quote(f" -ffile-prefix-map={self.seen_top}=. -ffile-prefix-map={self.seen_prefix}=env")
            lines += [f'export CFLAGS="$CFLAGS"{maps} CXXFLAGS="$CXXFLAGS"{maps}\n'] * (" " not in self.seen_top)
        # After activation, since nvcc's script sets architectures of its own.
        lines += [f"export {name}={shlex.quote(value)}\n" for name, value in self._step.variables.items()]
        return "".join(lines)

    def command(self, script: str | None) -> list[str]:
        """With no script, a shell for a person."""
        bash = f"{self.seen_prefix}/bin/bash" if (self.prefix / "bin/bash").exists() else "/bin/bash"
        (self._top / "tmp/.script").write_text(script or self._step.script, "utf-8")
        last = '-e "$TMPDIR/.script"' if script is not None else "--norc"
        prompt = "export PS1='(build) \\w\\$ '\n" if script is None else ""
        return [bash, "-c", f'{self.prologue()}{prompt}exec "$BASH" {last}']
