"""Checking `[gpu]` against a cell's stack."""

import re

from envlock.base.errors import EnvlockError, some
from envlock.base.versions import version_key
from envlock.gpu.facts import CUDA, GFX_TARGET, Cuda


def rows_for(cuda: str) -> list[Cuda]:
    """The table's rows that a version may fall under: one for 12.4, several for 12."""
    key = version_key(cuda)[:2]
    reached = [row for row in CUDA if version_key(row.version) <= (*key, 0)[:2]][-1:]
    return list(dict.fromkeys([*reached, *(row for row in CUDA if version_key(row.version)[: len(key)] == key)]))


def archs_of(row: Cuda) -> list[str]:
    earlier = CUDA[: CUDA.index(row) + 1]
    dropped = {arch for each in earlier for arch in each.drops.split()}
    return [arch for each in earlier for arch in each.adds.split() if arch not in dropped]


def cuda_arch(text: str) -> str:
    """`sm_86`, `8.6` and `86` alike, as CMake spells it."""
    match = re.fullmatch(r"(?:sm_?)?(\d{1,2})\.?(\d[af]?)(-real|-virtual)?", text.strip().lower())
    if not match:
        raise EnvlockError(f"gpu.cuda-archs: {text!r} is not an architecture", 'give each apart, such as "86" or "90a"')
    return "".join(filter(None, match.groups()))


def cuda_bounds(cuda: str, archs: list[str], feature: str) -> list[str]:
    """Refuse an architecture that this CUDA cannot compile for. Gives what narrows a bare major version."""
    rows = rows_for(cuda)
    for arch in (text.partition("-")[0] for text in archs):
        knowing = [row for row in CUDA if arch in archs_of(row)]
        if not (rows := [row for row in rows if row in knowing]):
            if version_key(cuda)[0] > version_key(CUDA[-1].version)[0]:
                return []  # Later than this table, which therefore cannot judge.
            later = CUDA[CUDA.index(knowing[-1]) + 1 :] if knowing else ()
            span = (
                f"{knowing[0].version} or later" + (f", before {later[0].version}" if later else "") if knowing else ""
            )
            raise EnvlockError(
                f"gpu.cuda-archs: CUDA {cuda} cannot compile for sm_{arch}"
                + (f", which needs CUDA {span}" if span else ""),
                f"set cuda-archs under [feature.{feature}.gpu]; it takes {some(archs_of(rows_for(cuda)[-1]), 30)}",
            )
    return [f"cuda-version >={rows[0].version}"] if rows[0] != rows_for(cuda)[0] else []


def gfx_targets(texts: list[str]) -> list[str]:
    """Target IDs in their canonical form."""
    targets = []
    for text in texts:
        match = re.fullmatch(GFX_TARGET, text.strip().lower())
        features = sorted(match[2].split(":")[1:]) if match else []
        if not match or len({feature[:-1] for feature in features}) < len(features):
            hint = 'give each apart, such as "gfx1100" or "gfx90a:xnack+"; the features are sramecc and xnack'
            raise EnvlockError(f"gpu.rocm-archs: {text!r} is not a gfx target", hint)
        targets.append(":".join([match[1], *features]))
    forms: dict[str, str] = {}
    for target in targets:
        first = forms.setdefault(target.partition(":")[0], target)
        if re.sub("[+-]", "", first) != re.sub("[+-]", "", target):
            hint = "targets for one processor must all set the same features"
            raise EnvlockError(f"gpu.rocm-archs: {first} and {target} cannot be built together", hint)
    return list(dict.fromkeys(targets))
