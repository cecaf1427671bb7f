"""What a build refuses to put in dist/."""

from tests.support.builds import delivered, step


def test_an_output_cannot_hold_a_git_folder(local):
    local.write(step("mkdir $OUT/.Git; echo > $OUT/.Git/config; echo > $OUT/f")).run("lock")
    assert "which git would run or obey" in local.fails("build")
    assert not delivered(local)


def test_nothing_is_delivered_through_a_link(local):
    outside = local.file("../outside/mine", "").parent
    local.write(step("echo > $OUT/f")).run("lock")
    (local.folder / "dist").mkdir()
    (local.folder / "dist/out").symlink_to(outside)
    assert "leads out of dist through a link" in local.fails("build")
    assert [path.name for path in outside.iterdir()] == ["mine"]


def test_a_path_can_be_a_file_then_a_folder_then_a_link(local):
    for script, expected in (
        ("echo 1 > $OUT/x", {"x": "1\n"}),
        ("mkdir $OUT/x; echo 2 > $OUT/x/y", {"x/y": "2\n"}),
        ("echo 3 > $OUT/f; ln -s f $OUT/x", {"f": "3\n", "x": "3\n"}),
        ("echo 4 > $OUT/x", {"x": "4\n"}),
    ):
        local.write(step(script)).run("build")
        assert delivered(local) == expected
