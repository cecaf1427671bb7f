"""Fetching an address: mirrors, local files, and HTTP when it comes to that."""

import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import urlsplit

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.settings import Settings
from envlock.base.trust import Trust
from envlock.inputs.record import trusted_signature
from envlock.net.credentials import Credentials, is_under
from envlock.net.transfer import FetchError, Reply, Transfer
from envlock.net.urls import channel_url, channel_without_secrets, local_path, location_url

if TYPE_CHECKING:
    from envlock.net.http import Http


PYPI_MIRRORED = "mirror://pypi"  # Stands for the default index where settings replace it.


class Client:
    def __init__(
        self, settings: Settings, trust: Trust, offline: bool = False, spelled: Iterable[str] = (), slowest: int = 1024
    ) -> None:
        self.settings = settings
        self.offline = offline
        self._slowest = slowest  # Bytes a second.
        self.credentials = Credentials(settings.tokens, trust)
        self.forbidding = list(settings.network.forbidden_means_missing)
        for url in spelled:
            self.credentials.learn_in(url)
        self._mirrors: dict[str, list[str]] = {}
        for origin, mirrors in settings.mirrors.items():
            self._add_mirrors(origin, [mirrors] if isinstance(mirrors, str) else mirrors)
        self._http: Http | None = None
        self._opening = threading.Lock()

    def _add_mirrors(self, origin: str, mirrors: list[str]) -> None:
        origin_url = PYPI_MIRRORED if origin == "pypi" else channel_url(origin, _home())
        is_channel_name = origin != "pypi" and "://" not in origin
        urls = []
        for mirror in mirrors:
            clean = self.credentials.learn(mirror, own=True)
            if is_channel_name:
                clean = channel_without_secrets(clean)
            urls.append(location_url(clean, _home()))
        self._mirrors[origin_url] = urls

    def forbids_what_it_lacks(self, url: str) -> bool:
        """Whether 403 from this index or channel means "not here", as on S3. Otherwise it is a refusal."""
        is_pytorchs = f".{urlsplit(url).hostname}".endswith(".pytorch.org")
        marked = (channel_without_secrets(each).rstrip("/") for each in self.forbidding)
        return is_pytorchs or any(is_under(url, each) for each in marked)

    def addresses(self, url: str) -> list[str]:
        """Where to ask for `url`, in order."""
        for origin in sorted(self._mirrors, key=len, reverse=True):
            if is_under(url, origin) and self._mirrors[origin]:
                return [mirror + url[len(origin) :] for mirror in self._mirrors[origin]]
        return [url]

    def get(self, urls: Sequence[str], transfer: Transfer, check: Callable[[], None] = lambda: None) -> Reply:
        """Fill the transfer's sink from the first address whose bytes pass `check`."""
        failures: list[FetchError] = []
        addresses = [address for url in urls for address in self.addresses(url)]
        for address in addresses:
            try:
                reply = self.get_from(address, transfer)
                check()
            except FetchError as error:
                failures.append(error)
            else:
                return reply
        if not failures:
            raise FetchError("no address is known for this file", status=404)
        # "Not here" from one mirror must not hide why another failed.
        raise next((error for error in failures if not error.missing), failures[0])

    def get_from(self, address: str, transfer: Transfer) -> Reply:
        if path := local_path(address):
            return _copy(path, address, transfer)
        return self.http(address).get(address, transfer)

    def http(self, address: str) -> "Http":
        if not address.startswith(("http://", "https://")):
            raise EnvlockError(f"cannot fetch {address}", "use an http, https or file address")
        if self.offline:
            raise FetchError(
                f"{address} is not in the store, and envlock is offline",
                "run it online once, or unpack a pack that has it",
            )
        with self._opening:
            if self._http is None:
                from envlock.net.http import Http  # httpx takes 80 ms to import.

                self._http = Http(self.settings.network, self.credentials, self._slowest)
            return self._http

    def close(self) -> None:
        if self._http:
            self._http.close()
            self._http = None


def refusal(error: FetchError, url: str) -> FetchError:
    """A private package must not be taken from the next index because its own refused."""
    mark = f'forbidden-means-missing = ["{url.rstrip("/")}"]'
    hint = (
        f"{error.hint}\nif it answers so for what it lacks, add {mark} to [workspace], or to [network] in your settings"
    )
    return FetchError(error.message, hint.strip(), error.status)


def _home() -> Path:
    return Path(inputs.expand_user("~"))


def _copy(path: Path, address: str, transfer: Transfer) -> Reply:
    """A local file is fetched as from a server, with its signature for an ETag."""
    signature = trusted_signature(str(path), True)
    try:
        file: BinaryIO = path.open("rb")
    except OSError as error:
        status = 403 if isinstance(error, PermissionError) else 404
        raise FetchError(f"cannot read {path}: {error.strerror}", status=status) from None
    with file:
        tag = "-".join(map(str, signature or ()))
        if tag and transfer.headers.get("If-None-Match") == tag:
            return Reply(304, address, {"etag": tag})
        transfer.restart()
        while chunk := file.read(1 << 20):
            transfer.write(chunk, address)
    return Reply(200, address, {"etag": tag})
