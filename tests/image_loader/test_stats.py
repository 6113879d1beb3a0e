"""`loader.stats`. Sleeps give each stage a least time, so that no test depends on the speed."""

import re
import threading
import time
from types import SimpleNamespace

import fsspec
import pytest
from support import encode, jpeg, texture, write_images

from ofpipe import ImageLoader, _core
from ofpipe._image_loader import iteration, read_ahead
from ofpipe._image_loader.stats import LoaderStats
from ofpipe._storage.stores import File


def test_waiting_is_told_from_the_loops_own_time(data, monkeypatch):
    """On a clock that only this test moves."""
    now, take = [0], iteration.BatchIterator._next_outcome

    def slow_take(*arguments):
        now[0] += 2
        return take(*arguments)

    monkeypatch.setattr(iteration, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(iteration.BatchIterator, "_next_outcome", slow_take)
    loader = ImageLoader(data, 15, 8)
    for _ in loader:
        now[0] += 5
    now[0] += 100  # between epochs
    next(iter(loader))
    stats = loader.stats
    assert (stats.batches, stats.wait_seconds, stats.seconds) == (4, 8, 18)
    assert stats.images_per_second == 60 / 18


def test_time_in_a_transform_is_counted_per_thread(data):
    loader = ImageLoader(data, 15, 8, num_threads=3, transform=lambda x: time.sleep(0.02) or x)
    list(loader)
    stats = loader.stats
    assert 45 * 0.02 / 3 <= stats.transform_seconds <= stats.seconds
    assert min(stats.read_seconds, stats.decode_seconds) > 0


def test_time_that_storage_takes_is_reading(data, monkeypatch):
    fsspec.filesystem("memory").put(f"{data}/", "/stats", recursive=True)
    loader, read = ImageLoader("memory://stats", 45, 8, shuffle="block"), File.stream
    is_waiting = threading.Event()

    def clock():
        now = time.perf_counter()
        is_waiting.set()
        return now

    def slow_read(*arguments):
        assert is_waiting.wait(20)
        time.sleep(0.1)
        return read(*arguments)

    monkeypatch.setattr(read_ahead, "perf_counter", clock)
    monkeypatch.setattr(File, "stream", slow_read)
    list(loader)
    assert loader.stats.read_seconds >= 0.1
    assert loader.stats.transform_seconds == 0


def test_the_loader_waits_for_a_slow_consumer_only(data):
    for prefetched in 1, 2:
        loader = ImageLoader(data, 5, 8, backend="pillow", prefetch=prefetched)
        batches = iter(loader)
        next(batches)
        assert loader.stats.idle_seconds == 0
        for _, task in batches._work[0].pending:
            task.wait()
        time.sleep(0.1)
        next(batches)
        assert 0.1 <= loader.stats.idle_seconds <= loader.stats.seconds


@pytest.mark.parametrize("index", [True, False])
def test_slow_images_are_counted_by_cause(tmp_path, index):
    picture = texture(30, 20)
    files = [jpeg(30, 20)] * 4 + [jpeg(30, 20, progressive=True)] * 3
    files += [encode(picture, "PNG"), encode(picture, "WEBP"), encode(picture.convert("CMYK")), b""]
    loader = ImageLoader(write_images(tmp_path, files, index), 4, 8, False, on_error="skip")
    list(loader)
    expected = {"progressive JPEG": 3, "not JPEG": 1, "unusual JPEG": 1}
    assert loader.stats.slow_images == expected | ({} if index else {"no index": 4})
    assert (loader.stats.images, loader.stats.fallback_images) == (10, 2)
    assert "3 (progressive JPEG)" in str(loader.stats)
    loader.stats.slow_images.clear()
    assert loader.stats.slow_images


@pytest.mark.parametrize(
    ("totals", "sentence"),
    [
        ({"wait_seconds": 0.5}, "The consumer is the limit"),
        ({"wait_seconds": 2, "idle_seconds": 6}, "The consumer is the limit"),
        ({"read_seconds": 8}, "Reading limits this loader: .*shuffle='block'"),
        ({"transform_seconds": 8}, "The Python transform limits this loader"),
        ({}, "Decoding limits this loader: more threads"),
        ({"slow_images": {"no index": 900}}, "90% of the images have no index.*ofpipe index"),
        (
            {"slow_images": {"no index": 800, "not JPEG": 200}, "fallback_images": 200},
            "20%.*--baseline",
        ),
        ({"batches": 0}, "No batch"),
    ],
)
def test_the_last_sentence_names_the_limit_and_the_remedy(totals, sentence):
    usual = {"images": 1000, "batches": 10, "seconds": 10, "wait_seconds": 9, "decode_seconds": 2}
    assert re.search(sentence, str(LoaderStats(**usual | totals)).splitlines()[-1])


def test_a_slow_back_end_is_part_of_the_advice(data, monkeypatch):
    assert "native" in ImageLoader(data, 8, backend="pillow").stats.backend_advice
    monkeypatch.setenv("OFPIPE_KERNELS", "portable")
    is_forced = len(_core.native.kernel_levels()) > 1
    assert ("OFPIPE_KERNELS" in ImageLoader(data, 8).stats.backend_advice) == is_forced
