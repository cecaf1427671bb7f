"""environment.yml."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.files import read_text
from envlock.interop.imported import Imported, left_out, parse_yaml
from envlock.interop.requirements_file import RequirementsReader
from envlock.project.manifest.validation import located
from envlock.project.platforms import SUBDIRS, subdir_of
from envlock.project.requirements.conda import split_channel
from envlock.project.requirements.conda_matching import match_spec

_SELECTOR = re.compile(r"\s#\s*\[([^\]]*)\]\s*$")
_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms", "category", "pip-repositories")
_USUAL = ("linux-64", "linux-aarch64", "linux-ppc64le", "osx-64", "osx-arm64", "win-64")


def _selects(expression: str, subdir: str) -> bool:
    system, processor = subdir.split("-")
    true = {
        system,
        system + processor,
        processor,
        *["unix"] * (system != "win"),
        *["x86_64", "x86"] * (processor == "64"),
    }
    known = {"unix", "x86", "x86_64", *(w for each in SUBDIRS for w in (*each.split("-"), each.replace("-", "")))}

    def value(node: ast.expr) -> bool:
        if isinstance(node, ast.BoolOp):
            return (all if isinstance(node.op, ast.And) else any)([value(each) for each in node.values])
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return not value(node.operand)
        if isinstance(node, ast.Name) and node.id.lower() in known:
            return node.id.lower() in true
        raise SyntaxError

    try:
        return value(ast.parse(expression.strip()[:200], mode="eval").body)
    except (SyntaxError, ValueError, MemoryError):
        hint = "a selector has platforms such as linux, osx, win or unix, joined by and, or and not"
        raise EnvlockError(f"the selector [{expression}] cannot be carried over", hint) from None


def _items(node: yaml.Node | None, path: Path, kind: type[yaml.Node] = yaml.SequenceNode) -> list:  # type: ignore[type-arg]
    if node is None or node.tag.endswith(":null"):
        return []
    if not isinstance(node, kind):
        raise EnvlockError(
            f"{_at(node, path)}: expected {'a list' if kind is yaml.SequenceNode else 'keys and values'}"
        )
    return list(node.value)


def _at(node: yaml.Node, path: Path) -> str:
    return f"{path}:{node.start_mark.line + 1}"


def _text(node: yaml.Node, path: Path) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise EnvlockError(f"{_at(node, path)}: expected one line of text")
    return str(node.value).strip()


def _sections(text: str, path: Path) -> dict[str, yaml.Node]:
    sections: dict[str, yaml.Node] = {}
    for key, value in _items(parse_yaml(text, path), path, yaml.MappingNode):
        name = _text(key, path).lower()
        if name in sections:
            raise EnvlockError(f"{_at(key, path)}: {name} is there twice", "join the two")
        if name not in _KEYS:
            if hint := did_you_mean(name, ("dependencies", "channels")):
                raise EnvlockError(f"{_at(key, path)}: unknown key {name}", hint)
            left_out(_at(key, path), name, "it is not a key of environment files")
        sections[name] = value
    return sections


def read_environment(path: Path, root: Path) -> Imported:
    text, imported = read_text(path), Imported()
    sections = _sections(text, path)
    if not sections.keys() & set(_KEYS):
        raise EnvlockError(f"{path} is not an environment file", "it should have channels and dependencies")
    for node in _items(sections.get("platforms"), path):
        with located(_at(node, path)):
            imported.platforms.append(subdir_of(_text(node, path).lower()))
    for node in _items(sections.get("channels"), path):
        if (channel := _text(node, path)).lower() == "defaults":
            left_out(_at(node, path), "defaults", "it is conda's alias, so give that channel's URL if you need it")
        elif channel.lower() != "nodefaults":
            imported.channels.append(channel)
    for key, value in _items(sections.get("variables"), path, yaml.MappingNode):
        imported.variables[_text(key, path)] = _text(value, path).replace("$", "\\$")
    if repositories := [_text(node, path) for node in _items(sections.get("pip-repositories"), path)]:
        imported.pypi_options["extra-index-urls"] = repositories
    imported.name = _text(sections["name"], path) if "name" in sections else ""
    category = _text(sections["category"], path) if "category" in sections else "main"
    # Selectors are applied to the text, once for each platform; what all have in common is joined later.
    varies = "sel(" in text or any(map(_SELECTOR.search, text.splitlines()))
    for subdir in dict.fromkeys([*imported.platforms, *_USUAL]) if varies else [""]:
        own = _sections("\n".join(_selected_lines(text, subdir, path)), path) if varies else sections
        _read_dependencies(
            imported, own.get("dependencies"), path, root, ("" if category == "main" else category, subdir)
        )
    return imported


def _selected_lines(text: str, subdir: str, path: Path) -> Iterator[str]:
    for number, line in enumerate(text.splitlines(), 1):
        selector = None if line.lstrip().startswith("#") else _SELECTOR.search(line)
        with located(f"{path}:{number}"):
            yield line if not selector or _selects(selector[1], subdir) else ""


def _read_dependencies(
    imported: Imported, section: yaml.Node | None, path: Path, root: Path, scope: tuple[str, str]
) -> None:
    specs = imported.conda[scope]
    imported.pypi.setdefault(scope, [])
    for node in _items(section, path):
        for key, value in node.value if isinstance(node, yaml.MappingNode) else [(None, node)]:
            name = _text(key, path).lower() if key else ""
            if name == "pip":
                lines = [(item.start_mark.line + 1, _text(item, path)) for item in _items(value, path)]
                RequirementsReader(imported, root, scope).read_lines(lines, path)
                continue
            spec = _text(value, path) if not name or name.startswith("sel(") else ""
            with located(_at(value, path)):
                if name and not spec:
                    raise EnvlockError(
                        f"the section {name} cannot be carried over", "only pip and sel(...) can be here"
                    )
                if spec and (not name or _selects(name[4:-1], scope[1])):
                    match_spec(spec)
                    channel = split_channel(spec)[0].rstrip("/")
                    imported.channels += [channel] * (
                        bool(channel) and channel not in [c.rstrip("/") for c in imported.channels]
                    )
                    specs.append(spec)
