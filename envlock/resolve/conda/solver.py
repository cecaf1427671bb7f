"""One request's conda packages, solved by py-rattler over the records that could be chosen."""

import asyncio
import atexit
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import msgspec
import rattler
from rattler.exceptions import SolverError

from envlock.base.errors import EnvlockError
from envlock.index.conda_channels import Channels, Subdir
from envlock.index.conda_records import Group, Record, line_of, parse_lines
from envlock.lockfile.gpu_agreement import device_of
from envlock.lockfile.model import CondaFile
from envlock.project.manifest.dates import cutoff
from envlock.project.model import Request
from envlock.project.platforms import virtual_packages
from envlock.project.requirements.conda import spec_name, split_channel
from envlock.project.requirements.conda_matching import match_spec
from envlock.resolve.conda.devices import DeviceRule

TIME_LIMIT = timedelta(minutes=3)
_PYTHON_PIN = re.compile(r"python (?:=|==)?(\d\.\d+)(?:\.\d+)?(?:\.?\*)?(?: |$)")
Only = Mapping[str, Sequence[CondaFile]]
_Lines = dict[tuple[str, str], list[bytes]]  # Records as JSON, by channel and subdir.

# py-rattler's threads touch the interpreter just after a solve returns, and crash it if it is
# shutting down by then. The command leaves through os._exit; this covers other programs.
atexit.register(time.sleep, 0.1)


class NoSolution(Exception):
    """The solver's own account of a conflict."""


class _Pool(NamedTuple):
    """All that a solve can reach."""

    lines: _Lines
    names: set[str]


