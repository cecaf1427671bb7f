"""What stands between a build and its compilers: wrappers, the system's libstdc++, ccache and cross builds."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from envlock.build.compilers.compile_commands import entries
from tests.support.builds import delivered, hashes, members, step
from tests.support.local import value
from tests.support.project import commit

GCC = "dependencies = { gxx_linux-64 = '13.*' }"
SOURCES = "sources = ['src']\n"
SOURCE_TABLE = "[sources.src]\npath = 'src'\n"
# Runs a command, and says in the step's log what ccache made of it.
COUNTED = """
counted() {
  name=$1; shift; : > $TMPDIR/stats
  CCACHE_STATSLOG=$TMPDIR/stats "$@"
  echo "counted $name $(grep -E '_cache_hit$|^cache_miss$' $TMPDIR/stats | cut -d_ -f1 | grep . || echo none)"
}
"""


def counted(project):
    return dict(re.findall(r"counted (\S+) (\w+)", project.out("build", "--log", "s")))


def read_elf(*arguments):
    return subprocess.run(["readelf", "-W", *arguments], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "none"])
def test_compilers_answer_to_bare_names_change_no_bytes_and_log_their_calls(real, sandbox):
    script = """
    cd src; export ENVLOCK_COMPILE_LOG=$OUT/log; real=$CONDA_PREFIX/bin/$HOST
    gcc -g -c a.c -o wrapped.o; $real-gcc -g -c a.c -o plain.o; cmp wrapped.o plain.o
    ar rc liba.a wrapped.o; ranlib liba.a; nm liba.a | grep -q answer; cpp a.c > /dev/null; cc -E b.c > /dev/null
    c++ "-DWORDS=two words" main.cc b.c liba.a -o main; strip main; ./main > $OUT/said
    for name in CC CXX GCC GXX; do [ ${!name} = $(command -v ${!name##*/}) ]; done
    """
    real.file("src/a.c", "int answer(void) { return 42; }")
    real.file("src/b.c", "")
    real.file("src/main.cc", '#include <cstdio>\nextern "C" int answer();\nint main() { printf("%d", answer()); }')
    real.write(SOURCE_TABLE + step(f"{script}# {sandbox}", SOURCES + GCC))
    real.run("build", env={"ENVLOCK_SANDBOX": sandbox})
    assert delivered(real)["said"] == "42"
    first, _, last = found = entries(real.folder / "dist/out/log")
    assert [entry["file"] for entry in found] == [f"{first['directory']}/{name}" for name in ("a.c", "b.c", "main.cc")]
    assert re.fullmatch(r".*/envs?(/\w+)?/bin/x86_64-conda-linux-gnu-c\+\+", last["arguments"][0])
    assert last["arguments"][1:] == ["-DWORDS=two words", "main.cc", "liba.a", "-o", "main"]


def test_a_log_of_calls_is_read_as_far_as_it_is_whole(tmp_path):
    log = tmp_path / "log"
    assert entries(log) == []
    whole = "\0".join(["2", "/work", "/bin/cc", "-c", "a.c", ""])
    for rest in ("9\0/work\0/bin/cc\0b.c\0", "text\0more\0"):
        log.write_text(whole + rest)
        assert entries(log) == [{"directory": "/work", "file": "/work/a.c", "arguments": ["/bin/cc", "-c", "a.c"]}]


SAID = """early 1.5
a-b
1_234_567 2.50 X
7_654_321   3.14
0.1 0.1 "a/c"
plain 7
caught filesystem
caught stream
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gcc", "flags", "glibc", "newest"),
    [("13.*", "-Os -flto", "2.17", (3, 4, 19)), ("*", "-O0", "2.28", (3, 4, 24))],
)
def test_a_wheels_cxx_runs_on_the_oldest_libstdcxx_that_its_target_allows(real, tmp_path, gcc, flags, glibc, newest):
    shutil.copytree(Path(__file__).with_name("cxx"), real.folder / "src")
    real.write(f"""
        [system-requirements]
        libc = "{glibc}"
        [dependencies]
        libstdcxx-ng = "7.5.*"
        [sources.src]
        path = "src"
        [steps.s]
        sources = ["src"]
        dependencies = {{ gxx_linux-64 = "{gcc}" }}
        script = '''
        for name in thrower user; do
          $CXX $CXXFLAGS -std=c++20 {flags} -shared -pthread src/$name.cc $LDFLAGS -L$OUT $more -o $OUT/lib$name.so
          more=-lthrower
        done
        echo 'void run(void); int main() {{ run(); }}' | $CC -xc - $LDFLAGS -L$OUT -Wl,-rpath,$OUT -luser -o $OUT/main
        $OUT/main
        '''
        [outputs.demo]
        kind = "wheel"
        version = "1"
        steps = ["s"]
        imports = []
    """)
    [wheel] = hashes(real.json("build"))
    assert SAID.strip() in real.out("build", "--log", "s")  # On the environment's own, which is the newest.
    files = members(real.folder / "dist" / wheel)
    assert not [name for name in files if "stdc++" in name or "gcc_s" in name]
    assert len(files["libuser.so"]) < (2_000_000 if flags == "-O0" else 700_000)
    shutil.unpack_archive(real.folder / "dist" / wheel, tmp_path / "wheel", "zip")
    library, main = tmp_path / "wheel/libuser.so", tmp_path / "wheel/main"
    versions = re.findall(r"Name: GLIBCXX_([\d.]+)", read_elf("-V", library))
    assert max(tuple(map(int, version.split("."))) for version in versions) <= newest
    static_part = "_ZSt8to_charsPcS_d"
    assert static_part in read_elf("-s", library) and static_part not in read_elf("--dyn-syms", library)
    assert b"system-cxx" not in files["libuser.so"]
    main.chmod(0o755)
    real.run("install")
    for variables in ({}, {"LD_LIBRARY_PATH": str(real.prefix() / "lib")}):
        assert subprocess.run([main], env=variables, capture_output=True, text=True, check=True).stdout == SAID


CACHED = """
cd src; mkdir -p early
for name in same edited spaced shadowed embeds; do
  counted $name $CC $CFLAGS -g -Iearly -Ilate -c $name.c -o $OUT/$name.o
done
counted mapped $CC -g -ffile-prefix-map=$PWD=/$(cat place) -c same.c -o $OUT/mapped.o
counted mapped-again $CC -g -ffile-prefix-map=$PWD=/again -c same.c -o $OUT/again.o
counted macros $CC -g3 -DUNUSED=$(cat place) -c same.c -o $OUT/macros.o
"""


def test_the_compiler_cache_gives_hits_and_never_other_bytes(real):
    for name in ("same", "edited"):
        real.file(f"src/{name}.c", f"#include <stdio.h>\nint {name}(void) {{ return 1; }}")
    real.file("src/spaced.c", "int spaced(int a) { return a + 1; }")
    real.file("src/shadowed.c", "#include <value.h>\nint shadowed = VALUE;")
    real.file("src/late/value.h", "#define VALUE 1")
    real.file("src/embeds.c", '__asm__(".incbin" "\\t\\"place\\"");')
    real.file("src/place", "one")
    real.write(SOURCE_TABLE + step(COUNTED + CACHED, SOURCES + GCC)).run("build")
    misses = dict.fromkeys(counted(real), "cache") | {"embeds": "none"}
    assert counted(real) == misses

    real.file("src/edited.c", "int edited(void) { return 2; }")
    real.file("src/spaced.c", "int spaced(int a) { return a    + 1; }")
    real.run("build"), real.run("build", "--check")
    assert counted(real) == misses | dict.fromkeys(["same", "shadowed", "mapped", "mapped-again", "macros"], "direct")

    real.file("src/early/value.h", "#define VALUE 2")
    real.file("src/place", "two")
    real.run("build"), real.run("build", "--check")
    assert counted(real) == misses | dict.fromkeys(["same", "edited", "spaced", "mapped-again"], "preprocessed")


KERNEL = """
static __global__ void kernel(int *out) {
#if __CUDA_ARCH__ == 750
  *out = 1;
#else
#include "newer.h"
#endif
}
namespace { struct Launch { Launch() { kernel<<<1, 1>>>(0); } } launch; }
"""


@pytest.mark.slow
def test_the_compiler_cache_serves_nvcc_and_sees_each_architectures_code(real):
    script = """
    counted kernel nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_75,code=sm_75 -c src/k.cu -o $OUT/k.o
    """
    real.file("src/k.cu", KERNEL)
    real.file("src/newer.h", "*out = 2;")
    dependencies = "dependencies = { gxx_linux-64 = '13.*', cuda-nvcc = '12.9.*' }"
    real.write(SOURCE_TABLE + step(COUNTED + script, SOURCES + dependencies))
    first = hashes(real.json("build"))
    real.file("src/unread.txt", "")
    real.run("build"), real.run("build", "--check")
    assert counted(real) == {"kernel": "preprocessed"}
    real.file("src/newer.h", "*out = 3;")
    assert hashes(real.json("build")) != first and counted(real) == {"kernel": "cache"}


MODULE = """
#include <Python.h>
extern int value;
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "mine", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_mine(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "VALUE", value);
    return module;
}
"""
SETUP = """
import os, setuptools
module = setuptools.Extension("mine", ["m.c", "other.c"], [os.getcwd()], extra_compile_args=["-g"])
setuptools.setup(py_modules=[], ext_modules=[module])
"""


def test_an_editable_gets_hits_though_its_folder_is_new_each_time(real):
    real.write('[dependencies]\npython = "3.12.*"\n[pypi-dependencies]\nmine = { path = ".", editable = true }')
    table = "[build-system]\nrequires = ['setuptools']\n[project]\nname = 'mine'\nversion = '1'\n"
    commit(real.folder, {"pyproject.toml": table, "setup.py": SETUP, "m.c": MODULE, "other.c": "int value = 1;"})
    caches = set(real.objects("compiled"))
    assert value(real, "mine.VALUE") == "1"
    real.file("other.c", "int value = 2;")
    assert value(real, "mine.VALUE") == "2"
    [cache] = set(real.objects("compiled")) - caches
    [ccache, *_] = real.store.glob("v1/envs/*/bin/ccache")
    statistics = subprocess.run([ccache, "-d", cache, "--print-stats"], capture_output=True, text=True).stdout
    assert "direct_cache_hit\t1\n" in statistics and "\ncache_miss\t3\n" in statistics


CROSS_MODULE = """
#include <Python.h>
#include <iostream>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "mine", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_mine(void) {
    std::cout << "loaded " << 1.5 << std::endl;
    return PyModule_Create(&definition);
}
"""
CROSS_BUILDS = {
    "setuptools.build_meta": (
        "setuptools",
        "setup.py",
        "import setuptools as s\ns.setup(py_modules=['tool'], ext_modules=[s.Extension('mine', ['m.cc'])])",
    ),
    "scikit_build_core.build": (
        "scikit-build-core",
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20...4.3)\nproject(mine CXX)\n"
        "find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)\n"
        "python_add_library(mine MODULE m.cc WITH_SOABI)\n"
        "install(TARGETS mine DESTINATION .)\ninstall(FILES tool.py DESTINATION .)",
    ),
    "mesonpy": (
        "meson-python",
        "meson.build",
        "project('mine', 'cpp')\npy = import('python').find_installation(pure: false)\n"
        "py.extension_module('mine', 'm.cc', install: true)\npy.install_sources('tool.py')",
    ),
}
TOOL = """
import subprocess, sys
def main():
    subprocess.run([sys.executable, "-c", "import mine, platform; print('on', platform.machine())"], check=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", CROSS_BUILDS)
def test_a_backend_compiles_for_another_processor_and_its_tests_run_under_qemu(real, tools, backend):
    real.variables["PATH"] += f":{tools}"
    requirement, name, text = CROSS_BUILDS[backend]
    body = "[dependencies]\npython = '3.12.*'\n[outputs.mine]\nkind = 'wheel'\nproject = '.'\ntest.script = 'tool'"
    real.write(body, platforms=["linux-64", "linux-aarch64"])
    table = f"[build-system]\nrequires = ['{requirement}']\nbuild-backend = '{backend}'\n"
    table += "[project]\nname = 'mine'\nversion = '1'\nscripts.tool = 'tool:main'\n"
    commit(real.folder, {"pyproject.toml": table, name: text, "m.cc": CROSS_MODULE, "tool.py": TOOL})
    [wheel] = hashes(real.json("build", "--platform", "linux-aarch64"))
    assert re.fullmatch(r"mine-1-cp312-cp312-manylinux.*_aarch64\.whl", wheel)
    assert "mine.cpython-312-aarch64-linux-gnu.so" in members(real.folder / "dist" / wheel)
    assert "loaded 1.5\non aarch64" in real.out("build", "--log", "mine.test:default@linux-aarch64")
