"""Making what nvcc writes the same whatever ran before it, so that a compiler cache cannot change it."""

import shlex

from envlock.base.versions import version_key
from envlock.build.compilers.toolchain import Toolchain
from envlock.build.compilers.wrappers import Compiler, Part, add_script
from envlock.build.place import Place

_FIRST_WITH_SEED = (12, 9)
# A file with no exported definition gets its anonymous namespace's name from the process id, unless there is a seed.
_SEED = """if [[ $action == compile && $* != *frandom-seed* ]]; then
  seed= previous=
  for word; do
    [[ $word == *.cu || $previous == -o ]] && seed+=$word
    previous=$word
  done
  seed=${seed//"$ENVLOCK_WORK"/}
  seed=${seed//"$ENVLOCK_TOP"/}
  set -- "--frandom-seed=${seed//[^[:alnum:]]/_}_" "$@"
fi"""


def steady_nvcc(place: Place, toolchain: Toolchain) -> Part:
    # Builds look for the toolkit beside the nvcc on PATH, which is now the wrapper.
    place.prologue.append('export CUDA_HOME="${CUDA_HOME:-$CONDA_PREFIX}"')
    place.export("PYTORCH_NVCC", f"{place.tools.seen}/bin/nvcc")
    lines = [f"launcher={shlex.quote(add_script(place, 'run_nvcc'))}"]
    package = toolchain.packages.get("cuda-nvcc-tools")
    if package and version_key(package.version) >= _FIRST_WITH_SEED:
        lines.append(_SEED)

    def part(compiler: Compiler) -> str:
        return "\n".join(lines) if compiler.is_nvcc else ""

    return part
