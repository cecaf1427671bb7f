"""environment.yml."""

from typing import Any

import yaml

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.interop.imported import Imported, Scope, left_out
from envlock.interop.importers import ForeignFile, selectors
from envlock.interop.importers.requirements import RequirementsReader
from envlock.interop.yaml_text import is_null, parse_yaml
from envlock.project.manifest.validation import located
from envlock.project.platforms import subdir_of
from envlock.project.requirements.conda import split_channel
from envlock.project.requirements.conda_matching import match_spec

_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms", "category", "pip-repositories")
_USUAL_SUBDIRS = ("linux-64", "linux-aarch64", "linux-ppc64le", "osx-64", "osx-arm64", "win-64")

Sections = dict[str, yaml.Node]


def read(file: ForeignFile) -> Imported:
    return _EnvironmentReader(file).read()


class _EnvironmentReader:
    def __init__(self, file: ForeignFile) -> None:
        self._file = file
        self._imported = Imported()

    def read(self) -> Imported:
        sections = self._sections(self._file.text)
        if not sections.keys() & set(_KEYS):
            hint = "it should have channels and dependencies"
            raise EnvlockError(f"{self._file.path} is not an environment file", hint)
        self._read_platforms(sections.get("platforms"))
        self._read_channels(sections.get("channels"))
        self._read_variables(sections.get("variables"))
        self._read_pip_repositories(sections.get("pip-repositories"))
        if "name" in sections:
            self._imported.name = self._text(sections["name"])
        category = self._text(sections["category"]) if "category" in sections else "main"
        if selectors.has_selectors(self._file.text):
            self._read_dependencies_of_each_platform(category)
        else:
            self._read_dependencies(sections.get("dependencies"), Scope.of_category(category, platform=""))
        return self._imported

    def _sections(self, text: str) -> Sections:
        sections: Sections = {}
        for key, value in self._pairs(parse_yaml(text, self._file.path)):
            name = self._text(key).lower()
            if name in sections:
                raise EnvlockError(f"{self._at(key)}: {name} is there twice", "join the two")
            if name not in _KEYS:
                if hint := did_you_mean(name, ("dependencies", "channels")):
                    raise EnvlockError(f"{self._at(key)}: unknown key {name}", hint)
                left_out(self._at(key), name, "it is not a key of environment files")
            sections[name] = value
        return sections

    def _read_platforms(self, section: yaml.Node | None) -> None:
        for node in self._items(section):
            with located(self._at(node)):
                self._imported.platforms.append(subdir_of(self._text(node).lower()))

    def _read_channels(self, section: yaml.Node | None) -> None:
        for node in self._items(section):
            channel = self._text(node)
            if channel.lower() == "defaults":
                left_out(self._at(node), "defaults", "it is conda's alias, so give that channel's URL if you need it")
            elif channel.lower() != "nodefaults":
                self._imported.channels.append(channel)

    def _read_variables(self, section: yaml.Node | None) -> None:
        for key, value in self._pairs(section):
            self._imported.variables[self._text(key)] = self._text(value).replace("$", "\\$")

    def _read_pip_repositories(self, section: yaml.Node | None) -> None:
        if repositories := [self._text(node) for node in self._items(section)]:
            self._imported.pypi_options["extra-index-urls"] = repositories

    def _read_dependencies_of_each_platform(self, category: str) -> None:
        """Selectors are applied to the text, once for each platform. What all have in common is joined later."""
        for subdir in dict.fromkeys([*self._imported.platforms, *_USUAL_SUBDIRS]):
            sections = self._sections(selectors.text_for(subdir, self._file.text, self._file.path))
            self._read_dependencies(sections.get("dependencies"), Scope.of_category(category, subdir))

    def _read_dependencies(self, section: yaml.Node | None, scope: Scope) -> None:
        # A platform with no dependencies still counts when the common ones are worked out.
        self._imported.conda.setdefault(scope, [])
        self._imported.pypi.setdefault(scope, [])
        for node in self._items(section):
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    self._read_subsection(self._text(key).lower(), value, scope)
            else:
                self._read_spec(node, scope)

    def _read_subsection(self, name: str, value: yaml.Node, scope: Scope) -> None:
        if not name:
            self._read_spec(value, scope)
        elif name == "pip":
            lines = [(item.start_mark.line + 1, self._text(item)) for item in self._items(value)]
            RequirementsReader(self._imported, self._file.root, scope).read_lines(lines, self._file.path)
        elif name.startswith("sel(") and self._text(value):
            with located(self._at(value)):
                is_selected = selectors.selects(name[len("sel(") : -1], scope.platform)
            if is_selected:
                self._read_spec(value, scope)
        else:
            hint = "only pip and sel(...) can be here"
            raise EnvlockError(f"{self._at(value)}: the section {name} cannot be carried over", hint)

    def _read_spec(self, node: yaml.Node, scope: Scope) -> None:
        spec = self._text(node)
        if not spec:
            return
        with located(self._at(node)):
            match_spec(spec)
            channel = split_channel(spec)[0].rstrip("/")
        listed = [each.rstrip("/") for each in self._imported.channels]
        if channel and channel not in listed:
            self._imported.channels.append(channel)
        self._imported.conda[scope].append(spec)

    def _items(self, node: yaml.Node | None) -> list[yaml.Node]:
        return self._children(node, yaml.SequenceNode, "a list")

    def _pairs(self, node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
        return self._children(node, yaml.MappingNode, "keys and values")

    def _children(self, node: yaml.Node | None, kind: type[yaml.Node], expected: str) -> list[Any]:
        if node is None or is_null(node):
            return []
        if not isinstance(node, kind):
            raise EnvlockError(f"{self._at(node)}: expected {expected}")
        return list(node.value)

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise EnvlockError(f"{self._at(node)}: expected one line of text")
        return str(node.value).strip()

    def _at(self, node: yaml.Node) -> str:
        return f"{self._file.path}:{node.start_mark.line + 1}"
