"""What packing makes of steps' files: tags, run paths, metadata, and the import check."""

import io
import json
import subprocess
import sys
import zipfile

import pytest
import zstandard
from packaging.metadata import Metadata

from envlock.build.elf import links_of
from envlock.build.outputs.pack_inputs import NOTES
from tests.support.builds import hashes, members
from tests.support.channel import Link

AARCH64, CUDA, AMDGPU = 183, 190, 224


@pytest.fixture
def project(project):
    project.variables["ENVLOCK_SANDBOX"] = "landlock"  # bubblewrap would have to be downloaded.
    return project


def compiled(path, code="", *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-fPIC", "-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *flags, "-o", path]
    subprocess.run(command, input=code, text=True, check=True)
    return path


def library(path, code="", *flags):
    return compiled(path, code, "-shared", f"-Wl,-soname,{path.name}", *flags)


def relabelled(path, machine):
    """An ELF file that says it is for another processor."""
    data = path.read_bytes()
    path.write_bytes(data[:18] + machine.to_bytes(2, "little") + data[20:])
    return path


def outputs(step="", kind="wheel", **tables):
    """A manifest with an output for each folder of src/."""
    text = f"[sources.src]\npath = 'src'\n[steps.s]\nsources = ['src']\nscript = 'cp -a src/. $OUT'\n{step}\n"
    for name, more in tables.items():
        text += f"[outputs.{name}]\nkind = '{kind}'\nversion = '1'\nsteps = ['s']\nroot = '{name}'\n{more}\n"
        text += "imports = []\n" if kind == "wheel" else ""
    return text


def wheel_of(project, name):
    [wheel] = project.folder.glob(f"dist/{name}-*.whl")
    return wheel


def metadata_of(wheel):
    [text] = [data for name, data in members(wheel).items() if name.endswith("/METADATA")]
    return Metadata.from_email(text)


def auditwheel_agrees(wheel):
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    tag = "".join(shown.split()).partition('tag:"')[2].partition('"')[0]
    return tag in wheel.stem.rpartition("-")[2].split(".")


def notes(project):
    return "".join(path.read_text() for path in project.store.glob(f"v1/trees/*/files/{NOTES}"))


def installed(wheel, venv):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-index", "--no-deps", wheel], check=True)
    return venv


def test_tags_follow_every_binary(project):
    src = project.folder / "src"
    static = compiled(src / "static/tool", "int main() { return 0; }", "-static-pie")
    relabelled(library(src / "arm/libarm.so", "", "-nostdlib"), AARCH64)
    relabelled(library(src / "gpu/a.cubin"), CUDA), relabelled(library(src / "gpu/a.hsaco"), AMDGPU)
    (src / "archive").mkdir()
    subprocess.run(["ar", "rcs", src / "archive/liba.a", compiled(src / "object/a.o", "int a;", "-c")], check=True)
    plain = library(src / "mixed/libplain.so")
    other = relabelled(library(src / "mixed/libarm.so", "", "-Wl,-rpath,/build"), AARCH64)
    names = ("static", "arm", "gpu", "archive", "object", "mixed")
    report = project.write(outputs(**dict.fromkeys(names, ""))).json("build")
    oldest = "manylinux1_x86_64.manylinux_2_5_x86_64"
    platforms = dict.fromkeys(names, oldest) | {"arm": "manylinux2014_aarch64.manylinux_2_17_aarch64", "gpu": "any"}
    assert set(hashes(report)) == {f"{name}-1-py3-none-{platform}.whl" for name, platform in platforms.items()}
    assert auditwheel_agrees(wheel_of(project, "static")) and auditwheel_agrees(wheel_of(project, "mixed"))
    for path in (static, plain, other):
        assert members(wheel_of(project, path.parent.name))[path.name] == path.read_bytes()
    assert "for aarch64 is left as it is (libarm.so)" in notes(project)
    other.rename(src / "mixed/m.cpython-312-x86_64-linux-gnu.so")
    assert "its name is that of a module for x86_64" in project.fails("build", "mixed")


