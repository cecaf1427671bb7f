"""A root's grace period starts when its link moves on."""

import os

import pytest

from envlock.store.gc import roots
from envlock.store.store import Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    yield store
    store.close()


def link_to(store, link, environment, *more):
    roots.add_root(store, link, str(store.path(environment)), [environment, *more])


def make_roots_old(store):
    for name in store.objects("roots"):
        os.utime(store.path(name), (0, 0), follow_symlinks=False)


@pytest.mark.parametrize("built", [[], ["steps/a"]])
def test_the_old_environment_is_in_grace_from_when_the_link_moves(store, tmp_path, built):
    link = tmp_path / "project/.envlock/envs/default"
    link_to(store, link, "envs/oldest")
    link_to(store, link, "envs/old", *built)
    make_roots_old(store)
    link_to(store, link, "envs/new")
    found = roots.read_roots(store)
    assert [root.objects for root in found.current.values()] == [["envs/new"]]
    assert [root.objects for root in found.in_grace.values()] == [["envs/old", *built]]


def test_moving_a_link_reads_no_other_projects_roots(store, tmp_path, monkeypatch):
    link = tmp_path / "project/.envlock/envs/default"
    link_to(store, tmp_path / "other/.envlock/envs/default", "envs/other")
    link_to(store, link, "envs/old")
    monkeypatch.setattr(roots, "_read_root", lambda store, name: pytest.fail(f"{name} was read"))
    link_to(store, link, "envs/new")
