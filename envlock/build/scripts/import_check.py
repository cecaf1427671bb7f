# Imports what a wheel holds. It runs in each Python that the wheel claims, 2.7 included.
import importlib
import os
import re
import sys
import sysconfig
import zipfile

sys.path = [path for path in sys.path if path]
suffixes = (sysconfig.get_config_var("EXT_SUFFIX") or ".so", ".abi3.so")
modules = os.environ["ENVLOCK_IMPORTS"].split()
for path in [] if modules else zipfile.ZipFile(sys.argv[1]).namelist():
    top = re.match(r"(\w+)(/__init__)?\.py$", path)
    compiled = re.match(r"([\w/]+)(\..*)$", path)
    if top:
        modules.append(top.group(1))
    elif compiled and compiled.group(2) in suffixes and not os.path.basename(path).startswith("lib"):
        modules.append(compiled.group(1).replace("/", "."))
for module in modules:
    importlib.import_module(module)
    print("imported " + module)
