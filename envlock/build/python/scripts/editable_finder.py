# Serves what an editable's build made for this environment, beside the project's own files.
# It runs in the environment's Python, 3.7 or later, and envlock appends the call to `install`.
import builtins
import io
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
        search_path = sys.path if path is None else path
        for entry in search_path:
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


class Redirected:
    """A function that opens a path. The links in the project lead to the products of whichever environment was
    entered last, so a path to one is changed to this environment's own.
    """

    def __init__(self, function, project, built, products):
        self.__wrapped__, self.__name__, self.__doc__ = function, function.__name__, function.__doc__
        self.project, self.built, self.products = project, built, set(products)
        self.names = {os.path.basename(path) for path in products}

    def __call__(self, *arguments, **keywords):
        if arguments and isinstance(arguments[0], (str, bytes, os.PathLike)):
            arguments = (self.own(arguments[0]), *arguments[1:])
        return self.__wrapped__(*arguments, **keywords)

    def own(self, path):
        folder, name = os.path.split(os.fsdecode(path))
        if name not in self.names:
            return path
        real, editables = os.path.join(os.path.realpath(folder), name), os.path.dirname(os.path.dirname(self.built))
        if real.startswith(editables + "/"):
            inner = real[len(editables) + 1 :].split("/", 2)[-1]
        else:
            inner = os.path.relpath(real, os.path.realpath(self.project))
        return os.path.join(self.built, inner) if inner in self.products else path


def install(project, built, modules, libraries, data):
    sys.meta_path.insert(0, ProductFinder(project, built, modules))
    if libraries:
        import _ctypes

        _ctypes.dlopen = Redirected(_ctypes.dlopen, project, built, libraries)
        if "ctypes" in sys.modules:
            sys.modules["ctypes"]._dlopen = _ctypes.dlopen
    if data:
        builtins.open = io.open = Redirected(io.open, project, built, data)
