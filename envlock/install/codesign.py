"""Signing a binary again on macOS, after its prefix was rewritten."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator

from envlock.store.listing import read_chunks


def signed(chunks: Iterable[bytes], folder: str) -> Iterator[bytes]:
    """Apple's processors refuse code whose signature no longer matches."""
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(folder)) as scratch:
        scratch.writelines(chunks)
        scratch.flush()
        # It fails on files that are not code, which need no signature.
        subprocess.run(["/usr/bin/codesign", "--sign", "-", "--force", scratch.name], capture_output=True)
        yield from read_chunks(scratch.name)
