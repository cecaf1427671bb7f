"""The search against brute force, on small generated universes."""

import itertools
import operator
import os
import random

import pytest

from envlock.base.errors import EnvlockError
from envlock.workspace.workspace import Workspace
from tests.support.channel import Channel
from tests.support.index import Index, conda_library, mixed
from tests.support.project import Project

NAMES = "abcde"
OPERATORS = {">=": operator.ge, "<": operator.lt, "==": operator.eq, "!=": operator.ne}
SEEDS = int(os.environ.get("ENVLOCK_TEST_SEEDS", "400"))


def some_needs(chance, names, most):
    chosen = chance.sample(names, min(len(names), chance.randint(0, most)))
    return [
        (name, *chance.choice([(">=", 1), (chance.choice(list(OPERATORS)), chance.randint(2, 3))])) for name in chosen
    ]


def universe(chance, share):
    names = [name for name in NAMES if chance.random() < share]
    return {
        name: {
            version: some_needs(chance, [other for other in names if other != name], 2)
            for version in (1, 2, 3)
            if version == 1 or chance.random() < 0.75
        }
        for name in names
    }


def met(needs, versions):
    return all(name in versions and OPERATORS[sign](versions[name], bound) for name, sign, bound in needs)


def reached(roots, chosen, packages):
    seen, waiting = set(), [name for name, *_ in roots]
    for name in waiting:
        if name in chosen and name not in seen:
            seen.add(name)
            waiting += [need[0] for need in packages[name][chosen[name]]]
    return seen


def is_sound(roots, chosen, packages, supplied):
    needs = [*roots, *(need for name, version in chosen.items() for need in packages[name][version])]
    apart = not chosen.keys() & supplied.keys()
    return apart and met(needs, chosen | supplied) and reached(roots, chosen, packages) == chosen.keys()


def answers(roots, packages, supplied):
    for versions in itertools.product(*([None, *each] for each in packages.values())):
        chosen = {name: version for name, version in zip(packages, versions, strict=True) if version}
        if is_sound(roots, chosen, packages, supplied):
            yield chosen


def check(seed, folder):
    chance = random.Random(seed)
    conda, pypi = universe(chance, 0.7), universe(chance, 0.85)
    conda_roots, pypi_roots = some_needs(chance, list(conda), 2), some_needs(chance, list(NAMES), 3)
    channel, index = Channel(folder / "channel"), Index(folder / "index")
    channel.add_python("3.12.0")
    for name, versions in conda.items():
        for version, needs in versions.items():
            conda_library(channel, name, str(version), [f"{n} {sign}{bound}" for n, sign, bound in needs])
    for name, versions in pypi.items():
        for version, needs in versions.items():
            index.add(name, str(version), [f"{n}{sign}{bound}" for n, sign, bound in needs])
    lines = ["".join(f"{n} = '{sign}{bound}'\n" for n, sign, bound in roots) for roots in (pypi_roots, conda_roots)]
    project = Project(folder / "project", folder / "store", folder / "home")
    project.write(mixed(index, *lines), channels=[channel.path])
    exists = any(True for supplied in answers(conda_roots, conda, {}) for _ in answers(pypi_roots, pypi, supplied))
    with Workspace(project.folder, offline=True) as workspace:
        try:
            workspace.lock()
        except EnvlockError as error:
            assert not exists, f"seed {seed}: {error}"
            assert len(str(error).splitlines()) < 20
            return False
        [pins] = workspace.read_lock().targets.values()
    from_conda = {file.name: int(file.version) for file in pins.conda if file.name != "python"}
    from_pypi = {file.name: int(file.version) for file in pins.pypi if file.kind != "conda"}
    assert is_sound(conda_roots, from_conda, conda, {}), f"seed {seed}"
    assert is_sound(pypi_roots, from_pypi, pypi, from_conda), f"seed {seed}"
    return True


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_an_answer_is_found_exactly_when_one_exists(tmp_path, monkeypatch, part):
    monkeypatch.setenv("ENVLOCK_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("ENVLOCK_CONFIG", os.devnull)
    outcomes = [check(seed, tmp_path / str(seed)) for seed in range(part, SEEDS, 4)]
    assert 0.2 < sum(outcomes) / len(outcomes) < 0.9
