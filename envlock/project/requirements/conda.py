"""Conda requirements as text: `[CHANNEL::]NAME [VERSION [BUILD]][[KEY=VALUE]]`."""

import re
from functools import lru_cache

from envlock.base.errors import EnvlockError
from envlock.net.urls import channel_without_secrets
from envlock.project.manifest.dependency_schema import CondaSpec

NAME = re.compile(r"[A-Za-z0-9_][\w.+-]*", re.ASCII)


def spec_text(name: str, spec: str | CondaSpec) -> str:
    if not NAME.fullmatch(name):
        raise EnvlockError(f"{name!r} is not a package name", 'write it as name = "version"')
    if isinstance(spec, str):
        spec = CondaSpec(version=spec)
    version = _tight(spec.version) or "*"
    text = name.lower()
    if spec.build or version != "*":
        text = f"{text} {version} {spec.build or ''}".rstrip()
    keys = {"build_number": spec.build_number, "subdir": spec.subdir, "md5": spec.md5, "sha256": spec.sha256}
    brackets = [f'{key}="{value}"' for key, value in keys.items() if value is not None]
    if brackets:
        text += f"[{','.join(brackets)}]"
    return f"{channel_text(spec.channel)}::{text}" if spec.channel else text


def _tight(version: str) -> str:
    """With no space after an operator or around `,` and `|`, since a space would begin the build."""
    return re.sub(r"(?<=[<>=!~,|]) | (?=[,|])", "", " ".join(version.split()))


def channel_text(channel: str) -> str:
    return channel_without_secrets(channel.strip()).rstrip("/")


def split_channel(spec: str) -> tuple[str, str]:
    channel, _, rest = spec.rpartition("::")
    return channel, rest


@lru_cache(maxsize=1 << 16)
def spec_name(spec: str) -> str:
    match = NAME.match(split_channel(spec)[1].lstrip())
    return match[0].lower() if match else spec
