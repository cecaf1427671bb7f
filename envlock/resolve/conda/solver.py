"""One request's conda packages, solved by py-rattler over the records that could be chosen."""

import asyncio
import atexit
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property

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

# py-rattler's threads touch the interpreter just after a solve returns, and crash it if it is
# shutting down by then. The command leaves through os._exit; this covers other programs.
atexit.register(time.sleep, 0.1)


class NoSolution(Exception):
    """The solver's own account of a conflict."""


class CondaSolver:
    def __init__(self, channels: Channels, request: Request) -> None:
        self.request = request
        self._channels = channels
        self._subdirs: list[Subdir] | None = None
        named = [*request.requires, *request.constraints]
        self._channel_of = {spec_name(spec): channel for spec in named if (channel := split_channel(spec)[0])}
        self.devices = DeviceRule(request)
        self.cutoff = cutoff(request.exclude_newer) if request.exclude_newer else None

    @property
    def subdirs(self) -> list[Subdir]:
        if self._subdirs is None:
            self._subdirs = self._channels.subdirs(self.request.channels, self.request.subdir)
        return self._subdirs

    def owners(self, name: str) -> list[Subdir]:
        """The subdirs that may supply a package."""
        having = [subdir for subdir in self.subdirs if name in subdir.names]
        channel = self._channel_of.get(name)
        if not channel and having and self.request.channel_priority == "strict":
            channel = having[0].channel
        return [subdir for subdir in having if channel in (None, subdir.channel)]

    @cached_property
    def specs(self) -> tuple[str, ...]:
        return *self.request.requires, *(spec for spec in self.request.optional if self.owners(spec_name(spec)))

    def groups(self, name: str, python: str = "") -> list[tuple[Subdir, Group]]:
        """A package's records, less those for another Python or another kind of device."""
        every = [(subdir, group) for subdir in self.owners(name) for group in subdir.groups(name)]
        devices = self.devices.allowed(name, {group.device for _, group in every})
        return [(s, g) for s, g in every if g.device in devices and (not python or g.python in ("", python))]

    def offered(self, name: str, python: str = "", version: str = "") -> list[CondaFile]:
        """The files that this request could take; with `version`, those of one version."""
        start = f'"{name}-{version}-'.encode()
        return [
            record.file(subdir.channel, subdir.name, filename)
            for subdir, group in self.groups(name, python)
            for filename, record in parse_lines(
                b",".join(line for line in group.each_line() if line.startswith(start)) if version else group.lines
            ).items()
            if self._is_old_enough(record) and (record.sha256 or record.md5)
        ]

    def _is_old_enough(self, record: Record) -> bool:
        return not self.cutoff or ((published := record.published()) is not None and published <= self.cutoff)

    def refreshed(self, pin: CondaFile) -> CondaFile | None:
        """A pin with its channel's present metadata, or None if the request now rules it out."""
        owners = self.owners(pin.name)
        allowed = {subdir.channel for subdir in owners} or self.request.channels
        if pin.channel not in allowed or pin.subdir not in (self.request.subdir, "noarch"):
            return None
        devices = {group.device for subdir in owners for group in subdir.groups(pin.name)}
        if device_of(pin.name, pin.build, pin.depends) not in self.devices.allowed(pin.name, devices):
            return None
        for subdir in owners:
            if (subdir.channel, subdir.name) == (pin.channel, pin.subdir) and (
                record := subdir.record(pin.name, pin.filename)
            ):
                if not self._is_old_enough(record):
                    return None
                current = record.file(pin.channel, pin.subdir, pin.filename)
                # A file that was replaced under its name keeps its locked hash until --update.
                same = current.sha256 == pin.sha256 if pin.sha256 else current.md5 == pin.md5
                return current if same else pin
        return pin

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
        known = {file.key: file for files in (*only.values(), preferred) for file in files}
        favoured = self._sparse(self._lines(preferred))
        pool = self._pool(
            [*specs, *(spec for file in preferred for spec in file.depends)], python_of([*specs, *constraints]), only
        )
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
            )
            for name, version, build in virtual_packages(self.request.subdir, self.request.system)
        ]
        try:
            records = asyncio.run(
                rattler.solve_with_sparse_repodata(
                    [match_spec(spec) for spec in specs],
                    self._sparse(pool),
                    locked_packages=[record for sparse in favoured for record in sparse.load_all_records()],
                    virtual_packages=virtual,
                    timeout=TIME_LIMIT,
                    channel_priority=rattler.ChannelPriority.Disabled,  # `owners` has applied it.
                    exclude_newer=self.cutoff,
                    strategy=self.request.solve_strategy,
                    constraints=[match_spec(spec) for spec in (*self.request.constraints, *constraints)],
                )
            )
        except SolverError as error:
            if "cancelled" in str(error)[:200].lower():
                raise EnvlockError(f"gave up on {', '.join(specs)} after {TIME_LIMIT}", "narrow the versions") from None
            raise NoSolution(str(error)) from None
        except OSError as error:
            raise EnvlockError(f"a channel holds an invalid record: {error}") from None
        return tuple(sorted((self._file(record, known) for record in records), key=lambda file: file.name))

    def reachable(self, python: str) -> set[str]:
        """Every name that some answer might hold."""
        names: set[str] = set()
        self._pool(self.specs, python, {}, names)
        return names

    def dependents(self, name: str, python: str) -> list[CondaFile]:
        """The files, of those that an answer might hold, that would bring in `name`."""
        askers = [
            other
            for other in sorted(self.reachable(python))
            if any(name in group.needs for subdir in self.owners(other) for group in subdir.groups(other))
        ]
        files = [
            file for other in askers for file in self.offered(other, python) if name in map(spec_name, file.depends)
        ]
        return sorted(files, key=lambda file: rattler.Version(file.version), reverse=True)

    def _pool(
        self, specs: Iterable[str], python: str, only: Only, seen: set[str] | None = None
    ) -> dict[tuple[str, str], list[bytes]]:
        """Records by channel and subdir. Leaving out other Pythons' builds halves the solve."""
        pool: dict[tuple[str, str], list[bytes]] = defaultdict(list)
        seen = set() if seen is None else seen
        level = set(map(spec_name, specs))
        while level:
            seen |= level
            names, level = sorted(name for name in level if not name.startswith("__")), set()
            free = {name: self.owners(name) for name in names if name not in only}
            for subdir in self.subdirs if free else ():
                subdir.prefetch(name for name, owners in free.items() if subdir in owners)
            for name in names:
                for file in only.get(name, ()):
                    pool[file.channel, file.subdir].append(line_of(file))
                    level.update(map(spec_name, file.depends))
                for subdir, group in self.groups(name, python) if name in free else ():
                    pool[subdir.channel, subdir.name].append(group.lines)
                    level.update(group.needs)
            level -= seen
        return pool

    def _lines(self, files: Iterable[CondaFile]) -> dict[tuple[str, str], list[bytes]]:
        lines = defaultdict(list)
        for file in files:
            lines[file.channel, file.subdir].append(line_of(file))
        return lines

    def _sparse(self, pool: Mapping[tuple[str, str], list[bytes]]) -> list[rattler.SparseRepoData]:
        # A channel goes by its position, so that no address reaches the solver or its messages.
        return [
            rattler.SparseRepoData.from_bytes(
                rattler.Channel(f"file:///{position}"), subdir, b'{"packages.conda":{%b}}' % b",".join(lines)
            )
            for position, channel in enumerate(self.request.channels)
            for subdir in (self.request.subdir, "noarch")
            if (lines := pool.get((channel, subdir)))
        ]

    def _file(self, record: rattler.RepoDataRecord, known: Mapping[str, CondaFile]) -> CondaFile:
        position, subdir = record.url.split("/")[3:5]
        channel = self.request.channels[int(position)]
        return known.get(f"{channel}/{subdir}/{record.file_name}") or msgspec.json.decode(
            record.to_json(), type=Record
        ).file(channel, subdir, record.file_name)


def python_of(specs: Iterable[str]) -> str:
    """The one minor version of Python that `specs` allow, or ""."""
    return next((match[1] for spec in specs if (match := _PYTHON_PIN.match(spec))), "")
