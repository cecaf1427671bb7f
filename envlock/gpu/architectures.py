"""Checking `[gpu]` against a cell's stack."""

import re

from envlock.base.errors import EnvlockError, some
from envlock.base.versions import version_key
from envlock.gpu.facts import CUDA, GFX_TARGET, Cuda


def rows_for(cuda: str) -> list[Cuda]:
    """The table's rows that a version may fall under: one for 12.4, several for 12."""
    key = version_key(cuda)[:2]
    earliest = (*key, 0)[:2]  # 12 begins at 12.0.
    reached = [row for row in CUDA if version_key(row.version) <= earliest]
    within = [row for row in CUDA if version_key(row.version)[: len(key)] == key]
    return list(dict.fromkeys(reached[-1:] + within))


def archs_of(row: Cuda) -> list[str]:
    """Those that it compiles for."""
    added: list[str] = []
    dropped: set[str] = set()
    for each in CUDA[: CUDA.index(row) + 1]:
        added += each.adds.split()
        dropped.update(each.drops.split())
    return [arch for arch in added if arch not in dropped]


def cuda_arch(text: str) -> str:
    """`sm_86`, `8.6` and `86` alike, as CMake spells it."""
    match = re.fullmatch(r"(?:sm_?)?(\d{1,2})\.?(\d[af]?)(-real|-virtual)?", text.strip().lower())
    if not match:
        raise EnvlockError(f"gpu.cuda-archs: {text!r} is not an architecture", 'give each apart, such as "86" or "90a"')
    return "".join(filter(None, match.groups()))


def cuda_bounds(cuda: str, archs: list[str], feature: str) -> list[str]:
    """Refuse an architecture that this CUDA cannot compile for. Gives what narrows a bare major version."""
    possible = rows_for(cuda)
    able = possible
    for text in archs:
        arch, _, _ = text.partition("-")
        able = [row for row in able if arch in archs_of(row)]
        if able:
            continue
        if version_key(cuda)[0] > version_key(CUDA[-1].version)[0]:
            return []  # Later than this table, which therefore cannot judge.
        message = f"gpu.cuda-archs: CUDA {cuda} cannot compile for sm_{arch}{_versions_needed(arch)}"
        hint = f"set cuda-archs under [feature.{feature}.gpu]; it takes {some(archs_of(possible[-1]), 30)}"
        raise EnvlockError(message, hint)
    if able[0] == possible[0]:
        return []
    return [f"cuda-version >={able[0].version}"]


def _versions_needed(arch: str) -> str:
    """The end of a message, or "" for an architecture that no CUDA has."""
    rows = [row for row in CUDA if arch in archs_of(row)]
    if not rows:
        return ""
    text = f", which needs CUDA {rows[0].version} or later"
    later = CUDA[CUDA.index(rows[-1]) + 1 :]
    if later:
        text += f", before {later[0].version}"
    return text


def gfx_targets(texts: list[str]) -> list[str]:
    """Target IDs in their canonical form."""
    targets = [_gfx_target(text) for text in texts]
    first_by_processor: dict[str, str] = {}
    for target in targets:
        processor, _, _ = target.partition(":")
        first = first_by_processor.setdefault(processor, target)
        if _without_signs(first) != _without_signs(target):
            hint = "targets for one processor must all set the same features"
            raise EnvlockError(f"gpu.rocm-archs: {first} and {target} cannot be built together", hint)
    return list(dict.fromkeys(targets))


def _gfx_target(text: str) -> str:
    target = text.strip().lower()
    processor, *features = target.split(":")
    repeats_a_feature = len(set(map(_without_signs, features))) < len(features)
    if not re.fullmatch(GFX_TARGET, target) or repeats_a_feature:
        hint = 'give each apart, such as "gfx1100" or "gfx90a:xnack+"; the features are sramecc and xnack'
        raise EnvlockError(f"gpu.rocm-archs: {text!r} is not a gfx target", hint)
    return ":".join([processor, *sorted(features)])


def _without_signs(text: str) -> str:
    return re.sub("[+-]", "", text)
