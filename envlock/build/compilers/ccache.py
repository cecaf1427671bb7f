"""Keeping object files between builds. A hit must give the very bytes that the compiler would."""

import os
import shlex
from pathlib import Path

from blake3 import blake3

from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.build.compilers.toolchain import Toolchain
from envlock.build.compilers.wrappers import Compiler, Part, add_script
from envlock.build.place import Place
from envlock.build.steps.backend import LocalStep
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.step import BuildEnvironment, Needed

_C_FAMILY = {".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".ipp", ".tpp", ".tcc"}
_SURROUNDINGS = "surroundings"
_FILTER_NEEDS = ("bash", "grep", "b2sum", "cat", "rm")

# ccache hashes neither the value of a prefix map, nor what plain assembly includes, nor always this machine's
# processor. It reads OBJC_INCLUDE_PATH only for direct mode, and a C compiler does not read it at all.
_CALL = """if [[ $action == compile && ! $CCACHE_DISABLE ]]; then
  maps= can_cache=1
  for word; do
    case $word in
      *-prefix-map=*) word=${{word//"$ENVLOCK_WORK"/}}; maps+=${{word//"$ENVLOCK_TOP"/}} ;;
      *.s | *=native | *=native+* | native) can_cache= ;;
    esac
  done
  if [[ $can_cache ]]; then
    export {settings}
    read -r surroundings < {surroundings}
    export OBJC_INCLUDE_PATH=${{OBJC_INCLUDE_PATH:+$OBJC_INCLUDE_PATH:}}/$surroundings${{maps//:/_}}
    {more}
    exec {ccache} "$compiler" "$@"
  fi
fi"""
_FOR_NVCC = (
    "export CCACHE_NODIRECT=1 CCACHE_PREFIX=$launcher"
    ' CCACHE_COMPILERCHECK+=" ${NVCC_PREPEND_FLAGS//"$ENVLOCK_TOP"/} $NVCC_APPEND_FLAGS ${NVCC_CCBIN##*/}"'
)


def compiler_cache(step: SandboxedStep, place: Place, toolchain: Toolchain) -> Part | None:
    """None where ccache cannot be had or cannot work. A build is then only slower."""
    pins = step.environment.compiler_cache
    is_plain_path = not set(place.top.seen) & set(" $")  # ccache would split or expand its settings.
    if pins is None or not is_plain_path or not all(map(toolchain.program, _FILTER_NEEDS)):
        return None
    try:
        prefix = place.environment(BuildEnvironment(pins, step.environment.root), "ccache")
    except EnvlockError:
        return None
    settings = {
        "CCACHE_CONFIGPATH": os.devnull,
        "CCACHE_DIR": place.mount(_folder(step, place), "compiled", writable=True),
        "CCACHE_TEMPDIR": f"{place.temporary.seen}/.ccache",
        "CCACHE_COMPILERCHECK": f"string:{toolchain.identity}",  # All of a package's files have one fixed time.
        "CCACHE_PREFIX_CPP": add_script(place, "preprocess"),
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",  # Sources are always freshly laid out.
        "CCACHE_NOINODECACHE": "1",
        "TMPDIR": place.temporary.seen,
    }
    if step.depends_on_this_machine or step.toolchains:  # A header may appear there at any time.
        settings["CCACHE_NODIRECT"] = "1"
    for_c = ""
    if step.needs_real_paths:  # Its folder is new each time, and nothing is compared with what it makes.
        settings["CCACHE_BASEDIR"] = place.work.seen
        for_c = 'set -- "-fdebug-prefix-map=$ENVLOCK_WORK=." "$@"'
    fields = {
        "settings": " ".join(f"{name}={shlex.quote(value)}" for name, value in settings.items()),
        "surroundings": shlex.quote(place.tools.inner(_SURROUNDINGS).seen),
        "ccache": shlex.quote(f"{prefix.seen}/bin/ccache"),
    }

    def part(compiler: Compiler) -> str:
        if compiler.name.endswith(("cpp", "gfortran")):
            return ""
        return _CALL.format(more=_FOR_NVCC if compiler.is_nvcc else for_c, **fields)

    return part


def _folder(step: SandboxedStep, place: Place) -> Path:
    """What a weaker sandbox wrote is not for a stronger one."""
    store = place.context.store
    name = f"compiled/{key_of(os.fsencode(step.environment.root), step.cache_name, place.sandbox.level)}"
    store.hold([name])
    store.path(name).mkdir(parents=True, exist_ok=True)
    os.utime(store.path(name))  # gc goes by its age.
    return store.path(name)


def note_surroundings(step: SandboxedStep, place: Place, needed: Needed) -> None:
    """Leave a digest of all that could bring a new header ahead of one that was found before, for direct mode.

    An edit of a C file leaves it alone. After any other, hits are found by preprocessing.
    """
    context = place.context
    inputs = step.inputs_but_files(context) if isinstance(step, LocalStep) else step.inputs(context, needed)
    settings = {label: value for label, value in inputs.items() if not label.startswith("source ")}
    downloads = {label: value for label, value in inputs.items() if label.startswith("source $")}
    digest = blake3(key_of(settings, downloads).encode())
    _hash_folder(digest, str(place.work.path))
    (place.tools.path / _SURROUNDINGS).write_text(f"{digest.hexdigest(16)}\n")


def _hash_folder(digest: blake3, folder: str) -> None:
    """Access times stay as they are, since they will tell what the build read."""
    descriptor = _open_unnoticed(folder, os.O_RDONLY)
    try:
        for child in sorted(os.scandir(descriptor), key=lambda child: child.name):
            digest.update(os.fsencode(child.name) + b"\0")
            if child.is_dir(follow_symlinks=False) and child.name != ".git":
                _hash_folder(digest, f"{folder}/{child.name}")
            elif child.is_file(follow_symlinks=False) and os.path.splitext(child.name)[1] not in _C_FAMILY:
                with open(f"{folder}/{child.name}", "rb", opener=_open_unnoticed) as file:
                    while chunk := file.read(1 << 20):
                        digest.update(chunk)
    finally:
        os.close(descriptor)
    digest.update(b"/")


def _open_unnoticed(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOATIME)
