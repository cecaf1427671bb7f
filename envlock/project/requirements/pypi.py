"""PyPI requirements and options as a request holds them.

A requirement is PEP 508 text. A path is `NAME @ ./PATH`, with `#editable` after it if it is so.
"""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from envlock.base.errors import EnvlockError
from envlock.base.schema import Table
from envlock.net.urls import without_secrets
from envlock.project.manifest.dependency_schema import PypiSpec
from envlock.project.manifest.schema import FindLinks, PrereleaseMode, PypiOptions
from envlock.project.requirements.build_options import NO_OPTIONS, BuildOptions, options_of

DEFAULT_INDEX = "pypi"
EVERY = "*"
SOURCES = "$SOURCES"  # A path that starts so is in one of the manifest's [sources].
PROJECT = re.compile(r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?", re.ASCII)


class PypiRules(Table, frozen=True):
    indexes: tuple[str, ...] = (DEFAULT_INDEX,)
    find_links: tuple[str, ...] = ()
    index_of: dict[str, str] = {}
    merge_indexes: bool = False
    overrides: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    no_build: tuple[str, ...] = ()
    no_binary: tuple[str, ...] = ()
    no_build_isolation: tuple[str, ...] = ()
    prerelease_mode: PrereleaseMode = "if-necessary-or-explicit"
    renames: dict[str, str] = {}
    host: tuple[str, ...] = ()  # Projects whose builds see the host's libraries.
    builds: dict[str, BuildOptions] = {}
    supplied: tuple[str, ...] = ()  # Projects that the manifest's own steps make, so that no index is asked for them.

    def options_for(self, project: str) -> BuildOptions:
        return self.builds.get(project, NO_OPTIONS)


@lru_cache(maxsize=1 << 14)
def project_name(requirement: str) -> str:
    match = PROJECT.match(requirement.lstrip())
    return re.sub(r"[-_.]+", "-", match[0] if match else requirement).lower()


def applies(names: Sequence[str], project: str) -> bool:
    return EVERY in names or project in names


def folder_of(requirement: str) -> str:
    """The path or address that it names, editable or not, or ""."""
    return requirement.partition(" @ ")[2].partition(" ;")[0].removesuffix("#editable")


def is_own_project(requirement: str) -> bool:
    """Whether it asks for the project beside the manifest."""
    return folder_of(requirement) == "."


def source_in(location: str) -> tuple[str, str] | None:
    """For a path under $SOURCES: the source's name, and the folder within it."""
    first, _, rest = location.removeprefix("./").partition("/")
    name, _, folder = rest.partition("/")
    return (name, folder) if first == SOURCES else None


def is_direct(requirement: str) -> bool:
    """Whether it gives a path or an address, and so asks no index."""
    return "@" in requirement


def path_text(path: str) -> str:
    plain = os.path.normpath(path).replace("%", "%25").replace(" ", "%20").replace("#", "%23").replace(";", "%3B")
    if plain in (".", "..") or plain.startswith(("/", "~", "./", "../")):
        return plain
    return f"./{plain}"


def requirement_text(name: str, spec: str | PypiSpec) -> str:
    if not PROJECT.fullmatch(name):
        hint = 'write it as name = "version", or name = { version = "...", extras = ["..."] }'
        raise EnvlockError(f"{name!r} is not a project name", hint)
    if isinstance(spec, str):
        spec = PypiSpec(version=spec)
    version = "".join(spec.version.split())
    _check_spec(spec, version)
    options_of(spec)  # It refuses what it cannot read.
    text = project_name(name)
    if spec.extras:
        text += f"[{','.join(sorted(spec.extras))}]"
    address = _direct_address(spec)
    if address:
        text += f" @ {address}"
    elif version != "*":
        text += version
    if spec.env_markers:
        text += f" ; {spec.env_markers}"
    return without_secrets(text)


def _check_spec(spec: PypiSpec, version: str) -> None:
    asks_an_index = version not in ("*", "") or bool(spec.index)
    origins = [asks_an_index, spec.path is not None, spec.url is not None, spec.git is not None]
    refs = [ref for ref in (spec.branch, spec.tag, spec.rev) if ref]
    if origins.count(True) > 1 or len(refs) > 1:
        raise EnvlockError("give one of version, path, url and git, and one of branch, tag and rev")
    if (refs and not spec.git) or (spec.editable and spec.path is None):
        raise EnvlockError("branch, tag and rev go with git, and editable goes with path")
    if version[:1].isdigit():
        raise EnvlockError(f"{version!r} has no operator", f'write "=={version}" or ">={version}"')


def _direct_address(spec: PypiSpec) -> str:
    """What follows the `@`, or "" for a project that comes from an index."""
    if spec.path is not None:
        path = path_text(os.path.join(spec.path, spec.subdirectory or ""))
        return f"{path}#editable" if spec.editable else path
    fragment = f"#subdirectory={spec.subdirectory}" if spec.subdirectory else ""
    if spec.git:
        return f"git+{_git_address(spec.git)}{_at_ref(spec)}{fragment}"
    if spec.url:
        return spec.url + fragment
    return ""


def _git_address(given: str) -> str:
    """`user@host:path` is git's short form of an ssh address."""
    address = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", given.removeprefix("git+"))
    return address if "://" in address else path_text(address)


def _at_ref(spec: PypiSpec) -> str:
    if spec.branch:
        return f"@refs/heads/{spec.branch}"
    if spec.tag:
        return f"@refs/tags/{spec.tag}"
    return f"@{spec.rev}" if spec.rev else ""


def rules_of(
    options: Sequence[PypiOptions], index_of: dict[str, str], renames: dict[str, str], axes: dict[str, str]
) -> PypiRules:
    """Earlier options win."""
    indexes = _indexes(options, axes)
    overrides = _overrides(options)
    links = [_link_location(link) for each in options for link in each.find_links]
    prerelease_modes = [each.prerelease_mode for each in options if each.prerelease_mode]
    return PypiRules(
        indexes=indexes,
        find_links=tuple(dict.fromkeys(_located(link, axes) for link in links)),
        index_of={name: _located(url, axes) for name, url in sorted(index_of.items())},
        merge_indexes=any(each.index_strategy not in (None, "first-index") for each in options),
        overrides=overrides,
        constraints=tuple(sorted({text for each in options for text in each.constraints})),
        no_build=_names(each.no_build for each in options),
        no_binary=_names(each.no_binary for each in options),
        no_build_isolation=_names(each.no_build_isolation for each in options),
        prerelease_mode=prerelease_modes[0] if prerelease_modes else "if-necessary-or-explicit",
        renames={conda.lower(): project_name(project) for conda, project in sorted(renames.items())},
    )


def _indexes(options: Sequence[PypiOptions], axes: dict[str, str]) -> tuple[str, ...]:
    """As in pixi, extra indexes come before the main one."""
    main_urls = [each.index_url for each in options if each.index_url]
    main = _located(main_urls[0], axes) if main_urls else DEFAULT_INDEX
    indexes = [_located(url, axes) for each in options for url in each.extra_index_urls]
    if not any(each.no_index for each in options):
        indexes.append(main)
    return tuple(dict.fromkeys(indexes))


def _overrides(options: Sequence[PypiOptions]) -> tuple[str, ...]:
    by_project = {}
    for each in reversed(options):
        for name, spec in each.dependency_overrides.items():
            by_project[project_name(name)] = requirement_text(name, spec)
    return tuple(sorted(by_project.values()))


def _link_location(link: str | FindLinks) -> str:
    if isinstance(link, str):
        return link
    return link.url or link.path or ""


def _located(location: str, axes: dict[str, str]) -> str:
    return location_text(for_cell(location, axes))


def for_cell(location: str, axes: dict[str, str]) -> str:
    """Fill in `{gpu}`, and any axis by name."""
    values = axes | {"gpu": _gpu_name(axes)}

    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            hint = f"use {{gpu}}, or set this address under a feature such as [feature.{match[1]}]"
            raise EnvlockError(f"{without_secrets(location)}: not every environment has a value for {match[0]}", hint)
        return values[match[1]]

    return re.sub(r"(?<!\$)\{(\w+)\}", value, location)


def _gpu_name(axes: dict[str, str]) -> str:
    """cu124, rocm6.0 or cpu, as PyTorch names its indexes."""
    if "cuda" in axes:
        return "cu" + axes["cuda"].replace(".", "")
    if "rocm" in axes:
        return "rocm" + ".".join(axes["rocm"].split(".")[:2])
    return "cpu"


def location_text(location: str) -> str:
    location = location.strip()
    if location.startswith("$"):
        hint = "the lock names each index, so write its address; a variable can stand for its password or token"
        raise EnvlockError(f"{location} is not filled in: a variable cannot stand for an index", hint)
    if location == DEFAULT_INDEX or "://" in location:
        return without_secrets(location).rstrip("/")
    folder = location.rstrip("/")
    return folder if location.startswith((".", "/", "~")) else f"./{folder}"


def _names(values: Iterable[bool | list[str]]) -> tuple[str, ...]:
    """The projects that an option names. `true` is every one."""
    names: set[str] = set()
    for value in values:
        if isinstance(value, list):
            names.update(map(project_name, value))
        elif value:
            names.add(EVERY)
    return tuple(sorted(names))
