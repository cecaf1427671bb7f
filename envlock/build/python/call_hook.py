"""Calling a build backend in a step's sandbox, through pyproject-hooks."""

import shlex
import shutil
import stat
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

from envlock.base.files import is_within, remove
from envlock.build.elf import relativise_run_paths
from envlock.build.python.hook_request import REQUIRES_FILE, Hook, HookRequest
from envlock.build.steps.sandboxed import Shell, WorkFailed
from envlock.store.tree_writer import TreeWriter
from envlock.store.unpack import reading, unpack_tar

_DRIVER = Path(__file__).parent / "scripts/run_hook.py"
_MESSAGES = ".hook"  # In $TMPDIR: the library's script, and the files that it talks through.
_MADE = f"{_MESSAGES}/made"  # Backends remove this folder, and rename into it, so it cannot be $OUT's mount.


class HookRunner:
    def __init__(self, shell: Shell, call: HookRequest, work: str, script_start: str) -> None:
        """`work` names the step in a failure."""
        self._place, self._prefix, self._run_script = shell
        self._call, self._work, self._script_start = call, work, script_start

    def run(self, installs_to: str) -> None:
        """Leave the hook's answer in $OUT."""
        answer = self._ask()
        out = self._place.top.path / "out"
        # The backend could leave links there, and nothing is written through them from out here.
        remove(out)
        out.mkdir()
        if self._call.hook is Hook.REQUIRES:
            (out / REQUIRES_FILE).write_bytes(msgspec.json.encode(self._requirements(answer)))
        elif self._call.hook is Hook.METADATA:
            folder = self._made(answer)
            folder.rename(out / folder.name)
        elif self._call.options.sdist:
            self._unpack_sdist(self._made(answer), out)
        else:
            self._unpack(self._made(answer), out)
        if installs_to:
            relativise_run_paths(out, self._prefix.seen, installs_to)

    def _ask(self) -> object:
        call = self._call
        try:
            folder = f"{self._place.work.seen}/{call.folder}"
            caller = BuildBackendHookCaller(folder, call.backend, call.backend_path, self._run_in_sandbox, "python")
        except ValueError as error:
            raise WorkFailed(self._work, f"backend-path in [build-system]: {error}") from None
        try:
            return self._call_hook(caller)
        except BackendUnavailable as error:
            raise WorkFailed(self._work, error.traceback or str(error)) from None
        except HookMissing:
            raise WorkFailed(self._work, f"the build backend {call.backend} cannot make an editable install") from None
        except (ValueError, KeyError):
            raise WorkFailed(self._work, f"the build backend {call.backend} gave no answer") from None

    def _call_hook(self, caller: BuildBackendHookCaller) -> object:
        call, out = self._call, self._seen(_MADE)
        settings = dict(call.options.config_settings) or None
        if call.options.sdist and call.hook is Hook.REQUIRES:
            return caller.get_requires_for_build_sdist(settings)
        if call.options.sdist and call.hook is Hook.BUILD:
            return caller.build_sdist(out, settings)
        match call.hook, call.editable:
            case Hook.REQUIRES, False:
                return caller.get_requires_for_build_wheel(settings)
            case Hook.REQUIRES, True:
                return caller.get_requires_for_build_editable(settings)
            case Hook.METADATA, False:
                return caller.prepare_metadata_for_build_wheel(out, settings)
            case Hook.METADATA, True:
                return caller.prepare_metadata_for_build_editable(out, settings)
            case Hook.BUILD, False:
                return caller.build_wheel(out, settings)
            case _:
                return caller.build_editable(out, settings)

    def _run_in_sandbox(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        """The sandbox sees neither the library's script nor its folder of messages, so they are carried in and out."""
        python, script, hook, messages = cmd
        carried, seen = self._place.temporary.path / _MESSAGES, self._seen(_MESSAGES)
        remove(carried)
        shutil.copytree(messages, carried)
        shutil.copyfile(script, carried / "call.py")
        (self._place.temporary.path / _MADE).mkdir()
        shutil.copyfile(_DRIVER, carried / _DRIVER.name)
        lines = [f"cd {shlex.quote(cwd or '.')}"]
        if self._call.options.assignments:
            lines.append(f"export {self._call.options.assignments}")
        for name, value in (extra_environ or {}).items():
            lines.append(f"export {name}={shlex.quote(value)}")
        lines.append(shlex.join(["exec", python, f"{seen}/{_DRIVER.name}", hook, seen]))
        if not self._run_script(self._script_start + "\n".join(lines) + "\n"):
            raise WorkFailed(self._work)
        answer = carried / "output.json"
        if not (answer.is_file() and is_within(answer, self._place.temporary.path)):
            raise WorkFailed(self._work, f"the build backend {self._call.backend} gave no answer")
        shutil.copyfile(answer, Path(messages, answer.name))

    def _requirements(self, answer: object) -> list[str]:
        try:
            return msgspec.convert(answer, list[str])
        except msgspec.ValidationError:
            reason = f"the build backend answered {answer!r}, where a list of requirements is due"
            raise WorkFailed(self._work, reason) from None

    def _seen(self, name: str) -> str:
        return f"{self._place.temporary.seen}/{name}"

    def _made(self, answer: object) -> Path:
        """Some backends answer with a whole path, where a name is due."""
        temporary = self._place.temporary.path
        path = temporary / _MADE / str(answer).removeprefix(f"{self._seen(_MADE)}/")
        if path.is_symlink() or not path.exists() or not is_within(path.parent, temporary) or path.name == "..":
            raise WorkFailed(self._work, f"the build backend answered {answer!r}, and made no such file")
        return path

    def _unpack_sdist(self, sdist: Path, out: Path) -> None:
        """Packing makes it again, with no times or owners in it."""
        with reading(sdist.name, "the build backend made it"), sdist.open("rb") as stream:
            out.rmdir()
            writer = TreeWriter(out, sdist.stat().st_size)
            unpack_tar(stream, writer)
            writer.finish()

    def _unpack(self, wheel: Path, out: Path) -> None:
        if not (wheel.is_file() and zipfile.is_zipfile(wheel)):
            raise WorkFailed(self._work, f"{wheel.name}, which the build backend made, is not a wheel")
        try:
            with zipfile.ZipFile(wheel) as archive:
                for member in archive.infolist():
                    # Run paths may change after this, so RECORD is written when the files are used.
                    if not _is_record(member.filename):
                        _extract(archive, member, out)
        except (zipfile.BadZipFile, zlib.error, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise WorkFailed(self._work, f"{wheel.name}, which the build backend made, is damaged: {error}") from None


def _is_record(name: str) -> bool:
    return name.endswith(".dist-info/RECORD") and name.count("/") == 1


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, out: Path) -> None:
    path = Path(archive.extract(member, out))
    mode = member.external_attr >> 16
    if mode & stat.S_IXUSR:
        path.chmod(0o755)
