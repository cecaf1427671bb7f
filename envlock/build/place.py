"""Where a step runs, and what is put there for it besides its own environment."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from envlock.build.steps.step import BuildEnvironment
from envlock.context import Context
from envlock.sandbox.jail import Sandbox
from envlock.store.substitutes import StepResult

FIXED_TOP = "/envlock"
FIXED_PREFIX = f"{FIXED_TOP}/env"

# Has an environment in the store, with these outputs installed. The text is the path that it is made for, or "".
MakePrefix = Callable[[BuildEnvironment, Sequence[StepResult], str], Path]


class Shown(NamedTuple):
    """A file or folder, from outside the sandbox and from inside."""

    path: Path
    seen: str

    def inner(self, name: str) -> "Shown":
        return Shown(self.path / name, f"{self.seen}/{name}")


class Place:
    def __init__(
        self, context: Context, sandbox: Sandbox, top: Path, make_prefix: MakePrefix, real_paths: bool
    ) -> None:
        """With `real_paths`, environments are seen where they are, whatever the sandbox could do."""
        self.context, self.sandbox, self._make_prefix = context, sandbox, make_prefix
        self.fixes_prefixes = sandbox.fixes_paths and not real_paths
        self.top = Shown(top, FIXED_TOP if sandbox.fixes_paths else str(top))
        self.tools = self.top.inner("tools")  # Read-only to the step, and written afresh for each run or shell.
        self.temporary = Shown(top / "tmp", "/tmp" if sandbox.fixes_paths else str(top / "tmp"))
        self.work = self.top.inner("work")  # Where a script starts.
        # By where the step sees them.
        self.readable = {self.tools.seen: str(self.tools.path)}
        self.writable = {each.seen: str(each.path) for each in (self.work, self.top.inner("out"), self.temporary)}
        self.prologue: list[str] = []  # Shell lines that run after activation, and before the step's variables are set.

    def show(self, path: str | Path, writable: bool = False) -> None:
        """At its own path."""
        (self.writable if writable else self.readable)[str(path)] = str(path)

    def mount(self, path: str | Path, inner: str, writable: bool = False) -> str:
        """Under the step's top folder. Gives the path that it is seen at."""
        shown = self.top.inner(inner)
        if not self.sandbox.fixes_paths:
            shown.path.parent.mkdir(parents=True, exist_ok=True)
            shown.path.unlink(missing_ok=True)
            shown.path.symlink_to(path)
        (self.writable if writable else self.readable)[shown.seen] = str(path)
        return shown.seen

    def environment(self, environment: BuildEnvironment, inner: str, packages: Sequence[StepResult] = ()) -> Shown:
        fixed = f"{FIXED_TOP}/{inner}" if self.fixes_prefixes else ""
        prefix = self._make_prefix(environment, packages, fixed)
        self.readable[fixed or str(prefix)] = str(prefix)
        return Shown(prefix, fixed or str(prefix))

    def add_program(self, name: str, script: str) -> str:
        """A bash script that is first on PATH. Gives the path that it is seen at."""
        program = self.tools.inner(f"bin/{name}")
        program.path.parent.mkdir(parents=True, exist_ok=True)
        program.path.write_text(f"#!/usr/bin/env bash\n{script}\n", "utf-8")
        program.path.chmod(0o755)
        return program.seen

    def export(self, name: str, value: str) -> None:
        self.prologue.append(f"export {name}={shlex.quote(value)}")
