"""What the lock keeps of each source that comes from elsewhere."""

from msgspec.structs import replace

from envlock.base.schema import Table
from envlock.net.urls import without_secrets
from envlock.project.builds.matrix import grafted
from envlock.project.manifest.build_schema import Hex64, Hex128, SourceTable


class SourcePin(Table, frozen=True):
    url: str = ""
    git: str = ""
    ref: str = ""
    submodules: dict[str, str] | bool = True  # Another address for a path, or "" to leave it empty.
    first_seen: bool = False  # The manifest gave no hash, so this is that of the file first fetched.
    commit: str = ""
    content: str = ""
    sha256: Hex64 | None = None
    sha3_512: Hex128 | None = None

    @property
    def hashes(self) -> dict[str, str]:
        return {name: value for name in ("sha256", "sha3_512") if (value := getattr(self, name))}

    def answers(self, asked: "SourcePin") -> bool:
        if asked.hashes:
            return self == asked
        return (
            bool(self.content or self.hashes)
            and replace(self, commit="", content="", sha256=None, sha3_512=None) == asked
        )


def source_requests(sources: dict[str, SourceTable]) -> dict[str, SourcePin]:
    lending = {
        n
        for s in sources.values()
        if isinstance(s.submodules, dict)
        for p, n in s.submodules.items()
        if p not in grafted(s, sources)
    }
    return {
        name: _asked(source, sources) for name, source in sources.items() if not source.path and name not in lending
    }


def _asked(source: SourceTable, sources: dict[str, SourceTable]) -> SourcePin:
    if not source.git:
        url, hashes = without_secrets(next(iter(source.urls), "manual")), source.hashes
        return SourcePin(url, first_seen=not hashes, sha256=hashes.get("sha256"), sha3_512=hashes.get("sha3_512"))
    submodules = source.submodules
    if isinstance(submodules, dict):
        whole = grafted(source, sources)
        addresses = {
            path: (sources[other].git or "") if other in sources else other for path, other in submodules.items()
        }
        submodules = {
            path.strip("/"): "" if path in whole else without_secrets(url) for path, url in addresses.items()
        } or True
    return SourcePin(git=without_secrets(source.git), ref=source.ref, submodules=submodules)


def source_label(name: str) -> str:
    """How a report on a stale lock names a source."""
    return f"{name} (source)"
