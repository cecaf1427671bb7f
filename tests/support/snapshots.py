"""Transcripts of the real command, to compare with files."""

import re
import shlex

from envlock import __version__

# What differs between machines and runs.
MASKS = {
    r"\b[0-9a-f]{12,}\b": "<hash>",
    r"ed25519:\S{44}": "<key>",
    r"(?m)(^ +)?\b\d+(\.\d)? [kMG]?B\b": "<size>",
    r"\b\d+\.\d ?s\b": "<time>",
    r"\b20\d\d-\d\d-\d\dT[\d:.]+(Z|\+00:00)": "<date>",
    r"127\.0\.0\.1:\d+": "127.0.0.1:<port>",
    r"(?<=https://)[\w.]+(?=/conda-forge/)": "<host>",
    rf"(?<=envlock ){re.escape(__version__)}": "<version>",
}


class Transcript:
    """Each command with its stdout, its stderr and its exit status."""

    def __init__(self, project, top):
        self.project, self.top, self.lines = project, top, []

    def note(self, text):
        self.lines.append(f"# {text}")

    def __call__(self, command, status=0, **more):
        """The status is given, so that rewriting a snapshot cannot turn a success into a failure unnoticed."""
        done = self.project.run(*shlex.split(command), status=status, **more)
        self.lines.append(f"$ envlock {command}")
        for name, text in (("out", done.stdout), ("err", done.stderr)):
            self.lines += [f"{name}| {line}".rstrip() for line in self._masked(text).splitlines()]
        self.lines += [f"exit {status}", ""]
        return done

    def _masked(self, text):
        text = text.replace(str(self.top), "<tmp>")
        for pattern, mask in MASKS.items():
            text = re.sub(pattern, mask, text)
        return text

    def text(self):
        return "\n".join(self.lines)
