"""What a read-only command printed last time, kept beside the stamps. Part of the fast path."""

import marshal
import os

from envlock.env.entrance import STATE_FOLDER, context, fingerprint, is_unchanged

Transcript = list[tuple[int, str]]  # Descriptors, and what was written to them.


def _path(manifest: str, words: list[str]) -> str:
    asked = (words, os.isatty(1), bool(os.environ.get("NO_COLOR")))
    return f"{os.path.dirname(manifest)}/{STATE_FOLDER}/stamps/={fingerprint(ascii(asked).encode()).hex()}"


def repeat_reply(manifest: str, words: list[str]) -> None:
    """Print it and leave, if nothing that it came from has changed."""
    try:
        with open(_path(manifest, words), "rb", buffering=0) as file:
            before, watched, transcript = marshal.loads(file.read())
        if before != context(manifest) or not is_unchanged(watched):
            return
    except (OSError, ValueError, EOFError, TypeError):
        return
    try:
        for descriptor, text in transcript:
            with open(descriptor, "w", closefd=False) as stream:
                stream.write(text)
    except BrokenPipeError:
        os._exit(141)
    except OSError:
        return
    os._exit(0)


def reply_file(manifest: str, words: list[str], watched: dict[str, bytes], transcript: Transcript) -> tuple[str, bytes]:
    return _path(manifest, words), marshal.dumps((context(manifest), watched, transcript))
