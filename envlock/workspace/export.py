"""`export`."""

import re
from pathlib import Path
from typing import Literal

from envlock.base import workers
from envlock.base.errors import EnvlockError
from envlock.install.wheel_tree import address_of
from envlock.lockfile.model import Pins, PypiFile
from envlock.net.urls import location_url, without_secrets
from envlock.project.model import LockTarget
from envlock.workspace.queries import target_for
from envlock.workspace.workspace import Mode, Workspace

Format = Literal["conda-lock", "explicit", "environment", "requirements", "pylock", "cyclonedx"]


_MARKS = {
    "conda-lock": r"^metadata:",
    "explicit": r"^\s*@EXPLICIT\s*$",
    "environment": r"^dependencies:",
    "pylock": r"^lock-version\s*=",
    "cyclonedx": r'"bomFormat"\s*:',
}


def has_format(form: Format, start: bytes) -> bool:
    text = start.decode("utf-8-sig", "replace")
    if form != "requirements":
        return bool(re.search(_MARKS[form], text, re.MULTILINE))
    from envlock.interop.requirements_file import is_requirements

    return is_requirements(text)


def export_text(
    workspace: Workspace,
    form: Format,
    folder: Path,
    environment: str | None,
    platform: str | None,
    mode: Mode = "locked",
) -> tuple[str, list[str]]:
    """The text for a file in `folder`, and the packages that the format cannot hold."""
    workspace.ensure_lock(mode)
    context, project, root = workspace.context, workspace.project, workspace.project.root
    target = target_for(workspace, environment, platform)
    pins, described = workspace.pins(target), project.environments[target.environment]
    conda, wheels = [file.name for file in pins.conda], [file.name for file in pins.pypi if file.kind != "conda"]

    def address(file: PypiFile) -> str:
        if file.kind == "git":
            return f"git+{location_url(file.location, root)}@{file.commit}"
        if url := address_of(context, file, root) or address_of(context, file, root, trusting=False):
            return without_secrets(url)
        raise EnvlockError(
            f"{file.location} no longer lists {file.filename}", f"run `envlock lock --update {file.name}`"
        )

    def addresses(*targets: Pins) -> dict[PypiFile, str]:
        files = list({file for each in targets for file in each.pypi if file.kind != "conda" and not file.is_local})
        return dict(zip(files, workers.in_threads(address, files), strict=True))

    # Each format's module is loaded only when it is used.
    if form == "explicit":
        from envlock.interop.explicit import write_explicit

        return "".join(write_explicit(pins, root)), wheels
    if form == "conda-lock":
        from envlock.interop.conda_lock import write_conda_lock

        platforms = {
            request.subdir: name for name, request in reversed(described.requests.items()) if platform in (None, name)
        }
        every = [workspace.pins(LockTarget(target.environment, name)) for _, name in sorted(platforms.items())]
        return write_conda_lock(every, root, project.path.name, addresses(*every).__getitem__)
    if form == "pylock":
        from envlock.interop.pylock import write_pylock

        return write_pylock(context, pins, root, folder, addresses(pins).__getitem__), conda
    if form == "cyclonedx":
        from envlock.interop.cyclonedx import write_cyclonedx

        return write_cyclonedx(project.name, pins, workspace.read_lock().sources, root, addresses(pins).__getitem__), []
    from envlock.interop.plain_exports import write_environment, write_requirements

    if form == "environment":
        variables = described.activations[target.platform].env
        return write_environment(
            f"{project.name}-{target.environment}".removesuffix("-default"), pins, variables, root, folder, address
        ), []
    text, unhashed = write_requirements(pins, root, folder, address)
    return text, conda + unhashed
