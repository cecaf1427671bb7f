"""Which secret goes with which address."""

import base64
import netrc
import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.trust import Trust, UseOfVariables
from envlock.net.secret import Secret
from envlock.net.urls import USERINFO, channel_without_secrets, without_secrets

_USERINFO = re.compile(USERINFO)
_VARIABLE = re.compile(r"\$(\w+|\{[^}]*\})", re.ASCII)
_ADDRESS_END = re.compile(r"[\s#]|::(?![\w:]*\])")  # `::` ends a channel, unless it is in an IPv6 host.


def is_under(url: str, prefix: str) -> bool:
    return url == prefix or url.startswith((f"{prefix}/", f"{prefix}?"))


def variables_in(text: str) -> tuple[str, ...]:
    return tuple(sorted({name.strip("{}") for name in _VARIABLE.findall(text)}))


def _variable_for_secret(text: str) -> tuple[str, ...]:
    """What follows a dollar sign in a password that is spelled out is no name, and must not be shown."""
    secret = text.rpartition(":")[2]
    return variables_in(secret) if _VARIABLE.fullmatch(secret) else ()


def addresses_in(text: str) -> list[str]:
    """Those within a requirement or a channel's spec, each with its secrets."""
    found = []
    for start in re.finditer(r"(?P<git>git\+)?(?P<scheme>https?://)", text):
        userinfo = _USERINFO.match(text, start.end())
        login = userinfo[0] if userinfo else ""
        rest = _ADDRESS_END.split(text[start.end() + len(login) :], maxsplit=1)[0]
        host, slash, path = rest.partition("/")
        if start["git"]:
            path = path.partition("@")[0]  # What follows is a ref.
        found.append(start["scheme"] + login + host + slash + path)
    return found


def use_of_variables(url: str) -> UseOfVariables | None:
    """What a project asks for by spelling this address."""
    names = variables_in(url)
    return UseOfVariables(names, channel_without_secrets(url).rstrip("/")) if names else None


def _filled(template: str, for_text: Callable[[str], str], for_value: Callable[[str], str]) -> str:
    """Each part is converted by itself, so that a variable's value is never read as part of an address."""
    variables = inputs.passed_on()
    first, *rest = _VARIABLE.split(template)
    parts = [for_text(first)]
    for name, text_after in zip(rest[::2], rest[1::2], strict=True):
        value = variables.get(name.strip("{}"))
        parts.append(for_text(f"${name}") if value is None else for_value(value))
        parts.append(for_text(text_after))
    return "".join(parts)


class _Spelling(NamedTuple):
    """An address as it was written, taken apart before any variable is filled in."""

    address: Secret | None  # Where it has a token in its path or query.
    login: Secret | None
    asks: UseOfVariables | None


