"""Downloading a file that has a hash, with caches asked first and cut transfers resumed."""

from contextlib import suppress
from pathlib import Path

from envlock.base.report import Advance
from envlock.context import Context
from envlock.net.transfer import MAX_DOWNLOAD_BYTES, FetchError, Transfer
from envlock.store.downloads import Artifact, WrongHash, adopt, check_hashes, make_read_only


def fetch(context: Context, artifact: Artifact, advance: Advance = lambda amount: None) -> Path:
    store = context.store
    path = store.path(artifact.download)
    store.hold([artifact.download])
    with store.lock(artifact.download):
        with suppress(FileNotFoundError, WrongHash):
            check_hashes(path, artifact)
            advance(artifact.size or 0)
            return path
        _download_into_store(context, artifact, advance)
    return path


def _download_into_store(context: Context, artifact: Artifact, advance: Advance) -> None:
    """Go on from where an earlier run was cut, and if this one is cut, leave its bytes for the next."""
    store = context.store
    partial = f"partial/{artifact.id}"
    with store.scratch() as staged:
        with suppress(FileNotFoundError):
            store.path(partial).rename(staged)  # Whoever moves it owns it.
        try:
            _download(context, artifact, staged, advance)
        except (FetchError, KeyboardInterrupt):
            if staged.exists() and staged.stat().st_size:
                store.publish(staged, partial)
            raise
        make_read_only(staged)
        store.publish(staged, artifact.download)


def fetch_unknown(context: Context, filename: str, urls: list[str]) -> Artifact:
    """Fetch a file that has no hash yet, so that it can be given one."""
    with context.store.scratch() as staged:
        with staged.open("wb") as sink:
            context.client.get(urls, Transfer(sink, resume=True))
        return adopt(context.store, staged, filename, tuple(urls))


def _download(context: Context, artifact: Artifact, staged: Path, advance: Advance) -> None:
    with staged.open("ab") as sink:
        transfer = Transfer(sink, resume=True, limit=artifact.size or MAX_DOWNLOAD_BYTES, advance=advance)

        def check() -> None:
            sink.flush()
            try:
                check_hashes(staged, artifact)
            except WrongHash:
                transfer.restart()
                raise

        if context.substitutes and context.substitutes.get_file(artifact.id, transfer, check):
            return
        # Bytes left by an earlier run may be what is wrong, so they earn one clean try more.
        if transfer.size:
            with suppress(WrongHash):
                context.client.get(artifact.urls, transfer, check)
                return
        context.client.get(artifact.urls, transfer, check)
