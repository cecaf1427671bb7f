# Imports what a wheel holds. It runs in each Python that the wheel claims, 2.7 included.
import importlib
import os
import re
import sys
import sysconfig
import zipfile

sys.path = [path for path in sys.path if path]
SUFFIXES = (sysconfig.get_config_var("EXT_SUFFIX") or ".so", ".abi3.so")
OF_TESTS = re.compile(r"(^|[._])(tests?|testing|conftest)($|[._])")
TOP_LEVEL_TESTS = ("test", "tests", "conftest")

members = [re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", path) for path in zipfile.ZipFile(sys.argv[1]).namelist()]
own_names = {re.split(r"[./]", path)[0] for path in members}
# The requirements that the lock never saw, which are therefore not installed here.
unlocked = []
listed = os.path.join(os.path.dirname(sys.argv[1]), "unlocked.txt")
if os.path.exists(listed):
    with open(listed) as file:
        unlocked = file.read().split()


def lacks_other_project(error):
    missing = re.match(r"No module named '?(\w+)", str(error))
    return isinstance(error, ImportError) and bool(missing) and missing.group(1) not in own_names


def installed(member):
    return next(path for path in (os.path.join(folder, member) for folder in sys.path) if os.path.exists(path))


def is_plain_library(error, member):
    """Projects build libraries for ctypes as they do modules."""
    if not re.search("does not define (module export|init) function", str(error)):
        return False
    with open(installed(member), "rb") as file:
        return not re.search(b"PyInit_|Py_InitModule", file.read())


def package_lacks_other_project(module):
    """As a subpackage of tests does, or one for an optional dependency. The top-level package is checked by itself."""
    try:
        importlib.import_module(module.rpartition(".")[0])
    except Exception as error:
        return lacks_other_project(error)
    return False


def may_only_load(module, member, error):
    if module.partition(".")[0] in TOP_LEVEL_TESTS or is_plain_library(error, member):
        return True
    if not lacks_other_project(error):
        return False
    if unlocked or OF_TESTS.search(module):
        return True
    return module.count(".") > 1 and package_lacks_other_project(module)


def load(module, member):
    """As an import would, less its package and its initialisation. ctypes always asks for RTLD_NOW."""
    import ctypes

    ctypes.CDLL(installed(member))
    print("loaded " + module)


def check_compiled(module, member):
    try:
        importlib.import_module(module)
        print("imported " + module)
    except Exception as error:
        if "torch" in unlocked and re.search(r"'torch'|lib(torch|c10)\w*\.so", str(error)):
            print("not loaded: " + module + " needs torch")
        elif may_only_load(module, member, error):
            load(module, member)
        else:
            raise


def check(module):
    try:
        importlib.import_module(module)
        print("imported " + module)
    except ImportError as error:
        if not (unlocked and lacks_other_project(error)) or module.partition(".")[0] not in own_names:
            raise
        print("not imported: " + module + " needs " + ", ".join(unlocked) + ": " + str(error))


def check_all():
    for member in members:
        top = re.match(r"(\w+)(/__init__)?\.py$", member)
        if top and top.group(1) not in TOP_LEVEL_TESTS:
            check(top.group(1))
    for member in members:
        compiled = re.match(r"([\w/]+)(\..*)$", member)
        if compiled and compiled.group(2) in SUFFIXES and not os.path.basename(member).startswith("lib"):
            check_compiled(re.sub(r"\.__init__$", "", compiled.group(1).replace("/", ".")), member)


named = os.environ["ENVLOCK_IMPORTS"].split()
for name in named:
    check(name)
if not named:
    check_all()
