"""What a build that was written for pixi and CMake meets: other environments, and content that it cannot fetch."""

import pytest

from tests.support.builds import add_host_shell, delivered, step
from tests.support.local import local_project

SCRIPT = """
export CMAKE_PREFIX_PATH=/own _CONDA_PYTHON_SYSCONFIGDATA_NAME=own
echo $PIXI_IN_SHELL > $OUT/in-shell
$PIXI_EXE run -e other tool > $OUT/tool
$PIXI_EXE run -e other 'echo ${CMAKE_PREFIX_PATH/#$CONDA_PREFIX/other}' > $OUT/cmake
$PIXI_EXE run -e other 'echo ${_CONDA_PYTHON_SYSCONFIGDATA_NAME-unset}' > $OUT/sysconfig
$ENVLOCK_EXE run --environment=other -- 'echo $PIXI_ENVIRONMENT_NAME $ENVLOCK_ENVIRONMENT $WORD' > $OUT/names
$PIXI_EXE run -e other 2> $OUT/no-command || echo $? >> $OUT/no-command
$PIXI_EXE run -e unlisted tool 2> $OUT/unlisted || echo $? >> $OUT/unlisted
"""


def test_another_environment_comes_ahead_of_the_builds_own(project, channel):
    add_host_shell(channel)
    channel.add("tool", "1", files={"bin/tool": "#!/bin/sh\necho 1", "etc/conda/activate.d/tool.sh": "command=false"})
    project.variables["ENVLOCK_SANDBOX"] = "none"
    other = "[feature.f]\ndependencies.tool = '1'\nactivation.env.WORD = 'w'\n[environments]\nother = ['f']\n"
    project.write(other + step(SCRIPT, "environments = ['other']")).run("build")
    assert delivered(project) == {
        "in-shell": "1\n",
        "tool": "1\n",
        "cmake": "other:/own\n",
        "sysconfig": "unset\n",
        "names": "other other w\n",
        "no-command": "say what to run: envlock run -e other COMMAND\n2\n",
        "unlisted": "this build does not have unlisted: add it to the build's `environments`\n2\n",
    }


@pytest.mark.parametrize("quoted", ['"{}"', "[==[{}]==]"])
def test_the_hint_for_cmake_fills_in_variables_and_tells_of_patches(local, quoted):
    url, digest = "https://example.org/rpc-1.5.tar.gz", "ab" * 64
    words = " ".join(map(quoted.format, ["URL", url, "URL_HASH", f"SHA3_512={digest}", "PATCH_COMMAND", "patch"]))
    generated = f"ExternalProject_Add(rpc-populate\n  {words}\n  BUILD_COMMAND '')"
    make = f"open('subbuild.cmake', 'w').write({generated!r})\nraise SystemExit('rpc-populate: Could not resolve host')"
    declared = "FetchContent_Declare(rpc URL ${url} URL_HASH SHA3_512=${hash} PATCH_COMMAND ${patches})"
    local_project(local, "mine", make, **{"CMakeLists.txt": declared})
    local.depends("", "[outputs.mine]\nkind = 'wheel'\nproject = 'mine'").run("lock")
    message = local.fails("build")
    assert f'url = "{url}"' in message and f'sha3-512 = "{digest}"' in message
    assert "list the patches in its `patches`" in message


def test_a_shell_does_not_make_cmake_configure_again(local):
    local_project(local, "mine", "open('Makefile', 'w').close()\nraise SystemExit('it stopped')")
    local.file("extra/f", "")
    output = "[outputs.mine]\nkind = 'wheel'\nproject = 'mine'\nsources = ['extra']"
    local.depends("", f"[sources.extra]\npath = 'extra'\n{output}").run("lock")
    assert "it stopped" in local.fails("build")
    asks = "test -f $CMAKE_TOOLCHAIN_FILE -a $PROJECT/Makefile -nt $CMAKE_TOOLCHAIN_FILE && echo current"
    assert local.out("build", "--shell", "mine", stdin=asks).strip() == "current"