def test_the_cxx_library_is_the_systems_and_the_tag_rises(project, channel, tmp_path):
    (tmp_path / "versions").write_text("GLIBCXX_3.4.30 { global: newer; };")
    cxx = library(tmp_path / "libstdc++.so.6", "void newer() {}", f"-Wl,--version-script,{tmp_path}/versions")
    fast = library(tmp_path / "libfast.so.1", "void newer(); void fast() { newer(); }", cxx)
    channel.add("fast", files={f"lib/{path.name}": path.read_bytes() for path in (cxx, fast)})
    library(project.folder / "src/w/libw.so", "", fast)
    project.write(outputs("dependencies = { fast = '*' }", w="")).run("build")
    wheel = wheel_of(project, "w")
    assert wheel.name == "w-1-py3-none-manylinux_2_35_x86_64.whl" and auditwheel_agrees(wheel)
    assert [name.partition("-")[0] for name in members(wheel) if ".libs/" in name] == ["w.libs/libfast"]
    assert "libfast.so.1 needs GLIBCXX_3.4.30 of libstdc++.so.6, which gives the tag manylinux_2_35" in notes(project)


def test_programs_and_data_files_find_their_libraries_once_installed(project, channel, tmp_path):
    outer = library(tmp_path / "libouter.so.1", "int outer() { return 40; }")
    channel.add("outer", files={"lib/libouter.so.1": outer.read_bytes()})
    top = project.folder / "src/w"
    inner = library(top / "w.data/platlib/w/libinner.so", "int inner() { return 2; }")
    code = '#include <stdio.h>\nint outer(), inner(); int main(int n) { printf("%d", outer() + inner() + n); }'
    places = {"scripts/tool": "bin/tool", "data/libexec/tool": "libexec/tool", "purelib/w/tool": "lib/*/*/w/tool"}
    for place in places:
        compiled(top / "w.data" / place, code, outer, inner, "-Wl,-rpath,/envlock/env/lib")
    project.write(outputs("dependencies = { outer = '*' }", w="")).run("build")
    assert not [name for name, data in members(wheel_of(project, "w")).items() if b"/envlock/" in data]
    venv = installed(wheel_of(project, "w"), tmp_path / "venv")
    for place in places.values():
        assert subprocess.check_output([*venv.glob(place), "word"], env={}) == b"44"


@pytest.mark.parametrize(
    ("cuda", "cudart", "wanted"),
    [
        ("12.4", "libcudart.so.12", ["nvidia-cuda-runtime-cu12<13,>=12.4", "nvidia-nccl-cu12<3,>=2.21"]),
        ("13.0", "libcudart.so.13", ["nvidia-cuda-runtime<14,>=13.0", "nvidia-nccl-cu13<3,>=2.21"]),
    ],
)
def test_a_cuda_wheel_declares_its_runtime(project, channel, tmp_path, cuda, cudart, wanted):
    channel.add("cuda-version", cuda)
    linked = [library(tmp_path / cudart), library(tmp_path / "libnccl.so.2")]
    for package, version, path in zip(("cuda-cudart", "nccl"), (f"{cuda}.127", "2.21.5.1"), linked, strict=True):
        channel.add(
            package, version, ["cuda-version"], {"real": path.read_bytes(), f"lib/{path.name}": Link("../real")}
        )
    for name in ("w", "own", "torch"):
        more = [library(tmp_path / "libc10.so")] if name == "torch" else []
        library(project.folder / f"src/{name}/pkg/libk.so", "", *linked, *more)
    own = "no-bundle = ['cudart']\ndependencies = ['nvidia_nccl_cu12==2.22.3']"
    project.write(outputs("dependencies = { cuda-cudart = '*', nccl = '*' }", w="", own=own, torch="")).run("build")
    requires = {name: metadata_of(wheel_of(project, name)).requires_dist or [] for name in ("w", "own", "torch")}
    assert {name: list(map(str, each)) for name, each in requires.items()} == {
        "w": wanted,
        "own": ["nvidia_nccl_cu12==2.22.3"],
        "torch": [],
    }
    (tmp_path / "libk.so").write_bytes(members(wheel_of(project, "w"))["pkg/libk.so"])
    folders = {f"$ORIGIN/../nvidia/{name}/lib" for name in ("cuda_runtime", "cu13", "nccl")}
    assert folders <= set(links_of(tmp_path / "libk.so").run_path)


