"""A lock from its text."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.base.schema import convert, parse_toml
from envlock.lockfile.lines import Document, conda_file, pypi_file
from envlock.lockfile.model import FORMAT_VERSION, CondaFile, Lock, Pins, PypiFile
from envlock.lockfile.write import platforms_for
from envlock.project.model import LockTarget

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
    subdirs = {
        name: {platform: request.subdir for platform, request in requests.items()}
        for name, requests in document.environments.items()
    }

    def targets(used_in: tuple[str, ...], subdir: str) -> Iterator[tuple[str, str]]:
        for entry in used_in:
            name, _, platform = entry.partition("@")
            for each in [platform] if platform else platforms_for(subdir, subdirs.get(name, {})):
                yield name, each

    conda: dict[tuple[str, str], list[CondaFile]] = defaultdict(list)
    for name, lines in sorted(document.conda.items()):
        for key, line in lines.items():
            file = conda_file(name, key, line)
            for target in targets(line.used_in, file.subdir):
                conda[target].append(file)
    pypi: dict[tuple[str, str], list[PypiFile]] = defaultdict(list)
    for name, wheels in sorted(document.pypi.items()):
        for key, wheel in wheels.items():
            for target in targets(wheel.used_in, "noarch"):
                pypi[target].append(pypi_file(name, key, wheel))
    return Lock(
        {
            LockTarget(name, platform): Pins(request, tuple(conda[name, platform]), tuple(pypi[name, platform]))
            for name, requests in document.environments.items()
            for platform, request in requests.items()
        },
        document.sources,
    )
