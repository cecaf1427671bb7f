import pytest


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("[dependancies]\na = '*'", ["dependancies: unknown key", "did you mean dependencies"]),
        ("[feature.x.dependencies]\na = { verison = '1' }", ["feature.x.dependencies.a.verison", "mean version"]),
        ("[dependencies]\na = 3.10", ["dependencies.a", "the number 3.1", "quotes"]),
        ("[dependencies]\na = '^1.2'", ["dependencies.a", "not a conda requirement"]),
        ("[dependencies]\na = '*'\nA = '1'", ["listed twice"]),
        ("[dependencies]\na = { channel = 'other' }", ["not listed"]),
        ("[dependencies]\na = { path = '.' }", ["dependencies.a.path", "not supported"]),
        ("[matrix]\npython = [3.10]", ["matrix.python[0]", "3.10 reads as 3.1"]),
        ("[matrix]\npyhton = ['3.10']", ["did you mean python"]),
        ("[matrix]\npython = '3.10'", ["square brackets"]),
        ("[target.linux64.dependencies]\na = '*'", ["target.linux64", "did you mean linux"]),
        ("[feature.test]\n[environments]\nt = ['tests']", ["environments.t", "did you mean test"]),
        ("[environments]\n'../x' = []", ["cannot be a name"]),
        ("[system-requirements]\nlibc = 'new'", ["system-requirements", "not a version"]),
        ("[activation.env]\n'A;B' = '1'", ["cannot be set"]),
        ("[dev]\nname = 'x'", ["dev: this key is not supported"]),
        ("[dependencies]\na = \u201c*\u201d", ["line 6", "curly quotes"]),
        ("a = " + "[" * 5000, ["recursion depth"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_errors_give_file_key_and_fix(project, body, expected):
    message = project.write(body).fails("lock")
    assert "envlock.toml" in message
    for words in expected:
        assert words in message


def test_saved_forms_give_the_same_lock(project, channel):
    channel.add("a")
    project.write("[dependencies]\na = '>=1,<2'").run("lock")
    clean = project.lock.read_bytes()
    text = project.manifest.read_text().replace("a = '>=1,<2'", "A='>= 1, < 2'  # note")
    project.manifest.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    project.lock.write_bytes(clean.replace(b"\n", b"\r\n"))
    project.run("lock", "--check")
    project.run("lock", "--update")
    assert project.lock.read_bytes() == clean
    project.manifest.write_bytes(text.encode("utf-16"))
    assert "save the file as UTF-8" in project.fails("lock")


@pytest.mark.parametrize(
    ("name", "head"), [("pixi.toml", ""), ("pyproject.toml", "tool.envlock."), ("pyproject.toml", "tool.pixi.")]
)
def test_other_manifests_are_found_from_below(project, channel, name, head):
    channel.add("a")
    text = project.needs("a").manifest.read_text()
    project.manifest.unlink()
    project.file(name, text.replace("[w", f"[{head}w").replace("[d", f"[{head}d"))
    project.file("sub/pyproject.toml", "[tool.other]  # not [tool.pixi]")
    assert project.out("-C", "sub", "run", "a") == "a 1.0"
    assert project.lock.exists()


def test_features_targets_and_platforms(project, channel):
    for subdir in ("linux-64", "osx-arm64", "win-64"):
        for name in "abt":
            channel.add(name, "1", subdir=subdir)
            channel.add(name, "2", subdir=subdir)
    body = """
        [dependencies]
        a = "*"
        [target.unix.dependencies]
        b = "2"
        [target.osx-arm64.dependencies]
        b = "1"
        [feature.test]
        platforms = ["linux-64"]
        dependencies = { t = "*", a = "<2" }
        [environments]
        test = ["test"]
        bare = { features = ["test"], no-default-feature = true }
    """
    project.write(body, platforms=["linux-64", "osx-arm64", "win-64"]).run("lock")
    assert project.pins() == {"a": "2", "b": "2"}
    assert project.pins("-p", "osx-arm64") == {"a": "2", "b": "1"}
    assert project.pins("-p", "win-64") == {"a": "2"}
    assert project.pins("-e", "test") == {"a": "1", "b": "2", "t": "2"}
    assert project.pins("-e", "bare") == {"a": "1", "t": "2"}
    assert "not for win-64" in project.fails("list", "-e", "test", "-p", "win-64")


def test_a_solve_group_shares_versions(project, channel):
    channel.add("a", "1"), channel.add("a", "2"), channel.add("t", depends=["a <2"])
    project.write("""
        [dependencies]
        a = "*"
        [feature.test.dependencies]
        t = "*"
        [environments]
        default = { solve-group = "g" }
        test = { features = ["test"], solve-group = "g" }
    """).run("lock")
    assert project.pins() == {"a": "1"}
    assert project.pins("-e", "test") == {"a": "1", "t": "1.0"}


def test_system_requirements_in_both_spellings(project, channel):
    channel.add("a", "1", ["__glibc >=2.17"]), channel.add("a", "2", ["__glibc >=2.28"])
    project.needs("a").run("lock")
    assert project.pins() == {"a": "2"}
    assert "this machine has glibc 2.17" in project.fails("install", env={"CONDA_OVERRIDE_GLIBC": "2.17"})
    text = project.manifest.read_text()
    project.manifest.write_text(text + "[system-requirements]\nlibc = { family = 'glibc', version = '2.17' }")
    project.run("lock")
    assert project.pins() == {"a": "1"}
    project.manifest.write_text(text.replace('"linux-64"', '{ platform = "linux-64", glibc = "2.17" }'))
    project.run("lock", "--check")
