"""Where a cache's entries live: a folder, an HTTP server or S3. A cache's table says which."""

from pathlib import Path

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.settings import CacheTable, ManifestCache
from envlock.base.trust import Push, UseOfVariables
from envlock.cache.backends.folder import Folder
from envlock.cache.backends.interface import Backend
from envlock.cache.backends.web import Web
from envlock.context import Context
from envlock.net.credentials import fill_address, variables_in
from envlock.net.urls import local_path, location_url, without_secrets

__all__ = ["Backend", "Folder", "open_backend", "push_to", "use_of_variables"]


def open_backend(context: Context, table: CacheTable, root: Path) -> Backend:
    if isinstance(table, ManifestCache):
        context.trust.require(use_of_variables(table))
    for name in _variables_of(table):
        if name not in inputs.passed_on():
            raise EnvlockError(f"the cache's table names ${name}, which is not set", "set it")
    if not table.url:
        raise EnvlockError("this cache's table has no url", "give it one, or name another cache")
    url = location_url(fill_address(table.url), root)
    if path := local_path(url):
        return Folder(path)
    if url.startswith(("http://", "https://")):
        return Web(context, url, table)
    if url.startswith("s3://"):
        return _open_s3(context, url, table)
    raise EnvlockError(f"{url} cannot be a cache", "give a folder, or an http, https or s3 address")


def _open_s3(context: Context, url: str, table: CacheTable) -> Backend:
    if context.client.offline:
        raise EnvlockError(f"cannot reach {url}: envlock is offline")
    try:
        from envlock.cache.backends.s3 import S3  # obstore is an extra.
    except ImportError:
        raise EnvlockError("S3 caches need obstore", "install envlock with its s3 extra: pip install '.[s3]'") from None
    return S3(url, table)


def use_of_variables(table: CacheTable) -> UseOfVariables | None:
    """What a manifest asks for by naming a cache."""
    names = _variables_of(table)
    if table.endpoint:  # An S3 endpoint gets these without naming them.
        names += ("AWS_*",)
    if not names or not table.url:
        return None
    return UseOfVariables(names, _shown_address(table))


def push_to(table: CacheTable) -> Push:
    return Push(_shown_address(table))


def _variables_of(table: CacheTable) -> tuple[str, ...]:
    return variables_in(f"{table.url} {table.token} {table.endpoint}")


def _shown_address(table: CacheTable) -> str:
    return without_secrets(f"{table.url} at {table.endpoint}" if table.endpoint else table.url)
