"""Locking GPU matrices."""

import json
import re
import subprocess
from collections import defaultdict

from rattler import Version

from benchmarks import mirror
from benchmarks.conda import compare_locks
from benchmarks.harness import removing

DIRECT = "cupy cudnn scipy pandas scikit-learn matplotlib"
PYTHONS, CUDAS = ["3.10", "3.11", "3.12", "3.13"], ["12.4", "12.6", "12.9"]


def matrix_project(bench, name, pythons, cudas, channel=None, direct=DIRECT):
    """The same cells for both tools: pixi's are written out one by one."""
    head = mirror.manifest(bench, None, direct, channels=channel)
    folder = bench.project(name, f"{head}[matrix]\npython = {pythons}\ncuda = {cudas}\n", "envlock.toml")
    lines = [f'[feature.py{v.replace(".", "")}.dependencies]\npython = "{v}.*"' for v in pythons]
    for version in cudas:
        feature = f"feature.cu{version.replace('.', '')}"
        lines.append(f'[{feature}]\nsystem-requirements.cuda = "{version}"\ndependencies.cuda-version = "{version}.*"')
    cells = [(f"py{p}".replace(".", ""), f"cu{c}".replace(".", "")) for p in pythons for c in cudas]
    lines += ["[environments]", *(f'{p}-{c} = ["{p}", "{c}"]' for p, c in cells)]
    bench.project(name, head + "\n".join(lines))
    return folder


def older_than_pixi(bench, folder):
    older = []
    for cell in re.findall(r"^(py\S+) = \[", (folder / "pixi.toml").read_text(), re.MULTILINE):
        versions = defaultdict(list)
        for tool in (bench.envlock, bench.pixi):
            side = tool(folder, "list", "-e", cell, "--json")
            listed = subprocess.check_output(
                side.command, cwd=folder, env=side.environment(), stderr=subprocess.DEVNULL
            )
            for package in json.loads(listed):
                versions[package["name"]].append(Version(package["version"]))
        older += [f"{cell}:{name}" for name in DIRECT.split() if versions[name][0] < versions[name][1]]
    return older


def tenfold_channel(bench):
    """The real channel, and nine renamed copies of it."""
    folder = bench.scratch / "tenfold"
    for subdir in ("linux-64", "noarch"):
        data = json.loads((mirror.channel(bench) / subdir / "repodata.json").read_text())
        for section in ("packages", "packages.conda"):
            real = list(data[section].items())
            data[section] |= {f"x{n}{file}": r | {"name": f"x{n}{r['name']}"} for n in range(9) for file, r in real}
        (folder / subdir).mkdir(parents=True)
        (folder / subdir / "repodata.json").write_text(json.dumps(data, sort_keys=True))
    return folder


def run(bench):
    folder = matrix_project(bench, "matrix", PYTHONS, CUDAS)
    compare_locks(bench, "lock matrix, 12 cells", folder)
    if (folder / "pixi.lock").exists():
        lines = [len((folder / name).read_text().splitlines()) for name in ("envlock.lock", "pixi.lock")]
        older = older_than_pixi(bench, folder) or "none"
        work = f"lines in that lock; direct dependencies older than pixi's: {older}"
        print(f"| {work} | {lines[0]} | pixi {lines[1]} | {lines[1] / lines[0]:.2f}x | |")

    eleven = matrix_project(bench, "eleven", PYTHONS, CUDAS)
    whole = (eleven / "envlock.toml").read_text()
    (eleven / "envlock.toml").write_text(whole + 'exclude = [{ python = "3.13", cuda = "12.9" }]')
    bench.envlock(eleven, "lock").seconds()
    (eleven / "envlock.toml").write_text(whole)
    before = (eleven / "envlock.lock").read_text()
    bench.compare(
        "lock matrix, adding one cell",
        bench.envlock(eleven, "lock", before=lambda: (eleven / "envlock.lock").write_text(before)),
    )

    text = (mirror.channel(bench) / "linux-64/repodata.json").read_text()
    patches = sorted(set(re.findall(r'"python-(3\.1[0-3]\.\d+)-', text)), key=Version, reverse=True)[:40]
    many = matrix_project(bench, "many", patches, CUDAS)
    bench.compare("lock matrix, 120 cells", bench.envlock(many, "lock", before=removing(many / "envlock.lock")))

    if bench.only in "lock matrix, channel ten times the size":
        large = matrix_project(bench, "large", PYTHONS, CUDAS, tenfold_channel(bench))
        forget = removing(large / "envlock.lock", bench.scratch / "store/v1/index")
        bench.compare(
            "lock matrix, channel ten times the size, first time", bench.envlock(large, "lock", before=forget)
        )
        compare_locks(bench, "lock matrix, channel ten times the size", large)