def depends_of(package):
    with zipfile.ZipFile(package) as archive:
        packed = archive.read(f"info-{package.stem}.tar.zst")
    with zstandard.open(io.BytesIO(packed)) as stream:
        text = stream.read().decode()
    return json.JSONDecoder().raw_decode(text, text.index('{"build"'))[0]["depends"]


def test_a_conda_output_follows_run_exports(project, channel, tmp_path):
    def exports(**kinds):
        return {"run_exports.json": json.dumps(kinds)}

    linked = {name: library(tmp_path / f"lib{name}.so.1") for name in ("fmt", "cxx", "old")}
    files = {name: {f"lib/{path.name}": path.read_bytes()} for name, path in linked.items()}
    channel.add("fmt", "11.2.0", files=files["fmt"], info=exports(weak=["fmt >=11.2.0,<11.3.0a0"]))
    channel.add("cxx", "15.1", files=files["cxx"]), channel.add("old", "3.1", files=files["old"])
    channel.add("compiler", depends=["cxx"], info=exports(strong=["cxx >=13", "fortran >=13"]))
    channel.add("unused", info=exports(weak=["unused >=1"]))
    channel.add_python("3.12.1", info=exports(weak=["python_abi 3.12.* *_cp312"], noarch=["python"]))
    library(project.folder / "src/c/lib/libc1.so", "", *linked.values()), project.file("src/pure/a.py", "")
    step = "for-each = ['python']\ndependencies = { fmt = '*', old = '*', compiler = '*', unused = '*' }"
    project.write("[matrix]\npython = ['3.12']\n" + outputs(step, "conda", c="", pure="")).run("build")
    compiled_, pure = map(depends_of, sorted(project.folder.glob("dist/linux-64/*.conda")))
    assert [spec for spec in compiled_ if not spec.startswith("__glibc")] == [
        "cxx >=13",
        "fmt >=11.2.0,<11.3.0a0",
        "old >=3.1",
        "python 3.12.*",
        "python_abi 3.12.* *_cp312",
    ]
    assert pure == ["python 3.12.*"]


INSTALLED = """
[matrix]
python = ["3.12"]
[sources.src]
path = "src"
[steps.s]
for-each = ["python"]
sources = ["src"]
dependencies = { pip = "*", setuptools = "*" }
script = "pip install --no-deps --no-build-isolation --target $OUT ./src"
[outputs.tool]
kind = "wheel"
version = "2.0"
steps = ["s"]
requires-python = ">=3.10"
license-files = ["NOTICE"]
scripts = { second = "tool:main" }
"""
SETUP = """
import setuptools
setuptools.setup(
    name="tool", version="1.0", py_modules=["tool"], install_requires=["six>=1"], scripts=["plain"],
    entry_points={"console_scripts": ["first = tool:main"]}, data_files=[("share/tool", ["LICENSE"])],
)
"""


def test_a_step_that_runs_pip_keeps_its_metadata(real):
    files = {"setup.py": SETUP, "tool.py": "import six", "LICENSE": "terms", "plain": "#!/usr/bin/python\n"}
    for name, text in files.items():
        real.file(f"src/{name}", text)
    real.file("NOTICE", "notice")
    assert [check["status"] for check in real.write(INSTALLED).json("build")["checks"]] == ["passed"]
    held = members(wheel_of(real, "tool"))
    info = ["METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE", "licenses/NOTICE", "top_level.txt"]
    data = ["tool-2.0.data/data/share/tool/LICENSE", "tool-2.0.data/scripts/plain"]
    assert sorted(held) == [*data, *(f"tool-2.0.dist-info/{name}" for name in info), "tool.py"]
    assert held["tool-2.0.data/scripts/plain"] == b"#!python\n"
    assert b"first = tool:main\nsecond = tool:main" in held["tool-2.0.dist-info/entry_points.txt"]
    metadata = metadata_of(wheel_of(real, "tool"))
    assert [*map(str, [metadata.version, metadata.requires_python, *metadata.requires_dist])] == [
        "2.0",
        ">=3.10",
        "six>=1",
    ]


