"""Saying where data fails its model. msgspec's own message leaves out the keys of a mapping."""

import datetime
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from msgspec import inspect

from envlock.base.errors import did_you_mean, some

_SCALARS: dict[type[inspect.Type], type] = {
    inspect.IntType: int,
    inspect.FloatType: float,
    inspect.BoolType: bool,
    inspect.NoneType: type(None),
    inspect.DateType: datetime.date,
    inspect.DateTimeType: datetime.datetime,
    inspect.TimeType: datetime.time,
}
_DESCRIPTIONS: dict[type[inspect.Type], str] = {
    inspect.StructType: "a table",
    inspect.DictType: "a table",
    inspect.ListType: "a list",
    inspect.VarTupleType: "a list",
    inspect.StrType: "text",
    inspect.IntType: "a whole number",
    inspect.BoolType: "true or false",
    inspect.DateType: "a date",
    inspect.DateTimeType: "a date",
}


class Fault(NamedTuple):
    key: str  # The whole dotted path.
    problem: str
    hint: str = ""


def first_fault(data: object, model: Any, key: str, advice: Mapping[str, str]) -> Fault | None:
    return _Search(advice).in_value(data, inspect.type_info(model), key)


class _Search:
    def __init__(self, advice: Mapping[str, str]) -> None:
        self._advice = advice

    def in_value(self, data: object, kind: inspect.Type, key: str) -> Fault | None:
        options = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
        for option in options:
            if isinstance(option, inspect.StructType) and isinstance(data, dict):
                return self._in_struct(data, option, key)
            if isinstance(option, inspect.DictType) and isinstance(data, dict):
                return _first(self.in_value(item, option.value_type, _dotted(key, name)) for name, item in data.items())
            if isinstance(option, inspect.CollectionType) and isinstance(data, list):
                return _first(self.in_value(item, option.item_type, f"{key}[{n}]") for n, item in enumerate(data))
            if _accepts(option, data):
                return None
        return _mismatch(data, options, key)

    def _in_struct(self, data: dict[str, object], struct: inspect.StructType, key: str) -> Fault | None:
        fields = {field.encode_name: field for field in struct.fields}
        for name in data:
            if name in fields:
                continue
            if name in self._advice:
                return Fault(_dotted(key, name), "this key is not supported", self._advice[name])
            if struct.forbid_unknown_fields:
                hint = did_you_mean(str(name), fields, f"the keys here are {some(fields, 30)}")
                return Fault(_dotted(key, name), "unknown key", hint)
        for name, field in fields.items():
            if field.required and name not in data:
                return Fault(_dotted(key, name), "this key is missing", "add it")
        known = [name for name in data if name in fields]
        return _first(self.in_value(data[name], fields[name].type, _dotted(key, name)) for name in known)


def _first(faults: Iterable[Fault | None]) -> Fault | None:
    return next(filter(None, faults), None)


def _dotted(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)


def _accepts(kind: inspect.Type, data: object) -> bool:
    if isinstance(kind, inspect.AnyType):
        return True
    if isinstance(kind, inspect.LiteralType):
        return data in kind.values
    if isinstance(kind, inspect.StrType):
        return isinstance(data, str) and bool(re.search(kind.pattern or "", data))
    return type(data) is _SCALARS.get(type(kind))


def _mismatch(data: object, options: Iterable[inspect.Type], key: str) -> Fault:
    wanted = []
    for option in options:
        wanted += _descriptions_of(option)
    found = _description_of_value(data)
    hint = ""
    is_number = isinstance(data, int | float) and not isinstance(data, bool)
    if "text" in wanted and is_number:
        found = f"the number {data}"
        hint = 'put it in quotes, such as "3.10": as a number, 3.10 reads as 3.1'
    elif "a list" in wanted and not isinstance(data, dict):
        hint = 'put it in square brackets, such as ["value"]'
    return Fault(key, f"expected {' or '.join(dict.fromkeys(wanted))}, found {found}", hint)


def _descriptions_of(kind: inspect.Type) -> list[str]:
    if isinstance(kind, inspect.LiteralType):
        return [f'"{value}"' for value in kind.values]
    if isinstance(kind, inspect.StrType) and kind.pattern:
        return [f"text that matches {kind.pattern}"]
    if type(kind) in _DESCRIPTIONS:
        return [_DESCRIPTIONS[type(kind)]]
    return []


def _description_of_value(data: object) -> str:
    if isinstance(data, dict):
        return "a table"
    if isinstance(data, list):
        return "a list"
    if isinstance(data, str) and "PRIVATE KEY" in data:
        return "a secret key"
    return repr(data)[:80]
