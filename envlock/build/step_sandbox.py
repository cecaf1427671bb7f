"""The folder and the sandbox that a step's scripts run in."""

import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.base.files import remove
from envlock.base.versions import version_key
from envlock.build.steps.sandboxed import Folders, SandboxedStep
from envlock.context import Context
from envlock.gpu.detect import visibility_variables
from envlock.install.package_activation import activation_script, package_activation
from envlock.sandbox import jail
from envlock.store.listing import FIXED_TIME

FIXED_TOP = "/envlock"
FIXED_PREFIX = f"{FIXED_TOP}/env"
_HOST_PATH = "/usr/local/bin:/usr/bin:/bin"
_PYTHON_FACTS = """if [ -x "$CONDA_PREFIX/bin/python" ]; then
export PYTHON="$CONDA_PREFIX/bin/python"
{ read -r PY_VER; read -r PY_INCLUDE; read -r EXT_SUFFIX; } <<END
$("$PYTHON" -c 'import sysconfig as s; suffix = s.get_config_var("EXT_SUFFIX") or ".so"
print("\\n".join([s.get_python_version(), s.get_path("include"), suffix]))')
END
export PY_VER PY_INCLUDE EXT_SUFFIX
fi
"""


class InPlace(NamedTuple):
    """For a step that works in a folder of its caller's. It sees these folders at their real paths."""

    folder: str
    readable: tuple[str, ...] = ()


def fixed_prefix(step: SandboxedStep, sandbox: jail.Sandbox) -> str:
    """Where the step sees its environment, or "" if that is where the environment is."""
    return FIXED_PREFIX if sandbox.fixes_paths and not step.needs_real_paths else ""


class StepSandbox:
    def __init__(
        self,
        step: SandboxedStep,
        sandbox: jail.Sandbox,
        top: Path,
        prefix: Path,
        needs: Mapping[str, Path],
        in_place: InPlace | None = None,
    ) -> None:
        self._step, self._sandbox, self._top, self._needs, self._in_place = step, sandbox, top, needs, in_place
        self.prefix = prefix
        self.level = sandbox.level
        self._seen_top = FIXED_TOP if sandbox.fixes_paths else str(top)
        self.folders = Folders(
            out=top / "out",
            temporary=top / "tmp",
            seen_temporary="/tmp" if sandbox.fixes_paths else str(top / "tmp"),
            seen_work=in_place.folder if in_place else f"{self._seen_top}/work",
            seen_prefix=fixed_prefix(step, sandbox) or str(prefix),
        )
        self._has_bash = (prefix / "bin/bash").exists()
        # With no shell among its channels' packages, a step has to use the host's.
        self.uses_host = step.depends_on_this_machine or not self._has_bash

    def lay_out(self, context: Context) -> None:
        for name in ("work", "out", "tmp", "needs", "toolchains"):
            (self._top / name).mkdir(parents=True)
        for name, source in self._step.sources.items():
            source.copy_to(context, self._top / "work" / name)

    def run_logged(self, script: str, log: Path) -> bool:
        """Says whether it passed."""
        command = self._command(script, 'exec "$BASH" -e "$TMPDIR/.script"')
        with log.open("ab") as sink:
            return jail.run(self._sandbox, self._jail(), command, sink) == 0

    def open_shell(self, script: str) -> int:
        """For a person, who may run the script there."""
        confined = self._jail()
        command = self._command(script, "export PS1='(build) \\w\\$ '\nexec \"$BASH\" --norc")
        folder = "/" if self._sandbox.fixes_paths else confined.folder
        return subprocess.call(self._sandbox.wrap(confined, command), cwd=folder, env=confined.variables)

    def _command(self, script: str, last: str) -> list[str]:
        path = self.folders.temporary / ".script"
        remove(path)  # An earlier script may have left a link there.
        with path.open("x", encoding="utf-8") as file:
            file.write(script)
        bash = f"{self.folders.seen_prefix}/bin/bash" if self._has_bash else "/bin/bash"
        return [bash, "-c", self._prologue() + last]

    def _prologue(self) -> str:
        lines = [activation_script(self.prefix, self.folders.seen_prefix), _PYTHON_FACTS]
        if self._can_map_paths():
            maps = shlex.quote(
                f" -ffile-prefix-map={self._seen_top}=. -ffile-prefix-map={self.folders.seen_prefix}=env"
            )
            lines.append(f'export CFLAGS="$CFLAGS"{maps} CXXFLAGS="$CXXFLAGS"{maps}\n')
        # After activation, since nvcc's script sets architectures of its own.
        lines += [f"export {name}={shlex.quote(value)}\n" for name, value in self._step.variables.items()]
        return "".join(lines)

    def _can_map_paths(self) -> bool:
        """Whether the compiler can keep the build's paths out of what it makes. A space would split the flags."""
        compilers = [file for file in self._step.environment.pins.conda if file.name.startswith("gcc_impl_")]
        return bool(compilers) and version_key(compilers[0].version) >= (8,) and " " not in self._seen_top

    def _jail(self) -> jail.Jail:
        return jail.Jail(
            folder=self.folders.seen_work,
            variables=self._variables(),
            readable=self._readable(),
            writable=self._writable(),
            tools=f"{self.folders.seen_prefix}/bin",
            host=self.uses_host,
            gpu=self._step.uses_gpu,
        )

    def _readable(self) -> dict[str, str]:
        toolchains = {name: toolchain.path for name, toolchain in self._step.toolchains.items()}
        mounts = {f"needs/{name}": str(path) for name, path in self._needs.items()}
        mounts |= {f"toolchains/{name}": path for name, path in toolchains.items()}
        if not self._sandbox.fixes_paths:
            self._link_in_place_of(mounts)
        readable = {f"{self._seen_top}/{inner}": path for inner, path in mounts.items()}
        readable[self.folders.seen_prefix] = str(self.prefix)
        # Vendors' programs often hold the path that they were installed at.
        readable |= {path: path for path in toolchains.values()}
        if self._in_place:
            readable |= {path: path for path in self._in_place.readable}
        return readable

    def _link_in_place_of(self, mounts: dict[str, str]) -> None:
        for inner, path in mounts.items():
            (self._top / inner).unlink(missing_ok=True)
            (self._top / inner).symlink_to(path)

    def _writable(self) -> dict[str, str]:
        writable = {
            f"{self._seen_top}/work": str(self._top / "work"),
            f"{self._seen_top}/out": str(self.folders.out),
            self.folders.seen_temporary: str(self.folders.temporary),
        }
        if self._in_place:
            writable[self._in_place.folder] = self._in_place.folder
        return writable

    def _variables(self) -> dict[str, str]:
        programs = f"{self.folders.seen_prefix}/bin"
        variables = package_activation(self.prefix)[0] | {
            "PATH": f"{programs}:{_HOST_PATH}" if self.uses_host else programs,
            "CONDA_PREFIX": self.folders.seen_prefix,
            "OUT": f"{self._seen_top}/out",
            "NEEDS": f"{self._seen_top}/needs",
            "TOOLCHAINS": f"{self._seen_top}/toolchains",
            "HOME": self.folders.seen_temporary,
            "TMPDIR": self.folders.seen_temporary,
            "SOURCE_DATE_EPOCH": str(FIXED_TIME),
            "TZ": "UTC",
            "LANG": "C.UTF-8",
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if self._step.uses_gpu:
            variables |= visibility_variables()
        return variables
