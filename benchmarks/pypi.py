"""Locking and installing PyPI packages. Both tools fill their caches first, and are then timed offline."""

import json
import shutil

from benchmarks import mirror
from benchmarks.conda import compare_commands, compare_installs, locked
from benchmarks.harness import Side, removing

WEB = "fastapi uvicorn[standard] sqlalchemy pandas boto3 jupyterlab rich celery"


def manifest(bench, requirements, python="3.12", more=""):
    lines = []
    for text in requirements.split():
        name, _, bound = text.partition("<")
        name, _, extras = name.rstrip("]").partition("[")
        lines.append(
            f'{name} = {{ version = "{"<" + bound if bound else "*"}", extras = {json.dumps(extras.split())} }}'
        )
    (bench.scratch / "no-map.json").write_text("{}")
    no_service = f'conda-pypi-map = {{ "{mirror.channel(bench)}" = "{bench.scratch}/no-map.json" }}'
    return mirror.manifest(bench, python, "", no_service) + "[pypi-dependencies]\n" + "\n".join([*lines, more])


def uv(bench, folder, *arguments, before=lambda: None):
    variables = {"UV_CACHE_DIR": bench.scratch / "uv-cache", "UV_NATIVE_TLS": "1"}
    return Side("uv", [bench.tools / "uv", *arguments], folder, variables, before)


def locker(bench, folder):
    bench.envlock(folder, "lock").seconds()
    return bench.envlock(folder, "lock", "--offline", before=removing(folder / "envlock.lock"))


def compare_locks(bench, work, name, requirements):
    folder = bench.project(name, manifest(bench, requirements))
    (folder / "requirements.in").write_text("\n".join(requirements.split()))
    command = ["pip", "compile", "requirements.in", "--python-version", "3.12", "-o", "requirements.txt"]
    uv(bench, folder, *command).seconds()
    theirs = uv(bench, folder, *command, "--offline", before=removing(folder / "requirements.txt"))
    bench.compare(work, locker(bench, folder), theirs, repeat=2)
    return folder


def run(bench):
    folder = compare_locks(bench, "lock web", "web", WEB)
    matrix = '[matrix]\npython = ["3.10", "3.11", "3.12", "3.13"]'
    four = bench.project("web-matrix", manifest(bench, WEB, None, matrix))
    one = locker(bench, folder)
    one.name = "one Python"
    bench.compare("lock web, four Pythons", locker(bench, four), one, repeat=2)
    compare_locks(bench, "lock boto3 with urllib3<1.25.4", "boto", "boto3 urllib3<1.25.4")

    mirror.stock(bench, folder)
    locked(bench, "web", manifest(bench, WEB))
    store = bench.scratch / "store/v1"
    compare_installs(bench, "install web, packages in the store", folder, [store / "envs"], [], 2)
    bench.envlock(folder, "install").seconds()
    python = (folder / ".envlock/envs/default/bin/python").resolve()
    arguments = ["pip", "install", "--python", python, "--target", "site", "-r", "requirements.txt"]
    uv(bench, folder, *arguments).seconds()
    bench.compare(
        "install web, against uv (which installs no Python)",
        bench.envlock(folder, "install", before=removing(folder / ".envlock", store / "envs")),
        uv(bench, folder, *arguments, "--offline", before=with_python(bench, folder)),
    )

    editable = bench.project("editable", manifest(bench, "rich", more='mine = { path = ".", editable = true }'))
    build = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
    (editable / "pyproject.toml").write_text(build + '[project]\nname = "mine"\nversion = "1"\ndescription = ""\n')
    (editable / "mine.py").touch()
    # Its build needs packages that the mirror lacks, and entering is all that is timed.
    bench.project("editable", (editable / "pixi.toml").read_text().replace(str(mirror.channel(bench)), "conda-forge"))
    compare_commands(bench, "run true, with an editable project", editable, "run", "true")

    path = bench.project("path", (editable / "pixi.toml").read_text().replace('".", editable = true', '"lib"'))
    (path / "lib/data").mkdir(parents=True)
    for name in ("pyproject.toml", "mine.py"):
        shutil.copy(editable / name, path / "lib")
    for number in range(200):
        (path / f"lib/data/{number}.txt").write_text(str(number) * 1000)
    compare_commands(bench, "run true, with a path dependency of 200 files", path, "run", "true")


def with_python(bench, folder):
    return lambda: (bench.envlock(folder, "install").seconds(), removing(folder / "site")())
