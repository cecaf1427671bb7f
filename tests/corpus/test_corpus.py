"""Real projects build unedited, with pip, auditwheel, twine and their own tests as judges. See `./dev corpus`."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.utils import parse_wheel_filename

from tests.support.corpus import PROJECTS, download_sdist, unpack
from tests.support.local import MINOR

CHOSEN = [name for name, entry in PROJECTS.items() if entry.get("ci") or os.environ.get("ENVLOCK_TEST_CORPUS")]
BIN = Path(sys.executable).parent


def run(*command, **more):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **more)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def published_wheel(name, version, folder):
    """The one that this Python would take, if any."""
    take = ["download", "--no-deps", "--only-binary=:all:", "-d", folder / "published", f"{name}=={version}"]
    subprocess.run([BIN / "pip", *take], capture_output=True)
    return next(folder.glob("published/*.whl"), None)


def contents(wheel):
    """Binaries differ by compiler, so only their names count. The libraries that a wheel carries are left out."""
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not name.endswith(("/", "/RECORD")) and ".libs/" not in name]
        files = {name: archive.read(name) for name in names}
    return {
        name: "" if data.startswith(b"\x7fELF") or name.endswith("/WHEEL") else data for name, data in files.items()
    }


@pytest.mark.parametrize("name", CHOSEN)
def test_a_real_project_builds_unedited(name, real, tmp_path):
    entry = PROJECTS[name]
    sdist, published = download_sdist(name, entry, tmp_path), published_wheel(name, entry["version"], tmp_path)
    unpack(sdist, real.folder)
    head = real.write(f"[matrix]\npython = ['{MINOR}']").manifest.read_text()
    real.manifest.write_text(f"{entry.get('manifest', '')}\n{head}")
    report = real.json("build", "--check")
    assert all(check["status"] == "passed" for check in report["checks"])
    [wheel] = real.folder.glob("dist/*.whl")

    venv, original = tmp_path / "venv", unpack(sdist, tmp_path / "original")
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [BIN / "pip", "--python", venv / "bin/python", "--disable-pip-version-check"]
    run(*pip, "install", wheel, "pytest", *entry.get("needs", []))
    options = ["--no-build-isolation"] if entry.get("imports-torch") else []
    run(*pip, "wheel", "--no-deps", *options, "-w", tmp_path / "pip", original)
    ours, theirs = contents(wheel), contents(next(tmp_path.glob("pip/*.whl")))
    assert ours.keys() == theirs.keys()
    assert sorted(path for path in ours if ours[path] != theirs[path]) == entry.get("records-its-build", [])

    run(BIN / "twine", "check", wheel)
    platforms = {tag.platform for tag in parse_wheel_filename(wheel.name)[3]}
    if platforms != {"any"} and not entry.get("imports-torch"):  # auditwheel would have it carry torch.
        assert json.loads(run(BIN / "auditwheel", "show", "--json", wheel))["overall_tag"] in platforms
    assert published is None or wheel.stat().st_size < published.stat().st_size + 1_000_000

    (tmp_path / "tests").mkdir()
    for path in entry.get("takes", ["tests"]):
        run("cp", "-r", original / path, tmp_path / "tests")
    variables = {"PATH": f"{venv}/bin:{os.defpath}", "HOME": str(real.home), "LANG": "C.UTF-8"}
    run("sh", "-c", entry.get("tests", "pytest"), cwd=tmp_path / "tests", env=variables)
    print(f"{wheel.name}: {wheel.stat().st_size:,} bytes; published, {published.stat().st_size if published else 0:,}")
