"""What keeps the code easy to find one's way in. `./dev lint` checks the order of the packages."""

from graphlib import TopologicalSorter

import grimp

from envlock.cli.main import COMMANDS
from tests.support.project import REPOSITORY


def test_no_modules_import_each_other_even_inside_functions():
    graph = grimp.build_graph("envlock", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules) > 100


def test_each_command_has_the_file_of_its_name():
    files = {path.stem.strip("_").replace("_", "-") for path in (REPOSITORY / "envlock/cli/commands").glob("[a-z]*.py")}
    assert files == set(COMMANDS)
