"""`init`."""

from collections.abc import Sequence
from pathlib import Path

import tomlkit

from envlock.base import host, report
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text, write_atomic
from envlock.base.schema import convert, parse_toml
from envlock.base.trust import Ask
from envlock.inputs.discovery import manifest_in
from envlock.net.credentials import use_of_variables
from envlock.project.load import parse_project
from envlock.project.manifest.edit import Draft, new_manifest
from envlock.project.manifest.pyproject import Pyproject
from envlock.project.manifest.secrets import SecretRemover
from envlock.workspace.workspace import Workspace


def init(
    folder: Path, channels: Sequence[str] = (), platforms: Sequence[str] = (), pythons: Sequence[str] = ()
) -> Path:
    folder = folder.resolve()
    if found := manifest_in(str(folder)):
        raise EnvlockError(f"{found} is already there", "change it with `envlock add`")
    secrets = SecretRemover()
    channels = secrets.cleaned(list(channels), is_channel=True)
    tables = new_manifest(folder, channels or ["conda-forge"], platforms or [host.subdir()], pythons)
    path, text = folder / "envlock.toml", tomlkit.dumps(tables)
    if (folder / "pyproject.toml").exists():
        path = folder / "pyproject.toml"
        text = _extended_pyproject(path, tables, has_matrix=bool(pythons))
    project = parse_project(path, text)
    write_atomic(path, text.encode())
    secrets.warn()
    typed: set[Ask] = {ask for channel in channels if (ask := use_of_variables(channel))}
    if typed:
        with Workspace(project=project) as workspace:
            workspace.trust.grant(typed)
    return path


def _extended_pyproject(path: Path, tables: dict[str, object], has_matrix: bool) -> str:
    text = read_text(path)
    pyproject = convert(parse_toml(text, str(path)), Pyproject, str(path))
    line_end = "\r\n" if "\r\n" in text else "\n"
    draft = Draft(path, text + f"\n{tomlkit.dumps({'tool': {'envlock': tables}})}".replace("\n", line_end))
    if not has_matrix and not (pyproject.project and pyproject.project.requires_python):
        draft.set(["dependencies"], "python", "*")
    if pyproject.project and pyproject.build_system:
        report.note(f"{pyproject.project.name} is added as an editable dependency")
        draft.set(["workspace"], "name", pyproject.project.name)
        draft.set(["pypi-dependencies"], pyproject.project.name, {"path": ".", "editable": True})
    return draft.text()
