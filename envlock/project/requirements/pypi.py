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
from envlock.project.manifest.schema import PrereleaseMode, PypiOptions, PypiSpec

DEFAULT_INDEX = "pypi"
EVERY = "*"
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


@lru_cache(maxsize=1 << 14)
def project_name(requirement: str) -> str:
    match = PROJECT.match(requirement.lstrip())
    return re.sub(r"[-_.]+", "-", match[0] if match else requirement).lower()


def applies(names: Sequence[str], project: str) -> bool:
    return EVERY in names or project in names


def path_text(path: str) -> str:
    plain = os.path.normpath(path).replace("%", "%25").replace(" ", "%20").replace("#", "%23").replace(";", "%3B")
    return plain if plain.startswith(("/", "~", "./", "../")) or plain in (".", "..") else f"./{plain}"


def requirement_text(name: str, spec: str | PypiSpec) -> str:
    if not PROJECT.fullmatch(name):
        hint = 'write it as name = "version", or name = { version = "...", extras = ["..."] }'
        raise EnvlockError(f"{name!r} is not a project name", hint)
    if isinstance(spec, str):
        spec = PypiSpec(version=spec)
    version = "".join(spec.version.split())
    places = [place for place in (spec.path, spec.url, spec.git) if place is not None]
    refs = [f"@{p}{ref}" for p, ref in (("refs/heads/", spec.branch), ("refs/tags/", spec.tag), ("", spec.rev)) if ref]
    if len(places) + (version not in ("*", "") or bool(spec.index)) > 1 or len(refs) > 1:
        raise EnvlockError("give one of version, path, url and git, and one of branch, tag and rev")
    if (refs and not spec.git) or (spec.editable and spec.path is None):
        raise EnvlockError("branch, tag and rev go with git, and editable goes with path")
    if version[:1].isdigit():
        raise EnvlockError(f"{version!r} has no operator", f'write "=={version}" or ">={version}"')
    text = project_name(name) + (f"[{','.join(sorted(spec.extras))}]" if spec.extras else "")
    inner = f"#subdirectory={spec.subdirectory}" if spec.subdirectory else ""
    if spec.path is not None:
        text += f" @ {path_text(os.path.join(spec.path, spec.subdirectory or ''))}{'#editable' * spec.editable}"
    elif spec.git:
        url = spec.git.removeprefix("git+")
        url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", url)
        text += f" @ git+{url if '://' in url else path_text(url)}{''.join(refs)}{inner}"
    elif spec.url:
        text += f" @ {spec.url}{inner}"
    elif version != "*":
        text += version
    return without_secrets(text + (f" ; {spec.env_markers}" if spec.env_markers else ""))


def rules_of(
    options: Sequence[PypiOptions], index_of: dict[str, str], renames: dict[str, str], axes: dict[str, str]
) -> PypiRules:
    """Earlier options win. As in pixi, extra indexes come before the main one."""

    def located(location: str) -> str:
        return location_text(for_cell(location, axes))

    main = next((located(each.index_url) for each in options if each.index_url), DEFAULT_INDEX)
    extra = [located(url) for each in options for url in each.extra_index_urls]
    last = [] if any(each.no_index for each in options) else [main]
    links = [link if isinstance(link, str) else link.url or link.path or "" for o in options for link in o.find_links]
    overrides = {
        project_name(n): requirement_text(n, s) for o in options[::-1] for n, s in o.dependency_overrides.items()
    }
    return PypiRules(
        indexes=tuple(dict.fromkeys([*extra, *last])),
        find_links=tuple(dict.fromkeys(map(located, links))),
        index_of={name: located(url) for name, url in sorted(index_of.items())},
        merge_indexes=any(each.index_strategy not in (None, "first-index") for each in options),
        overrides=tuple(sorted(overrides.values())),
        constraints=tuple(sorted({text for each in options for text in each.constraints})),
        no_build=_names(each.no_build for each in options),
        no_binary=_names(each.no_binary for each in options),
        no_build_isolation=_names(each.no_build_isolation for each in options),
        prerelease_mode=next((o.prerelease_mode for o in options if o.prerelease_mode), "if-necessary-or-explicit"),
        renames={conda.lower(): project_name(project) for conda, project in sorted(renames.items())},
    )


def for_cell(location: str, axes: dict[str, str]) -> str:
    """Fill in `{gpu}` (cu124, rocm6.0 or cpu, as PyTorch names them) and any axis by name."""
    gpu = f"rocm{'.'.join(axes['rocm'].split('.')[:2])}" if "rocm" in axes else "cpu"
    values = axes | {"gpu": f"cu{axes['cuda'].replace('.', '')}" if "cuda" in axes else gpu}

    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            hint = f"use {{gpu}}, or set this address under a feature such as [feature.{match[1]}]"
            raise EnvlockError(f"{without_secrets(location)}: not every environment has a value for {match[0]}", hint)
        return values[match[1]]

    return re.sub(r"(?<!\$)\{(\w+)\}", value, location)


def location_text(location: str) -> str:
    location = location.strip()
    if location.startswith("$"):
        hint = "the lock names each index, so write its address; a variable can stand for its password or token"
        raise EnvlockError(f"{location} is not filled in: a variable cannot stand for an index", hint)
    if location == DEFAULT_INDEX or "://" in location:
        return without_secrets(location).rstrip("/")
    return location.rstrip("/") if location.startswith((".", "/", "~")) else f"./{location.rstrip('/')}"


def _names(values: Iterable[bool | list[str]]) -> tuple[str, ...]:
    lists = [value if isinstance(value, list) else [EVERY] for value in values if value]
    return tuple(sorted({project_name(name) for names in lists for name in names}))
