"""A lock that answers the manifest, and whose pins were edited by hand or by a bad merge."""

import re

import pytest

from tests.support.index import conda_library, mixed


@pytest.mark.parametrize(
    ("pattern", "replacement", "expected"),
    [
        (r">=3\.8", ">=3.13", "web 1.0 needs Python >=3.13"),
        ("web-1.0-py2.py3-none-any", "web-1.0-cp27-none-any", "is not for this Python and platform"),
        (r'"util<2", |, "util<2"', "", "nothing needs util"),
        ("util<2", "util<1", "web needs util<1, and util is 1.0"),
        ("shared-1.0-0", "shared-1.1-0", "shared 1.0 should come from the conda package shared"),
    ],
)
def test_unsound_pins_are_stale_and_are_locked_again(project, channel, index, pattern, replacement, expected):
    channel.add_python("3.12.1"), conda_library(channel, "shared", "1.0")
    index.add("web", requires=["util<2", "shared"], python=">=3.8"), index.add("util"), index.add("shared")
    project.write(mixed(index, "web = '*'", "shared = '*'")).run("lock")
    sound = project.lock.read_text()
    project.lock.write_text(re.sub(pattern, replacement, sound))
    assert expected in project.fails("install", "--locked") and not project.objects("envs")
    project.run("lock", "--update")
    assert project.lock.read_text() == sound
