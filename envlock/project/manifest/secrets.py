"""Keeping passwords and tokens that are typed or imported out of the manifest, which gets committed."""

import re
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from envlock.base import report
from envlock.net.credentials import addresses_in, spells_a_secret, variables_in
from envlock.net.urls import channel_without_secrets, with_tokens_replaced, without_secrets


class SecretRemover:
    """A password is dropped, and a `$VARIABLE` stays.

    A token gives way to a variable. With the token simply gone, an index may say that it lacks a name, which the
    public one then gives.
    """

    def __init__(self, manifest_text: str = "") -> None:
        self.replaced: dict[str, str] = {}  # Each address as it was given, and as the manifest gets it.
        self._names_in_use = set(variables_in(manifest_text))
        self._variables: dict[tuple[str, str], str] = {}

    def cleaned(self, value: Any, is_channel: bool = False) -> Any:
        """Text, or tables and lists of it."""
        if isinstance(value, dict):
            return {key: self.cleaned(item, is_channel) for key, item in value.items()}
        if isinstance(value, list):
            return [self.cleaned(item, is_channel) for item in value]
        if not isinstance(value, str):
            return value
        for url in addresses_in(value):
            clean = channel_without_secrets(url) if is_channel else without_secrets(url)
            if spells_a_secret(url) or (clean != url and not variables_in(url)):
                host = urlsplit(clean).hostname or ""
                self.replaced[url] = with_tokens_replaced(url, partial(self._variable_for, host), is_channel)
                value = value.replace(url, self.replaced[url])
        return value

    def _variable_for(self, host: str, token: str) -> str:
        """Each token has its own, so that none is sent to another's host."""
        if variables_in(token):
            return token
        if (host, token) not in self._variables:
            self._variables[host, token] = "$" + self._new_name(host)
        return self._variables[host, token]

    def _new_name(self, host: str) -> str:
        stem = "TOKEN_" + re.sub(r"[^A-Z0-9]", "_", host.upper())
        name = stem
        number = 1
        while name in self._names_in_use:
            number += 1
            name = f"{stem}_{number}"
        self._names_in_use.add(name)
        return name

    def warn(self) -> None:
        for clean in dict.fromkeys(self.replaced.values()):
            variables = [f"${name}" for name in variables_in(clean)]
            if variables:
                advice = f"set {' and '.join(variables)} to it"
            else:
                advice = "put it in ~/.netrc, or write it in the address as a $VARIABLE"
            report.warn(f"the password or token for {clean} is kept out of the manifest; {advice}")
