"""What any other tool's file comes down to."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import yaml

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.lockfile.model import Pins
from envlock.project.manifest.secrets import SecretRemover

MAX_YAML_DEPTH = 100
Scope = tuple[str, str]  # A feature and a platform; "" is the default one, or all.


class Imported(msgspec.Struct):
    channels: list[str] = []
    name: str = ""
    platforms: list[str] = []
    conda: dict[Scope, list[str]] = msgspec.field(default_factory=lambda: defaultdict(list))
    pypi: dict[Scope, list[str]] = msgspec.field(default_factory=lambda: defaultdict(list))
    index_of: dict[str, str] = {}
    pypi_options: dict[str, Any] = {}
    system: dict[str, str] = {}
    variables: dict[str, str] = {}
    hashes: dict[str, set[str]] = {}  # The files that a project may be.
    python: str = "*"  # For a file that has PyPI packages and no Python.
    # For a lock: the pins for a feature, given what the place's conda side is without them.
    pins: Callable[[str, Pins], Pins] | None = None
    has_conda_pins: bool = False

    def remove_secrets(self, remover: SecretRemover) -> None:
        self.channels = remover.cleaned(self.channels, is_channel=True)
        self.conda.update(remover.cleaned(self.conda, is_channel=True))
        for table in (self.pypi, self.index_of, self.pypi_options, self.variables):
            table.update(remover.cleaned(table))


def left_out(where: str, what: str, why: str) -> None:
    report.warn(f"{where}: {what} is not carried over: {why}")


def parse_yaml(text: str, path: Path) -> yaml.Node | None:
    """Nodes know their lines, and their scalars are text, so 3.10 stays 3.10."""
    try:
        depth = 0
        # Scanned first, because composing recurses.
        for event in yaml.parse(text, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise EnvlockError(f"{path} nests past the limit of {MAX_YAML_DEPTH} levels")
        return yaml.compose(text, yaml.CSafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it holds a character that YAML forbids"
        raise EnvlockError(f"{path}{f':{mark.line + 1}' if mark else ''}: this is not valid YAML: {problem}") from None


def load_yaml(path: Path) -> Any:
    """Plain data. Each node is converted once, however many aliases name it."""
    made: dict[int, Any] = {}

    def plain(node: yaml.Node) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if id(node) not in made:
            made[id(node)] = None  # What an alias to its own parent gets.
            mapping = isinstance(node, yaml.MappingNode)
            made[id(node)] = (
                {str(k.value): plain(v) for k, v in node.value} if mapping else list(map(plain, node.value))
            )
        return made[id(node)]

    top = parse_yaml(read_text(path), path)
    return plain(top) if top else None
