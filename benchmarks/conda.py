"""Locking, installing and entering conda environments."""

from benchmarks import mirror
from benchmarks.harness import removing

WORKLOADS = {
    "small": ("3.7", "numpy"),
    "science": ("3.12", "numpy scipy pandas scikit-learn matplotlib jupyterlab"),
    "geo": ("3.9", "gdal rasterio geopandas opencv pyarrow"),
}


def locked(bench, name, manifest):
    folder = bench.project(name, manifest)
    bench.envlock(folder, "lock").seconds()
    bench.pixi(folder, "lock").seconds()
    mirror.stock(bench, folder)
    return folder


def compare_locks(bench, work, folder):
    # envlock would start from pixi's lock. What it remembers of a lock that it has seen would not help a new one.
    forget = removing(folder / "envlock.lock", folder / "pixi.lock", bench.scratch / "store/v1/memos")
    theirs = bench.pixi(folder, "lock", before=removing(folder / "pixi.lock"))
    bench.compare(work, bench.envlock(folder, "lock", before=forget), theirs, repeat=2)
    if (folder / "envlock.lock").exists():
        theirs.seconds()  # Later rows need both locks.


def compare_installs(bench, work, folder, ours, theirs, repeat=1):
    bench.compare(
        work,
        bench.envlock(folder, "install", before=removing(folder / ".envlock", *ours)),
        bench.pixi(folder, "install", before=removing(folder / ".pixi", *theirs)),
        repeat,
    )


def compare_commands(bench, work, folder, *arguments, repeat=10):
    ours, theirs = bench.envlock(folder, *arguments), bench.pixi(folder, *arguments)
    ours.seconds(), theirs.seconds()
    bench.compare(work, ours, theirs, repeat)


def compare_questions(bench, name, folder, *questions):
    """envlock remembers that a lock is sound, so each is timed with nothing remembered too."""
    for words in questions:
        forget = removing(folder / ".envlock/stamps", bench.scratch / "store/v1/memos")
        work = f"{' '.join(words)} {name}"
        bench.compare(
            f"{work}, first time", bench.envlock(folder, *words, before=forget), bench.pixi(folder, *words), 2
        )
        bench.envlock(folder, "install").seconds()
        compare_commands(bench, f"{work}, again", folder, *words, repeat=3)


def run(bench):
    for name, workload in WORKLOADS.items():
        compare_locks(bench, f"lock {name}", bench.project(name, mirror.manifest(bench, *workload)))
    folder = locked(bench, "science", mirror.manifest(bench, *WORKLOADS["science"]))
    store = bench.scratch / "store/v1"
    compare_installs(bench, "install science, empty store", folder, [store], [bench.scratch / "pixi-cache"])
    compare_installs(bench, "install science, packages in the store", folder, [store / "envs", store / "memos"], [], 2)
    compare_installs(bench, "install science, second checkout", folder, [], [])
    compare_commands(bench, "run true", folder, "run", "true")
    compare_commands(bench, "run import pandas", folder, "run", "python", "-c", "import pandas", repeat=2)
    compare_commands(bench, "shell-hook", folder, "shell-hook")
    compare_questions(bench, "science", folder, ["list"], ["lock", "--check"])
    compare_commands(bench, "--help", folder, "--help", repeat=3)
