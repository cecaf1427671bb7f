"""The forms in which a channel offers its index."""

import pytest

from tests.support.channel import Channel


@pytest.mark.parametrize("form", ["json", "json.zst", "json.bz2", "shards"])
@pytest.mark.parametrize("served", [True, False])
def test_each_form_of_repodata(project, tmp_path, serve, form, served):
    channel = Channel(tmp_path / "formed", form)
    channel.add("a", depends=["b"]), channel.add("b", subdir="noarch", kind="tar.bz2"), channel.add("unrelated")
    server = serve(channel.path)
    assert project.needs("a", channels=[server.url if served else channel.path]).out("run", "b") == "b 1.0"
    assert len([path for _, path, *_ in server.log if "/shards/" in path]) == (2 if served and form == "shards" else 0)
    project.run("lock", "--update", "--offline")
    channel.add("a", "2.0")
    project.run("lock", "--update")
    assert project.pins() == {"a": "2.0"}
