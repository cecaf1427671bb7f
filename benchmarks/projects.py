"""Real projects' wheels for four Pythons, against `uv build` for each of them, side by side."""

import json
import shlex
import tomllib

from benchmarks.builds import HEAD, edit
from benchmarks.harness import Side
from tests.support.corpus import PROJECTS, download_sdist, unpack

PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
EDITED = {"contourpy": "src/mpl2014.cpp", "kiwisolver": "py/src/variable.cpp"}


def run(bench):
    for name, edited in EDITED.items():
        if bench.only in name or name in bench.only:
            compare(bench, name, edited)


def compare(bench, name, edited):
    sdist = download_sdist(name, PROJECTS[name], bench.scratch)
    ours = unpack(sdist, bench.scratch / name)
    matrix = f"{HEAD}[matrix]\npython = {json.dumps(PYTHONS)}\n"
    (ours / "envlock.toml").write_text(f"{matrix}[outputs.it]\nkind = 'wheel'\nproject = '.'\n")
    cells = [f"py{version.replace('.', '')}" for version in PYTHONS]
    # Each tool gets its packages first. A shell with no input makes a build's environment, and compiles nothing.
    bench.envlock(ours, "fetch").seconds()
    for cell in cells:
        bench.envlock(ours, "build", "--shell", f"it:{cell}").seconds()

    # uv gets the same Pythons and compilers, from the same channel.
    tools = bench.project("compilers", f"{matrix}[dependencies]\ngxx_linux-64 = '*'\n", "envlock.toml")
    installer = bench.envlock(tools, "install", "--all")
    installer.seconds()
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

    requires = tomllib.loads((ours / "pyproject.toml").read_text())["build-system"]["requires"]
    python = tools / f".envlock/envs/{cells[0]}/bin/python"
    fetch = [
        "pip",
        "install",
        "--python",
        python,
        "--target",
        bench.scratch / "fetched",
        *requires,
        "ninja",
        "patchelf",
    ]
    Side("uv", [bench.tools / "uv", *fetch], bench.scratch, variables).seconds()
    bench.compare(f"build {name} for four Pythons", bench.envlock(ours, "build"), uv(lambda: None), slow=True)

    def edit_each():
        for copy in copies.values():
            edit(copy / edited)()

    again = bench.envlock(ours, "build", before=edit(ours / edited))
    bench.compare(f"build {name} for four Pythons, one file edited", again, uv(edit_each), slow=True)
