"""Buffers come back to their pool when the last view of them has gone."""

import sys
import weakref

import torch

from ofpipe._base.memory import BufferPool


def test_a_buffer_comes_back_with_its_last_tensor():
    pool, size = BufferPool(kept=2), 2 << 20
    corner = torch.from_numpy(pool.take(size).reshape(2, -1)[1])[-5:].fill_(7)
    assert pool.take(size)[-1] == 0
    del corner
    assert pool.take(size)[-1] == 7


def test_dropping_a_batch_runs_no_python_that_could_swallow_ctrl_c():
    pool, calls = BufferPool(kept=1), []
    buffer = pool.take(1 << 20)
    address = buffer.ctypes.data
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    del buffer
    sys.setprofile(None)
    assert calls == []
    assert [len(pool._free), pool.take(1 << 20).ctypes.data] == [1, address]


def test_a_kept_buffer_does_not_hold_the_free_ones_of_a_pool_that_has_gone():
    pool = BufferPool(kept=4)
    kept, early, late = (pool.take(1 << 20) for _ in range(3))
    blocks = [weakref.ref(buffer.base.obj) for buffer in (kept, early, late)]
    del early, pool, late
    assert [block() is not None for block in blocks] == [True, False, False]
