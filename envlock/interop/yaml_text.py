"""Reading YAML that may be hostile."""

from pathlib import Path
from typing import Any

import yaml

from envlock.base.errors import EnvlockError

MAX_YAML_DEPTH = 100


def parse_yaml(text: str, path: Path) -> yaml.Node | None:
    """Nodes know their lines, and their scalars are text, so 3.10 stays 3.10."""
    try:
        _check_events(text, path)  # First, because composing recurses.
        return yaml.compose(text, yaml.CSafeLoader)
    except yaml.YAMLError as error:
        where = _where(path, getattr(error, "problem_mark", None))
        problem = getattr(error, "problem", None) or "it holds a character that YAML forbids"
        raise EnvlockError(f"{where}: this is not valid YAML: {problem}") from None


def _where(path: Path, mark: Any) -> str:
    return f"{path}:{mark.line + 1}" if mark else str(path)


def _check_events(text: str, path: Path) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.ScalarEvent) and "\0" in event.value:  # No path or variable can hold one.
            raise EnvlockError(f"{_where(path, event.start_mark)}: it holds a NUL character", "take out the \\0")
        if depth > MAX_YAML_DEPTH:
            raise EnvlockError(f"{path} nests past the limit of {MAX_YAML_DEPTH} levels")


def is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def load_yaml(text: str, path: Path) -> Any:
    """Plain data. Each node is converted once, however many aliases name it."""
    converted: dict[int, Any] = {}

    def plain(node: yaml.Node) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if is_null(node) else node.value
        if id(node) not in converted:
            converted[id(node)] = None  # What an alias to its own parent gets.
            if isinstance(node, yaml.MappingNode):
                converted[id(node)] = {str(key.value): plain(value) for key, value in node.value}
            else:
                converted[id(node)] = list(map(plain, node.value))
        return converted[id(node)]

    top = parse_yaml(text, path)
    return plain(top) if top else None
