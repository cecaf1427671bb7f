"""Reading TOML into typed models, with errors that name the key."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import rtoml

from envlock.base.errors import EnvlockError, did_you_mean, some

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
        from msgspec import inspect

        fault = _locate(data, inspect.type_info(model), key, advice or {})
        path, problem, hint = fault or (key, str(error), "")
        raise EnvlockError(f"{where}: {path}: {problem}" if path else f"{where}: {problem}", hint) from None


def _locate(data: object, kind: Any, path: str, advice: Mapping[str, str]) -> tuple[str, str, str] | None:
    """Find the first fault. msgspec's own message leaves out the keys of a mapping."""
    from msgspec import inspect

    def at(key: object) -> str:
        return f"{path}.{key}" if path else str(key)

    options = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    for option in options:
        if isinstance(option, inspect.StructType) and isinstance(data, dict):
            fields = {field.encode_name: field for field in option.fields}
            for key in data:
                if key in advice and key not in fields:
                    return at(key), "this key is not supported", advice[key]
                if key not in fields and option.forbid_unknown_fields:
                    known = f"the keys here are {some(fields, 30)}"
                    return at(key), "unknown key", did_you_mean(str(key), fields, known)
            for key, field in fields.items():
                if field.required and key not in data:
                    return at(key), "this key is missing", "add it"
            children = [(value, fields[key].type, at(key)) for key, value in data.items() if key in fields]
        elif isinstance(option, inspect.DictType) and isinstance(data, dict):
            children = [(value, option.value_type, at(key)) for key, value in data.items()]
        elif isinstance(option, inspect.CollectionType) and isinstance(data, list):
            children = [(item, option.item_type, f"{path}[{i}]") for i, item in enumerate(data)]
        elif _accepts(option, data):
            return None
        else:
            continue
        return next(filter(None, (_locate(*child, advice) for child in children)), None)
    return path, *_mismatch(data, options)


def _accepts(kind: Any, data: object) -> bool:
    name = type(kind).__name__
    if name == "LiteralType":
        return data in kind.values
    if name == "StrType":
        return isinstance(data, str) and (not kind.pattern or bool(re.search(kind.pattern, data)))
    return name == "AnyType" or name.lower() == f"{type(data).__name__.lower()}type"


def _mismatch(data: object, options: tuple[Any, ...]) -> tuple[str, str]:
    names = {"Struct": "a table", "Dict": "a table", "List": "a list", "VarTuple": "a list", "Str": "text"}
    names |= {"Int": "a whole number", "Bool": "true or false", "Date": "a date", "DateTime": "a date"}
    wanted = []
    for option in options:
        if values := getattr(option, "values", None):
            wanted += [f'"{value}"' for value in values]
        elif pattern := getattr(option, "pattern", None):
            wanted.append(f"text that matches {pattern}")
        elif name := names.get(type(option).__name__.removesuffix("Type")):
            wanted.append(name)
    found = "a table" if isinstance(data, dict) else "a list" if isinstance(data, list) else repr(data)[:80]
    if isinstance(data, str) and "PRIVATE KEY" in data:
        found = "a secret key"
    hint = ""
    if "text" in wanted and isinstance(data, int | float) and not isinstance(data, bool):
        found = f"the number {data}"
        hint = 'put it in quotes, such as "3.10": as a number, 3.10 reads as 3.1'
    elif "a list" in wanted and not isinstance(data, dict):
        hint = 'put it in square brackets, such as ["value"]'
    return f"expected {' or '.join(dict.fromkeys(wanted))}, found {found}", hint
