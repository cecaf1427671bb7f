"""Small conda channels, generated."""

import bz2
import hashlib
import io
import json
import tarfile
import zipfile
from collections import defaultdict
from typing import NamedTuple

import msgspec
import zstandard

PLACEHOLDER = ("/build/prefix" + "_placehold" * 30)[:255]


class Link(NamedTuple):
    target: str


def tar_bytes(members):
    """`members` are pairs of a name and text, bytes or a Link. Text that starts with #! is executable."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.mtime = 1_600_000_000
            if isinstance(content, Link):
                member.type, member.linkname = tarfile.SYMTYPE, content.target
                archive.addfile(member)
                continue
            data = content.encode() if isinstance(content, str) else content
            member.size, member.mode = len(data), 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def path_entry(name, content):
    if isinstance(content, Link):
        return {"_path": name, "path_type": "softlink"}
    data = content.encode() if isinstance(content, str) else content
    entry = {"_path": name, "path_type": "hardlink", "sha256": hashlib.sha256(data).hexdigest()}
    if PLACEHOLDER.encode() in data:
        entry |= {"prefix_placeholder": PLACEHOLDER, "file_mode": "binary" if b"\0" in data else "text"}
    return entry | {"size_in_bytes": len(data)}


class Channel:
    def __init__(self, path, form="json"):
        self.path, self.form = path, form
        self.records = defaultdict(dict, noarch={})
        self.info = {}
        self.write_index()

    def add(self, name, version="1.0", depends=(), files=None, *, build="0", subdir="linux-64", **more):
        """By default the package holds bin/NAME, which prints its name and version."""
        unlisted, kind = more.pop("unlisted", []), more.pop("kind", "conda")
        if files is None:
            files = {f"bin/{name}": f"#!/bin/sh\necho {name} {version}\n"}
        record = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir}
        info = more.pop("info", None)
        record |= {"depends": list(depends), "timestamp": 1_600_000_000_000, "license": "MIT", **more}
        paths = {"paths_version": 1, "paths": [path_entry(*item) for item in files.items()]}
        info = {"index.json": json.dumps(record), "paths.json": json.dumps(paths), **(info or {})}
        info = [(f"info/{key}", value) for key, value in info.items() if value is not None]
        stem, payload = f"{name}-{version}-{build}", [*files.items(), *unlisted]
        if kind == "conda":
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w") as archive:
                archive.writestr(zipfile.ZipInfo("metadata.json"), '{"conda_pkg_format_version": 2}')
                archive.writestr(zipfile.ZipInfo(f"pkg-{stem}.tar.zst"), zstandard.compress(tar_bytes(payload)))
                archive.writestr(zipfile.ZipInfo(f"info-{stem}.tar.zst"), zstandard.compress(tar_bytes(info)))
            data = buffer.getvalue()
        else:
            data = bz2.compress(tar_bytes([*info, *payload]))
        return self.add_file(f"{stem}.{kind}", data, record)

    def add_file(self, filename, data, record):
        path = self.path / record["subdir"] / filename
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        hashes = {name: hashlib.new(name, data).hexdigest() for name in ("sha256", "md5")}
        self.records[record["subdir"]][filename] = record | hashes | {"size": len(data)}
        self.write_index()
        return path

    def add_python(self, *versions, **more):
        """A stand-in that only says its version."""
        for version in versions:
            minor = ".".join(version.split(".")[:2])
            files = {f"bin/python{minor}": f"#!/bin/sh\necho python {version}\n", "bin/python": Link(f"python{minor}")}
            self.add("python", version, files=files, **more)

    def write_index(self):
        for subdir, records in self.records.items():
            folder = self.path / subdir
            folder.mkdir(parents=True, exist_ok=True)
            if self.form == "shards":
                self._write_shards(folder, records)
                continue
            data = json.dumps({"info": self.info, **sections(records)}, indent=1).encode()
            pack = {"json": bytes, "json.zst": zstandard.compress, "json.bz2": bz2.compress}[self.form]
            (folder / f"repodata.{self.form}").write_bytes(pack(data))

    def _write_shards(self, folder, records):
        (folder / "shards").mkdir(exist_ok=True)
        shards = {}
        for name in {record["name"] for record in records.values()}:
            own = {
                filename: record | {key: bytes.fromhex(record[key]) for key in ("sha256", "md5")}
                for filename, record in records.items()
                if record["name"] == name
            }
            data = zstandard.compress(msgspec.msgpack.encode(sections(own)))
            shards[name] = hashlib.sha256(data).digest()
            (folder / "shards" / f"{shards[name].hex()}.msgpack.zst").write_bytes(data)
        index = {"info": {"base_url": "", "shards_base_url": "./shards/"}, "shards": shards}
        (folder / "repodata_shards.msgpack.zst").write_bytes(zstandard.compress(msgspec.msgpack.encode(index)))


def sections(records):
    return {
        section: {filename: record for filename, record in records.items() if filename.endswith(end)}
        for section, end in (("packages", ".bz2"), ("packages.conda", ".conda"))
    }
