"""OrderedMap, through which loading and converting work ahead."""

import threading
from itertools import count
from types import SimpleNamespace

import pytest

from ofpipe._base import ordered_map, threads
from ofpipe._base.ordered_map import OrderedMap
from ofpipe._base.threads import Workers


def test_results_keep_their_order_when_later_ones_are_done_first():
    everyone, is_done = threading.Barrier(3, timeout=60), [threading.Event() for _ in range(4)]
    is_done[3].set()

    def work(item):
        everyone.wait()
        assert is_done[item + 1].wait(60)
        is_done[item].set()
        return -item

    assert list(OrderedMap(work, range(3), Workers(3)).results()) == [0, -1, -2]


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_it_works_ahead_by_one_item_for_each_worker(workers):
    items = count()
    assert OrderedMap(str, items, Workers(workers)).take()[1].result() == "0"
    assert next(items) == 1 + workers


def test_an_error_belongs_to_its_item_alone():
    mapped = OrderedMap(lambda item: 6 // item, [3, 0, 2], Workers(2))
    found = {item: type(task.error) for item, task in iter(mapped.take, None)}
    assert found == {3: type(None), 0: ZeroDivisionError, 2: type(None)}


def test_closing_the_results_waits_for_the_call_under_way():
    has_begun, may_end, ended = threading.Event(), threading.Event(), []

    def work(item):
        if item:
            has_begun.set()
            may_end.wait(60)
        ended.append(item)

    results = OrderedMap(work, range(9), Workers(1)).results()
    next(results)
    assert has_begun.wait(60)
    threading.Timer(0.05, may_end.set).start()
    results.close()
    assert ended == [0, 1]


def test_idle_time_counts_from_when_the_last_worker_was_done(monkeypatch):
    now = [10]
    for module in ordered_map, threads:
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    mapped = OrderedMap(str, range(9), Workers(2))
    mapped.take()
    assert mapped.idle_seconds == 0
    for _, task in mapped.pending:
        task.wait()
    now[0] += 5
    mapped.take()
    assert mapped.idle_seconds == 5
