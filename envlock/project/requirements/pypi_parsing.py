"""PyPI requirements, parsed. It imports packaging, which a current lock does not need."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

from packaging.requirements import InvalidRequirement, Requirement

from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path
from envlock.net.urls import refuse_nul


@lru_cache(maxsize=1 << 16)
def requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        hint = 'write it as NAME, NAME>=1.2,<2, NAME[extra]; python_version < "3.12", or NAME @ ./PATH'
        raise EnvlockError(f"{text[:200]!r} is not a PyPI requirement: {reason}", hint) from None


class Direct(NamedTuple):
    """What follows the `@` of a requirement."""

    kind: str  # "url", "git", "path" or "editable"
    location: str
    ref: str = ""
    subdirectory: str = ""
    sha256: str = ""


def direct(url: str) -> Direct:
    address, _, fragment = url.partition("#")
    is_local = "://" not in address or address.startswith(("file:", "git+file:"))
    if is_local:
        refuse_nul(address)
    options = {key: values[0] for key, values in parse_qs(fragment, keep_blank_values=True).items()}
    subdirectory = inner_path(options.get("subdirectory", ""))
    if subdirectory is None:
        raise EnvlockError(f"the subdirectory of {address} leaves its folder")
    if address.startswith("git+"):
        return _git(address.removeprefix("git+"), subdirectory)
    sha256 = options.get("sha256", "")
    if not is_local:
        return Direct("url", address, subdirectory=subdirectory, sha256=sha256)
    path = unquote(address.removeprefix("file://").removeprefix("file:"))
    if _is_archive(address):
        return Direct("url", path, subdirectory=subdirectory, sha256=sha256)
    if subdirectory:
        path = f"{path}/{subdirectory}"
    return Direct("editable" if "editable" in options else "path", path)


def _git(address: str, subdirectory: str) -> Direct:
    """An `@` after the host begins the ref; one before it ends a user's name."""
    scheme, separator, rest = address.rpartition("://")
    host, slash, path = rest.partition("/")
    path, _, ref = path.partition("@")
    location = f"{scheme}{separator}{host}{slash}{path}"
    if not separator:
        location = unquote(location)
    return Direct("git", location, ref, subdirectory)


def _is_archive(address: str) -> bool:
    is_compressed_tar = ".tar." in address[-len(".tar.bz2") :]
    return is_compressed_tar or address.endswith((".whl", ".zip", ".tgz", ".tar"))
