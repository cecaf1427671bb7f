"""The folder and the sandbox that a step's scripts run in."""

import shlex
import subprocess
from pathlib import Path

from envlock.base.files import remove
from envlock.build.compilers.ccache import note_surroundings
from envlock.build.compilers.cross import cross_activation
from envlock.build.compilers.set_up import set_up_compilers
from envlock.build.place import Place
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.step import Needed
from envlock.gpu.detect import visibility_variables
from envlock.install.package_activation import activation_script, package_activation
from envlock.sandbox import jail
from envlock.store.contents import files_of
from envlock.store.listing import FIXED_TIME

_HOST_PATH = "/usr/local/bin:/usr/bin:/bin"
_PYTHON_FACTS = """if [ -x "$CONDA_PREFIX/bin/python" ]; then
export PYTHON="$CONDA_PREFIX/bin/python"
{ read -r PY_VER; read -r PY_INCLUDE; read -r EXT_SUFFIX; } <<END
$("$PYTHON" -c 'import sysconfig as s; suffix = s.get_config_var("EXT_SUFFIX") or ".so"
print("\\n".join([s.get_python_version(), s.get_path("include"), suffix]))')
END
export PY_VER PY_INCLUDE EXT_SUFFIX
fi"""


class StepSandbox:
    def __init__(self, step: SandboxedStep, place: Place, needed: Needed, uses_compiler_cache: bool) -> None:
        """Its sources are laid out unless an earlier run has left them there."""
        self._step, self.place = step, place
        self.level = place.sandbox.level
        packages = step.packages_among(needed)
        self.prefix = place.environment(step.environment, "env", () if step.environment.target else packages)
        self._has_bash = (self.prefix.path / "bin/bash").exists()
        # With no shell among its channels' packages, a step has to use the host's.
        self.uses_host = step.depends_on_this_machine or not self._has_bash
        is_new = not place.top.path.exists()
        remove(place.tools.path)
        for name in ("work", "out", "tmp", "needs", "toolchains", "tools/bin"):
            (place.top.path / name).mkdir(parents=True, exist_ok=True)
        if is_new:
            step.lay_out(place)
        for name, result in needed.items():
            place.mount(files_of(place.context.store, result.content), f"needs/{name}")
        if step.environment.target:
            self._activation = cross_activation(place, self.prefix, step.environment.pins.request.subdir)
        else:
            self._activation = activation_script(self.prefix.path, self.prefix.seen)
        self._needed = needed
        self._cache_is_waiting = set_up_compilers(step, place, self.prefix, needed, uses_compiler_cache)
        step.provide(place, self.prefix)

    def run_logged(self, script: str, log: Path) -> bool:
        """Says whether it passed."""
        if self._cache_is_waiting:  # Only now has every kind of step filled its folder.
            note_surroundings(self._step, self.place, self._needed)
            self._cache_is_waiting = False
        command = self._command(script, 'exec "$BASH" -e "$TMPDIR/.script"')
        with log.open("ab") as sink:
            return jail.run(self.place.sandbox, self._jail(), command, sink) == 0

    def open_shell(self, script: str) -> int:
        """For a person, who may run the script there. What they compile is kept from the compiler cache."""
        sandbox, confined = self.place.sandbox, self._jail()
        command = self._command(script, "export CCACHE_DISABLE=1 PS1='(build) \\w\\$ '\nexec \"$BASH\" --norc")
        folder = "/" if sandbox.fixes_paths else confined.folder
        return subprocess.call(sandbox.wrap(confined, command), cwd=folder, env=confined.variables)

    def _command(self, script: str, last: str) -> list[str]:
        path = self.place.temporary.path / ".script"
        remove(path)  # An earlier script may have left a link there.
        with path.open("x", encoding="utf-8") as file:
            file.write(script)
        bash = f"{self.prefix.seen}/bin/bash" if self._has_bash else "/bin/bash"
        lines = [
            self._activation,
            _PYTHON_FACTS,
            f'export PATH={shlex.quote(self.place.tools.seen)}/bin:"$PATH"',
            *self.place.prologue,
            *self._step.exports(),  # After activation, since nvcc's script sets architectures of its own.
            last,
        ]
        return [bash, "-c", "\n".join(lines)]

    def _jail(self) -> jail.Jail:
        return jail.Jail(
            folder=self.place.work.seen,
            variables=self._variables(),
            readable=self.place.readable,
            writable=self.place.writable,
            tools=f"{self.prefix.seen}/bin",
            host=self.uses_host,
            gpu=self._step.uses_gpu,
        )

    def _variables(self) -> dict[str, str]:
        top, temporary = self.place.top.seen, self.place.temporary.seen
        programs = f"{self.prefix.seen}/bin"
        variables = package_activation(self.prefix.path)[0] | {
            "PATH": f"{programs}:{_HOST_PATH}" if self.uses_host else programs,
            "CONDA_PREFIX": self.prefix.seen,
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
        if self._step.uses_gpu:
            variables |= visibility_variables()
        return variables
