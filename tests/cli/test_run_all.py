"""One command in many environments."""


def test_run_all_ends_with_a_grid(project, channel):
    channel.add_python("2.7.1", "3.11.1", "3.12.1")
    project.write("[matrix]\npython = ['2.7', '3.11', '3.12']\n[tasks]\ncheck = 'python | grep -v 3.11'")
    *output, header, row = project.out("run", "--all", "check", status=1).splitlines()
    assert sorted(output) == ["python 2.7.1", "python 3.12.1"] and header.split() == ["py27", "py311", "py312"]
    assert [word for word in row.split() if word in ("pass", "FAIL")] == ["pass", "FAIL", "pass"]
    meet = 'touch "$ENVLOCK_ENVIRONMENT"; timeout 60 sh -c "until [ -e py311 -a -e py312 ]; do sleep 0.1; done"'
    assert "py27" not in project.out("run", "-e", "py3*", "sh", "-c", meet)
