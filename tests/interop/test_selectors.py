import tomllib


def test_a_selector_in_capitals_is_read_like_any_other(project, channel):
    channel.add("a")
    project.file("e.yml", "dependencies:\n- SEL(Unix): a")
    project.run("import", "e.yml")
    assert tomllib.loads(project.manifest.read_text())["target"] == {"unix": {"dependencies": {"a": "*"}}}
