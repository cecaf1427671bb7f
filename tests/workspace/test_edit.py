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


def test_the_manifest_is_put_back_if_the_lock_cannot_be_written(project, channel):
    channel.add("a")
    project.write(workspace="lockfile = 'locks/envlock.lock'").run("lock")
    (project.folder / "locks").chmod(0o555)
    assert "Permission denied" in project.fails("add", "a")
    project.run("lock", "--check")


def test_init_extends_a_pyproject_and_keeps_its_text(project, channel):
    channel.add_python("3.12.1"), project.manifest.unlink()
    original = b"[project]  # mine\r\nname = 'mine'\r\nversion = '1'\r\n"
    (pyproject := project.folder / "pyproject.toml").write_bytes(original)
    project.run("init", "-c", channel.path), project.run("lock")
    text = pyproject.read_bytes()
    assert text.startswith(original) and text.count(b"\n") == text.count(b"\r\n") and not project.manifest.exists()
    assert project.pins() == {"python": "3.12.1"}
