"""METADATA and WHEEL files. `email` would fold and encode the fields that an edit does not touch."""

import re
from pathlib import Path


class Headers:
    def __init__(self, text: str) -> None:
        self._text, self._is_edited = text, False
        head, _, self._body = text.replace("\r\n", "\n").partition("\n\n")
        self._fields = [field for field in re.split(r"\n(?![ \t])", head) if field]

    @classmethod
    def read(cls, path: Path) -> "Headers":
        """A missing file has no fields."""
        return cls(path.read_bytes().decode(errors="surrogateescape") if path.is_file() else "")

    def write(self, path: Path) -> None:
        text = self._text
        if self._is_edited:
            text = "".join(f"{field}\n" for field in self._fields) + (f"\n{self._body}" if self._body else "")
        path.write_bytes(text.encode(errors="surrogateescape"))

    def get_all(self, name: str) -> list[str]:
        return [field.partition(":")[2].strip() for field in self._fields if _is_named(field, name)]

    def get(self, name: str) -> str:
        return next(iter(self.get_all(name)), "")

    def set(self, name: str, *values: str) -> None:
        """They take the place of all fields of that name."""
        place = next((at for at, field in enumerate(self._fields) if _is_named(field, name)), len(self._fields))
        self._fields = [field for field in self._fields if not _is_named(field, name)]
        self._fields[place:place] = [f"{name}: " + "\n        ".join(value.splitlines()) for value in values]
        self._is_edited = True

    def add(self, name: str, value: str) -> None:
        if value not in self.get_all(name):
            self.set(name, *self.get_all(name), value)

    def set_body(self, text: str) -> None:
        self._body, self._is_edited = text, True


def _is_named(field: str, name: str) -> bool:
    return field.lower().startswith(f"{name.lower()}:")
