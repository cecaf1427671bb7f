"""The crates of a Cargo.lock, as a content tree that a build with no network can use."""

import os
import subprocess
from pathlib import Path

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.schema import parse_toml
from envlock.base.toml_text import toml_key, toml_value
from envlock.context import Context
from envlock.fetch.trees import obtain_content
from envlock.net.secret import hidden
from envlock.net.urls import without_secrets
from envlock.store.contents import add_tree, files_of, write_folder

_VENDOR = "vendor"
_REPLACEMENT = "sources.toml"
_LAST_LINES = 20


def vendor_crates(context: Context, cargo: Path, manifest: Path) -> str:
    """Store the crates that the Cargo.lock of `manifest` pins, and give their content."""
    with context.store.scratch() as scratch:
        tree = scratch / "tree"
        (tree / _VENDOR).mkdir(parents=True)
        printed = _run_vendor(context, cargo.absolute(), manifest.absolute(), tree / _VENDOR, scratch / "target")
        (tree / _VENDOR).mkdir(exist_ok=True)  # With no crates, cargo removes it.
        (tree / _REPLACEMENT).write_text(_replacement(printed, _VENDOR))
        return add_tree(context.store, f"the crates of {manifest}", lambda writer: write_folder(writer, tree))


def _run_vendor(context: Context, cargo: Path, manifest: Path, vendor: Path, target: Path) -> str:
    command = [str(cargo), "vendor", "--locked", "--respect-source-config", "--color=never"]
    command += ["--manifest-path", str(manifest), str(vendor)]
    if context.client.offline:
        command.append("--offline")
    variables = inputs.passed_on() | {"RUSTC": str(cargo.with_name("rustc")), "CARGO_TARGET_DIR": str(target)}
    variables["CARGO_TERM_QUIET"] = "false"  # A quiet cargo prints no source replacement.
    try:
        # Cargo obeys a .cargo/config.toml in any folder above its own, and the store can be inside the project.
        done = subprocess.run(command, cwd=os.sep, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise EnvlockError(f"cannot run {cargo}: {error.strerror}") from None
    if done.returncode == 0:
        return done.stdout.decode()
    said = hidden(without_secrets(done.stderr.decode(errors="replace").strip()))
    if "--locked" in said:
        hint = "its Cargo.lock is missing or out of date; run `cargo update --workspace` there, and keep the file"
    elif context.client.offline:
        hint = "run it online once, or unpack a pack that has them"
    else:
        hint = "cargo takes registries, mirrors and tokens from your own CARGO_HOME, and not from the project's .cargo"
    last_lines = "\n".join(said.splitlines()[-_LAST_LINES:])
    raise EnvlockError(f"cannot get the crates of {manifest}:\n{last_lines}", hint)


def _replacement(text: str, directory: str) -> str:
    """Cargo's source replacement in a fixed order, with the crates at `directory`."""
    lines = []
    for name, source in sorted(parse_toml(text, "cargo's source replacement").get("source", {}).items()):
        if "directory" in source:
            source["directory"] = directory
        lines.append(f"[source.{toml_key(name)}]")
        lines += [f"{toml_key(key)} = {toml_value(value)}" for key, value in sorted(source.items())]
    return "".join(f"{line}\n" for line in lines)


def cargo_config(context: Context, content: str, seen_at: str) -> str:
    """A config.toml for a build that sees the tree's files at `seen_at`."""
    path = files_of(context.store, content) / _REPLACEMENT
    if not obtain_content(context, content) or not path.is_file():
        hint = "unpack a pack that has them, or run `envlock lock --update` with the name of their project"
        raise EnvlockError(f"neither the store nor a cache has the locked crates {content}", hint)
    return _replacement(path.read_text(), f"{seen_at}/{_VENDOR}") + "[net]\noffline = true\n"
