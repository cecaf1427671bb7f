"""Commands that only answer a question."""


def test_outdated_writes_nothing(project, channel):
    channel.add("a", "1")
    project.needs("a").run("lock")
    channel.add("a", "2")
    assert [(row["name"], row["old"], row["new"]) for row in project.json("outdated")] == [("a", "1", "2")]
    assert project.pins() == {"a": "1"}
