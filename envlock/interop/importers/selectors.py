"""Selectors, which keep a line of an environment.yml to some platforms: `# [linux]` and `sel(linux)`."""

import ast
import re
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.project.manifest.validation import located
from envlock.project.platforms import SUBDIRS

_COMMENT = re.compile(r"\s#\s*\[([^\]]*)\]\s*$")


def has_selectors(text: str) -> bool:
    return "sel(" in text.lower() or any(map(_COMMENT.search, text.splitlines()))


def text_for(subdir: str, text: str, path: Path) -> str:
    """With the lines for other platforms made blank, so that the rest keep their numbers."""
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        selector = None if line.lstrip().startswith("#") else _COMMENT.search(line)
        with located(f"{path}:{number}"):
            is_kept = not selector or selects(selector[1], subdir)
        lines.append(line if is_kept else "")
    return "\n".join(lines)


def selects(expression: str, subdir: str) -> bool:
    true_words = _words_for(subdir)
    try:
        return _evaluate(ast.parse(expression.strip()[:200], mode="eval").body, true_words)
    except (SyntaxError, ValueError, MemoryError):
        hint = "a selector has platforms such as linux, osx, win or unix, joined by and, or and not"
        raise EnvlockError(f"the selector [{expression}] cannot be carried over", hint) from None


def _words_for(subdir: str) -> set[str]:
    system, processor = subdir.split("-")
    words = {system, processor, system + processor}
    if system != "win":
        words.add("unix")
    if processor == "64":
        words |= {"x86_64", "x86"}
    return words


_KNOWN_WORDS = {word for subdir in SUBDIRS for word in _words_for(subdir)}


def _evaluate(node: ast.expr, true_words: set[str]) -> bool:
    if isinstance(node, ast.BoolOp):
        values = [_evaluate(operand, true_words) for operand in node.values]  # All, so that each word is checked.
        return all(values) if isinstance(node.op, ast.And) else any(values)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return not _evaluate(node.operand, true_words)
    if isinstance(node, ast.Name) and node.id.lower() in _KNOWN_WORDS:
        return node.id.lower() in true_words
    raise SyntaxError
