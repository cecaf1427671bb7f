"""The platform tag that a wheel's binaries earn under auditwheel's policies, and why it is not the target's."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from auditwheel.architecture import Architecture
from auditwheel.elfutils import elf_find_versioned_symbols, get_undefined_symbols
from auditwheel.libc import Libc
from auditwheel.policy import Policy, WheelPolicies
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection

from envlock.base.versions import version_key
from envlock.build.elf import links_of
from envlock.build.outputs.binaries import some_of

_ISA_NEEDED = ("GNU_PROPERTY_X86_ISA_1_NEEDED", 0xC0008002)  # By name, or by number in an older pyelftools.


class _Need(NamedTuple):
    """Something that a file asks of the system, and the oldest policy that promises it."""

    supplier: str
    text: str
    policy: Policy


class Manylinux:
    def __init__(self, machine: str, glibc: str) -> None:
        self.machine = machine
        self._policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture(machine))
        self._oldest_first = sorted(self._policies, key=lambda policy: -policy.priority)  # Plain `linux` is last.
        known = self._oldest_first[:-1]
        reachable = [policy for policy in known if version_key(policy.name)[:2] <= version_key(glibc)]
        self._target = reachable[-1] if reachable else known[0]
        # Policies list libexpat, but many systems lack it.
        self.system_libraries = frozenset(known[-1].whitelist) - {"libexpat.so.1"}

    def tags_of_target(self) -> list[str]:
        return _tags(self._target)

    def symbol_versions_of_target(self) -> set[str]:
        return {f"{name}_{number}" for name, numbers in self._target.symbol_versions.items() for number in numbers}

    def judge(self, wheel: Path, files: list[str], carried: dict[str, str]) -> tuple[list[str], list[str]]:
        """Gives the tags, and notes. `carried` has the paths of the bundled libraries, by name."""
        needs = [(path, need) for path in files for need in self._needs(wheel / path)]
        policy = min((need.policy for _, need in needs), default=self._oldest_first[0])
        names = {path: library for library, path in carried.items()}
        too_new: dict[tuple[str, str], dict[str, _Need]] = defaultdict(dict)
        for path, need in sorted(needs, key=lambda each: (-each[1].policy.priority, version_key(each[1].text))):
            if need.policy < self._target:
                too_new[names.get(path, ""), need.supplier][path] = need
        notes = [self._note(bundled, by_path) for (bundled, _), by_path in sorted(too_new.items())]
        return _tags(policy), notes

    def _note(self, bundled: str, by_path: dict[str, _Need]) -> str:
        need = min(by_path.values(), key=lambda each: each.policy)
        who = f"the bundled {bundled}" if bundled else some_of(sorted(by_path))
        tag = need.policy.name + (", which PyPI refuses," if need.policy == self._policies.linux else "")
        advice = "compile it with the locked $CC or $CXX and their flags, or raise libc in [system-requirements]"
        if bundled:
            advice = "pin an older build of its package, build it in a step, or name it in no-bundle"
        return f"{who} needs {need.text}, which gives the tag {tag} in place of {self._target.name}; {advice}"

    def _needs(self, path: Path) -> Iterator[_Need]:
        with path.open("rb") as file:
            elf = ELFFile(file)
            versions, level = list(elf_find_versioned_symbols(elf)), _x86_level(elf)
        if level > 1:
            yield _Need("processor", f"an x86-64-v{level} processor", self._policies.linux)
        for library, version in versions:
            policy = self._policies.versioned_symbols_policy({library: {version}})
            yield _Need(library, f"{version} of {library}", policy)
        links = links_of(path)
        for library in sorted(self.system_libraries.intersection(links.needed if links else ())):
            yield self._need_of_library(path, library)

    def _need_of_library(self, path: Path, library: str) -> _Need:
        """Some of the system's libraries came late, and some have symbols that only newer systems export."""
        doubtful = {symbol for policy in self._oldest_first for symbol in policy.blacklist.get(library, ())}
        used = doubtful & get_undefined_symbols(path) if doubtful else set()
        text = f"{min(used)} of {library}" if used else library
        for policy in self._oldest_first:
            if library in policy.whitelist and used.isdisjoint(policy.blacklist.get(library, ())):
                return _Need(library, text, policy)
        return _Need(library, text, self._policies.linux)


def _tags(policy: Policy) -> list[str]:
    return sorted([policy.name, *policy.aliases])


def _x86_level(elf: ELFFile) -> int:
    """The N of the x86-64-vN that it says it needs, or 0."""
    section = elf.get_section_by_name(".note.gnu.property")
    if elf["e_machine"] != "EM_X86_64" or not isinstance(section, NoteSection):
        return 0
    for note in section.iter_notes():
        for entry in note["n_desc"]:
            if entry.pr_type in _ISA_NEEDED:
                bits = entry.pr_data
                return (bits if isinstance(bits, int) else int.from_bytes(bits, "little")).bit_length()
    return 0
