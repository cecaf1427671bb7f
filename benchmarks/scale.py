"""Ten times the usual size: 2,500 packages, 500,000 files, and 200 environments in a store."""

import random
import sys

from benchmarks import mirror
from benchmarks.conda import compare_commands, compare_locks, compare_questions
from benchmarks.harness import Side, removing
from tests.support.channel import Channel

PACKAGES, FILES, ENVIRONMENTS = 2500, 200, 200


class LargeChannel(Channel):
    def write_index(self):
        """Once, at the end."""


def large_channel(bench):
    folder, chance = bench.kept / "large-channel", random.Random(0)
    if not (folder / "linux-64/repodata.json").exists():
        channel = LargeChannel(folder)
        for number in range(PACKAGES):
            files = {f"share/p{number}/{n % 10}/{n}.txt": f"{number} {n}\n" for n in range(FILES)}
            channel.add(f"p{number}", "1.0", [f"p{n} >=1" for n in chance.sample(range(number), min(number, 4))], files)
        channel.add("everything", "1.0", [f"p{number}" for number in range(PACKAGES)])
        Channel.write_index(channel)
    return folder


def run(bench):
    channel = large_channel(bench)
    folder = bench.project("large", mirror.manifest(bench, None, "everything", channels=channel))
    compare_locks(bench, "lock 2,500 packages", folder)
    store = bench.scratch / "store/v1"
    for state, gone in (("empty store", [store]), ("packages in the store", [store / "envs"])):
        ours = bench.envlock(folder, "install", before=removing(folder / ".envlock", *gone))
        theirs = bench.pixi(folder, "install", before=removing(folder / ".pixi"))
        bench.compare(f"install 500,000 files, {state}", ours, theirs, slow=True)
    compare_commands(bench, "run true, 2,500 packages", folder, "run", "true", repeat=3)
    compare_questions(bench, "2,500 packages", folder, ["list"], ["lock", "--check"])
    bench.compare("why, 2,500 packages", bench.envlock(folder, "why", "p0"))
    through_api = "from envlock import api\nwith api.load() as w: api.lock(w); api.realise(w)"
    calling = Side("envlock", [sys.executable, "-c", through_api], folder, bench.envlock(folder).variables)
    bench.compare("API lock and realise, 2,500 packages, nothing to do", calling, bench.pixi(folder, "install"))
    bench.compare("store verify, 500,000 files", bench.envlock(folder, "store", "verify"), slow=True)

    numbers = range(ENVIRONMENTS)
    cells = "".join(f'e{n} = {{ dependencies = {{ p{n % 20} = "*", p{20 + n // 20} = "*" }} }}\n' for n in numbers)
    head = mirror.manifest(bench, None, "", channels=channel)
    many = bench.project("many", f"{head}[environments]\n{cells}", "envlock.toml")
    for words in (["install", "--all"], ["store", "info"], ["store", "gc"]):
        side = bench.envlock(many, *words, store="many-store")
        bench.compare(f"{' '.join(words)}, {ENVIRONMENTS} environments", side, slow=True)
