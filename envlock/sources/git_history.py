"""What a backend may ask git about a pinned commit, as a content tree; and a `.git` made of that.

The tree's files are the same wherever they are made, which a pack's bytes would not be:

    objects      `git cat-file --batch` text of the commit, its ancestors, and its own trees and blobs
    tag-objects  the same, of the annotated tags
    tags         the tags that lead to the commit, as lines of `packed-refs`
    shallow      the commits whose parents the origin lacks
"""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import BinaryIO, NamedTuple

from blake3 import blake3

from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.inputs.files import file_digest
from envlock.sources.git_commands import get_commit, git
from envlock.store.contents import add_tree, content_of, files_of, write_folder
from envlock.store.listing import CHUNK, FIXED_TIME, Entry
from envlock.store.store import Store

_PACK_TYPES = {b"commit": 1, b"tree": 2, b"blob": 3, b"tag": 4}
_RECENT_TAGS = 10  # Every choice among this many is tried.
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
# Only a file's size and time are compared with the index, so the folder can be copied or mounted elsewhere.
_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tbare = false
\ttrustctime = false
\tcheckStat = minimal
[gc]
\tauto = 0
"""


class _Tag(NamedTuple):
    ref: str
    id: str
    objects: dict[str, bytes]  # By id: none for a lightweight tag, and several for a tag of a tag.


def store_history(context: Context, url: str, ref: str, commit: str, locked: str = "") -> str:
    """Gives its content. Tags are left out if that gives the `locked` content."""
    with context.store.scratch() as scratch:
        repository, tree = scratch / "repository", scratch / "tree"
        get_commit(context, repository, url, ref, history=True)
        tree.mkdir()
        commits = sorted(git(repository, "rev-list", commit).split())
        own = sorted(git(repository, "rev-list", "--objects", "--no-object-names", f"{commit}^{{tree}}").split())
        with (tree / "objects").open("wb") as sink:
            git(repository, "cat-file", "--batch", stdin=_lines(commits + own), stdout=sink)
        shallow = repository / ".git/shallow"
        cut = set(shallow.read_text().split()) if shallow.exists() else set()
        (tree / "shallow").write_text(_lines(sorted(cut.intersection(commits))))
        tags = _tags_newest_first(repository, commit)
        for name, data in _tag_files(_as_locked(tree, tags, locked) if locked else tags).items():
            (tree / name).write_bytes(data)
        return add_tree(context.store, f"the history of {url}", lambda writer: write_folder(writer, tree))


def _lines(texts: Sequence[str]) -> str:
    return "".join(f"{text}\n" for text in texts)


def _tags_newest_first(repository: Path, commit: str) -> list[_Tag]:
    options = [f"--merged={commit}", "--sort=-version:refname", "--sort=-creatordate"]
    listed = git(repository, "for-each-ref", *options, "--format=%(refname) %(objectname) %(objecttype)", "refs/tags")
    rows = [line.split(" ") for line in listed.split("\n") if line]
    annotated = _tag_objects(repository, [tag_id for _, tag_id, kind in rows if kind == "tag"])
    tags = []
    for ref, tag_id, _ in rows:
        objects = {}
        inner = tag_id
        while inner in annotated:
            objects[inner] = annotated[inner]
            inner = _tagged(annotated[inner])
        tags.append(_Tag(ref, tag_id, objects))
    return tags


def _tag_objects(repository: Path, ids: list[str]) -> dict[str, bytes]:
    """These, and the tags that they tag."""
    if not ids:
        return {}
    batch = os.fsencode(git(repository, "cat-file", "--batch", stdin=_lines(ids)))
    found = {}
    start = 0
    for tag_id in ids:
        body = batch.index(b"\n", start) + 1
        end = body + int(batch[start:body].split()[2]) + 1
        found[tag_id] = batch[start:end]
        start = end
    nested = [_tagged(text) for text in found.values() if text.split(b"\n", 3)[2] == b"type tag"]
    return found | _tag_objects(repository, nested)


def _tagged(text: bytes) -> str:
    return text.split(b"\n", 2)[1].removeprefix(b"object ").decode()


def _tag_files(tags: Sequence[_Tag]) -> dict[str, bytes]:
    objects = {tag_id: text for tag in tags for tag_id, text in tag.objects.items()}
    return {
        "tags": os.fsencode(_lines([f"{tag.id} {tag.ref}" for tag in sorted(tags, key=lambda tag: tag.ref)])),
        "tag-objects": b"".join(objects[tag_id] for tag_id in sorted(objects)),
    }


def _as_locked(tree: Path, tags: list[_Tag], locked: str) -> list[_Tag]:
    """The tags that were there when it was locked, or all if no choice of them gives that content."""
    fixed = [Entry(path.name, "file", content=file_digest(path)) for path in tree.iterdir()]
    for kept in _earlier_tags(tags):
        listed = [Entry(name, "file", content=blake3(data).digest()) for name, data in _tag_files(kept).items()]
        if content_of([*fixed, *listed]) == locked:
            return kept
    return tags


def _earlier_tags(tags: list[_Tag]) -> Iterator[list[_Tag]]:
    """The likeliest first. A lightweight tag has only its commit's date, so a new one can look old."""
    for count in range(len(tags) + 1):
        yield tags[count:]
    recent, older = tags[:_RECENT_TAGS], tags[_RECENT_TAGS:]
    for count in reversed(range(1, len(recent))):
        for kept in combinations(recent, count):
            yield [*kept, *older]
    for place in range(len(recent), len(tags)):
        yield tags[:place] + tags[place + 1 :]


