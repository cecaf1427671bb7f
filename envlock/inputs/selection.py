"""Which files under a folder are a project's: those that git tracks or does not ignore."""

import os
import time

from envlock.inputs.files import digest, link_target, listing, read, real_path
from envlock.inputs.git import Repository, repository_of
from envlock.inputs.record import spoil_if_changed_since

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# What tools keep in a project, and what envlock itself writes there.
STATE = frozenset({".git", ".envlock", ".pixi", "__pycache__"})
_NEVER = STATE | {"envlock.lock", "pixi.lock"}
EDITABLES = "editables"  # The store's folder for what editable builds made.


class _GitRules:
    """git's own list of the files under one folder."""

    def __init__(self, repository: Repository, folder: str, listed: str) -> None:
        self._repository = repository
        self._folder = folder
        self._start = len(folder) + 1  # Where git's name for a path starts in the whole path.
        # A repository within this one is listed as one name.
        self._paths = {path.rstrip("/") for path in listed.split("\0") if path}
        self._folders = parents_of(self._paths)
        self._ignored_folders: set[str] | None = None
        self._outer: list[_GitRules] = []

    def within(self, folder: str, children: dict[str, str]) -> "_GitRules | _Patterns":
        """The rules for a folder's children: these, unless it is a repository of its own."""
        if ".gitignore" in children:
            digest(f"{folder}/.gitignore")
        if folder[self._start :] not in self._paths:
            return self
        nested = _Patterns([]).within(folder, children)
        if isinstance(nested, _GitRules):
            nested._leave_out_ignored_by([self, *self._outer])
        return nested

    def _leave_out_ignored_by(self, outer: "list[_GitRules]") -> None:
        """The repositories around this one may ignore a file that it neither tracks nor ignores."""
        self._outer = outer
        untracked = self._repository.ask(self._folder, "ls-files", "-z", "--others", "--exclude-standard") or ""
        for rules in outer:
            start = f"./{self._folder[rules._start :]}/"
            given = "".join(f"{start}{path}\0" for path in untracked.split("\0") if path)
            ignored = rules._repository.ask(rules._folder, "check-ignore", "--no-index", "-z", "--stdin", given=given)
            self._paths -= {path.removeprefix(start).rstrip("/") for path in (ignored or "").split("\0")}

    def keeps(self, path: str, kind: str) -> bool:
        name = path[self._start :]
        if name in self._paths:
            return True
        # A folder with none of the project's files is still listed, unless no file in it could ever count.
        return kind == "folder" and (name in self._folders or name not in self._ignored())

    def _ignored(self) -> set[str]:
        if self._ignored_folders is None:
            words = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
            paths = (self._repository.ask(self._folder, *words) or "").split("\0")
            # git also names a folder whose files are each ignored, but then it names them too.
            entered = parents_of({path.rstrip("/") for path in paths})
            self._ignored_folders = {path[:-1] for path in paths if path.endswith("/")} - entered
        return self._ignored_folders


class _Patterns:
    """The .gitignore files of a folder that is in no repository."""

    def __init__(self, specs: "list[tuple[int, GitIgnoreSpec]]") -> None:
        self._specs = specs  # Each with the length of its folder's path.

    def within(self, folder: str, children: dict[str, str]) -> "_GitRules | _Patterns":
        rules = _git_rules(folder) if ".git" in children else None
        if rules:
            return rules.within(folder, children)
        return self.with_file_of(folder) if ".gitignore" in children else self

    def with_file_of(self, folder: str) -> "_Patterns":
        try:
            lines = read(f"{folder}/.gitignore").decode("utf-8-sig", "replace").splitlines()
        except (FileNotFoundError, IsADirectoryError):
            return self
        return _Patterns([*self._specs, (len(folder) + 1, _parse_gitignore(lines))])

    def keeps(self, path: str, kind: str) -> bool:
        if kind == "folder":
            path += "/"
        for start, spec in reversed(self._specs):  # The nearest file that speaks of it decides.
            ignored = spec.check_file(path[start:]).include
            if ignored is not None:
                return not ignored
        return True


def _parse_gitignore(lines: list[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # Slow to import, and needed only outside a repository.

    patterns = []
    for line in lines:
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:
            continue  # git passes over a line that it cannot read.
        patterns.append(line)
    return GitIgnoreSpec.from_lines(patterns)


def parents_of(paths: set[str]) -> set[str]:
    parents = {""}
    for path in paths:
        parent = path.rpartition("/")[0]
        while parent not in parents:
            parents.add(parent)
            parent = parent.rpartition("/")[0]
    return parents


def _git_rules(folder: str) -> _GitRules | None:
    repository = repository_of(folder)
    if repository is None:
        return None
    listed = repository.ask(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    repository.record_ignore_rules(real_path(folder))
    if listed is None:
        return None
    # A folder that is ignored as a whole was still asked for by name, and is no part of that repository.
    if listed in ("", "./\0") and real_path(folder) != repository.top:
        return None
    return _GitRules(repository, folder, listed)


def is_ignored_whole(repository: Repository, folder: str) -> bool:
    return folder != repository.top and _git_rules(folder) is None


def _rules_for(folder: str, root: str) -> _GitRules | _Patterns:
    """git's, or else those of the .gitignore files from `root` down to the folder's parent."""
    if rules := _git_rules(folder):
        return rules
    patterns = _Patterns([])
    above = [folder]
    while above[-1].startswith(f"{root}/"):
        above.append(os.path.dirname(above[-1]))
    for parent in reversed(above[1:]):
        patterns = patterns.with_file_of(parent)
    return patterns if patterns.keeps(folder, "folder") else _Patterns([])


def is_product_link(path: str) -> bool:
    """Whether envlock put this link in the project, for a file that an editable's build made."""
    target = link_target(path)
    return target.startswith("/") and f"/v1/{EDITABLES}/" in target


def project_files(folder: str, root: str) -> dict[str, str]:
    """The kind of each file and link, by its path from `folder`. `root` is the manifest's folder."""
    started = time.time_ns()
    dist = f"{root}/dist"
    found = {}
    waiting = [(folder, _rules_for(folder, root))]
    for parent, outer in waiting:
        children = listing(parent)
        if "pyvenv.cfg" in children:  # A virtual environment.
            continue
        rules = outer.within(parent, children)
        for name, kind in children.items():
            path = f"{parent}/{name}"
            is_dist = kind == "folder" and path == dist
            if name in _NEVER or is_dist or not rules.keeps(path, kind):
                continue
            if kind == "folder":
                waiting.append((path, rules))
            elif kind == "file" or (kind == "link" and not is_product_link(path)):
                found[path[len(folder) + 1 :]] = kind
    if any(isinstance(rules, _GitRules) for _, rules in waiting):
        spoil_if_changed_since(started)
    return found


def all_files(folder: str) -> dict[str, str]:
    """The same with nothing left out, for a folder that is a vendor's and not the project's."""
    found = {}
    waiting = [folder]
    for parent in waiting:
        for name, kind in listing(parent).items():
            path = f"{parent}/{name}"
            if kind == "folder":
                waiting.append(path)
            elif kind != "special":
                found[path[len(folder) + 1 :]] = kind
    return found
