"""The user's own settings, which never go into a lock."""

import os
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.base.schema import Table, convert, parse_toml


class Network(Table, frozen=True):
    timeout: int = 30
    retries: int = 3
    connections: int = 32


class Settings(Table, frozen=True):
    mirrors: dict[str, str | list[str]] = {}
    tokens: dict[str, str] = {}
    network: Network = Network()


def settings_path() -> Path:
    if named := os.environ.get("ENVLOCK_CONFIG"):
        return Path(named)
    import platformdirs

    return platformdirs.user_config_path("envlock") / "config.toml"


def load_settings() -> Settings:
    path = settings_path()
    if not os.path.exists(path) and not os.environ.get("ENVLOCK_CONFIG"):
        return Settings()
    settings = convert(parse_toml(read_text(path), str(path)), Settings, str(path))
    network = settings.network
    if network.timeout < 1 or network.connections < 1 or network.retries < 0:
        raise EnvlockError(f"{path}: network: timeout and connections start at 1, and retries at 0")
    return settings