def make_repository(store: Store, history: str, commit: str, target: Path) -> None:
    """Give a fresh copy of a commit's files a `.git`, by which it is clean."""
    tree, own = files_of(store, history), target / ".git"
    for folder in ("objects/pack", "refs/heads", "refs/tags"):
        (own / folder).mkdir(parents=True)
    (own / "config").write_text(_CONFIG)
    (own / "HEAD").write_text(f"{commit}\n")
    pack = own / "objects/pack/pack-history.pack"
    try:
        (own / "packed-refs").write_bytes((tree / "tags").read_bytes())
        if shallow := (tree / "shallow").read_bytes():
            (own / "shallow").write_bytes(shallow)
        _write_pack([tree / "objects", tree / "tag-objects"], pack)
    except (FileNotFoundError, KeyError, ValueError):
        hint = "run `envlock lock --update` with the name of its source or package"
        raise EnvlockError(f"the lock's history {history} is not that of a repository", hint) from None

    def run(*arguments: str, stdin: str = "") -> str:
        variables = _NO_SETTINGS | {"GIT_DIR": str(own.absolute()), "GIT_WORK_TREE": str(target.absolute())}
        return git(target, *arguments, variables=variables, stdin=stdin)

    run("index-pack", str(pack.absolute()))
    run("read-tree", "HEAD")
    run("update-index", "-q", "--refresh")
    # LFS data differs from its pointer, and a file can be committed with other line ends than its attributes ask.
    if differing := run("diff-files", "-z", "--name-only"):
        run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=differing)
    # A patched file gets the same fixed time as the rest. Git reads any file that is no older than the index.
    os.utime(own / "index", (FIXED_TIME, FIXED_TIME))


def _write_pack(batches: list[Path], pack: Path) -> None:
    import hashlib  # It starts OpenSSL.

    with pack.open("w+b") as sink:
        sink.seek(12)  # The header holds the count.
        count = 0
        for path in batches:
            with path.open("rb") as batch:
                while header := batch.readline():
                    _, kind, size = header.split()
                    _write_object(batch, _PACK_TYPES[kind], int(size), sink)
                    batch.readline()
                    count += 1
        sink.seek(0)
        sink.write(struct.pack(">4sII", b"PACK", 2, count))
        sink.seek(0)
        checksum = hashlib.file_digest(sink, lambda: hashlib.sha1(usedforsecurity=False))
        sink.write(checksum.digest())


def _write_object(batch: BinaryIO, kind: int, size: int, sink: BinaryIO) -> None:
    """Its kind and four bits of its size, seven more bits in each further byte, and then its deflated bytes."""
    header = [kind << 4 | size & 0x0F]
    rest = size >> 4
    while rest > 0:
        header[-1] |= 0x80
        header.append(rest & 0x7F)
        rest >>= 7
    sink.write(bytes(header))
    deflater = zlib.compressobj(zlib.Z_NO_COMPRESSION)  # The pack lasts for one build.
    for start in range(0, size, CHUNK):
        sink.write(deflater.compress(batch.read(min(CHUNK, size - start))))
    sink.write(deflater.flush())
