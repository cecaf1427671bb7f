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


def check_no_nul(value: object, key: str = "") -> None:
    """No path, variable or command can hold one. `value` is a TOML table, or anything in one."""
    if isinstance(value, str):
        is_file_url = value.lstrip().startswith(("file:", "git+file:"))
        if "\0" in value or (is_file_url and "%00" in value):
            raise EnvlockError(f"{key}: it holds a NUL character", "take out the \\u0000 or %00")
    elif isinstance(value, list):
        for number, item in enumerate(value):
            check_no_nul(item, f"{key}[{number}]")
    elif isinstance(value, dict):
        for name, item in value.items():
            shown = name.replace("\0", "\\u0000")
            inner_key = f"{key}.{shown}" if key else shown
            check_no_nul(name, inner_key)
            check_no_nul(item, inner_key)
