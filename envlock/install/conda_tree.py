"""A conda package as a tree in the store: its name there, and where to get it."""

from functools import partial
from pathlib import Path

import msgspec

from envlock.base.report import Advance
from envlock.context import Context
from envlock.fetch import downloads
from envlock.fetch.trees import Wanted
from envlock.lockfile.model import CondaFile
from envlock.net.transfer import FetchError
from envlock.net.urls import channel_url, child_url
from envlock.store.downloads import Artifact
from envlock.store.store import TreeKind


def artifact_of(file: CondaFile, root: Path) -> Artifact:
    url = child_url(channel_url(file.channel, root), file.subdir, file.filename)
    hashes = {"sha256": file.sha256} if file.sha256 else {"md5": file.md5 or ""}
    return Artifact(file.filename, hashes, (url,), file.size)


def wanted(context: Context, file: CondaFile, root: Path) -> Wanted:
    artifact = artifact_of(file, root)
    return Wanted(TreeKind.CONDA.named(artifact.id), artifact, partial(fetch, context, file, root), _unpack)


def fetch(context: Context, file: CondaFile, root: Path, advance: Advance) -> Path:
    artifact = artifact_of(file, root)
    try:
        return downloads.fetch(context, artifact, advance)
    except FetchError as error:
        if not error.missing:
            raise
        url = _url_in_repodata(context, file, root)
        if url in artifact.urls:
            hint = f"check any mirrors in your settings; if it was withdrawn, run `envlock lock --update {file.name}`"
            raise FetchError(error.message, hint) from None
        return downloads.fetch(context, msgspec.structs.replace(artifact, urls=(url,)), advance)


def _url_in_repodata(context: Context, file: CondaFile, root: Path) -> str:
    """A channel may keep its files elsewhere, and says so only in its repodata."""
    from envlock.index.conda_channels import Subdir  # It brings zstandard, and an install seldom comes here.

    subdir = Subdir(context, file.channel, channel_url(file.channel, root), file.subdir)
    return subdir.file_url(file.filename)


def _unpack(packed: Path, staged: Path, artifact: Artifact) -> None:
    from envlock.install.conda_unpack import unpack_conda  # Only a tree that is missing needs the archive libraries.

    unpack_conda(packed, staged, artifact)
