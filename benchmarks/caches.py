"""Installing and building from a cache."""

import hashlib
import subprocess
import sys
from pathlib import Path

import httpx

from benchmarks import mirror
from benchmarks.builds import wheel_project
from benchmarks.conda import WORKLOADS, locked
from benchmarks.harness import removing
from tests.support.services import cache_server, running


def static_server(folder, delay):
    command = [sys.executable, "-m", "benchmarks.static_server", folder, delay]
    return running(command, stdout=subprocess.PIPE, text=True)


def run(bench):
    www, store = bench.scratch / "www", bench.scratch / "store/v1"
    www.mkdir()
    (www / "channel").symlink_to(mirror.channel(bench))
    with static_server(www, 0) as prompt, static_server(www, 0.05) as slow:
        near, far = prompt.stdout.readline().strip(), slow.stdout.readline().strip()
        folder = locked(bench, "served", mirror.manifest(bench, *WORKLOADS["science"], channels=f"{near}/channel"))
        bench.envlock(folder, "install").seconds()
        bench.envlock(folder, "cache", "push", www / "cache").seconds()
        bench.compare("cache push, nothing new", bench.envlock(folder, "cache", "push", www / "cache"))
        # The channel's name is pointed at nothing, so that only the cache can supply envlock.
        sides = {}
        for name, url in (("no delay", near), ("delayed", far)):
            settings = bench.scratch / f"{name}.toml"
            settings.write_text(f'[mirrors]\n"{near}/channel" = "/nowhere"\n[caches.c]\nurl = "{url}/cache"')
            sides[name] = bench.envlock(folder, "install", before=removing(folder / ".envlock", store))
            sides[name].name, sides[name].variables["ENVLOCK_CONFIG"] = name, settings
        theirs = bench.pixi(folder, "install", before=removing(folder / ".pixi", bench.scratch / "pixi-cache"))
        bench.compare("install science from a cache, empty store", sides["no delay"], theirs)
        bench.compare("install science from a cache, 50 ms on each request", sides["delayed"], sides["no delay"])

        wheels = wheel_project(bench, "cached-wheels")
        key = bench.scratch / "key"
        public = subprocess.check_output(bench.envlock(wheels, "cache", "keygen", key).command, text=True).strip()
        bench.envlock(wheels, "build").seconds()
        bench.envlock(wheels, "cache", "push", www / "cache", "--key", key).seconds()
        building = bench.envlock(wheels, "build", before=removing(store / "steps"))
        building.name = "building them"
        taking = bench.envlock(wheels, "build", store="b", before=removing(bench.scratch / "b", wheels / "dist"))
        taking.variables["ENVLOCK_CONFIG"] = settings = bench.scratch / "b.toml"
        settings.write_text(f'[caches.c]\nurl = "{near}/cache"\ntrusted-keys = ["{public}"]')
        bench.compare("four wheels from a cache, empty store", taking, building, slow=True)
    if bench.only in "cache serve":
        stream_large_object(bench)


def stream_large_object(bench):
    def chunks():
        return (bytes([number % 251]) * (1 << 20) for number in range(2048))

    digest = hashlib.sha256()
    for chunk in chunks():
        digest.update(chunk)
    with cache_server(bench.scratch / "large") as server, httpx.Client(trust_env=False, timeout=120) as client:
        url = f"{server.url}/v1/files/sha256-{digest.hexdigest()}"
        client.put(url, content=chunks(), headers={"Content-Length": str(2 << 30)}).raise_for_status()
        with client.stream("GET", url) as response:
            assert sum(map(len, response.iter_raw())) == 2 << 30
        peak = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    print(f"| cache serve, a 2 GB object up and down | | | | {int(peak) / 1000:.0f} |")
