"""Conda requirements as matchers. It imports py-rattler, which a current lock does not need."""

from functools import lru_cache

from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError

from envlock.base.errors import EnvlockError
from envlock.project.requirements.conda import split_channel

SPEC_HINT = 'versions look like "*", "1.2.*", "==1.2.3" or ">=1.2,<2"'


@lru_cache(maxsize=1 << 16)
def match_spec(spec: str) -> MatchSpec:
    """The matcher for a requirement, less its channel: envlock applies that itself."""
    try:
        return MatchSpec(split_channel(spec)[1])
    except InvalidMatchSpecError as error:
        raise EnvlockError(f"{spec!r} is not a conda requirement: {error}", SPEC_HINT) from None