class CondaSolver:
    def __init__(self, channels: Channels, request: Request) -> None:
        self.request = request
        self._channels = channels
        self._subdirs: list[Subdir] | None = None
        self._channel_of: dict[str, str] = {}
        for spec in (*request.requires, *request.constraints):
            channel, _ = split_channel(spec)
            if channel:
                self._channel_of[spec_name(spec)] = channel
        self.devices = DeviceRule(request)
        self.cutoff = cutoff(request.exclude_newer) if request.exclude_newer else None

    @property
    def subdirs(self) -> list[Subdir]:
        if self._subdirs is None:
            self._subdirs = self._channels.subdirs(self.request.channels, self.request.subdir)
        return self._subdirs

    def known_names(self) -> Iterator[str]:
        for subdir in self.subdirs:
            yield from subdir.names

    def owners(self, name: str) -> list[Subdir]:
        """The subdirs that may supply a package."""
        having = [subdir for subdir in self.subdirs if name in subdir.names]
        channel = self._channel_of.get(name)
        if not channel and having and self.request.channel_priority == "strict":
            channel = having[0].channel
        return [subdir for subdir in having if channel in (None, subdir.channel)]

    @cached_property
    def specs(self) -> tuple[str, ...]:
        """The request's specs, with those optional ones that the channels have."""
        available = [spec for spec in self.request.optional if self.owners(spec_name(spec))]
        return *self.request.requires, *available

    def groups(self, name: str, python: str = "") -> list[tuple[Subdir, Group]]:
        """A package's records, less those for another Python or another kind of device."""
        every = [(subdir, group) for subdir in self.owners(name) for group in subdir.groups(name)]
        devices = self.devices.allowed(name, {group.device for _, group in every})
        if python:
            every = [(subdir, group) for subdir, group in every if group.python in ("", python)]
        return [(subdir, group) for subdir, group in every if group.device in devices]

    def offered(self, name: str, python: str = "", version: str = "") -> list[CondaFile]:
        """The files that this request could take; with `version`, those of one version."""
        files = []
        for subdir, group in self.groups(name, python):
            lines = _lines_of_version(group, name, version) if version else group.lines
            for filename, record in parse_lines(lines).items():
                if self._is_old_enough(record) and (record.sha256 or record.md5):
                    files.append(record.file(subdir.channel, subdir.name, filename))
        return files

    def _is_old_enough(self, record: Record) -> bool:
        if not self.cutoff:
            return True
        published = record.published()
        return published is not None and published <= self.cutoff

    def refreshed(self, pin: CondaFile) -> CondaFile | None:
        """A pin with its channel's present metadata, or None if the request now rules it out."""
        owners = self.owners(pin.name)
        if not self._admits(pin, owners):
            return None
        record = _present_record(pin, owners)
        if record is None:
            return pin
        if not self._is_old_enough(record):
            return None
        current = record.file(pin.channel, pin.subdir, pin.filename)
        # A file that was replaced under its name keeps its locked hash until --update.
        same = current.sha256 == pin.sha256 if pin.sha256 else current.md5 == pin.md5
        return current if same else pin

    def _admits(self, pin: CondaFile, owners: list[Subdir]) -> bool:
        """Whether the request allows a pin's channel, subdir and device."""
        channels = {subdir.channel for subdir in owners} or self.request.channels
        if pin.channel not in channels or pin.subdir not in (self.request.subdir, "noarch"):
            return False
        devices = {group.device for subdir in owners for group in subdir.groups(pin.name)}
        return device_of(pin.name, pin.build, pin.depends) in self.devices.allowed(pin.name, devices)

    def solve(
        self,
        specs: Sequence[str],
        constraints: Sequence[str] = (),
        only: Only | None = None,
        prefer: Iterable[CondaFile] = (),
    ) -> tuple[CondaFile, ...]:
        """`only` replaces the channels' files for its names; `prefer` is kept where it can be."""
        only = only or {}
        preferred = list(prefer)
        roots = [*specs, *(spec for file in preferred for spec in file.depends)]
        pool = self._pool(roots, python_of([*specs, *constraints]), only)
        records = self._run_rattler(specs, constraints, pool.lines, self._sparse(_lines_of(preferred)))
        known = {file.key: file for files in (*only.values(), preferred) for file in files}
        files = [self._file(record, known) for record in records]
        return tuple(sorted(files, key=lambda file: file.name))

    def _run_rattler(
        self, specs: Sequence[str], constraints: Sequence[str], pool: _Lines, preferred: list[rattler.SparseRepoData]
    ) -> list[rattler.RepoDataRecord]:
        virtual = self._virtual_packages()
        try:
            solving = rattler.solve_with_sparse_repodata(
                [match_spec(spec) for spec in specs],
                self._sparse(pool),
                locked_packages=[record for sparse in preferred for record in sparse.load_all_records()],
                virtual_packages=virtual,
                timeout=TIME_LIMIT,
                channel_priority=rattler.ChannelPriority.Disabled,  # `owners` has applied it.
                exclude_newer=self.cutoff,
                strategy=self.request.solve_strategy,
                constraints=[match_spec(spec) for spec in (*self.request.constraints, *constraints)],
            )
            return asyncio.run(solving)
        except SolverError as error:
            if "cancelled" in str(error)[:200].lower():
                raise EnvlockError(f"gave up on {', '.join(specs)} after {TIME_LIMIT}", "narrow the versions") from None
            raise NoSolution(str(error)) from None
        except OSError as error:
            raise EnvlockError(f"a channel holds an invalid record: {error}") from None

    def _virtual_packages(self) -> list[rattler.GenericVirtualPackage]:
        return [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
            )
            for name, version, build in virtual_packages(self.request.subdir, self.request.solved_system)
        ]

    def reachable(self, python: str) -> set[str]:
        """Every name that some answer might hold."""
        return self._pool(self.specs, python, {}).names

    def dependents(self, name: str, python: str) -> list[CondaFile]:
        """The files, of those that an answer might hold, that would bring in `name`."""
        files = []
        for other in sorted(self.reachable(python)):
            if any(name in group.needs for subdir in self.owners(other) for group in subdir.groups(other)):
                files += [file for file in self.offered(other, python) if name in map(spec_name, file.depends)]
        return sorted(files, key=lambda file: rattler.Version(file.version), reverse=True)

    def _pool(self, specs: Iterable[str], python: str, only: Only) -> _Pool:
        """Follow dependencies a level at a time. Leaving out other Pythons' builds halves the solve."""
        lines: _Lines = defaultdict(list)
        seen: set[str] = set()
        level = set(map(spec_name, specs))
        while level:
            seen |= level
            names = sorted(name for name in level if not is_virtual(name))
            self._prefetch([name for name in names if name not in only])
            needed: set[str] = set()
            for name in names:
                if name in only:
                    for file in only[name]:
                        lines[file.channel, file.subdir].append(line_of(file))
                        needed.update(map(spec_name, file.depends))
                else:
                    for subdir, group in self.groups(name, python):
                        lines[subdir.channel, subdir.name].append(group.lines)
                        needed.update(group.needs)
            level = needed - seen
        return _Pool(lines, seen)

    def _prefetch(self, names: list[str]) -> None:
        if not names:
            return  # Then no channel need be loaded at all.
        owners = {name: self.owners(name) for name in names}
        for subdir in self.subdirs:
            subdir.prefetch(name for name in names if subdir in owners[name])

    def _sparse(self, lines: _Lines) -> list[rattler.SparseRepoData]:
        repodata = []
        for position, channel in enumerate(self.request.channels):
            for subdir in (self.request.subdir, "noarch"):
                if records := lines.get((channel, subdir)):
                    # A channel goes by its position, so that no address reaches the solver or its messages.
                    alias = rattler.Channel(f"file:///{position}")
                    text = b'{"packages.conda":{%b}}' % b",".join(records)
                    repodata.append(rattler.SparseRepoData.from_bytes(alias, subdir, text))
        return repodata

    def _file(self, record: rattler.RepoDataRecord, known: Mapping[str, CondaFile]) -> CondaFile:
        position, subdir = record.url.split("/")[3:5]
        channel = self.request.channels[int(position)]
        if file := known.get(f"{channel}/{subdir}/{record.file_name}"):
            return file
        return msgspec.json.decode(record.to_json(), type=Record).file(channel, subdir, record.file_name)


def python_of(specs: Iterable[str]) -> str:
    """The one minor version of Python that `specs` allow, or ""."""
    for spec in specs:
        if match := _PYTHON_PIN.match(spec):
            return match[1]
    return ""


def is_virtual(spec: str) -> bool:
    """Whether it names a fact about the machine, such as __glibc, which no channel has."""
    return spec.startswith("__")


def _lines_of(files: Iterable[CondaFile]) -> _Lines:
    lines = defaultdict(list)
    for file in files:
        lines[file.channel, file.subdir].append(line_of(file))
    return lines


def _lines_of_version(group: Group, name: str, version: str) -> bytes:
    start = f'"{name}-{version}-'.encode()
    return b",".join(line for line in group.each_line() if line.startswith(start))


def _present_record(pin: CondaFile, owners: list[Subdir]) -> Record | None:
    for subdir in owners:
        if subdir.channel == pin.channel and subdir.name == pin.subdir:
            return subdir.record(pin.name, pin.filename)
    return None
