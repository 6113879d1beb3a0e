"""The code that carries batches to a device, with its tensors on the CPU."""

import itertools

import numpy as np
import pytest
import torch
from support import (
    assert_same_batches,
    texture,
)

from ofpipe._backends.cuda.pinned_buffer import PinnedBuffer
from ofpipe._backends.device_output import DeviceOutput
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.output import Output
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import Workers
from ofpipe._plan import crops as plan


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("written", [[], [0, 1, 3], [0, 1, 2, 3, 4]])
@pytest.mark.parametrize("size", [(5, 7), None])
def test_an_output_on_a_device_has_the_same_bits(dtype, channels_last, written, size):
    """`written` rows come finished, as from a decoder on the GPU. The others are uploaded."""
    form = PixelFormat("BGR", dtype, channels_last).normalized([0.1, 0.5, 0.9], [0.2, 3, 0.7])
    sizes = [(7, 5), (7, 5), (7, 5) if size else (2, 9), (7, 5), (7, 5)]
    arguments = (0, 3, 5), size, form, Resampling(), BufferPool(1)
    on_host, on_device = Output(*arguments), DeviceOutput("cpu", *arguments)
    for output in on_host, on_device:
        output.set_crops(np.arange(5), plan.window_crops(plan.whole_windows(np.int32(sizes))))
        for row in range(5):
            is_right = output is on_host or row not in written
            output.put(row, np.asarray(texture(*sizes[row], seed=row if is_right else 9)))
    finished = on_host.ragged()
    for rows in [row for row in written if row != 2], [row for row in written if row == 2]:
        if rows:
            on_device.write(np.array(rows), torch.cat([finished[row].ravel() for row in rows]))
    if size:
        assert_same_batches(*([out.dense(0), out.dense(1)] for out in (on_device, on_host)))
    assert_same_batches(on_device.ragged(), finished)


def test_each_thread_has_its_own_pinned_memory():
    pinned, taken = PinnedBuffer(pinned=False), []

    def take_and_give_back():
        taken.append(pinned.take(1000))
        pinned.reuse()

    take_and_give_back()
    Workers(1).start(take_and_give_back).result()
    take_and_give_back()
    assert [np.shares_memory(taken[0], later) for later in taken[1:]] == [False, True]


def test_pinned_memory_is_taken_ahead_and_reused():
    staging = PinnedBuffer(pinned=False)

    def batch(*sizes):
        pieces = [staging.take(size) for size in sizes]
        assert [len(piece) for piece in pieces] == list(sizes)
        assert not any(np.shares_memory(*pair) for pair in itertools.combinations(pieces, 2))
        staging.reuse()
        return pieces

    first = batch(1000, 50_001, 30_000)
    for later in batch(1000, 50_001, 30_000), batch(100_000):
        assert all(piece.base is first[-1].base for piece in later)
    staging.take(100_000)[:] = 1
    kept = staging.shorten_last(1000)
    staging.take(100_000)[:] = 2
    assert kept.base is first[-1].base is staging.take(1).base
    assert kept.tolist() == [1] * 1000
