"""A folder that holds conda-forge's repodata, and the packages that the benchmarks install."""

import re
from pathlib import Path

from envlock.base.settings import load_settings
from envlock.base.trust import Trust
from envlock.base.workers import in_threads
from envlock.net.client import Client
from envlock.net.transfer import Transfer
from envlock.net.urls import channel_url


def download(url, path):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(path.name + ".part")
        client = Client(load_settings(), Trust())
        with partial.open("wb") as sink:
            client.get([url], Transfer(sink))
        client.close()
        partial.rename(path)


def channel(bench, files=("linux-64/repodata.json", "noarch/repodata.json")):
    folder, origin = bench.kept / "channel", channel_url("conda-forge", Path())
    in_threads(lambda name: download(f"{origin}/{name}", folder / name), files, 4)
    return folder


def stock(bench, folder):
    """Fetch each conda file that a lock in `folder` names."""
    text = "".join(path.read_text() for path in folder.glob("*.lock"))
    channel(bench, sorted(set(re.findall(r"(?:linux-64|noarch)/[^/\s\"]+\.(?:conda|tar\.bz2)", text))))


def manifest(bench, python, names, extra="", channels=None):
    head = f'[workspace]\nchannels = ["{channels or channel(bench)}"]\nplatforms = ["linux-64"]\n{extra}\n'
    pinned = f'python = "{python}.*"\n' if python else ""
    return f"{head}[dependencies]\n{pinned}" + "".join(f'{name} = "*"\n' for name in names.split())
