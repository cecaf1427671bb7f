"""Downloads: kept under the hash that was asked for, and checked before each use."""

import os
import shutil
from pathlib import Path

import msgspec

from envlock.net.transfer import FetchError
from envlock.store.listing import read_chunks
from envlock.store.store import ObjectKind, Store

ALGORITHMS = ("sha256", "sha3_512", "md5")  # The first that an artifact has names it.
_MANIFEST_ALGORITHMS = ("sha256", "sha3_512")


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
        return ObjectKind.DOWNLOAD.named(self.id)


class WrongHash(FetchError):
    pass


def hashes_of(path: Path, algorithms: tuple[str, ...] = ("sha256",)) -> dict[str, str]:
    import hashlib  # It starts OpenSSL.

    digests = {name: hashlib.new(name, usedforsecurity=name != "md5") for name in algorithms}
    for chunk in read_chunks(path):
        for digest in digests.values():
            digest.update(chunk)
    return {name: digest.hexdigest() for name, digest in digests.items()}


def check_hashes(path: Path, artifact: Artifact) -> None:
    for algorithm, found in hashes_of(path, tuple(artifact.hashes)).items():
        expected = artifact.hashes[algorithm]
        if found != expected:
            raise WrongHash(
                f"{artifact.filename} has the wrong {algorithm.replace('_', '-')} hash\n"
                f"  expected {expected}\n  found    {found}",
                "it was damaged or replaced at its origin; if the new file is right, pin it again",
            )


def is_intact(path: Path) -> bool:
    """Whether a download still has the hash in its name."""
    algorithm, _, digest = path.name.partition("-")
    if algorithm not in ALGORITHMS or not path.is_file():
        return False
    return hashes_of(path, (algorithm,))[algorithm] == digest


def make_read_only(path: Path) -> None:
    path.chmod(path.stat().st_mode & 0o444)


def adopt(store: Store, staged: Path, filename: str, urls: tuple[str, ...] = ()) -> Artifact:
    """Make a download of a staged file, under the hash that it turns out to have."""
    artifact = Artifact(filename, hashes_of(staged), urls, staged.stat().st_size)
    store.hold([artifact.download])
    make_read_only(staged)
    store.publish(staged, artifact.download)
    return artifact


def add_by_hand(store: Store, path: Path) -> dict[str, str]:
    """Keep a file that nothing could fetch again, under each hash that a manifest may know it by."""
    with store.scratch() as staged:
        shutil.copyfile(path, staged)
        make_read_only(staged)
        hashes = hashes_of(staged, _MANIFEST_ALGORITHMS)
        for algorithm, digest in hashes.items():
            name = Artifact(path.name, {algorithm: digest}).download
            store.hold([name])
            keep_for_good(store, [name])
            with store.scratch() as twin:
                os.link(staged, twin)
                store.publish(twin, name)
    return hashes


def keep_for_good(store: Store, names: list[str]) -> None:
    """Hold objects from gc until it is told to let go of what was added."""
    store.path("added").mkdir(exist_ok=True)
    for name in names:
        store.path(f"added/{name.replace('/', '+')}").touch()


def kept_for_good(store: Store) -> dict[str, str]:
    """The objects that `keep_for_good` holds, by the names of their marks."""
    return {mark: mark.removeprefix("added/").replace("+", "/") for mark in store.objects("added")}
