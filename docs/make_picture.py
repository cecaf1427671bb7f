"""Draws terminal.svg from what the commands really print: .venv/bin/python docs/make_picture.py"""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console

MANIFEST = """[workspace]
channels = ["conda-forge"]
platforms = ["linux-64"]
[matrix]
python = ["3.11", "3.12"]
cuda = ["12.6", "12.9"]
cpu = true
"""
COMMANDS = ["tail -n 4 envlock.toml", "envlock lock", "envlock matrix", "envlock run -e 'py3??' python -V"]

console = Console(record=True, width=80, markup=False, highlight=False)
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "envlock.toml").write_text(MANIFEST)
    for command in COMMANDS:
        program, *words = shlex.split(command)
        program = Path(sys.executable).with_name(program) if program == "envlock" else program
        printed = subprocess.check_output([program, *words], cwd=folder, stderr=subprocess.STDOUT, text=True)
        console.print(f"$ {command}", style="bold green")
        console.print(printed.rstrip())
# Rich would load its font from a server.
picture = re.sub(r"(?s)@font-face \{.*?\}", "", console.export_svg(title="envlock"))
Path(__file__).with_name("terminal.svg").write_text(picture)
