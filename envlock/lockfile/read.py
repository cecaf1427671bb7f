"""A lock from its text."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.base.schema import convert, parse_toml
from envlock.lockfile.lines import Document, Subdirs, conda_file, platforms_for, pypi_file, subdirs_of
from envlock.lockfile.model import FORMAT_VERSION, CondaFile, Lock, Pins, PypiFile
from envlock.project.model import LockTarget, Request

_HINT = "restore it from version control, or delete it and run `envlock lock` for new pins"


def parse_lock(text: str, path: Path | str) -> Lock:
    data = parse_toml(text, str(path), _HINT)
    version = data.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise EnvlockError(
            f"{path} is from a newer envlock: its format is version {version}, and this one reads {FORMAT_VERSION}",
            "upgrade envlock",
        )
    try:
        document = convert(data, Document, str(path))
    except EnvlockError as error:
        raise EnvlockError(error.message, _HINT) from None
    try:
        return _assemble(document)
    except EnvlockError as error:
        raise EnvlockError(f"{path}: {error.message}", _HINT) from None


def _assemble(document: Document) -> Lock:
    requests = _requests(document)
    subdirs = subdirs_of(requests.items())
    conda = _conda_files(document, subdirs)
    pypi = _pypi_files(document, subdirs)
    targets = {target: Pins(request, tuple(conda[target]), tuple(pypi[target])) for target, request in requests.items()}
    return Lock(targets, document.sources)


def _requests(document: Document) -> dict[LockTarget, Request]:
    requests = {}
    for environment, by_platform in document.environments.items():
        for platform, request in by_platform.items():
            requests[LockTarget(environment, platform)] = request
    return requests


def _conda_files(document: Document, subdirs: Subdirs) -> dict[LockTarget, list[CondaFile]]:
    files = defaultdict(list)
    for name, lines in sorted(document.conda.items()):
        for key, line in lines.items():
            file = conda_file(name, key, line)
            for target in _targets(line.used_in, file.subdir, subdirs):
                files[target].append(file)
    return files


def _pypi_files(document: Document, subdirs: Subdirs) -> dict[LockTarget, list[PypiFile]]:
    files = defaultdict(list)
    for name, lines in sorted(document.pypi.items()):
        for key, line in lines.items():
            for target in _targets(line.used_in, "noarch", subdirs):
                files[target].append(pypi_file(name, key, line))
    return files


def _targets(used_in: tuple[str, ...], subdir: str, subdirs: Subdirs) -> Iterator[LockTarget]:
    """An entry is `ENVIRONMENT@PLATFORM`, or an environment alone for each platform that the file suits."""
    for entry in used_in:
        environment, _, named = entry.partition("@")
        platforms = [named] if named else platforms_for(subdir, subdirs.get(environment, {}))
        for platform in platforms:
            yield LockTarget(environment, platform)
