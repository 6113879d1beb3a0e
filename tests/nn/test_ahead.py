"""Work that the reader and its decoders do ahead changes nothing that a caller can see."""

import copy
import os
import threading

import pytest
import torch
from support import jpeg, write_images

import ofpipe
from ofpipe import nn
from ofpipe.nn import _decoding


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ahead")
    write_images(folder, [jpeg(40 + i, 60 - i, seed=i) for i in range(14)])
    return folder


class Chain(torch.nn.Module):
    def __init__(self, data, threads, shuffle=True):
        super().__init__()
        parts = len(list(data.glob("part-*")))
        self.reader = nn.OFRecordReader(
            data, 3, parts, "part-", 5, shuffle, 4, random_seed=1, num_threads=threads
        )
        self.crop = nn.OFRecordImageDecoderRandomCrop("encoded", random_seed=2, num_threads=threads)
        self.whole = nn.OFRecordImageDecoder("encoded", num_threads=threads)

    def forward(self, views=1):
        records = self.reader()
        crops = [image for _ in range(views) for image in self.crop(records)]
        return [*crops, self.crop.last_windows, *self.whole(records), *self.state_dict().values()]


def assert_same(first, second):
    assert len(first) == len(second) and all(map(torch.equal, first, second))


@pytest.fixture
def decodes(monkeypatch):
    """For each batch that is decoded, its size and whether that was in the caller's thread."""
    seen, real = [], _decoding.load_batch

    def load_batch(*arguments):
        seen.append((len(arguments[3]), threading.current_thread() is threading.main_thread()))
        return real(*arguments)

    monkeypatch.setattr(_decoding, "load_batch", load_batch)
    return seen


def test_later_batches_are_decoded_in_the_background(data, decodes):
    chain = Chain(data, 2)
    for _ in range(8):
        chain()
    assert decodes.count((3, True)) == 2 * 2


def test_a_decoder_that_makes_two_views_wastes_no_work(data, decodes):
    chain = Chain(data, 2)
    chain.reader.batch_size = 5  # another test's chain may still be working ahead
    for _ in range(6):
        records = chain.reader()
        chain.crop(records), chain.crop(records)
    assert [in_caller for size, in_caller in decodes if size == 5] == [True] * 12


def test_results_and_states_are_those_of_one_thread_whatever_changes(data):
    ahead, plain = chains = Chain(data, 2), Chain(data, 1)
    start = copy.deepcopy(plain.state_dict())
    changes = [
        lambda chain: chain.load_state_dict(start),
        lambda chain: chain.crop.load_state_dict(Chain(data, 1).crop.state_dict()),
        lambda chain: setattr(chain.crop, "random_area", [0.5, 0.6]),
        lambda chain: setattr(chain.crop, "color_space", "RGB"),
        lambda chain: setattr(chain.whole, "color_space", "GRAY"),
        lambda chain: setattr(chain.reader, "batch_size", 5),
        lambda chain: chain.reader(),
        lambda chain: chain(views=2),
    ]
    for change in [lambda _: None, *changes]:
        for chain in chains:
            change(chain)
        for _ in range(3):
            assert_same(ahead(), plain())
    assert_same(copy.deepcopy(ahead)(), plain())


def test_a_lowered_limit_holds_for_the_very_next_batch(data, monkeypatch):
    chain = Chain(data, 2)
    for _ in range(4):
        chain()
    monkeypatch.setattr(ofpipe.limits, "max_image_pixels", 100)
    with pytest.raises(ofpipe.DataError, match="max_image_pixels"):
        chain()


def test_a_bad_image_raises_at_its_own_batch(tmp_path):
    files = [jpeg(40, 30, seed=i) for i in range(18)]
    files[13] = files[13][:-200]
    write_images(tmp_path, files, index=False)

    def outcomes(chain):
        for _ in range(8):
            try:
                yield [tensor.tolist() for tensor in chain()]
            except ofpipe.DataError as error:
                yield str(error)

    expected = list(outcomes(Chain(tmp_path, 1, shuffle=False)))
    assert "truncated" in expected[4]
    assert list(outcomes(Chain(tmp_path, 2, shuffle=False))) == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_without_its_parents_threads(data):
    ahead, plain = Chain(data, 2), Chain(data, 1)
    expected = [plain() for _ in range(8)]
    for _ in range(4):
        ahead()
    if (child := os.fork()) == 0:
        try:
            for batch in expected[4:]:
                assert_same(ahead(), batch)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
