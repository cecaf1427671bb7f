"""Makes the stand-ins for the specs' upstream archives and repositories, the same bytes each time.

python specs/upstream.py FOLDER    # prints the variables that point envlock at them
"""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

SPECS = Path(__file__).resolve().parent
HOST = "https://upstream.invalid"
# Each repository's submodules. Those that others hold come first.
REPOSITORIES = {
    "tables": {},
    "parser": {"third_party/tables": "tables"},
    "plugin": {"parsers/text": "parser"},
    "graphlib": {},
}
_WHO = {"NAME": "upstream", "EMAIL": "upstream@example.org", "DATE": "2020-01-01T00:00:00Z"}
_GIT = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _WHO.items()}


def git(folder, *arguments):
    variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **_GIT}
    return subprocess.check_output(["git", *arguments], cwd=folder, env=variables, text=True).strip()


def make_archive(source, target):
    with tarfile.open(target, "w", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(path for path in source.rglob("*") if path.is_file()):
            member = tarfile.TarInfo(str(path.relative_to(source.parent)))
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)


def make(folder):
    folder.mkdir(parents=True, exist_ok=True)
    originals = {path.name: path for path in SPECS.glob("*/upstream/*")}
    for name in originals.keys() - REPOSITORIES.keys():
        make_archive(originals[name], folder / f"{name}.tar")
    for name, submodules in REPOSITORIES.items():
        repository = shutil.copytree(originals[name], folder / f"{name}.git")
        git(repository, "init", "-q", "-b", "main")
        for path, other in submodules.items():
            # The address is one that has gone away, as old submodules' often have.
            address = f"{HOST}/{'gone' if other == 'tables' else other}.git"
            (repository / ".gitmodules").write_text(f'[submodule "{path}"]\npath = {path}\nurl = {address}\n')
        git(repository, "add", "-A")
        for path, other in submodules.items():
            commit = git(folder / f"{other}.git", "rev-parse", "HEAD")
            git(repository, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        git(repository, "commit", "-q", "-m", "release")
        git(repository, "tag", "v1.0")
    return {"URL_MIRROR_upstream_invalid": folder.as_uri(), "MODELC_HOME": str(SPECS / "model-compile/vendor")}


if __name__ == "__main__":
    for key, value in make(Path(sys.argv[1]).resolve()).items():
        print(f"export {key}={shlex.quote(value)}")
