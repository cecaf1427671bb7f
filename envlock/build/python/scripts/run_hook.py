# Runs pyproject-hooks' script, which lies beside this one, in a build's Python: 3.7 or later.
import itertools
import json
import os
import runpy
import sys
import tempfile

messages = sys.argv[2]


def expanded(value):
    return [expanded(item) for item in value] if isinstance(value, list) else os.path.expandvars(value)


with open(os.path.join(messages, "input.json"), encoding="utf-8") as file:
    request = json.load(file)
settings = request["kwargs"].get("config_settings") or {}
settings.update({key: expanded(value) for key, value in settings.items()})
with open(os.path.join(messages, "input.json"), "w", encoding="utf-8") as file:
    json.dump(request, file)

# Backends compile in folders with random names, which end up in binaries and defeat the compiler cache.
# tempfile goes on to the next name when one is taken.
tempfile._name_sequence = map("{:08d}".format, itertools.count())

runpy.run_path(os.path.join(messages, "call.py"), run_name="__main__")
