# Serves what an editable's build made for this environment, beside the project's own files.
# It runs in the environment's Python, 3.7 or later, and envlock appends the call to `install`.
import os
import sys
from importlib.machinery import PathFinder


class ProductFinder:
    def __init__(self, project, built, modules):
        """`modules` has, for the last part of each built module's name, the folders that hold one."""
        self.project, self.built, self.modules = project, built, modules

    def find_spec(self, name, path=None, target=None):
        folders = self.modules.get(name.rpartition(".")[2])
        if not folders:
            return None
        for entry in sys.path if path is None else path:
            folder = os.path.relpath(os.path.realpath(entry or "."), os.path.realpath(self.project))
            if folder in folders:
                return self.spec_in(name, folder)
        return None

    def spec_in(self, name, folder):
        spec = PathFinder.find_spec(name, [os.path.normpath(os.path.join(self.built, folder))])
        own = os.path.normpath(os.path.join(self.project, folder, name.rpartition(".")[2]))
        if spec and spec.submodule_search_locations is not None:
            # The build made a package's `__init__`, and the project may have the rest.
            spec.submodule_search_locations = [own, *spec.submodule_search_locations]
        return spec


def load_own_libraries(project, built, libraries):
    """The links in the project lead to the libraries of whichever environment was entered last."""
    import _ctypes

    dlopen, editables = _ctypes.dlopen, os.path.dirname(os.path.dirname(built))

    def own_dlopen(name, *rest):
        if isinstance(name, (str, bytes, os.PathLike)) and "/" in os.fsdecode(name):
            folder, file = os.path.split(os.fsdecode(name))
            path = os.path.join(os.path.realpath(folder), file)
            if path.startswith(editables + "/"):
                inner = path[len(editables) + 1 :].split("/", 2)[-1]
            else:
                inner = os.path.relpath(path, os.path.realpath(project))
            if inner in libraries:
                name = os.path.join(built, inner)
        return dlopen(name, *rest)

    _ctypes.dlopen = own_dlopen
    if "ctypes" in sys.modules:
        sys.modules["ctypes"]._dlopen = own_dlopen


def install(project, built, modules, libraries):
    sys.meta_path.insert(0, ProductFinder(project, built, modules))
    if libraries:
        load_own_libraries(project, built, libraries)
