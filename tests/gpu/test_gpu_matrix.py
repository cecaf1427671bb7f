import tomllib

import pytest

from envlock.gpu.detect import _amd
from tests.support.index import Index, mixed
from tests.support.project import REPOSITORY

MATRIX = """
[matrix]
python = ["3.11", "3.12"]
cuda = ["11.8", "12.4"]
rocm = ["6.0.2"]
cpu = true
"""


@pytest.fixture(autouse=True)
def stacks(channel):
    channel.add_python("3.11.1", "3.12.1")
    for version in ("11.8", "12.4", "12.9", "13.0"):
        channel.add("cuda-version", version, subdir="noarch", constrains=[f"__cuda >={version[:2]}"])
    channel.add("cudatoolkit", "11.8.0"), channel.add("cudatoolkit", "10.2.89")
    (
        channel.add("cuda-cudart", "12.4.1", ["cuda-version 12.4.*"]),
        channel.add("cuda-cudart", "12.9.1", ["cuda-version 12.9.*"]),
    )
    channel.add("cudnn", "8.9", ["cudatoolkit 11.*"]), channel.add("cudnn", "9.1", ["cuda-version 12.*"])
    channel.add("hip-runtime-amd", "6.0.2"), channel.add("hip-runtime-amd", "6.1.0")
    (
        channel.add("pytorch", "3", build="cpu_0"),
        channel.add("pytorch", "2", ["__cuda", "cuda-version 12.*"], build="cuda12_0"),
    )
    channel.add("pytorch", "1", ["cudatoolkit 11.*"], build="cuda11_0"), channel.add("app", depends=["pytorch"])


def test_each_cell_gets_its_stack_and_its_builds(project, channel):
    channel.add("extra")
    project.write(MATRIX + "[dependencies]\napp = '*'\n[feature.cu124.dependencies]\nextra = '*'").run("lock")
    base = {"python": "3.11.1", "app": "1.0"}
    assert project.pins("-e", "py311") == base | {"pytorch": "3"}
    assert project.pins("-e", "py311-cu118") == base | {"pytorch": "1", "cudatoolkit": "11.8.0"}
    assert project.pins("-e", "py311-rocm602") == base | {"pytorch": "3", "hip-runtime-amd": "6.0.2"}
    cuda = {"pytorch": "2", "cuda-version": "12.4", "cuda-cudart": "12.4.1", "extra": "1.0"}
    assert project.pins("-e", "py311-cu124") == base | cuda
    row = {
        "name": "py312-cu118",
        "platform": "linux-64",
        "python": "3.12.1",
        "cuda": "11.8.0",
        "cudnn": None,
        "rocm": None,
    }
    assert row in project.json("matrix")
    assert "cu118    3.11.1  3.12.1  cuda 11.8.0" in project.out("matrix")


def test_no_silent_fall_back_and_no_gpu_libraries_on_the_cpu(project):
    body = "[matrix]\ncuda = ['10.2']\n[dependencies]\n"
    assert "no CPU build of pytorch" in project.write(body + "app = '*'").fails("lock")
    project.write(body + "pytorch = { build = 'cpu*' }").run("lock")
    assert project.pins("-e", "cu102")["pytorch"] == "3"
    assert "[feature.cuda.dependencies]" in project.write("[matrix]\ncpu = true\n[dependencies]\ncudnn = '*'").fails(
        "lock"
    )


def test_gpu_cells_exist_only_where_gpus_do(project, channel):
    channel.add_python("3.11.1", "3.12.1", subdir="osx-arm64")
    project.write(MATRIX, platforms=["linux-64", "osx-arm64"]).run("lock")
    assert [cell["name"] for cell in project.json("matrix") if cell["platform"] == "osx-arm64"] == ["py311", "py312"]


