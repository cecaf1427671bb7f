import json
import subprocess
import sys

import pytest

from tests.support.builds import built, hashes, members

MODULE = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }
"""
BUNDLING = """
[matrix]
python = ["3.12"]
[sources.src]
path = "src"
[steps.outside]
dependencies = { gcc_linux-64 = "13.*" }
script = '''
for name in cuda.so.1 cudart.so.12 amdhip64.so.6 torch_cpu.so mpi.so.40; do
    echo | $CC -shared -x c - -Wl,-soname,lib$name -o $OUT/lib$name
done
'''
[steps.module]
for-each = ["python"]
needs = ["outside"]
sources = ["src"]
dependencies = { gcc_linux-64 = "13.*", yaml = "*", lz4-c = "*" }
script = '''
mkdir $OUT/demo && touch $OUT/demo/__init__.py
$CC $CFLAGS $LDFLAGS -g -shared -I$PY_INCLUDE $PWD/src/m.c -Wl,--no-as-needed -lyaml -llz4 -o $OUT/demo/fast$EXT_SUFFIX
$CC $CFLAGS -shared -x c /dev/null -x none -Wl,--no-as-needed $NEEDS/outside/* -o $OUT/demo/libgpu.so
'''
[outputs.demo]
kind = "wheel"
version = "1.0"
steps = ["module"]
no-bundle = ["mpi"]
license = "MIT"
license-files = ["LICENSE"]
scripts = { demo = "demo:main" }
"""


def test_a_wheel_bundles_libraries_and_is_the_same_anywhere(real):
    real.file("src/m.c", MODULE), real.file("LICENSE", "terms")
    report = real.write(BUNDLING).json("build")
    assert [check["status"] for check in report["checks"]] == ["not run: it needs a GPU, and this machine has none"]
    [wheel] = real.folder.glob("dist/*.whl")
    files = members(wheel)
    assert sorted(name.partition("-")[0] for name in files if ".libs/" in name) == [
        "demo.libs/liblz4",
        "demo.libs/libyaml",
    ]
    assert files["demo-1.0.dist-info/licenses/LICENSE"] == b"terms"
    assert not [name for name, data in files.items() if b"/envlock/" in data or bytes(real.store) in data]
    other = real.copy("at another place", own_store=True)
    assert hashes(other.json("build", umask=0o077, before=[], env={"TZ": "Asia/Tokyo"})) == hashes(report)
    real.write(BUNDLING.replace("$NEEDS/outside/*", ""))
    assert [check["status"] for check in real.json("build")["checks"]] == ["passed"]
    [wheel] = real.folder.glob("dist/*.whl")
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert "".join(shown.split()).partition('tag:"')[2].partition('"')[0] in wheel.name and "manylinux" in wheel.name


PACKAGES = """
[matrix]
python = ["3.12"]
[sources.src]
path = "src"
[steps.files]
sources = ["src"]
script = "mkdir $OUT/bin; cp src/* $OUT; printf '#!/bin/sh\\\\necho %s' $OUT > $OUT/bin/where; chmod +x $OUT/bin/*"
[outputs.hello]
kind = "wheel"
version = "1.0"
steps = ["files"]
include = ["*.py"]
dependencies = ["six"]
[outputs.where]
kind = "conda"
version = "2.0"
steps = ["files"]
include = ["bin"]
[dependencies]
pip = "*"
where = { output = "where" }
[pypi-dependencies]
hello = { output = "hello" }
"""


def test_outputs_can_be_dependencies_and_dist_is_a_channel_and_an_index(real, tools, tmp_path):
    real.write(PACKAGES)
    for word in ("one", "two"):
        real.file("src/hello.py", f"import six; WORD = {word!r}")
        assert real.out("run", "python", "-c", "import hello; print(hello.WORD)") == word
    assert real.out("run", "where") == str(real.prefix("py312"))
    real.run("build")
    dist = real.folder / "dist"
    command = [tools / "micromamba", "create", "-qy", "-p", tmp_path / "m", "--override-channels", "-c", dist, "where"]
    subprocess.run(command, env=real.variables, check=True, capture_output=True)
    assert subprocess.check_output([tmp_path / "m/bin/where"], text=True).strip() == str(tmp_path / "m")
    real.run(
        "run",
        "pip",
        "install",
        "--isolated",
        "--no-deps",
        "-t",
        tmp_path / "p",
        "-i",
        (dist / "simple").as_uri(),
        "hello",
    )
    assert "two" in (tmp_path / "p/hello.py").read_text()


def test_wheels_that_differ_by_gpu_have_a_suffix(project, channel):
    channel.add("cuda-version", "12.4"), channel.add("hip-runtime-amd", "6.0.2")
    step = "[steps.s]\nfor-each = ['gpu']\nscript = 'echo $CUDA_VERSION$ROCM_VERSION $CUDAARCHS > $OUT/v'\n"
    matrix = "[matrix]\ncuda = ['12.4']\nrocm = ['6.0.2']\ncpu = true\n[gpu]\ncuda-archs = ['80', '90']\n"
    project.variables["ENVLOCK_SANDBOX"] = "landlock"
    report = project.write(
        matrix + step + "[outputs.w]\nkind = 'wheel'\nversion = '1'\nsteps = ['s']\nimports = []"
    ).json("build")
    assert sorted(hashes(report)) == [f"w-1+{suffix}-py3-none-any.whl" for suffix in ("cpu", "cu124", "rocm6.0.2")]
    assert members(project.folder / "dist/w-1+cu124-py3-none-any.whl")["v"] == b"12.4 80;90\n"


BACKENDS = {
    "setuptools": (
        "setuptools.build_meta",
        "setup.py",
        "import setuptools as s\ns.setup(name='fast', version='1.0', ext_modules=[s.Extension('fast', ['m.c'])])",
    ),
    "scikit-build-core": (
        "scikit_build_core.build",
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(fast C)\n"
        "find_package(Python REQUIRED COMPONENTS Development.Module)\n"
        "python_add_library(fast MODULE m.c WITH_SOABI)\ninstall(TARGETS fast DESTINATION .)",
    ),
    "meson-python": (
        "mesonpy",
        "meson.build",
        "project('fast', 'c')\n"
        "import('python').find_installation(pure: false).extension_module('fast', 'm.c', install: true)",
    ),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_build_system_gives_the_whole_wheel_matrix(real, backend):
    module, name, text = BACKENDS[backend]
    table = "" if backend == "setuptools" else "[project]\nname = 'fast'\nversion = '1.0'"
    real.file(
        "pyproject.toml", f"[build-system]\nrequires = {json.dumps([backend])}\nbuild-backend = '{module}'\n{table}"
    )
    real.file(name, text), real.file("m.c", MODULE)
    done = real.write("[matrix]\npython = ['3.11', '3.12']").run("build", "--json")
    report = json.loads(done.stdout)
    assert "host's programs" not in done.stderr
    assert [name.partition("-manylinux")[0] for name in hashes(report)] == [
        "fast-1.0-cp311-cp311",
        "fast-1.0-cp312-cp312",
    ]
    assert [check["status"] for check in report["checks"]] == ["passed"] * 2
    assert built(real.json("build", "--locked", "--offline")) == []
