"""Real projects' wheels for four Pythons, against `uv build` for each of them, side by side."""

import json
import shlex

from benchmarks.builds import HEAD, edit
from benchmarks.harness import Side, removing
from tests.support.corpus import PROJECTS, download_sdist, unpack

PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
EDITED = {"contourpy": "src/mpl2014.cpp", "kiwisolver": "py/src/variable.cpp"}


def run(bench):
    for name, edited in EDITED.items():
        compare(bench, name, edited)


def compare(bench, name, edited):
    sdist = download_sdist(name, PROJECTS[name], bench.scratch)
    ours = unpack(sdist, bench.scratch / name)
    matrix = f"{HEAD}[matrix]\npython = {json.dumps(PYTHONS)}\n"
    (ours / "envlock.toml").write_text(f"{matrix}[outputs.it]\nkind = 'wheel'\nproject = '.'\n")
    bench.envlock(ours, "build").seconds()

    # uv gets the same Pythons and compilers, from the same channel.
    tools = bench.project("compilers", f"{matrix}[dependencies]\ngxx_linux-64 = '*'\n", "envlock.toml")
    installer = bench.envlock(tools, "install", "--all")
    installer.seconds()
    cells = [f"py{version.replace('.', '')}" for version in PYTHONS]
    # Each has a copy, as setuptools keeps its work in the project's folder.
    copies = {cell: unpack(sdist, bench.scratch / f"{name}-{cell}") for cell in cells}
    jobs = []
    for cell, copy in copies.items():
        enter = [installer.command[0], "-C", tools, "run", "-e", cell]
        build = [bench.tools / "uv", "build", "--wheel", "--python", tools / f".envlock/envs/{cell}/bin/python", copy]
        jobs.append(f'{shlex.join(map(str, [*enter, *build]))} & jobs="$jobs $!"')
    script = "\n".join([*jobs, "for job in $jobs; do wait $job || exit 1; done"])
    variables = installer.variables | {"UV_CACHE_DIR": bench.scratch / "uv-cache", "UV_NATIVE_TLS": "1"}

    def uv(before):
        return Side("uv", ["sh", "-c", script], bench.scratch, variables, before)

    clean = removing(*(copy / "build" for copy in copies.values()))
    uv(clean).seconds()
    store = bench.scratch / "store/v1"
    first = bench.envlock(ours, "build", before=removing(store / "steps", store / "compiled"))
    bench.compare(f"build {name} for four Pythons", first, uv(clean), slow=True)

    def edit_each():
        for copy in copies.values():
            edit(copy / edited)()

    again = bench.envlock(ours, "build", before=edit(ours / edited))
    bench.compare(f"build {name} for four Pythons, one file edited", again, uv(edit_each), slow=True)