def test_impossible_cells_come_with_a_line_to_paste(project, channel):
    channel.add("old", depends=["python >=3.11,<3.12.0a0"])
    body = MATRIX + "cudnn = ['8.9', '9']\nEXCLUDE\n[feature.rocm.dependencies]\nold = '*'"
    message = project.write(body.replace("EXCLUDE", "")).fails("lock")
    assert len(message.splitlines()) <= 30 and "py311-cu124-cudnn89, py312-cu124-cudnn89" in message
    line = message.splitlines()[-1]
    assert {"python": "3.12", "rocm": "6.0.2"} in tomllib.loads(line)["exclude"]
    project.write(body.replace("EXCLUDE", line)).run("lock")
    assert "py311-rocm602" in {cell["name"] for cell in project.json("matrix")}


def test_many_causes_still_fit_in_30_lines(project):
    pythons = [f"3.{minor}" for minor in range(13, 60)]
    message = project.write(f"[matrix]\npython = {['3.12', *pythons]}\ncuda = ['12.4', '12.9']").fails("lock")
    assert len(message.splitlines()) <= 30 and message.count('{ python = "3.') == len(pythons)


def test_wheels_agree_with_the_cell(project, index):
    for torch, cuda in (("2.6", "12.4"), ("2.8", "12.8")):
        (
            index.add("framework", torch, [f"nvidia-cuda-runtime-cu12=={cuda}.1"]),
            index.add("nvidia-cuda-runtime-cu12", f"{cuda}.1"),
        )
    index.add("nvidia-cublas-cu12", "12.1")
    head = "[matrix]\npython = ['3.12']\n"
    project.write(head + "cuda = ['12.4']\n" + mixed(index, "framework = '*'", python=None)).run("lock")
    assert project.pins()["framework"] == "2.6"
    message = project.write(head + "cuda = ['12.4']\n" + mixed(index, "framework = '>=2.8'", python=None)).fails("lock")
    assert "framework 2.8 needs nvidia-cuda-runtime-cu12==12.8.1" in message and "this cell is for CUDA 12.4" in message
    for stack in ("cuda = ['11.8']\n", "cpu = true\n"):
        assert "is for CUDA 12" in project.write(
            head + stack + mixed(index, "nvidia-cublas-cu12 = '*'", python=None)
        ).fails("lock")


def test_an_index_and_a_local_version_follow_the_cell(project, index, tmp_path):
    for tag in ("cu118", "cu124", "rocm6.0", "cpu"):
        Index(tmp_path / "whl" / tag).add("torch", f"2.4+{tag}"), index.add("torch", f"2.4+{tag}")
    for wanted in (f"torch = {{ index = '{tmp_path}/whl/{{gpu}}' }}", "torch = '==2.4'"):
        project.write(MATRIX + mixed(index, wanted, python=None)).run("lock")
        cells = ("py312", "py312-cu118", "py312-cu124", "py312-rocm602")
        assert [project.pins("-e", cell)["torch"][4:] for cell in cells] == ["cpu", "cu118", "cu124", "rocm6.0"]


