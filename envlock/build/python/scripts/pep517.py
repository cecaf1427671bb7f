# Calls a build backend. It runs in the build's own Python, 3.7 or later.
import importlib
import json
import os
import shutil
import sys
import tempfile
import zipfile

out = os.environ["OUT"]
action, kind = os.environ["ENVLOCK_ACTION"], os.environ["ENVLOCK_KIND"]
own_paths = [os.path.abspath(path) for path in json.loads(os.environ["ENVLOCK_BACKEND_PATH"])]
sys.path[:] = own_paths + [path for path in sys.path if path]
module, _, attributes = os.environ["ENVLOCK_BACKEND"].partition(":")
backend = importlib.import_module(module)
for attribute in filter(None, attributes.split(".")):
    backend = getattr(backend, attribute)
settings = json.loads(os.environ.get("ENVLOCK_CONFIG_SETTINGS", "null"))
scratch = tempfile.mkdtemp()

if action == "requires":
    hook = getattr(backend, "get_requires_for_build_" + kind, lambda settings: [])
    with open(os.path.join(out, "requires.json"), "w") as file:
        json.dump(list(hook(settings)), file)
elif action == "metadata" and hasattr(backend, "prepare_metadata_for_build_" + kind):
    name = getattr(backend, "prepare_metadata_for_build_" + kind)(scratch, settings)
    shutil.copytree(os.path.join(scratch, name), os.path.join(out, name))
else:
    if not hasattr(backend, "build_" + kind):
        sys.exit(f"the build backend {module} cannot make an editable install")
    with zipfile.ZipFile(os.path.join(scratch, getattr(backend, "build_" + kind)(scratch, settings))) as wheel:
        for member in wheel.infolist():
            # Run paths may change after this, so RECORD is written when the files are used.
            if not (member.filename.endswith(".dist-info/RECORD") and member.filename.count("/") == 1):
                path = wheel.extract(member, out)
                if member.external_attr >> 16 & 0o100:
                    os.chmod(path, 0o755)
