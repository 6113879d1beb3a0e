"""Which GPU a loader takes, and when. torch only pretends to have four of them here."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch

from ofpipe import ImageLoader
from ofpipe._backends import table
from ofpipe._pipeline import streams


@pytest.fixture
def gpus(monkeypatch):
    """Set its `current`. Its `opened` are the devices that a back end was started on."""
    state, choose = SimpleNamespace(current=0, opened=[]), table.choose

    def noted(name, resources, exact):
        state.opened.append(resources.device)
        return choose("native", resources)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: state.current)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: state.current > 0)
    monkeypatch.setattr(table, "choose", noted)
    return state


@pytest.mark.parametrize("backend", ["auto", "cuda", "native"])
def test_a_loader_takes_the_gpu_that_is_current_at_its_first_iteration(data, gpus, backend):
    loader = ImageLoader(data, 8, device="cuda", backend=backend)
    assert (len(loader), loader.device) == (6, torch.device("cuda:0"))
    assert f"backend={backend!r}" in repr(loader)
    loader.load_state_dict(loader.state_dict())
    loader, gpus.current = pickle.loads(pickle.dumps(loader)), 2
    iter(loader)
    gpus.current = 3
    assert (loader.device, loader.backend) == (torch.device("cuda:2"), "native")
    assert gpus.opened == ["cuda:2"]


def test_asking_for_the_back_end_does_not_choose_the_gpu(data, gpus):
    loader = ImageLoader(data, 8, device="cuda")
    assert loader.backend == "native"
    gpus.current = 1
    iter(loader)
    assert (loader.device, loader.backend) == (torch.device("cuda:1"), "native")
    assert gpus.opened == ["cuda:0", "cuda:1"]


def test_a_gpu_that_is_named_stays(data, gpus):
    loader, gpus.current = ImageLoader(data, 8, device="cuda:0"), 1
    iter(loader)
    assert loader.device == torch.device("cuda:0")


def test_a_thread_that_has_set_no_gpu_gets_the_one_that_the_loader_was_built_on(data, gpus):
    gpus.current = 2
    in_thread, in_main = (ImageLoader(data, 8, device="cuda") for _ in range(2))
    gpus.current = 0
    with ThreadPoolExecutor(1) as thread:
        thread.submit(iter, in_thread).result()
    iter(in_main)
    assert (in_thread.device.index, in_main.device.index) == (2, 0)


def test_a_missing_package_is_named_before_the_first_iteration(data, gpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvidia.dali", None)
    with pytest.raises(RuntimeError, match="backend='dali' cannot run.*pip install"):
        ImageLoader(data, 8, device="cuda", backend="dali")


def test_threads_get_the_same_few_streams_again(monkeypatch):
    made = []
    monkeypatch.setattr(torch.cuda, "Stream", lambda priority: made.append(0) or len(made))
    pool = streams._StreamPool()
    for expected, count in ([1], 1), ([1], 1), ([1, 2], 2), ([1, 2, 3, 4, 1, 2], 4), ([1, 2], 4):
        with ExitStack() as stack:
            assert [stack.enter_context(pool.lent()) for _ in expected] == expected
        assert len(made) == count
