"""The project's environments, for a build that needs a program which cannot be locked beside its own packages."""

import shlex
from collections.abc import Mapping

import msgspec

from envlock.base.digest import key_of
from envlock.build.place import Place
from envlock.build.shell_text import with_variables
from envlock.build.steps.step import BuildEnvironment, environment_inputs
from envlock.context import Context
from envlock.install.package_activation import activation_script, package_activation

# Build scripts that were written for pixi pass it more options. None of them matters to a locked environment.
_RUN = """[ "$1" = run ] || { echo "in a build, there is only: envlock run -e NAME COMMAND" >&2; exit 2; }
shift
name=default
while [ $# -gt 0 ]; do
    case $1 in
    -e | --environment) name=$2; shift ;;
    --environment=*) name=${1#*=} ;;
    --manifest-path | -m | --color) shift ;;
    --) shift; break ;;
    -*) ;;
    *) break ;;
    esac
    shift
done
activation=$ENVLOCK_ACTIVATIONS/$name
[ -f "$activation" ] || { echo "this build does not have $name: add it to the build's \\`environments\\`" >&2; exit 2; }
[ $# -gt 0 ] || { echo "say what to run: envlock run -e $name COMMAND" >&2; exit 2; }
# pixi takes one word with spaces as a command line.
if [[ $# == 1 && $1 == *" "* && ! -e $1 ]]; then set -- "$BASH" --norc -c "$1"; fi
envlock_command=("$@")
set --
. "$activation"
exec "${envlock_command[@]}"
"""

# The build's compilers set these for its own environment. CMake searches there first, and another Python lacks the
# module that they name.
_ENTER = """export PATH="$CONDA_PREFIX/bin:$PATH"
export CMAKE_PREFIX_PATH="$CONDA_PREFIX${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
unset _CONDA_PYTHON_SYSCONFIGDATA_NAME _PYTHON_SYSCONFIGDATA_NAME _PYTHON_HOST_PLATFORM"""
_NAME_VARIABLES = ("CONDA_DEFAULT_ENV", "ENVLOCK_ENVIRONMENT", "PIXI_ENVIRONMENT_NAME")


class OtherEnvironment(msgspec.Struct, frozen=True):
    environment: BuildEnvironment
    variables: dict[str, str]

    def identity(self, context: Context) -> str:
        return key_of(environment_inputs(context, self.environment), self.variables)


def show_environments(place: Place, others: Mapping[str, OtherEnvironment]) -> None:
    if not others:
        return
    activations = place.tools.inner("activations")
    activations.path.mkdir()
    for name, other in others.items():
        prefix = place.environment(other.environment, f"environments/{name}")
        variables = package_activation(prefix.path).variables | {"CONDA_PREFIX": prefix.seen}
        variables |= dict.fromkeys(_NAME_VARIABLES, name)
        lines = [f"export {key}={shlex.quote(value)}" for key, value in variables.items()]
        lines += [_ENTER, activation_script(prefix.path, prefix.seen)]
        lines += [f"export {key}={with_variables(value)}" for key, value in other.variables.items()]
        (activations.path / name).write_text("\n".join(lines), "utf-8")
    place.export("ENVLOCK_ACTIVATIONS", activations.seen)
    program = place.add_program("envlock", _RUN)
    place.export("ENVLOCK_EXE", program)
    place.export("PIXI_EXE", program)
    place.export("PIXI_IN_SHELL", "1")  # By this, a setup.py tells that it may call $PIXI_EXE.
