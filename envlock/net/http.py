"""HTTP with retries, back-off and resume."""

import os
import random
import ssl
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path

import httpx
import truststore

from envlock import __version__, inputs
from envlock.base.errors import EnvlockError
from envlock.base.settings import Network
from envlock.net.credentials import Credentials
from envlock.net.deadline import Pace, TooSlow
from envlock.net.secret import hidden
from envlock.net.transfer import FetchError, Reply, Transfer
from envlock.net.urls import without_secrets

_WORTH_RETRYING = (408, 413, 429, 500, 502, 503, 504)
_UPLOAD_SECONDS = 600  # A server checks a large upload before it answers.
_AUTH_HINT = "give credentials in ~/.netrc, or under [tokens] in your settings"


class _Retry(Exception):
    def __init__(self, reason: str, wait: float = 0, status: int = 0) -> None:
        self.reason = reason
        self.wait = wait  # The seconds that the server asked for.
        self.status = status


class Http:
    def __init__(self, network: Network, credentials: Credentials, slowest: int) -> None:
        self._slowest = slowest
        self._network = network
        self._credentials = credentials
        tls = _tls_context()
        try:
            # httpx drops the Authorization header when a redirect leaves the origin.
            self._client = httpx.Client(
                verify=tls,
                follow_redirects=True,
                timeout=httpx.Timeout(network.timeout, pool=None),
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
                headers={"User-Agent": f"envlock/{__version__}"},
            )
        except (ValueError, ImportError, httpx.InvalidURL) as error:
            raise EnvlockError(f"cannot use the proxy: {error}", "check https_proxy and all_proxy") from None

    def get(self, url: str, transfer: Transfer) -> Reply:
        address, authorization = self._credentials.request(url)

        def exchange(pace: Pace) -> Reply:
            headers = authorization | dict(transfer.headers)
            if transfer.resume:
                headers["Accept-Encoding"] = "identity"
                if transfer.size:
                    headers["Range"] = f"bytes={transfer.size}-"
            with self._client.stream("GET", address, headers=headers) as response:
                pace.start_afresh()
                _receive(url, response, transfer, pace)
                final = without_secrets(str(response.url)) if response.history else url
                return Reply(response.status_code, final, response.headers)

        def attempt() -> Reply:
            pace = Pace(self._network.timeout, self._slowest)
            return pace.run(lambda: exchange(pace))

        return self._retrying("fetch", url, attempt, lambda: transfer.size if transfer.resume else 0)

    def send(self, method: str, url: str, body: Path | None = None) -> Reply:
        """A request whose answer has no body worth reading. 404 is an answer, and no failure."""
        address, headers = self._credentials.request(url)
        headers["Accept-Encoding"] = "identity"
        seconds: float = self._network.timeout
        timeout = httpx.Timeout(self._network.timeout, pool=None)
        if body:
            seconds = _UPLOAD_SECONDS + body.stat().st_size / self._slowest
            timeout = httpx.Timeout(self._network.timeout, pool=None, read=_UPLOAD_SECONDS, write=60)

        def exchange() -> Reply:
            with body.open("rb") if body else nullcontext() as content:
                request = self._client.build_request(method, address, headers=headers, content=content, timeout=timeout)
                with closing(self._client.send(request, stream=True, follow_redirects=not body)) as response:
                    if response.status_code != 404:
                        _check_status(url, response, "reach")
                    if method == "HEAD" or response.status_code == 204:
                        response.read()  # Keeps the connection.
            return Reply(response.status_code, url, response.headers)

        return self._retrying("reach", url, lambda: Pace(seconds).run(exchange), lambda: 0)

    def _retrying(self, verb: str, url: str, attempt: Callable[[], Reply], progress: Callable[[], int]) -> Reply:
        """`progress` gives how many bytes the next attempt need not fetch again."""
        failures = 0
        furthest = progress()
        while True:
            try:
                return _explaining(verb, url, attempt)
            except FetchError as error:
                unset = self._credentials.unset_variables(url) if error.status in (401, 403) else []
                if not unset:
                    raise
                hint = f"set the variable {unset[0]}, which holds the secret for it"
                raise FetchError(error.message, hint, error.status) from None
            except _Retry as retry:
                # A download that keeps gaining ground has not failed.
                failures = 0 if progress() > furthest + (1 << 20) else failures + 1
                furthest = max(furthest, progress())
                if failures > self._network.retries:
                    hint = "check the network and try again; --offline works from the store alone"
                    raise FetchError(f"cannot {verb} {url}: {retry.reason}", hint, retry.status) from None
                back_off = 0.1 * 2**failures * random.uniform(1, 1.5)
                time.sleep(min(max(retry.wait, back_off), self._network.timeout))

    def close(self) -> None:
        self._client.close()


def _tls_context() -> ssl.SSLContext:
    """It trusts the system's authorities, and those in the first bundle that a variable names."""
    tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        bundle = inputs.passed_on().get(variable, "")
        if os.path.isfile(bundle):
            tls.load_verify_locations(bundle)
            break
    return tls


def _receive(url: str, response: httpx.Response, transfer: Transfer, pace: Pace) -> None:
    status = response.status_code
    if status == 304:
        return
    is_answer_to_range = transfer.resume and transfer.size and status in (206, 416)
    if not is_answer_to_range:
        _check_status(url, response)
        with pace.gaining(0):
            transfer.restart()
    elif not response.headers.get("content-range", "").startswith(f"bytes {transfer.size}-"):
        with pace.gaining(0):
            transfer.restart()
        raise _Retry("the server resumed at the wrong place")
    chunks = response.iter_raw() if transfer.resume else response.iter_bytes()
    for chunk in chunks:
        with pace.gaining(len(chunk)):
            transfer.write(chunk, url)


def _explaining(verb: str, url: str, attempt: Callable[[], Reply]) -> Reply:
    """Sorts failures into those that are final and those that are worth another attempt."""
    try:
        return attempt()
    except TooSlow:
        raise _Retry("the server sends almost nothing") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects, ValueError) as error:
        raise FetchError(f"cannot {verb} {url}: {type(error).__name__}", "check the address") from None
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            hint = "add its authority to the system's certificates, or name a bundle in SSL_CERT_FILE"
            raise FetchError(f"cannot {verb} {url}: its certificate is not trusted", hint) from None
        raise _Retry(hidden(without_secrets(str(error))) or type(error).__name__) from None


def _check_status(url: str, response: httpx.Response, verb: str = "fetch") -> None:
    status = response.status_code
    reason = f"the server answered {status} {httpx.codes.get_reason_phrase(status)}"
    if status in _WORTH_RETRYING:
        wait = response.headers.get("retry-after", "")
        raise _Retry(reason, int(wait) if wait.isdecimal() else 0, status)
    if not response.is_success:
        length = response.headers.get("content-length", "")
        if length.isdecimal() and int(length) < 1 << 16:
            response.read()  # Keeps the connection for the next request.
        raise FetchError(f"cannot {verb} {url}: {reason}", _AUTH_HINT if status in (401, 403) else "", status)
