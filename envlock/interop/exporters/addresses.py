"""Where PyPI files can be downloaded. A lock names only their index, and most other formats want a URL."""

from envlock.base import workers
from envlock.base.errors import EnvlockError
from envlock.install import wheel_tree
from envlock.interop.exporters import Export
from envlock.lockfile.model import PypiFile
from envlock.net.urls import location_url, without_secrets


def address_of(export: Export, file: PypiFile) -> str:
    if file.kind == "git":
        return f"git+{location_url(file.location, export.root)}@{file.commit}"
    url = wheel_tree.address_of(export.context, file, export.root)
    if not url:
        url = wheel_tree.address_of(export.context, file, export.root, trusting=False)
    if not url:
        hint = f"run `envlock lock --update {file.name}`"
        raise EnvlockError(f"{file.location} no longer lists {file.filename}", hint)
    return without_secrets(url)


def addresses_of(export: Export, files: list[PypiFile]) -> dict[PypiFile, str]:
    """Looked up side by side. A local project has none."""
    remote = list({file for file in files if not file.is_local})
    urls = workers.in_threads(lambda file: address_of(export, file), remote)
    return dict(zip(remote, urls, strict=True))
