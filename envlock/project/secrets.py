"""Keeping an imported file's passwords and tokens out of the manifest, which gets committed."""

from pathlib import Path
from typing import Any

from envlock.base import report
from envlock.interop.imported import Imported
from envlock.net.credentials import addresses_in, spells_a_secret, variables_in
from envlock.net.urls import channel_without_secrets, with_token_as, without_secrets


def take_out_secrets(imported: Imported, path: Path) -> list[str]:
    """Gives the addresses as the file spelled them, for the import's own lock. A `$VARIABLE` stays."""
    taken: dict[str, str] = {}

    def cleaned(value: Any, is_channel: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item, is_channel) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item, is_channel) for item in value]
        for url in addresses_in(value) if isinstance(value, str) else []:
            clean = channel_without_secrets(url) if is_channel else without_secrets(url)
            if spells_a_secret(url) or (clean != url and not variables_in(url)):
                # With its token simply gone, an index may say that it lacks a name, which the public one then gives.
                taken[url] = with_token_as("$TOKEN", url, is_channel)
                value = value.replace(url, taken[url])
        return value

    imported.channels = cleaned(imported.channels, is_channel=True)
    imported.conda.update(cleaned(imported.conda, is_channel=True))
    for table in (imported.pypi, imported.index_of, imported.pypi_options, imported.variables):
        table.update(cleaned(table))
    for clean in dict.fromkeys(taken.values()):
        if variables_in(clean):
            advice = "set $TOKEN to it, or name a variable of your own there"
        else:
            advice = "put it in ~/.netrc, or write it in the address as a $VARIABLE"
        report.warn(f"{path}: the password or token for {clean} is kept out of the manifest; {advice}")
    return list(taken)
