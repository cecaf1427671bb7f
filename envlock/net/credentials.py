"""Which secret goes with which address."""

import base64
import netrc
import re
from functools import cached_property
from urllib.parse import unquote, urlsplit

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.net.urls import without_secrets


def is_under(url: str, prefix: str) -> bool:
    return url == prefix or url.startswith((f"{prefix}/", f"{prefix}?"))


class Credentials:
    def __init__(self, tokens: dict[str, str]) -> None:
        self._tokens = {
            (place if "://" in place else f"https://{place}").rstrip("/"): token for place, token in tokens.items()
        }
        self._spelled: dict[str, str] = {}

    def learn(self, url: str) -> str:
        """Remember the secrets that `url` spells, and give it back without them."""
        url = url.rstrip("/")
        clean = without_secrets(url)
        if clean != url:
            self._spelled[clean] = inputs.expand_secrets(url)
        return clean

    def learn_in(self, text: str) -> str:
        """The same for the addresses within a requirement."""
        for url in re.findall(r"https?://[^\s#]+", text):
            url = url.partition("::")[0]
            scheme, host, path = re.split(r"(?<=//)([^/]*)", url, maxsplit=1)
            self.learn(scheme + host + (path.partition("@")[0] if f"git+{url}" in text else path))
        return without_secrets(text)

    def spelled(self, url: str) -> str:
        """`url` with the secrets that were taken from it."""
        for clean in sorted(self._spelled, key=len, reverse=True):
            if is_under(url, clean):
                base, mark, query = self._spelled[clean].partition("?")
                return self._spelled[clean] if url == clean else base + url[len(clean) :] + mark + query
        return url

    def apply(self, url: str) -> tuple[str, dict[str, str]]:
        """The address to ask for, and the headers to send with it."""
        parts = urlsplit(self.spelled(url))
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        if parts.username is None:
            for place in sorted(self._tokens, key=len, reverse=True):
                if is_under(url, place):
                    return address, {"Authorization": f"Bearer {self._token(place)}"}
        # An index keeps its files beside its pages, so a password holds for its whole origin.
        for known in (parts, *map(urlsplit, self._spelled.values())):
            same = (known.scheme, known.hostname, known.port) == (parts.scheme, parts.hostname, parts.port)
            if same and known.username is not None:
                return address, _basic(unquote(known.username), unquote(known.password or ""))
        if self._netrc and (entry := self._netrc.authenticators(parts.hostname or "")):
            return address, _basic(entry[0], entry[2])
        return address, {}

    def _token(self, place: str) -> str:
        token = inputs.expand_secrets(self._tokens[place]).strip()
        if not (token.isascii() and token.isprintable()):
            raise EnvlockError(f"the token for {place} holds characters that a header cannot")
        return token

    @cached_property
    def _netrc(self) -> netrc.netrc | None:
        path = _netrc_path()
        try:
            return netrc.netrc(path)
        except OSError:
            return None
        except netrc.NetrcParseError as error:
            # The parser's own message can quote a password.
            raise EnvlockError(f"{path}:{error.lineno}: this is not netrc syntax") from None


def _netrc_path() -> str:
    with inputs.Recording(apart=True):  # It holds only secrets.
        return inputs.variable("NETRC") or inputs.expand_user("~/.netrc")


def _basic(user: str, password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}
