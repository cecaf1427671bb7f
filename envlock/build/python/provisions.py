"""What a backend gets in place of the network and the host: git, hashed sources, and crates."""

import os
from collections.abc import Mapping

from envlock.build.place import Place, Shown
from envlock.build.python.crates import Crates
from envlock.build.python.repository import lend_git
from envlock.sources.crates import cargo_config
from envlock.sources.model import Source
from envlock.store.contents import files_of
from envlock.store.listing import FIXED_TIME

# CMake reads a toolchain file before any project's code, whichever backend or script starts it.
_FETCH_CONTENT = """if(NOT "$ENV{ENVLOCK_CMAKE_TOOLCHAIN}" STREQUAL "")
  include("$ENV{ENVLOCK_CMAKE_TOOLCHAIN}")
endif()
"""


def provide(place: Place, prefix: Shown, downloads: Mapping[str, Source], crates: Crates | None) -> None:
    if not (prefix.path / "bin/git").exists():
        lend_git(place)
    if downloads:
        _provide_sources(place, downloads)
    if crates:
        _provide_crates(place, crates)


def _provide_sources(place: Place, downloads: Mapping[str, Source]) -> None:
    # An editable's build may go back to them, so they stay beside its copy of the project.
    folder = Shown(place.work.path.with_name("sources"), f"{os.path.dirname(place.work.seen)}/sources")
    if not folder.path.exists():
        for name, source in downloads.items():
            source.copy_to(place.context, folder.path / name)
    place.writable[folder.seen] = str(folder.path)
    place.export("SOURCES", folder.seen)
    place.export("MESON_PACKAGE_CACHE_DIR", folder.seen)
    lines = [
        f'set(FETCHCONTENT_SOURCE_DIR_{name.upper()} "$ENV{{SOURCES}}/{name}" CACHE PATH "")' for name in downloads
    ]
    toolchain = place.tools.inner("sources.cmake")
    toolchain.path.write_text(_FETCH_CONTENT + "\n".join(lines) + "\n")
    os.utime(toolchain.path, (FIXED_TIME, FIXED_TIME))  # It is written for each run, and CMake would configure again.
    place.prologue.append('export ENVLOCK_CMAKE_TOOLCHAIN="$CMAKE_TOOLCHAIN_FILE"')
    place.export("CMAKE_TOOLCHAIN_FILE", toolchain.seen)


def _provide_crates(place: Place, crates: Crates) -> None:
    crates.fetch(place.context)
    seen = place.mount(files_of(place.context.store, crates.content), "crates")
    config = place.tools.inner("cargo.toml")
    config.path.write_text(cargo_config(place.context, crates.content, seen), "utf-8")
    place.export("ENVLOCK_CARGO_CONFIG", config.seen)
    place.prologue.append('export CARGO_HOME="$TMPDIR/cargo"')
    place.prologue.append('mkdir -p "$CARGO_HOME" && cp "$ENVLOCK_CARGO_CONFIG" "$CARGO_HOME/config.toml"')
