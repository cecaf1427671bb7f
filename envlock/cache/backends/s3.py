"""A cache in an S3 bucket. Credentials come from the usual AWS variables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from envlock import inputs
from envlock.base.settings import CacheTable
from envlock.cache.backends.interface import PATIENCE_SECONDS, SLOWEST_BYTES_A_SECOND, Listed
from envlock.cache.layout import TOP, parse_entry
from envlock.net.credentials import fill_address
from envlock.net.deadline import Pace, TooSlow
from envlock.net.transfer import FetchError, Transfer


class S3:
    def __init__(self, url: str, table: CacheTable) -> None:
        self.url = url
        variables = inputs.passed_on()
        endpoint = fill_address(table.endpoint) or variables.get("AWS_ENDPOINT_URL") or variables.get("AWS_ENDPOINT")
        config: Any = {}
        if endpoint:
            config["endpoint"] = endpoint
        if table.region:
            config["region"] = table.region
        patience = timedelta(seconds=PATIENCE_SECONDS)
        options: Any = {"allow_http": bool(endpoint), "connect_timeout": patience, "timeout": timedelta(minutes=30)}
        retries: Any = {"max_retries": 1, "retry_timeout": patience}
        with self._failures():
            # A slow upload is still an upload, so only reads have to keep moving.
            self._writer = S3Store.from_url(url, config=config, client_options=options, retry_config=retries)
            options = options | {"read_timeout": patience}
            self._reader = S3Store.from_url(url, config=config, client_options=options, retry_config=retries)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except TooSlow:
            raise FetchError(f"{self.url}: the server sends almost nothing") from None
        except BaseError as error:
            # The rest of its message can quote the request, with the key's id.
            reason = re.sub(r"<.*", "", str(error).partition("\n")[0])[:300]
            raise FetchError(f"{self.url}: {reason}", "check the endpoint, the bucket and the AWS variables") from None

    def get(self, name: str, transfer: Transfer) -> bool:
        transfer.restart()
        pace = Pace(2 * PATIENCE_SECONDS, SLOWEST_BYTES_A_SECOND)  # The library tries twice.

        def receive() -> None:
            for chunk in obstore.get(self._reader, name).stream(1 << 16):
                with pace.gaining(len(chunk)):
                    transfer.write(bytes(chunk), name)

        with self._failures(), suppress(FileNotFoundError):
            pace.run(receive)
            return True
        return False

    def size(self, name: str) -> int | None:
        with self._failures(), suppress(FileNotFoundError):
            return Pace(2 * PATIENCE_SECONDS).run(lambda: obstore.head(self._reader, name))["size"]
        return None

    def put(self, name: str, path: Path) -> None:
        with self._failures():
            obstore.put(self._writer, name, path, chunk_size=8 << 20, max_concurrency=2)

    def entries(self) -> Iterator[Listed]:
        with self._failures():
            found = [item for page in obstore.list(self._reader, TOP, chunk_size=1000) for item in page]
        ours = [item for item in found if parse_entry(item["path"])]
        return (Listed(item["path"], item["size"], item["last_modified"].timestamp()) for item in ours)

    def delete(self, name: str) -> None:
        with self._failures(), suppress(FileNotFoundError):
            obstore.delete(self._writer, name)
