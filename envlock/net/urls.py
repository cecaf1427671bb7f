"""Addresses. Inside envlock they hold no secrets; the client adds those as it sends."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from envlock import inputs
from envlock.base.errors import EnvlockError

# These are left for `re` to compile when they are used, since most manifests hold no address.

# The user `git` of an ssh address is no secret, and is needed to connect. A password that was not
# percent-encoded can hold a slash: what follows a colon is one, unless it is a port.
USERINFO = r"(?<=://)(?!git@)(?:[^/\s@:\[]*:(?!\d+(?:[/?#\s]|$))[^\s@]{0,2000}@(?:[^/\s]*@)?|[^/\s]*@)"
_CONDA_TOKEN = r"(https?://[^/\s]+(?:/conda)?)/t/[^/\s]+(?=/)"
# In a channel's address it can be anywhere. In others, such as .../source/t/tqdm/..., that would be a plain folder.
_CHANNEL_TOKEN = r"^(https?://\S+?)/t/[^/\s]+(?=/|$)"
_SECRET_PARAMETER = r"(?i)(?<=[?&])[\w.-]*(?:token|key|sig|signature|password|secret|credential|auth)=[^&#\s]*&?"
# A `?` or `&` that is left at the end of an address once a parameter is gone.
_DANGLING = r"(://[^\s?]*)(?:\?|(\?\S*?)&)(?=$|[#\s])"


def without_secrets(text: str) -> str:
    """Any text, less the passwords and tokens of the addresses in it."""
    if "://" not in text:
        return text
    text = re.sub(USERINFO, "", text)
    text = re.sub(_CONDA_TOKEN, r"\1", text)
    text = re.sub(_SECRET_PARAMETER, "", text)
    return re.sub(_DANGLING, lambda match: match[1] + (match[2] or ""), text)


def channel_without_secrets(channel: str) -> str:
    if "://" not in channel:
        return channel
    return re.sub(_CHANNEL_TOKEN, r"\1", without_secrets(channel))


def with_tokens_replaced(url: str, replacement: Callable[[str], str], is_channel: bool) -> str:
    """An address with no password, and with a replacement for each token in its path or query."""

    def in_path(match: re.Match[str]) -> str:
        _, _, token = match[0].rpartition("/")
        return f"{match[1]}/t/{replacement(token)}"

    def in_query(match: re.Match[str]) -> str:
        return re.sub("(?<==)[^&]*", lambda token: replacement(token[0]), match[0], count=1)

    path_token = _CHANNEL_TOKEN if is_channel else _CONDA_TOKEN
    url = re.sub(USERINFO, "", url, count=1)
    url = re.sub(path_token, in_path, url)
    return re.sub(_SECRET_PARAMETER, in_query, url)


def is_folder(location: str) -> bool:
    return location.startswith((".", "/", "~", "file:"))


def location_url(location: str, root: Path) -> str:
    """The URL of a location that a manifest gives as a URL, or as a path from `root`."""
    if "://" in location:
        return without_secrets(location).rstrip("/")
    return Path(os.path.normpath(root / inputs.expand_user(location))).as_uri()


def channel_url(channel: str, root: Path) -> str:
    if "://" in channel or is_folder(channel):
        return location_url(channel, root)
    from rattler import Channel  # It is slow to import, and most commands ask no channel.

    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", channel):
        raise EnvlockError(f"{channel!r} is not a channel", "give a name, a URL or a folder such as ./channel")
    return Channel(channel).base_url.rstrip("/")


def default_index_url() -> str:
    """The public Python index, with no slash at its end."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # It takes a third of a second to import.

    return PYPI_SIMPLE_ENDPOINT.rstrip("/")


def local_path(url: str) -> Path | None:
    if not url.startswith("file:"):
        return None
    refuse_nul(url)
    return Path(unquote(urlsplit(url).path))


def refuse_nul(address: str) -> None:
    """For one that names a file. It may come from a lock or a package's metadata, where nothing has checked it."""
    if "\0" in unquote(address):
        raise EnvlockError(f"{address!r} holds a NUL character, which no path can", "take out the \\u0000 or %00")


def child_url(url: str, *names: str) -> str:
    return "/".join([url.rstrip("/"), *(quote(name, safe="/+!=,") for name in names)])


def with_variable_mirrors(urls: list[str]) -> list[str]:
    """`URL_MIRROR_github_com=https://mirror/path/` is tried before github.com."""
    result = []
    for url in urls:
        parts = urlsplit(url)
        variable = "URL_MIRROR_" + re.sub(r"\W", "_", parts.hostname or "")
        mirror = inputs.passed_on().get(variable)
        if mirror:
            result.append(mirror.rstrip("/") + url.removeprefix(f"{parts.scheme}://{parts.netloc}"))
        result.append(url)
    return result
