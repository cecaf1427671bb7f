"""`init`, `add` and `remove`."""


def test_add_and_remove_keep_comments(project, channel):
    channel.add("a"), channel.add("b", "1.2"), channel.add("b", "2.0")
    project.manifest.unlink()
    project.run("init", "-c", channel.path)
    assert "already there" in project.fails("init")
    original = f"# top\n{project.manifest.read_text()}a = '*'  # why\n".replace("\n", "\r\n").encode()
    project.manifest.write_bytes(original)
    project.run("add", "b=1")
    assert project.manifest.read_bytes() == original + b'b = "1.*"\r\n'
    assert project.pins() == {"a": "1.0", "b": "1.2"}
    project.fails("add", "b>3")
    assert "is not under [dependencies]" in project.fails("remove", "c")
    project.run("remove", "B")
    assert project.manifest.read_bytes() == original
    assert project.pins() == {"a": "1.0"}


def test_edits_at_once_are_all_kept(project, channel):
    for name in "abcd":
        channel.add(name)
    assert [process.wait() for process in [project.start("add", name) for name in "abcd"]] == [0] * 4
    assert set(project.pins()) == set("abcd")
