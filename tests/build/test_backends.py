"""How a build backend is called, and what is made of its answers."""

import pytest

from tests.support.index import BACKEND, mixed, source_files
from tests.support.local import value

IN_TREE = "[build-system]\nrequires = []\nbuild-backend = 'own:hooks'\nbackend-path = [{path!r}]\n"
IN_TREE += "[project]\nname = 'lib'\nversion = '1.0'\n"


def with_backend(project, code, path="tools", editable=False):
    """The small backend, in the project's own tree, with `code` after it."""
    project.file("lib/pyproject.toml", IN_TREE.format(path=path))
    project.file("lib/lib.py", "VALUE = 1")
    project.file("lib/tools/own.py", f"VERSION = 'own'\n{BACKEND}\nimport sys\nhooks = sys.modules[__name__]\n{code}")
    return project.depends(f"lib = {{ path = 'lib', editable = {str(editable).lower()} }}")


@pytest.mark.parametrize("editable", [False, True])
def test_a_backend_in_the_projects_own_tree_builds_it(local, editable):
    assert value(with_backend(local, "", editable=editable), "lib.VALUE") == "1"


def test_a_backend_may_answer_with_a_whole_path(local):
    code = "plain = build_wheel\ndef build_wheel(folder, *rest):\n    return folder + '/' + plain(folder)"
    assert value(with_backend(local, code), "lib.BUILT_BY") == "own"


BUILDS = "def build_wheel(folder, *rest):\n    "
FAULTS = {
    "import missing_module": "No module named 'missing_module'",
    BUILDS + "return 'nothing.whl'": "answered 'nothing.whl', and made no such file",
    BUILDS + "return None": "answered None, and made no such file",
    BUILDS + "open(folder + '/a.whl', 'w').write('text'); return 'a.whl'": "made, is not a wheel",
    BUILDS + "os.symlink('/etc/passwd', folder + '/a.whl'); return 'a.whl'": "made no such file",
    BUILDS + "return '../../../../../../../../../../etc/passwd'": "made no such file",
    BUILDS + "os._exit(0)": "gave no answer",
    "def get_requires_for_build_wheel(*rest):\n    return 7": "answered 7, where a list of requirements is due",
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_backends_fault_is_named(local, code):
    assert FAULTS[code] in with_backend(local, code).run("install", status=1).stderr


def test_a_backend_with_no_editables_says_so(local):
    message = with_backend(local, "del build_editable", editable=True).run("install", status=1).stderr
    assert "the build backend own:hooks cannot make an editable install" in message


def test_a_backend_path_outside_the_project_is_refused(local):
    assert "backend-path in [build-system]" in with_backend(local, "", path="../..").fails("lock")


def test_a_wheel_is_not_unpacked_through_a_link_that_the_backend_left(local, tmp_path):
    (tmp_path / "mine").write_text("mine")
    link = f"os.symlink('{tmp_path}/mine', os.environ['OUT'] + '/lib.py')"
    code = f"plain = build_wheel\n{BUILDS}{link}; return plain(folder)"
    assert value(with_backend(local, code), "lib.VALUE") == "1"
    assert (tmp_path / "mine").read_text() == "mine"


# Old setuptools removes the folder for its wheel, and some backends rename into it from a temporary one.
STAGING = """
import os, shutil, tempfile

def build_wheel(folder, *rest):
    staged = tempfile.mkdtemp()
    shutil.copy("made.whl", staged)
    shutil.rmtree(folder)
    os.rename(staged, folder)
    return "made.whl"
"""


def test_a_backend_on_python_3_7_can_replace_its_wheels_folder(real, index):
    index.add_backend(code=STAGING)
    files = source_files("old")
    for name, text in files.items():
        real.file(f"old/{name}", text)
    (real.folder / "old/made.whl").write_bytes(index.add("old").read_bytes())
    assert value(real.write(mixed(index, "old = { path = 'old' }", python="3.7")), "old.VERSION") == "1.0"