def test_several_distributions_are_refused(project):
    project.file("src/w/a-1.dist-info/METADATA", ""), project.file("src/w/b-1.dist-info/METADATA", "")
    project.write(outputs(w="")).run("lock")
    assert "several distributions: a-1.dist-info, b-1.dist-info" in project.fails("build")


CHECKED = r"""
[matrix]
python = ["3.12"]
[steps.s]
for-each = ["python"]
dependencies = { gcc_linux-64 = "13.*" }
script = '''
cd $OUT
module() {
    mkdir -p $1 && echo "void *PyModuleDef_Init(void *), gone(); long definition[16] = {1, 0, 0, 0, 0, (long)\"m\"};
        void *PyInit_m() { $3 return PyModuleDef_Init(definition); }" | $CC -shared -fPIC -x c - -x none $4 -o $1/m$2
}
for name in sound symbol library top; do mkdir -p $name/pkg/tests; touch $name/pkg/__init__.py; done
mkdir sound/tests
echo import pytest | tee {sound,symbol,library}/pkg/tests/__init__.py sound/tests/__init__.py top/pkg/__init__.py
module sound/pkg .abi3.so; module sound/pkg/tests .abi3.so; module sound/tests .abi3.so
module symbol/pkg/tests $EXT_SUFFIX "gone();"
echo | $CC -shared -x c - -o $TMPDIR/libcudart.so.12
module library/pkg/tests $EXT_SUFFIX "" "-Wl,--no-as-needed -L$TMPDIR -l:libcudart.so.12"
module top/pkg/tests $EXT_SUFFIX
'''
"""


def test_the_import_check_passes_sound_wheels_only(real):
    faults = {"symbol": "undefined symbol: gone", "library": "libcudart.so.12: cannot", "top": "named 'pytest'"}
    table = "[outputs.{0}]\nkind = 'wheel'\nversion = '1'\nsteps = ['s']\nroot = '{0}'\n"
    real.write(CHECKED + "".join(map(table.format, ["sound", *faults])))
    assert [check["status"] for check in real.json("build", "sound")["checks"]] == ["passed"]
    assert "-cp312-abi3-manylinux" in wheel_of(real, "sound").name
    for name, fault in faults.items():
        assert fault in real.fails("build", name)


BACKEND = r"""
import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = "own-1.0-7-cp312-cp312-linux_x86_64.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("own.py", "")
        for each in ("METADATA", "WHEEL"):
            wheel.write(each, f"own-1.0.dist-info/{each}")
    return name
"""


def test_a_backends_wheel_keeps_its_metadata_and_a_platform(real):
    build_system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    (
        real.file("pyproject.toml", f"{build_system}[project]\nname = 'own'\nversion = '1.0'"),
        real.file("backend.py", BACKEND),
    )
    metadata = real.file("METADATA", "Metadata-Version: 2.1\nName: own\nVersion: 1.0\nLicense: a\n  b\n\ntext")
    start = "Wheel-Version: 1.0\nGenerator: mine\nRoot-Is-Purelib: true\nBuild: 7\nTag: cp312-cp312-"
    real.file("WHEEL", f"{start}linux_x86_64\n")
    real.write("[matrix]\npython = ['3.12']\n[system-requirements]\nlibc = '2.28'").run("build")
    held = members(real.folder / "dist/own-1.0-7-cp312-cp312-manylinux_2_28_x86_64.whl")
    assert held["own-1.0.dist-info/METADATA"] == metadata.read_bytes()
    assert held["own-1.0.dist-info/WHEEL"].decode() == f"{start}manylinux_2_28_x86_64\n"
