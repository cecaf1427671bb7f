"""What `conda list --export` writes: NAME=VERSION=BUILD on each line."""

from envlock.interop.imported import EVERYWHERE, Imported
from envlock.interop.importers import ForeignFile
from envlock.project.manifest.validation import located
from envlock.project.requirements.conda_matching import match_spec

_FROM_PIP = "=pypi_0"  # The build that conda shows for what pip installed.


def read(file: ForeignFile) -> Imported:
    imported = Imported()
    for number, line in enumerate(file.text.splitlines(), 1):
        spec = line.partition("#")[0].strip()
        if spec.endswith(_FROM_PIP):
            imported.pypi[EVERYWHERE].append(spec.removesuffix(_FROM_PIP).replace("=", "=="))
        elif spec:
            with located(f"{file.path}:{number}"):
                match_spec(spec)
            imported.conda[EVERYWHERE].append(spec)
    return imported
