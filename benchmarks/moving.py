"""Tasks, and a lock of 1,000 packages in and out."""

import json
import sys
from pathlib import Path

from benchmarks import mirror
from benchmarks.conda import WORKLOADS, compare_commands, locked
from benchmarks.harness import Side, removing

TASKS = '[tasks]\none = "true"\nchain = { cmd = "echo {{ word }}", args = ["word"], depends-on = ["one"] }\n'
TASKS += 'cached = { cmd = "touch out", inputs = ["src/**/*.c"], outputs = ["out"] }\n'


def thousand(bench):
    """Real records under new names, each depending on six earlier ones."""
    folder = bench.scratch / "thousand"
    real = list(json.loads((mirror.channel(bench) / "linux-64/repodata.json").read_text())["packages.conda"].values())
    records = {}
    for number, record in enumerate(real[:1000]):
        depends = [f"p{other} >=0" for other in range(max(0, number - 6), number)]
        records[f"p{number}-1.{number}-{record['build']}.conda"] = record | {
            "name": f"p{number}",
            "version": f"1.{number}",
            "depends": depends,
            "constrains": [],
        }
    (folder / "linux-64").mkdir(parents=True)
    (folder / "linux-64/repodata.json").write_text(json.dumps({"packages.conda": records}))
    return folder


def run(bench):
    folder = locked(bench, "tasks", mirror.manifest(bench, *WORKLOADS["science"]) + TASKS)
    compare_commands(bench, "run a task", folder, "run", "one")
    compare_commands(bench, "run a task with an argument and a dependency", folder, "run", "chain", "x")
    (folder / "src").mkdir()
    for number in range(200):
        (folder / f"src/{number}.c").write_text(str(number) * 1000)
    compare_commands(bench, "run a task of 200 inputs, nothing to do", folder, "run", "cached")

    folder = bench.project("exporting", mirror.manifest(bench, None, "p999", channels=thousand(bench)))
    bench.envlock(folder, "export", "conda-lock", "-o", "conda-lock.yml").seconds()
    render = Side("conda-lock render", [Path(sys.executable).with_name("conda-lock"), "render"], folder)
    bench.compare(
        "export 1,000 packages as conda-lock", bench.envlock(folder, "export", "conda-lock", "-o", "out.yml"), render
    )
    bench.compare(
        "export 1,000 packages as explicit", bench.envlock(folder, "export", "explicit", "-o", "out.txt"), render
    )
    target = bench.scratch / "importing"
    target.mkdir()
    forget = removing(target / "envlock.toml", target / "envlock.lock")
    bench.compare(
        "import 1,000 packages from conda-lock",
        bench.envlock(target, "import", folder / "conda-lock.yml", before=forget),
        render,
    )
