"""Downloads: kept under the hash that was asked for, and checked before each use."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from envlock.base.report import Advance
from envlock.net.transfer import MAX_DOWNLOAD_BYTES, FetchError, Transfer
from envlock.store.listing import read_chunks
from envlock.store.site import Site
from envlock.store.store import Store

ALGORITHMS = ("sha256", "sha3_512", "md5")  # The first that an artifact has names it.


class Artifact(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file with a known hash."""

    filename: str
    hashes: dict[str, str]
    urls: tuple[str, ...] = ()
    size: int | None = None

    @property
    def id(self) -> str:
        algorithm = next(name for name in ALGORITHMS if name in self.hashes)
        return f"{algorithm}-{self.hashes[algorithm]}"

    @property
    def download(self) -> str:
        return f"downloads/{self.id}"


class WrongHash(FetchError):
    pass


def hashes_of(path: Path, algorithms: tuple[str, ...] = ("sha256",)) -> dict[str, str]:
    digests = {name: hashlib.new(name, usedforsecurity=name != "md5") for name in algorithms}
    for chunk in read_chunks(path):
        for digest in digests.values():
            digest.update(chunk)
    return {name: digest.hexdigest() for name, digest in digests.items()}


def check_hashes(path: Path, artifact: Artifact) -> None:
    for algorithm, found in hashes_of(path, tuple(artifact.hashes)).items():
        if found != (expected := artifact.hashes[algorithm]):
            raise WrongHash(
                f"{artifact.filename} has the wrong {algorithm.replace('_', '-')} hash\n"
                f"  expected {expected}\n  found    {found}",
                "it was damaged or replaced at its origin; if the new file is right, pin it again",
            )


def is_intact(path: Path) -> bool:
    """Whether a download still has the hash in its name."""
    algorithm, _, digest = path.name.partition("-")
    return algorithm in ALGORITHMS and path.is_file() and hashes_of(path, (algorithm,))[algorithm] == digest


def fetch(site: Site, artifact: Artifact, advance: Advance = lambda amount: None) -> Path:
    store = site.store
    path = store.path(artifact.download)
    store.hold([artifact.download])
    with store.lock(artifact.download):
        with suppress(FileNotFoundError, WrongHash):
            check_hashes(path, artifact)
            advance(artifact.size or 0)
            return path
        partial = store.path(f"partial/{artifact.id}")
        with store.scratch() as staged:
            with suppress(FileNotFoundError):
                partial.rename(staged)  # Whoever moves it owns it.
            try:
                _download(site, artifact, staged, advance)
            except (FetchError, KeyboardInterrupt):
                if staged.exists() and staged.stat().st_size:
                    store.publish(staged, f"partial/{artifact.id}")
                raise
            staged.chmod(staged.stat().st_mode & 0o444)
            store.publish(staged, artifact.download)
    return path


def fetch_unknown(site: Site, filename: str, urls: list[str]) -> Artifact:
    """Fetch a file that has no hash yet, so that it can be given one."""
    with site.store.scratch() as staged:
        with staged.open("wb") as sink:
            site.client.get(urls, Transfer(sink, resume=True))
        return adopt(site.store, staged, filename, tuple(urls))


def adopt(store: Store, staged: Path, filename: str, urls: tuple[str, ...] = ()) -> Artifact:
    artifact = Artifact(filename, hashes_of(staged), urls, staged.stat().st_size)
    store.hold([artifact.download])
    staged.chmod(staged.stat().st_mode & 0o444)
    store.publish(staged, artifact.download)
    return artifact


def add_by_hand(store: Store, path: Path) -> dict[str, str]:
    """Keep a file that nothing could fetch again, under each hash that a manifest may know it by."""
    with store.scratch() as staged:
        shutil.copyfile(path, staged)
        staged.chmod(staged.stat().st_mode & 0o444)
        hashes = hashes_of(staged, ALGORITHMS[:2])
        for name in (f"{algorithm}-{digest}" for algorithm, digest in hashes.items()):
            store.hold([f"downloads/{name}"])
            keep_for_good(store, [f"downloads/{name}"])
            with store.scratch() as twin:
                os.link(staged, twin)
                store.publish(twin, f"downloads/{name}")
    return hashes


def keep_for_good(store: Store, names: list[str]) -> None:
    """Hold objects from gc until it is told to let go of what was added."""
    store.path("added").mkdir(exist_ok=True)
    for name in names:
        store.path(f"added/{name.replace('/', '+')}").touch()


def _download(site: Site, artifact: Artifact, staged: Path, advance: Advance) -> None:
    with staged.open("ab") as sink:
        transfer = Transfer(sink, resume=True, limit=artifact.size or MAX_DOWNLOAD_BYTES, advance=advance)

        def check() -> None:
            sink.flush()
            try:
                check_hashes(staged, artifact)
            except WrongHash:
                transfer.restart()
                raise

        if site.substitutes and site.substitutes.get_file(artifact.id, transfer, check):
            return
        # Bytes left by an earlier run may be what is wrong, so they earn one clean try more.
        if transfer.size:
            with suppress(WrongHash):
                site.client.get(artifact.urls, transfer, check)
                return
        site.client.get(artifact.urls, transfer, check)
