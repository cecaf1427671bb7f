"""Building wheels for four Pythons around one core."""

import os
import tarfile

from benchmarks.harness import Side, removing

PYTHONS = ["3.10", "3.11", "3.12", "3.13"]
UNITS = 8
UNIT = """#include <regex>
int unit{n}(const char *text) {{ return std::regex_search(text, std::regex("a+{n}")); }}
"""
WRAPPER = """#include <Python.h>
int unit0(const char *);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_wrap", nullptr, -1, nullptr};
PyMODINIT_FUNC PyInit__wrap() { return unit0("a0") ? PyModule_Create(&definition) : nullptr; }
"""
CORE = "$CXX $CXXFLAGS -shared core/*.cc -o {0}/demo/libcore.so"
WRAP = "$CXX $CXXFLAGS -shared -I{1} wrap/wrap.cc -L{2}/demo -lcore -o {0}/demo/_wrap{3}"
HEAD = '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
ENVLOCK = f"""{HEAD}
[matrix]
python = {PYTHONS}
[sources]
core.path = "core"
wrap.path = "wrap"
[steps.core]
sources = ["core"]
dependencies.gxx_linux-64 = "13.*"
script = 'mkdir $OUT/demo && {CORE.format("$OUT")}'
[steps.wrapper]
for-each = ["python"]
needs = ["core"]
sources = ["wrap"]
dependencies.gxx_linux-64 = "13.*"
script = 'mkdir $OUT/demo && {WRAP.format("$OUT", "$PY_INCLUDE", "$NEEDS/core", "$EXT_SUFFIX")}'
[outputs.demo]
kind = "wheel"
version = "1.0"
steps = ["core", "wrapper"]
"""
FULL_BUILD = f"""set -e; mkdir -p out/$1/demo; {CORE.format("out/$1")}
{WRAP.format("out/$1", "$CONDA_PREFIX/include/python$1", "out/$1", ".so")}
python -m zipfile -c out/demo-$1.whl out/$1/demo
"""


def wheel_project(bench, name="wheels"):
    folder = bench.project(name, ENVLOCK, "envlock.toml")
    for part in ("core", "wrap"):
        (folder / part).mkdir()
    for number in range(UNITS):
        (folder / f"core/unit{number}.cc").write_text(UNIT.format(n=number))
    (folder / "wrap/wrap.cc").write_text(WRAPPER)
    return folder


def edit(path):
    return lambda: path.write_text(f'{path.read_text()}const char *edit{os.urandom(4).hex()} = "";\n')


def run(bench):
    folder, steps = wheel_project(bench), bench.scratch / "store/v1/steps"
    names = {f"py{version.replace('.', '')}": version for version in PYTHONS}
    cells = "".join(f'[feature.{name}.dependencies]\npython = "{v}.*"\n' for name, v in names.items())
    cells += "[environments]\n" + "".join(f'{name} = ["{name}"]\n' for name in names)
    bench.project("wheels", f'{HEAD}[dependencies]\ngxx_linux-64 = "13.*"\n{cells}')
    (folder / "full.sh").write_text(FULL_BUILD)
    installer = bench.pixi(folder, "install", "--all")
    installer.seconds()
    loop = " && ".join(f'"$0" run -e {name} bash full.sh {version}' for name, version in names.items())
    theirs = Side("pixi", ["sh", "-c", loop, installer.command[0]], folder, installer.variables)
    bench.envlock(folder, "build").seconds()
    bench.compare("build four wheels", bench.envlock(folder, "build", before=removing(steps)), theirs, slow=True)
    bench.compare("build, nothing to do", bench.envlock(folder, "build"), repeat=3)
    bench.compare("build, wrapper edited", bench.envlock(folder, "build", before=edit(folder / "wrap/wrap.cc")))

    count = '[steps.count]\nsources = ["big"]\nscript = "find big -type f | wc -l > $OUT/n"\n'
    many = bench.project("many-files", f'{HEAD}{count}[sources.big]\npath = "big"', "envlock.toml")
    for number in range(100_000):
        if number % 100 == 0:
            (many / f"big/{number // 100}").mkdir(parents=True)
        (many / f"big/{number // 100}/{number}.c").write_text(str(number))
    bench.compare("build, 100,000 source files", bench.envlock(many, "build", before=removing(steps)), slow=True)
    bench.compare("build, 100,000 source files, nothing to do", bench.envlock(many, "build"))

    large = bench.project("large-archive", f'{HEAD}{count}[sources.big]\nurl = "./big.tar"', "envlock.toml")
    with tarfile.open(large / "big.tar", "w") as archive, open("/dev/urandom", "rb") as noise:
        member = tarfile.TarInfo("blob")
        member.size = 2 << 30
        archive.addfile(member, noise)
    bench.compare(
        "build, a 2 GB archive",
        bench.envlock(large, "build", store="store", before=forgetting(bench, large)),
        slow=True,
    )


def forgetting(bench, folder):
    top = bench.scratch / "store/v1"
    return lambda: removing(top / "steps", folder / "envlock.lock", *top.glob("trees/source-*"))()
