"""PEP 517 and 660 builds, as steps."""

from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError
from envlock.build.python.project import PythonProject, source_of
from envlock.build.python.trace import START_TRACING
from envlock.build.step import BuildEnvironment, Step
from envlock.context import Context
from envlock.install.spec import python_of
from envlock.lockfile.model import Lock, PypiFile, build_target
from envlock.project.model import LockTarget
from envlock.sources.model import Source

_DRIVER = (Path(__file__).parent / "scripts/pep517.py").read_text("utf-8")
_SCRIPT = f"""cd "$ENVLOCK_FOLDER"
export LDFLAGS="$LDFLAGS $ENVLOCK_LDFLAGS"
exec python - <<'END_OF_DRIVER'
{_DRIVER}END_OF_DRIVER
"""
# Python would list the current folder for the driver's own imports, and so make every name in it count.
_TRACED_SCRIPT = START_TRACING + _SCRIPT.replace(
    _DRIVER, f"import sys\nsys.path[:] = filter(None, sys.path)\n{_DRIVER}"
)
_LABELS = {"requires": "the build requirements of {}", "metadata": "the metadata of {}", "build": "{} from source"}
_VERSION_VARIABLES = ("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "POETRY_DYNAMIC_VERSIONING_BYPASS")


def build_environment(context: Context, lock: Lock, target: LockTarget, root: Path) -> BuildEnvironment:
    pins = lock.pins(target)
    # Without conda's C++ library beside it, a module would load the host's, which may be older.
    static = pins.request.subdir.startswith("linux") and not (pins.find("libstdcxx") or pins.find("libstdcxx-ng"))
    builds = {}
    for file in pins.pypi:
        if file.is_source:
            toolbox = build_environment(context, lock, build_target(target, file.name), root)
            builds[file.name] = backend_step(context, file, toolbox, "build", "-static-libstdc++" * static)
    return BuildEnvironment(pins, str(root), builds)


def backend_step(
    context: Context, file: PypiFile, toolbox: BuildEnvironment, action: str, link_flags: str = ""
) -> Step:
    """`action` is "requires", "metadata" or "build". A build's output is its wheel, unpacked."""
    root, request = Path(toolbox.root), toolbox.pins.request
    python = python_of(toolbox.pins.conda)
    if python is None or not request.backend:
        raise EnvlockError(f"the lock has no way to build {file.name}", f"run `envlock lock --update {file.name}`")
    editable = file.kind == "editable"
    # A path dependency's wheel is keyed by all of its files, so that caches can share it.
    traced = editable or (file.is_local and action != "build")
    variables = {
        "ENVLOCK_ACTION": action,
        "ENVLOCK_KIND": "editable" if editable else "wheel",
        "ENVLOCK_BACKEND": request.backend[0],
        "ENVLOCK_BACKEND_PATH": msgspec.json.encode(request.backend[1:]).decode(),
        "ENVLOCK_FOLDER": "." if traced else f"source/{file.subdirectory}",
        "ENVLOCK_LDFLAGS": link_flags,
    }
    project = PythonProject(context, file, root)
    version = file.version if file.kind == "git" else project.version_from_tags() if file.is_local else ""
    variables |= dict.fromkeys(_VERSION_VARIABLES, version) if version else {}
    step = Step(
        _LABELS[action].format(f"{file.name} {file.version}".strip()),
        f"python {python.minor}",
        _SCRIPT,
        toolbox,
        variables=variables,
        host=file.name in request.pypi_rules.host,
    )
    sources: dict[str, Source] = {"source": source_of(file, root)}
    if traced:
        makes = file.name if editable and action == "build" else ""
        return msgspec.structs.replace(step, script=_TRACED_SCRIPT, sources=sources, traced=True, editable=makes)
    return msgspec.structs.replace(step, sources=sources, installs_to=python.site_packages)
