"""Small PyPI indexes, generated."""

import gzip
import hashlib
import html
import io
import json
import textwrap
import zipfile
from collections import defaultdict

from tests.support.channel import tar_bytes

# A build backend with no dependencies. It records which version of itself built the wheel.
BACKEND = """
import os, tomllib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None, editable=False):
    project = tomllib.load(open("pyproject.toml", "rb"))["project"]
    name, version = project["name"], project.get("version", "0.5")
    if os.path.exists("fail"):
        raise SystemExit("\\n".join(f"line {n}" for n in range(100)))
    needs = project.get("dependencies", open("needs").read().split() if os.path.exists("needs") else [])
    with zipfile.ZipFile(f"{folder}/{name}-{version}-py3-none-any.whl", "w") as wheel:
        if editable:
            wheel.writestr(f"{name}.pth", os.getcwd())
        else:
            wheel.writestr(f"{name}.py", open(f"{name}.py").read() + f"\\nBUILT_BY = {VERSION!r}")
        head = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n"
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", head + "".join(f"Requires-Dist: {n}\\n" for n in needs))
        wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
    return f"{name}-{version}-py3-none-any.whl"

def build_editable(folder, config_settings=None, metadata_directory=None):
    return build_wheel(folder, editable=True)

def get_requires_for_build_wheel(config_settings=None):
    return open("asks").read().split() if os.path.exists("asks") else []
"""


def metadata(name, version, requires=(), python=None):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "License: MIT"]
    if python:
        lines.append(f"Requires-Python: {python}")
    lines += [f"Requires-Dist: {text}" for text in requires]
    return "\n".join(lines) + "\n"


def source_files(name, version="1.0", requires=(), **files):
    """A project for the small backend. With `requires` None, only a build can tell them."""
    needs = "dynamic = ['dependencies']" if requires is None else f"dependencies = {json.dumps(list(requires))}"
    pyproject = "[build-system]\nrequires = ['backend']\nbuild-backend = 'backend'\n"
    pyproject += f"[project]\nname = '{name}'\nversion = '{version}'\n{needs}\n"
    return {"pyproject.toml": pyproject, f"{name}.py": "VALUE = 1", **files}


def conda_library(channel, name, version, depends=(), project=None, requires=(), **more):
    """A conda package that holds a PyPI project."""
    project = project or name
    files = {f"site-packages/{project}-{version}.dist-info/METADATA": metadata(project, version, requires)}
    files[f"site-packages/{project}.py"] = f"VERSION = {version!r}"
    channel.add(name, version, ["python", *depends], files, subdir="noarch", noarch="python", **more)


def _anchor(entry):
    attributes = [
        f'href="{entry["url"]}#sha256={entry["hashes"]["sha256"]}"',
        f'data-requires-python="{html.escape(entry["requires-python"] or "")}"',
    ]
    if entry["yanked"]:
        attributes.append("data-yanked")
    if entry["core-metadata"]:
        attributes.append('data-core-metadata="true"')
    return f"<a {' '.join(attributes)}>{entry['filename']}</a>"


class Index:
    def __init__(self, path, json_pages=True, separate_metadata=False, files="files"):
        self.path, self.json_pages, self.separate_metadata, self.files = path, json_pages, separate_metadata, files
        self.entries = defaultdict(list)
        path.mkdir(parents=True, exist_ok=True)

    def add(self, name, version="1.0", requires=(), files=None, *, tag="py2.py3-none-any", python=None, **more):
        module, text = name.replace("-", "_"), metadata(name, version, requires, python)
        info = f"{module}-{version}.dist-info"
        members = {f"{module}.py": f"VERSION = {version!r}"} if files is None else files
        members = {path.replace("INFO", info): content for path, content in members.items()}
        members |= {f"{info}/METADATA": text, f"{info}/RECORD": ""}
        members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as wheel:
            for path, content in members.items():
                wheel.writestr(zipfile.ZipInfo(path), content)
        path = self.add_file(name, f"{module}-{version}-{tag}.whl", buffer.getvalue(), python=python, **more)
        if self.separate_metadata:
            path.with_name(path.name + ".metadata").write_text(text)
        return path

    def add_backend(self, version="1.0", code=BACKEND):
        self.add("backend", version, files={"backend.py": f"VERSION = {version!r}\n{code}"})

    def add_sdist(self, name, version, files, **more):
        members = [(f"{name}-{version}/{path}", textwrap.dedent(text)) for path, text in files.items()]
        return self.add_file(name, f"{name}-{version}.tar.gz", gzip.compress(tar_bytes(members), mtime=0), **more)

    def add_file(self, name, filename, data, python=None, yanked=False, uploaded="2020-01-01T00:00:00Z"):
        path = self.path / self.files / filename
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        entry = {"filename": filename, "url": f"../{self.files}/{filename}", "requires-python": python}
        entry |= {"hashes": {"sha256": hashlib.sha256(data).hexdigest()}, "yanked": yanked, "upload-time": uploaded}
        self.entries[name].append(entry | {"core-metadata": self.separate_metadata and filename.endswith(".whl")})
        self.write_page(name)
        return path

    def write_page(self, name):
        (self.path / name).mkdir(exist_ok=True)
        (self.path / name / "index.html").write_text("\n".join(map(_anchor, self.entries[name])))
        if self.json_pages:
            page = {"meta": {"api-version": "1.0"}, "name": name, "files": self.entries[name]}
            (self.path / name / "index.json").write_text(json.dumps(page))


def mixed(index, pypi, conda="", python="3.12", options=""):
    """A manifest's body. In `pypi` and `conda`, ';; ' starts a new line."""
    location = getattr(index, "path", index)
    pinned = f"python = '{python}.*'\n" if python else ""
    body = f"[pypi-options]\nindex-url = '{location}'\n{options}\n"
    body += f"[dependencies]\n{pinned}{conda}\n[pypi-dependencies]\n{pypi}\n"
    return body.replace(";; ", "\n")
