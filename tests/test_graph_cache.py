import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from captioner import graph_cache
from captioner.graph_cache import MOST_KEPT, NoGraphError, cached_graph


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))
    (tmp_path / "source").write_text("one")
    return tmp_path / "source"


def test_a_graph_is_built_again_only_when_something_changes(source, monkeypatch):
    builds = []

    def builds_anew(settings="same"):
        before = len(builds)
        file = cached_graph("it", [source], settings, lambda: builds.append(1) or b"graph")
        assert file.read_bytes().startswith(b"graph")
        return len(builds) > before

    assert builds_anew() and not builds_anew() and builds_anew("other") and not builds_anew()
    source.write_text("two")
    assert builds_anew()
    monkeypatch.setattr(graph_cache, "version", lambda _: "99")
    assert builds_anew()


@pytest.mark.parametrize("damage", [lambda _: b"", lambda whole: whole[:-1], lambda whole: b"G" + whole[1:]])
def test_a_damaged_graph_is_built_again(source, damage):
    file = cached_graph("it", [source], None, lambda: b"graph")
    file.write_bytes(damage(whole := file.read_bytes()))
    assert cached_graph("it", [source], None, lambda: b"graph").read_bytes() == whole


def test_starts_at_the_same_time_build_once(source):
    builds = []

    def build():
        builds.append(time.sleep(0.1))
        return b"graph"

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(lambda _: cached_graph("it", [source], None, build), range(3)))) == len(builds) == 1


def test_an_unwritable_cache_is_found_before_the_work(source, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(source / "cache"))
    with pytest.raises(NoGraphError, match="CAPTIONER_CACHE"):
        cached_graph("it", [source], None, pytest.fail)


def test_old_graphs_do_not_pile_up(source):
    files = [cached_graph("it", [source], number, lambda: b"graph") for number in range(MOST_KEPT + 3)]
    assert sum(file.exists() for file in files) == MOST_KEPT and files[-1].exists()