class Credentials:
    def __init__(self, tokens: dict[str, str], trust: Trust) -> None:
        self._tokens = {_as_url(prefix): Secret(token) for prefix, token in tokens.items()}
        self._trust = trust
        self._spelled: dict[str, _Spelling] = {}
        self._own: set[str] = set()

    def learn(self, url: str, own: bool = False) -> str:
        """Remember the secrets that `url` spells, and give it back without them.

        Unless it is the user's `own`, its variables are filled in only once the project is trusted with them.
        """
        url = url.rstrip("/")
        if channel_without_secrets(url) != url:
            self._remember(url, own)
        return without_secrets(url)

    def _remember(self, url: str, own: bool) -> None:
        userinfo = _USERINFO.search(url)
        login = Secret(userinfo[0].removesuffix("@")) if userinfo else None
        without_login = _USERINFO.sub("", url, 1)
        asks = None if own else use_of_variables(url)
        # It may be an index or a channel, and each has its own way to spell a token.
        for clean in {without_secrets(url), channel_without_secrets(url)} - {url}:
            if own:
                self._own.add(clean)
            if asks and clean in self._own:  # The user's spelling needs no consent, so it stays.
                continue
            with_token = None if without_login == clean else Secret(without_login)
            self._spelled[clean] = _Spelling(with_token, login, asks)

    def learn_in(self, text: str) -> str:
        """The same for the addresses within a requirement."""
        for url in addresses_in(text):
            self.learn(url)
        return without_secrets(text)

    def request(self, url: str) -> tuple[str, dict[str, str]]:
        """The address and headers as they go out. Nothing else may be done with them."""
        spelled = dict(self._spelled)  # Another thread may be learning.
        nearest = _nearest(url, spelled)
        with_token = self._with_token(url, nearest, spelled[nearest]) if nearest else None
        if nearest and spelled[nearest].login:
            authorization: Secret | None = self._basic(spelled[nearest])
        else:
            authorization = self._other_authorization(url, spelled)
        address = with_token.reveal() if with_token else url
        headers = {"Authorization": authorization.reveal()} if authorization else {}
        return address, headers

    def _other_authorization(self, url: str, spelled: dict[str, _Spelling]) -> Secret | None:
        """For an address that was not spelled with a login."""
        if prefix := _nearest(url, self._tokens):
            return self._bearer(prefix)
        # An index keeps its files beside its pages, so a password holds for its whole origin.
        for clean, spelling in spelled.items():
            if spelling.login and _origin(clean) == _origin(url):
                return self._basic(spelling)
        if not self._netrc:
            return None
        if entry := self._netrc.authenticators(urlsplit(url).hostname or ""):
            user, _, password = entry
            return _basic_header(user, Secret(password))
        return None

    def _with_token(self, url: str, clean: str, spelling: _Spelling) -> Secret | None:
        """The address to ask for instead of `url`, if it was spelled with a token in its path or query."""
        if spelling.address is None:
            return None
        self._trust.require(spelling.asks)

        def for_this_url(template: str) -> str:
            # An index answers a wrong token with 404, and the public one would be asked next.
            for name in variables_in(template):
                if not inputs.passed_on().get(name):
                    raise EnvlockError(f"${name} is not set, and holds the token for {clean}", "set it, and try again")
            filled = _filled(template, str, lambda value: quote(Secret(value).reveal(), safe=""))
            base, mark, query = filled.partition("?")
            return base + url[len(clean) :] + mark + query

        return spelling.address.changed(for_this_url)

    def _basic(self, spelling: _Spelling) -> Secret:
        self._trust.require(spelling.asks)
        assert spelling.login is not None

        def header(login: str) -> str:
            user, _, password = login.partition(":")
            return _basic_header(_filled(user, unquote, str), Secret(_filled(password, unquote, str))).reveal()

        return spelling.login.changed(header)

    def _bearer(self, prefix: str) -> Secret:
        token = self._tokens[prefix].changed(lambda template: _filled(template, str, str).strip()).reveal()
        if not (token.isascii() and token.isprintable()):
            raise EnvlockError(f"the token for {prefix} holds characters that a header cannot")
        return Secret(f"Bearer {token}")

    def unset_variables(self, url: str) -> list[str]:
        """Those that should have held this address's password or bearer token."""
        secrets = [token for prefix, token in self._tokens.items() if is_under(url, prefix)]
        for clean, spelling in list(self._spelled.items()):
            if spelling.login and _origin(clean) == _origin(url):
                secrets.append(spelling.login)
        names = {name for secret in secrets for name in secret.read_with(_variable_for_secret)}
        return sorted(names - inputs.passed_on().keys())

    @cached_property
    def _netrc(self) -> netrc.netrc | None:
        with inputs.Recording(apart=True):  # It holds only secrets.
            path = inputs.variable("NETRC") or inputs.expand_user("~/.netrc")
        try:
            return netrc.netrc(path)
        except OSError:
            return None
        except netrc.NetrcParseError as error:
            # The parser's own message can quote a password.
            raise EnvlockError(f"{path}:{error.lineno}: this is not netrc syntax") from None


def _as_url(prefix: str) -> str:
    """A token's key in settings may be a bare host."""
    url = prefix if "://" in prefix else f"https://{prefix}"
    return url.rstrip("/")


def _nearest(url: str, prefixes: Iterable[str]) -> str | None:
    return max((prefix for prefix in prefixes if is_under(url, prefix)), key=len, default=None)


def _origin(url: str) -> tuple[str, str]:
    scheme, _, rest = url.partition("://")
    return scheme, re.split("[/?#]", rest, maxsplit=1)[0].lower()


def _basic_header(user: str, password: Secret) -> Secret:
    return Secret("Basic " + base64.b64encode(os.fsencode(f"{user}:{password.reveal()}")).decode())


def fill_address(template: str) -> str:
    """A cache's address can be made of variables. Those in its secrets stay as they are, for `learn`."""
    userinfo = _USERINFO.search(template)
    if userinfo is None:
        return _filled(template, str, str)
    before, after = template[: userinfo.start()], template[userinfo.end() :]
    return _filled(before, str, str) + userinfo[0] + _filled(after, str, str)


def spells_a_secret(url: str) -> bool:
    """Whether an address holds a secret's own text, and not just the name of a variable."""
    userinfo = _USERINFO.search(url)
    if userinfo:
        user, _, password = userinfo[0].removesuffix("@").partition(":")
        secret = password.removeprefix("x-oauth-basic") or user  # A token may stand as the user.
        if _VARIABLE.sub("", secret):
            return True
    bare = _USERINFO.sub("", url, 1)
    return without_secrets(bare) != bare and not variables_in(bare)
