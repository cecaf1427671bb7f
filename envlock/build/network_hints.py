"""For a build that failed because it wanted the network: what it asked for, and the entry that would supply it."""

import os
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from envlock.base.toml_text import toml_value
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.script import ScriptStep
from envlock.store.listing import walk

_WANTS_NETWORK = re.compile(
    r"network is unreachable|name resolution|(could not|couldn't|unable to) (resolve|connect)|failed to connect"
    r"|name or service not known|connection refused|failed to clone repository|could not find git for clone"
    r"|each download failed|unable to find remote helper|could not get https?:"
    r"|git command failed: .*'(clone|fetch)'",
    re.IGNORECASE,
)
_URL = re.compile(r"""(?:https?|ftp|git|ssh)://[^\s'"`<>()\[\]]*[^\s'"`<>()\[\].,:;]""")
_FETCH_CONTENT = re.compile(r"FetchContent_Declare\s*\(\s*([\w.-]+)([^)]*)\)", re.IGNORECASE)
# What CMake generates from a declaration, with the variables filled in.
_POPULATE = re.compile(r"ExternalProject_Add\(([\w.-]+)-populate\s([^)]*)\)")
_WRAP_KEYS = {"url": "git", "revision": "rev", "source_url": "url", "source_hash": "sha256"}
_LOG_END = 1 << 16
_LARGEST_CMAKE_FILE = 1 << 20


class _Wanted(NamedTuple):
    name: str
    keys: dict[str, str]
    is_found_by_name: bool = False  # CMake and meson take the source that has the name which they know.
    is_patched: bool = False


def network_hints(step: SandboxedStep, log: Path, top: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_END))
        text = file.read().decode(errors="replace")
    failure = _WANTS_NETWORK.search(text)
    if not failure:
        return []
    wanted = _of_cmake(text, top / "work") or _of_meson(text, top / "work") or _nearest_address(text, failure.start())
    if wanted is None:
        return ["a build has no network: declare what it downloads under [sources]"]
    address = wanted.keys.get("url") or wanted.keys.get("git")
    lines = [f"a build has no network, and this one asked for {address}. To supply that, add"]
    lines += [f"    [sources.{wanted.name}]", *(f"    {key} = {toml_value(text)}" for key, text in wanted.keys.items())]
    lines.append(f'and `sources = ["{wanted.name}"]` in {step.sources_key}')
    if isinstance(step, ScriptStep):
        lines.append(f"the script then finds it in the folder {wanted.name}")
    elif not wanted.is_found_by_name:
        lines.append(f"the build then finds it at $SOURCES/{wanted.name}; name that in `env` or `config-settings`")
    elif wanted.is_patched:
        lines.append("CMake runs no PATCH_COMMAND on a source that it is given: list the patches in its `patches`")
    return lines


def _nearest_address(text: str, position: int) -> _Wanted | None:
    """Tracebacks and warnings also name pages to read."""
    found = [match for match in _URL.finditer(text) if not re.search(r"\.html?(#|$)|/issues?/|/docs?/", match[0])]
    if not found:
        return None
    url = min(found, key=lambda match: abs(match.start() - position))[0].rstrip("/")
    stem = re.sub(r"(-v?\d.*|\.(tar.*|tgz|zip|git))$", "", url.rpartition("/")[2])
    name = re.sub(r"[^\w.-]", "", stem, flags=re.ASCII).strip(".-") or "download"
    return _Wanted(name, {"git": url} if url.endswith(".git") else {"url": url})


def _of_meson(text: str, folder: Path) -> _Wanted | None:
    """meson's log names the subproject, and its wrap file says where that is from."""
    names = re.findall(r"[Ss]ubproject ([\w.+-]+) is buildable: NO", text)
    for path, child in walk(str(folder)) if names else ():
        if child.name == f"{names[-1]}.wrap" and child.is_file(follow_symlinks=False):
            wrap = dict(re.findall(r"(?m)^(\w+) *= *(\S+)", (folder / path).read_text("utf-8", "replace")))
            keys = {ours: wrap[theirs] for theirs, ours in _WRAP_KEYS.items() if theirs in wrap}
            return _Wanted(wrap.get("directory", names[-1]), keys, is_found_by_name=True) if keys else None
    return None


def _of_cmake(text: str, folder: Path) -> _Wanted | None:
    """CMake's log names the content that it could not fetch, and the project's files say where that is from."""
    names = re.findall(r"([\w.-]+)-populate", text)
    if not names:
        return None
    files = list(_cmake_texts(folder))
    for pattern in (_POPULATE, _FETCH_CONTENT):
        for name, arguments in chain.from_iterable(map(pattern.findall, files)):
            if name.lower() == names[-1].lower():
                keys = _source_keys(arguments, text)
                return _Wanted(name.lower(), keys, is_found_by_name=True, is_patched="PATCH_COMMAND" in arguments)
    return None


def _source_keys(arguments: str, log: str) -> dict[str, str]:
    words = [word.strip('"') for word in re.sub(r"#.*|\[==\[|\]==\]", "", arguments).split()]
    given = dict(pairwise(words))
    kind = "git" if "GIT_REPOSITORY" in given else "url"
    address = given.get("GIT_REPOSITORY") or given.get("URL", "")
    if "${" in address:  # The log has it filled in.
        address = next(reversed(_URL.findall(log)), address)
    keys = {kind: address}
    if "GIT_TAG" in given:
        keys["rev"] = given["GIT_TAG"]
    algorithm, _, digest = given.get("URL_HASH", "").partition("=")
    if algorithm.upper() in ("SHA256", "SHA3_512") and "$" not in digest:
        keys[algorithm.lower().replace("_", "-")] = digest
    return keys


def _cmake_texts(folder: Path) -> Iterator[str]:
    for path, child in walk(str(folder)):
        is_cmakes = os.path.basename(path) == "CMakeLists.txt" or path.endswith(".cmake")
        if is_cmakes and child.is_file(follow_symlinks=False) and child.stat().st_size < _LARGEST_CMAKE_FILE:
            yield (folder / path).read_text("utf-8", "replace")
