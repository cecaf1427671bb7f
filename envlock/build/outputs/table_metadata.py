"""A wheel's metadata: what its steps or its backend left, if anything, and the output's table over it."""

import configparser
import os
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envlock.base.errors import EnvlockError
from envlock.base.versions import version_key
from envlock.build.outputs.headers import Headers
from envlock.build.outputs.pack_inputs import Output
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement

_README_TYPES = {".md": "text/markdown", ".markdown": "text/markdown", ".rst": "text/x-rst"}
_LISTS_LICENCE_FILES = (2, 4)


class EntryPoints(configparser.ConfigParser):
    def __init__(self, info: Path) -> None:
        super().__init__(delimiters=["="], interpolation=None, strict=False)
        try:
            self.read(info / "entry_points.txt", "utf-8")
        except (configparser.Error, UnicodeError) as error:
            raise EnvlockError(f"{info.name}/entry_points.txt cannot be read: {error}") from None

    def optionxform(self, optionstr: str) -> str:
        return optionstr


def unlocked_requirements(output: Output, metadata: Headers) -> list[str]:
    """The projects that `metadata` needs and the table does not name. A lock sees only the table."""
    needed = {project_name(text) for text in metadata.get_all("Requires-Dist") if not _is_of_extra(text)}
    return sorted(needed - set(map(project_name, output.table.requirements())))


def apply_table(output: Output, metadata: Headers, info: Path) -> None:
    table = output.table
    fields = {
        "Metadata-Version": metadata.get("Metadata-Version") or "2.1",
        "Name": table.name,
        "Version": table.version,
        "Summary": " ".join((table.description or "").split()),
        "Home-page": table.homepage,
        "License": table.license,
        "Requires-Python": _python_range(output),
    }
    for name, value in fields.items():
        if value and value != metadata.get(name):
            metadata.set(name, value)
    if table.license:
        metadata.set("License-Expression")  # An index refuses the two together.
    if table.dependencies:
        _add_requirements(table.requirements(), metadata)
    _add_licences(output.licences, metadata, info)
    if table.scripts:
        _add_scripts(table.scripts, info)
    if output.readme:
        extension = os.path.splitext(table.readme or "")[1].lower()
        metadata.set("Description")
        metadata.set("Description-Content-Type", _README_TYPES.get(extension, "text/plain"))
        metadata.set_body(output.readme)


def _python_range(output: Output) -> str:
    text = output.table.requires_python or ""
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        message = f"the output {output.table.name}: requires-python is {text!r}, which is not a range of versions"
        raise EnvlockError(message, 'write it as ">=3.10"') from None
    return text.strip()


def _is_of_extra(text: str) -> bool:
    return "extra" in text.partition(";")[2]


def _add_requirements(texts: list[str], metadata: Headers) -> None:
    named = set(map(project_name, texts))
    kept = [text for text in metadata.get_all("Requires-Dist") if _is_of_extra(text) or project_name(text) not in named]
    metadata.set("Requires-Dist", *kept, *(str(requirement(text)) for text in texts))


def _add_licences(licences: dict[str, bytes], metadata: Headers, info: Path) -> None:
    for name, content in licences.items():
        (info / "licenses").mkdir(exist_ok=True)
        (info / "licenses" / name).write_bytes(content)
        if version_key(metadata.get("Metadata-Version")) >= _LISTS_LICENCE_FILES:
            metadata.add("License-File", name)


def _add_scripts(scripts: dict[str, str], info: Path) -> None:
    entry_points = EntryPoints(info)
    entry_points.read_dict({"console_scripts": scripts})
    with (info / "entry_points.txt").open("w", encoding="utf-8") as file:
        entry_points.write(file)
