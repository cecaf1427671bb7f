"""./dev bench [--rounds N] [GROUP...]"""

import argparse
import importlib
import os

from benchmarks.harness import Bench

GROUPS = ("conda", "pypi", "gpu", "builds", "projects", "caches", "moving", "scale")

parser = argparse.ArgumentParser(prog="./dev bench")
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default all")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--only", default="", help="time only the rows whose name holds this text")
arguments = parser.parse_args()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
with Bench(arguments.rounds, arguments.only) as bench:
    print("| work | envlock | rival | ratio | peak MB, envlock / rival |\n|---|---|---|---|---|", flush=True)
    for group in arguments.groups or GROUPS:
        importlib.import_module(f"benchmarks.{group}").run(bench)
