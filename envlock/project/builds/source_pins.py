"""What the lock keeps of each source that comes from elsewhere."""

import re
from typing import Annotated

import msgspec
from msgspec.structs import replace

from envlock.base.schema import Table
from envlock.net.urls import without_secrets
from envlock.project.builds.matrix import grafted
from envlock.project.manifest.build_schema import Hex64, Hex128, SourceTable
from envlock.project.manifest.schema import Manifest, Workspace
from envlock.project.requirements.pypi import DEFAULT_INDEX, project_name, rules_of

Content = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]*\Z")]  # It becomes a name in the store.
_RELEASE = r"\s*([A-Za-z0-9][\w.-]*)\s*==\s*(v?\d[\w.!+-]*)\s*"


class SourcePin(Table, frozen=True):
    url: str = ""
    pypi: str = ""  # As NAME==VERSION.
    indexes: tuple[str, ...] = (DEFAULT_INDEX,)
    find_links: tuple[str, ...] = ()
    git: str = ""
    ref: str = ""
    submodules: dict[str, str] | bool = True  # Another address for a path, or "" to leave it empty.
    lfs: bool = True
    with_history: bool = False  # An output builds it as a project, whose backend may ask git.
    first_seen: bool = False  # The manifest gave no hash, so this is that of the file first fetched.
    index: str = ""  # The one of `indexes` or `find_links` that has the sdist.
    filename: str = ""
    version: str = ""
    commit: str = ""
    content: Content = ""
    history: Content = ""
    sha256: Hex64 | None = None
    sha3_512: Hex128 | None = None

    @property
    def hashes(self) -> dict[str, str]:
        given = {"sha256": self.sha256, "sha3_512": self.sha3_512}
        return {name: value for name, value in given.items() if value}

    def answers(self, asked: "SourcePin") -> bool:
        """Whether this is a pin of what the manifest asks for."""
        if asked.pypi:
            request = replace(self, index="", filename="", version="", sha256=asked.sha256 and self.sha256)
            return bool(self.filename and self.sha256) and request == asked
        if asked.hashes:
            return self == asked
        if not self.content and not self.hashes:
            return False
        if self.with_history and not self.history:
            return False
        return replace(self, commit="", content="", history="", sha256=None, sha3_512=None) == asked


def source_requests(manifest: Manifest, workspace: Workspace) -> dict[str, SourcePin]:
    lenders = _lending_an_address(manifest.sources)
    requests = {}
    for name, source in manifest.sources.items():
        if source.pypi:
            requests[name] = _asked_of_indexes(source, manifest, workspace)
        elif not source.path and name not in lenders:
            requests[name] = _asked(source, manifest.sources, _is_built_as_project(name, manifest))
    return requests


def _is_built_as_project(name: str, manifest: Manifest) -> bool:
    folders = [output.project for output in manifest.outputs.values() if output.project]
    return any(folder.split("/")[:2] == ["$SOURCES", name] for folder in folders)


def exact_release(text: str) -> str:
    """As NAME==VERSION, or "" if it asks for anything else."""
    match = re.fullmatch(_RELEASE, text, re.ASCII)
    return f"{project_name(match[1])}=={match[2]}" if match else ""


def _asked_of_indexes(source: SourceTable, manifest: Manifest, workspace: Workspace) -> SourcePin:
    rules = rules_of([manifest.pypi_options, workspace.pypi_options], {}, {}, {})
    return SourcePin(
        pypi=exact_release(source.pypi or ""),
        indexes=rules.indexes,
        find_links=rules.find_links,
        first_seen=not source.sha256,
        sha256=source.hashes.get("sha256"),
    )


def _lending_an_address(sources: dict[str, SourceTable]) -> set[str]:
    """These only say where a submodule is fetched from, so they have no pin of their own."""
    names = set()
    for source in sources.values():
        replaced = grafted(source, sources)
        names.update({name for path, name in source.named_submodules.items() if path not in replaced})
    return names


def _asked(source: SourceTable, sources: dict[str, SourceTable], is_project: bool) -> SourcePin:
    if source.git:
        return SourcePin(
            git=without_secrets(source.git),
            ref=source.ref,
            submodules=_submodules(source, sources),
            lfs=source.lfs,
            with_history=is_project,
        )
    url = without_secrets(source.urls[0]) if source.urls else "manual"
    hashes = source.hashes
    return SourcePin(url, first_seen=not hashes, sha256=hashes.get("sha256"), sha3_512=hashes.get("sha3_512"))


def _submodules(source: SourceTable, sources: dict[str, SourceTable]) -> dict[str, str] | bool:
    if isinstance(source.submodules, bool):
        return source.submodules
    replaced = grafted(source, sources)
    addresses = {}
    for path, other in source.submodules.items():
        if path in replaced:
            address = ""
        elif other in sources:
            address = sources[other].git or ""
        else:
            address = other
        addresses[path.strip("/")] = without_secrets(address)
    return addresses or True


def source_label(name: str) -> str:
    """How a report on a stale lock names a source."""
    return f"{name} (source)"