def test_cells_share_versions_unless_a_direct_dependency_would_pay(project, channel, index):
    for name in ("shared", "direct", "tied"):
        channel.add(name, "1", ["python"]), channel.add(name, "2", ["python >=3.12"])
    channel.add("top", "1", ["shared", "tied"]), channel.add("top", "2", ["shared", "tied >=2"])
    index.add("web", requires=["lib"]), index.add("lib", "1"), index.add("lib", "2", python=">=3.12")
    body = mixed(index, "web = '*'", "top = '*';; direct = '*'", python=None)
    expected = {"python": "3.12.1", "top": "2", "direct": "2", "tied": "2", "shared": "1", "web": "1.0", "lib": "1"}
    project.write("[matrix]\npython = ['3.11', '3.12']\n" + body).run("lock")
    assert project.pins("-e", "py312") == expected
    project.write("[matrix]\npython = ['3.11']\n" + body).run("lock")
    channel.add_python("3.11.2")
    project.write("[matrix]\npython = ['3.11', '3.12']\n" + body).run("lock")
    assert project.pins("-e", "py312") == expected and project.pins("-e", "py311")["python"] == "3.11.1"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("cuda = ['cu124']", "'cu124' is not a version of cuda"),
        ("cuda = [12.4]", "put it in quotes"),
        ("python = ['3.1.1', '3.11']", "both give the name py311"),
        ("python = ['3.11']\nexclude = [{ python = '3.9' }]", "matches no cell"),
        ("cudnn = ['9']", "no cuda axis"),
        (f"python = {[f'3.{n}' for n in range(99)]}\nrocm = {[f'6.{n}' for n in range(99)]}", "limit of 1,000 cells"),
        (
            "cuda = ['11.6']\n[gpu]\ncuda-archs = ['80', 'sm_90']",
            "CUDA 11.6 cannot compile for sm_90, which needs CUDA 11.8",
        ),
        ("cuda = ['13.0']\n[gpu]\ncuda-archs = ['7.0']", "before 13.0"),
        ("rocm = ['6.0.2']\n[gpu]\nrocm-archs = ['gfx90a:xnack']", "not a gfx target"),
        ("rocm = ['6.0.2']\n[gpu]\nrocm-archs = ['gfx90a', 'gfx90a:xnack+']", "cannot be built together"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_matrices_are_named(project, body, expected):
    assert expected in project.write(f"[matrix]\n{body}").fails("lock")


def test_a_bare_major_version_rises_to_suit_the_architectures(project):
    project.write("[matrix]\ncuda = ['12']\n[gpu]\ncuda-archs = ['8.0', 'sm_120']")
    assert project.out("run", "printenv", "CUDAARCHS") == "80;120"
    assert "cuda-version >=12.8" in project.lock.read_text()


def test_the_best_cell_for_this_machine(project):
    project.write(MATRIX.replace("cpu = true", "cpu = true\nexclude = [{ python = '3.11', cpu = true }]"))
    for driver, name, expected in [
        ("", None, "py312"), ("11.4", None, "py312-cu118"), ("12.0", None, "py312-cu124"),
        ("11.4", "py311", "py311-cu118"), ("", "py311", "py311-cu124"), ("12.9", "cu118", "py312-cu118"),
    ]:  # fmt: skip
        done = project.run(
            "shell", *filter(None, [name]), stdin="echo $ENVLOCK_ENVIRONMENT", env={"CONDA_OVERRIDE_CUDA": driver}
        )
        assert done.stdout == f"{expected}\n" and f"using {expected}\n" in done.stderr
    for _ in range(2):
        said = project.run("run", "-e", "py312-cu124", "true", env={"CONDA_OVERRIDE_CUDA": "11.4"}).stderr
        assert "the driver is too old: CUDA 12.4 needs 525.60" in said


def test_doctor_reads_the_driver(project, tmp_path):
    program = project.file("bin/nvidia-smi", "#!/bin/sh\necho '470.82.01, Tesla V100, 7.0'")
    program.chmod(0o755)
    report = project.write(MATRIX).json("doctor", env={"PATH": str(program.parent)})
    assert (report["driver"], report["gpus"], report["default"]) == ("470.82.01", ["Tesla V100 (sm_70)"], "py312-cu118")
    assert [cell["name"] for cell in report["cells"] if cell["runs"]] == [
        "py311",
        "py311-cu118",
        "py312",
        "py312-cu118",
    ]
    (
        project.file("kfd/1/properties", "gfx_target_version 90010\n"),
        project.file("kfd/0/properties", "gfx_target_version 0\n"),
    )
    assert [gpu.arch for gpu in _amd(project.folder / "kfd")] == ["gfx90a"]


def test_a_real_cuda_cell_loads_its_cudnn(real):
    spec = ["-C", REPOSITORY / "specs/gpu-matrix"]
    real.run(*spec, "lock", "--check")
    script = "import ctypes; print(ctypes.CDLL('libcudnn.so.9').cudnnGetVersion())"
    major, minor, patch, _ = map(int, real.json(*spec, "matrix")[2]["cudnn"].split("."))
    found = real.out(*spec, "run", "--locked", "-e", "py310-cu129", "python", "-c", script)
    assert int(found) == major * 10000 + minor * 100 + patch
