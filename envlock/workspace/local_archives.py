"""Wheels, sdists and sources that a manifest names by path. The lock pins their hashes, and follows them."""

from pathlib import Path

from msgspec.structs import replace

from envlock import inputs
from envlock.context import Context
from envlock.lockfile.model import Lock, Pins, PypiFile
from envlock.net.urls import local_path, location_url
from envlock.project.builds.source_pins import SourcePin, source_label
from envlock.project.model import Project, Request
from envlock.store.memos import remembered


def _is_path(location: str) -> bool:
    return "://" not in location or location.startswith("file:")


def _local_files(pins: Pins) -> list[PypiFile]:
    """A hash that the manifest itself gives is the user's pin, and stays."""
    files = (file for file in pins.pypi if file.kind == "url" and _is_path(file.location))
    return [file for file in files if not any(f"sha256={file.sha256}" in text for text in pins.request.pypi)]


def _local_sources(lock: Lock) -> dict[str, SourcePin]:
    return {name: pin for name, pin in lock.sources.items() if pin.first_seen and pin.url and _is_path(pin.url)}


def has_local_archives(lock: Lock) -> bool:
    return bool(_local_sources(lock)) or any(map(_local_files, lock.targets.values()))


def _sha256_of(url: str) -> str | None:
    from envlock.store.downloads import hashes_of  # Few locks name an archive by path.

    path = local_path(url)
    if path is None or not inputs.is_file(path):
        return None
    inputs.digest(path)
    return hashes_of(path)["sha256"]


def _differs(context: Context, root: Path, location: str, locked: str | None) -> bool:
    """A file that is not here may still come from the store, a cache or a pack."""
    found = remembered(context.store, str | None, _sha256_of, location_url(location, root))
    return found not in (None, locked)


def _with_other_lfs(pins: Pins, request: Request) -> list[PypiFile]:
    """`lfs` decides whether a git dependency's files hold data or pointers."""
    old, new = pins.request.pypi_rules, request.pypi_rules
    checkouts = [file for file in pins.pypi if file.kind == "git"]
    return [file for file in checkouts if old.options_for(file.name).lfs != new.options_for(file.name).lfs]


def without_rebuilt_files(context: Context, project: Project, lock: Lock) -> Lock:
    """The lock, less the pins of files that hold other bytes now."""
    root, requests, targets = project.root, project.requests(), {}
    for target, pins in lock.targets.items():
        rebuilt = [file for file in _local_files(pins) if _differs(context, root, file.location, file.sha256)]
        rebuilt += _with_other_lfs(pins, requests.get(target, pins.request))
        targets[target] = pins
        if rebuilt:
            targets[target] = replace(pins, pypi=tuple(file for file in pins.pypi if file not in rebuilt))
    moved = [name for name, pin in _local_sources(lock).items() if _differs(context, root, pin.url, pin.sha256)]
    return Lock(targets, {name: pin for name, pin in lock.sources.items() if name not in moved})


def rebuilt_files(context: Context, project: Project, lock: Lock) -> dict[str, str]:
    kept = without_rebuilt_files(context, project, lock)
    reasons = {}
    for target, pins in lock.targets.items():
        for file in _local_files(pins):
            if file not in kept.targets[target].pypi:
                reasons[str(target)] = f"the file {file.location} changed"
    for name in sorted(lock.sources.keys() - kept.sources.keys()):
        reasons[source_label(name)] = f"the file {lock.sources[name].url} changed"
    return reasons
