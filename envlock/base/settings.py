"""The user's own settings, which never go into a lock."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.base.schema import Table, check_no_nul, convert, parse_toml


class Network(Table, frozen=True):
    timeout: int = 30
    retries: int = 3
    connections: int = 32
    forbidden_means_missing: list[str] = []


class Build(Table, frozen=True):
    sandbox: Literal["auto", "bubblewrap", "landlock", "none"] = "auto"
    link_scripts: bool = True
    jobs: int = 0  # 0 is one for each core.


PublicKey = Annotated[str, msgspec.Meta(pattern=r"^ed25519:[A-Za-z0-9+/]{43}=\Z")]


class CacheTable(Table, frozen=True):
    """In a manifest or in settings. With no address, it only says whose outputs to trust."""

    url: str = ""
    trusted_keys: list[PublicKey] = []
    push: bool = False
    token: str = ""
    endpoint: str = ""
    region: str = ""


class ManifestCache(CacheTable, frozen=True):
    """One that a project names. It gets the user's variables and pushes only with their consent."""


class Settings(Table, frozen=True):
    mirrors: dict[str, str | list[str]] = {}
    tokens: dict[str, str] = {}
    network: Network = Network()
    build: Build = Build()
    caches: dict[str, CacheTable] = {}
    signing_key: str = ""


def user_folder(kind: Literal["config", "data", "state", "cache"]) -> Path:
    """envlock's folder of that kind in the user's home."""
    import platformdirs  # It is slow to import, and variables can name every path instead.

    with inputs.watching_variables():
        folder: Path = getattr(platformdirs.PlatformDirs("envlock"), f"user_{kind}_path")
    return folder


def settings_path() -> Path:
    if named := inputs.variable("ENVLOCK_CONFIG"):
        return Path(named)
    return user_folder("config") / "config.toml"


def load_settings() -> Settings:
    path = settings_path()
    settings = Settings()
    if inputs.exists(path) or inputs.variable("ENVLOCK_CONFIG"):  # A file that was named has to be there.
        table = parse_toml(read_text(path), str(path))
        settings = convert(table, Settings, str(path))
        for key, value in table.items():
            check_no_nul(value, f"{path}: {key}")
    if sandbox := inputs.variable("ENVLOCK_SANDBOX"):
        checked = convert({"sandbox": sandbox}, Build, "ENVLOCK_SANDBOX").sandbox
        settings = replace(settings, build=replace(settings.build, sandbox=checked))
    network = settings.network
    if network.timeout < 1 or network.connections < 1 or min(network.retries, settings.build.jobs) < 0:
        raise EnvlockError(f"{path}: timeout and connections start at 1, and retries and jobs at 0")
    return settings
