"""The example builds, with their committed locks."""

import re
import runpy
import shutil
import struct
import subprocess

import pytest

from tests.support.builds import built, delivered, hashes, members
from tests.support.project import REPOSITORY


@pytest.fixture
def spec(real, tmp_path, serve):
    variables = runpy.run_path(str(REPOSITORY / "specs/upstream.py"))["make"](tmp_path / "upstream")
    shutil.copytree(REPOSITORY / "lockfiles", tmp_path / "lockfiles")

    def checked_out(name, over_http=False):
        ignored = shutil.ignore_patterns("dist", ".envlock")
        real.folder = shutil.copytree(REPOSITORY / "specs" / name, tmp_path / "specs" / name, ignore=ignored)
        real.variables |= variables | (
            {"URL_MIRROR_upstream_invalid": serve(tmp_path / "upstream").url} if over_http else {}
        )
        return real

    return checked_out


def test_pywrap(spec):
    project = spec("pywrap", over_http=True)
    report = project.json("build", "--locked")
    [name] = hashes(report)
    assert name.startswith("paramserver-1.0-cp35.cp36.cp37-cp35m.cp36m.cp37m-manylinux")
    assert [(check["cell"], check["status"]) for check in report["checks"]] == [(f"py3{n}", "passed") for n in "567"]
    assert "100% tests passed" in project.out("build", "--log", "core")
    shutil.unpack_archive(project.folder / "dist" / name, project.home, "zip")
    script = f"import sys; sys.path.append('{project.home}'); import paramserver; print(paramserver.push())"
    assert project.out("run", "-e", "py35", "python", "-c", script) == "[push]"
    project.file("wrap/wrap.cc", (project.folder / "wrap/wrap.cc").read_text() + "// edited\n")
    assert built(project.json("build")) == ["wrapper:py35", "wrapper:py36", "wrapper:py37"]


def test_cuda_plugin(spec, tmp_path):
    project = spec("cuda-plugin")
    project.run("store", "add", tmp_path / "upstream/vendor-sdk-8.4.tar")
    report = project.json("build", "--locked")
    assert sorted(name.rpartition(".")[2] for name in hashes(report)) == ["conda", "txt", "txt", "whl"]
    files = members(next(project.folder.glob("dist/*.whl")))
    library = files["scaleplugin/libplugin.so"]
    assert b"libcudnn.so.9" in library and not [name for name in files if "cudnn" in name]
    # Device code is ELF for machine 190, with its architecture in the low byte of its flags.
    starts = [found.start() for found in re.finditer(b"\x7fELF", library)]
    assert {library[at + 48] for at in starts if library[at + 18] == 190} == {70, 80, 86, 90}
    assert ("the import check of scaleplugin", "passed") in [
        (check["name"], check["status"]) for check in report["checks"]
    ]


def test_hip_kernels(spec, tools, tmp_path):
    project = spec("hip-kernels")
    [check] = project.json("build", "--locked")["checks"]
    assert check["status"].startswith("not run")
    command = [tools / "micromamba", "create", "-qy", "-p", tmp_path / "m", *project.folder.glob("dist/*/*.conda")]
    subprocess.run(
        command,
        env=project.variables,
        check=True,
        capture_output=True,
    )
    assert (tmp_path / "m/lib/libimageops.so").resolve().name == "libimageops.so.1"
    flags = {
        path.stem: struct.unpack_from("<I", path.read_bytes(), 48)[0] for path in tmp_path.glob("m/share/imageops/*")
    }
    assert len(flags) == 4 and (flags["gfx90a_xnack+"] & 0x3FF, flags["gfx90a_xnack-"] & 0x3FF) == (0x33F, 0x23F)


def test_external_project(spec):
    project = spec("external-project")
    assert sorted(hashes(project.json("build", "--locked", "--check"))) == ["libgraph.so", "libgraph_debug.so"]
    assert b"ours" in (project.folder / "dist/graphlib-release/lib/libgraph.so").read_bytes()


def test_model_compile(spec):
    project = spec("model-compile")
    project.run("trust")  # Its toolchain is outside this copy.
    project.run("build", "--locked")
    assert delivered(project, "network-batch8") == {"program.bin": "batch 8: Relu\n", "constants.bin": "scale: 0.5\n"}


def test_xxhash(spec):
    report = spec("xxhash").json("build", "--locked", "-p", "linux-64")
    assert built(report) == ["core", "wrapper:py312", "wrapper:py313"]
    assert [check["status"] for check in report["checks"] if check["tests"]] == ["passed", "passed"]


def test_sdists(spec):
    project = spec("sdists")
    report = project.json("build", "--locked", "pyyaml", "-e", "py313t")
    [name] = hashes(report)
    assert name.startswith("pyyaml-6.0.5-cp313-cp313t-manylinux")
    assert [path for path in members(project.folder / "dist" / name) if path.startswith("pyyaml.libs/libyaml")]
    assert [check["status"] for check in report["checks"]] == ["passed", "passed"]
