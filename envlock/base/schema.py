"""Reading TOML into typed models, with errors that name the key."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import rtoml

from envlock.base.errors import EnvlockError

T = TypeVar("T")


class Table(msgspec.Struct, rename="kebab", forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """A TOML table whose keys are all known."""


def parse_toml(text: str, where: str, hint: str = "") -> dict[str, Any]:
    try:
        return rtoml.loads(text)  # Six times as fast as tomllib on a lock, and it limits nesting.
    except ValueError as error:
        if re.search(r"^<{7} ", text, re.MULTILINE):
            raise EnvlockError(f"{where} has git conflict markers", hint or "finish the merge") from None
        if re.search("[\u2018\u2019\u201c\u201d\u00a0]", text):
            hint = hint or "the file has curly quotes or no-break spaces; TOML needs plain ones"
        raise EnvlockError(f"{where} is not valid TOML: {error}", hint) from None


def convert(data: object, model: type[T], where: str, key: str = "", advice: Mapping[str, str] | None = None) -> T:
    """Validate `data`. `advice` holds hints for keys that are known elsewhere but not supported."""
    try:
        return msgspec.convert(data, model)
    except msgspec.ValidationError as error:
        from envlock.base.schema_faults import Fault, first_fault  # msgspec.inspect is slow to import.

        fault = first_fault(data, model, key, advice or {}) or Fault(key, str(error))
        if fault.key:
            where = f"{where}: {fault.key}"
        raise EnvlockError(f"{where}: {fault.problem}", fault.hint) from None
