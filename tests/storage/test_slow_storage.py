"""A web server that misbehaves, and a disk that keeps each read waiting. Counts, not times."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_same_batches, label_of, run_python
from support.sources import tar_of, write_files
from support.web_server import FILES, dataset, labels, serving

from ofpipe import ImageLoader, MachineError, OFRecordDataset
from ofpipe._image_loader import read_policy
from ofpipe._storage import remote, retry, web

server = pytest.fixture(serving)


def replace_with(label):
    shutil.rmtree("d", ignore_errors=True)
    for path in dataset(20, extra=lambda _: {"class/label": label}).rglob("*"):
        os.utime(path, (1e9 + 100 * label,) * 2)


@pytest.mark.parametrize("header", ["Last-Modified", "ETag"])
def test_the_cache_notices_a_replaced_file_of_the_same_size(server, header):
    server.tells = header
    for label in 1, 2:
        replace_with(label)
        assert labels(f"{server.url}/d", cache_dir="cache") == [label] * 20


def test_the_cache_refuses_a_store_where_it_could_not_notice(server):
    server.tells = None
    with pytest.raises(ValueError, match="no version, ETag or time of .*part-00000.*cache_dir"):
        OFRecordDataset(f"{server.url}/{dataset(3)}", cache_dir="cache")


@pytest.mark.parametrize("places", [["d/part-00000", "d/part-00001"], ["d/"], ["d/part-*"]])
def test_a_signed_url_finds_its_index_and_classes(server, places):
    dataset(10, 5)
    Path("d/ofpipe-dataset.json").write_text('{"version": 1, "classes": ["ant", "bee"]}')
    server.query = "sp=r&sig=a/b%2Bc%3D" if len(places) == 1 else "sp=r&sig=a%2Fb/c*%3A"
    data = OFRecordDataset([f"{server.url}/{place}?{server.query}" for place in places])
    assert data.classes == ["ant", "bee"]
    assert list(data) == list(OFRecordDataset(data.parts)) == list(OFRecordDataset("d"))


def test_the_cache_outlasts_a_signature_but_heeds_other_parameters(server):
    dataset(20)
    fetched = []
    for query in "id=1&sig=old", "id=1&sig=new", "id=2&sig=new":
        data = OFRecordDataset(f"{server.url}/d?{query}", cache_dir="cache")
        server.sent.clear()
        assert len(list(data)) == 20
        fetched.append(bool(server.sent))
    assert fetched == [True, False, True]


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("is_date", [False, True])
def test_a_server_that_says_when_to_come_back_is_waited_for(server, monkeypatch, is_open, is_date):
    url, pauses = f"{server.url}/{dataset(3)}/part-00000", []
    data = OFRecordDataset(url, retries=1) if is_open else None
    monkeypatch.setattr(retry, "pause", pauses.append)
    dates = {
        "Date": "Mon, 01 Jan 2001 10:00:00 GMT",
        "Retry-After": "Mon, 01 Jan 2001 10:01:10 GMT",
    }
    server.refusal_headers = dates if is_date else {"Retry-After": "70"}
    # The threads of an earlier test may still be pausing too.
    server.intercept = lambda _: 70 not in map(round, pauses) and 429
    assert (data or OFRecordDataset(url, retries=1))[2]["class/label"] == label_of(2)
    assert round(max(pauses)) == 70


def test_a_server_that_asks_for_hours_is_not_waited_for(server):
    server.intercept, server.refusal_headers = lambda _: 503, {"Retry-After": "86400"}
    with pytest.raises(MachineError, match="after 1 try.*come back in 86,400 s"):
        OFRecordDataset(f"{server.url}/d")


def test_a_part_opens_with_its_index_where_its_folder_cannot_be_listed(server):
    dataset(5)
    server.intercept = lambda path: path.is_dir() and 403
    assert labels(f"{server.url}/d/part-00000") == list(map(label_of, range(5)))
    with pytest.raises(PermissionError, match="pass a list of the parts"):
        OFRecordDataset(f"{server.url}/d")


@pytest.mark.parametrize("name", ["d", "ofpipe-index", "part-00001", "part-00001.idx"])
@pytest.mark.parametrize("as_list", [False, True])
def test_a_busy_server_makes_nothing_look_missing(server, name, as_list):
    dataset(20, 10)
    statuses = iter([503, 429, 500, 502])
    server.intercept = lambda path: path.name == name and next(statuses, None)
    urls = [f"{server.url}/d/part-0000{i}" for i in range(2)] if as_list else f"{server.url}/d"
    assert labels(urls) == list(map(label_of, range(20)))


@pytest.mark.parametrize("name", ["d", "ofpipe-index", "part-00001", "part-00001.idx"])
def test_a_server_that_stays_busy_is_a_fault_of_the_machine(server, name):
    dataset(20, 10)
    server.intercept = lambda path: path.name == name and 503
    with pytest.raises(MachineError, match="after 2 tries.*503"):
        OFRecordDataset(f"{server.url}/d", retries=1)


def test_a_server_that_ignores_ranges_is_named(server):
    dataset(2000, 1000)
    server.honours_ranges = False
    with pytest.raises(MachineError, match="ignores range requests"):
        list(ImageLoader(f"{server.url}/d", 500, 8, on_error="skip"))


@pytest.mark.parametrize("is_open", [False, True])
def test_a_request_that_never_answers_is_made_again(server, monkeypatch, is_open):
    monkeypatch.setattr(web, "_SILENCE", 0.3)
    url, hangs = f"{server.url}/{dataset(40, 20)}", [True]
    data = OFRecordDataset(url) if is_open else url
    server.intercept = lambda path: (
        path.name == "part-00001" and hangs and hangs.pop() and server.closing.wait()
    )
    assert_same_batches(list(ImageLoader(data, 8, 8, False)), list(ImageLoader("d", 8, 8, False)))
    assert not hangs


def test_parts_and_indexes_are_opened_side_by_side(server):
    dataset(8, 1)
    everyone = threading.Barrier(8, timeout=20)  # breaks unless eight requests wait at once
    server.intercept = lambda path: path.name.startswith("part-") and everyone.wait() < 0
    assert len(OFRecordDataset(f"{server.url}/d", retries=0)) == 8


def test_a_sparse_subset_holds_only_its_own_records(server, monkeypatch):
    dataset(4000)
    spans, make = [], remote._RangeRequest
    monkeypatch.setattr(read_policy, "_FITS_IN_MEMORY", 0)
    options = {"shuffle": "block", "subset": range(0, 4000, 100), "seed": 0}
    loader = ImageLoader(f"{server.url}/d", 40, 8, **options)
    monkeypatch.setattr(remote, "_RangeRequest", lambda run: spans.extend(run) or make(run))
    assert_same_batches(list(loader), list(ImageLoader("d", 40, 8, **options)))
    assert 0 < sum(length for *_, length in spans) < os.path.getsize("d/part-00000") / 10


def test_spans_are_freed_with_their_last_hold(server):
    dataset(3)
    source = OFRecordDataset(f"{server.url}/d")._source
    storage, spans = source.storage, source.spans(np.arange(3))[::2]
    first, second = storage.hold(spans[:2]), storage.hold(spans[1:])
    whole = Path("d/part-00000").read_bytes()
    assert storage.read(spans)[0].tobytes() == whole
    server.sent.clear()
    del first
    assert b"".join(storage.read_apart(spans)) == whole
    assert server.sent == [spans[0, 2]]
    request = weakref.ref(second.held.requests[second.spans[0]])
    del second
    assert request() is None


def test_fetched_spans_give_the_garbage_collector_no_work(server):
    dataset(2000)
    source = OFRecordDataset(f"{server.url}/d")._source
    storage, spans = source.storage, source.spans(np.arange(2000))
    storage.read(spans[:1])
    gc.collect()
    before, held = len(gc.get_objects()), storage.hold(spans)
    storage.read(spans)
    gc.collect()
    assert held.wait(0) and len(gc.get_objects()) - before < 1000


@pytest.mark.parametrize("shuffle", [True, "block"])
def test_large_records_are_read_ahead_within_the_bound(server, monkeypatch, shuffle):
    dataset(64, extra=lambda _: {"padding": bytes(300_000)})
    urls, options = [f"{server.url}/d"] * 40, {"shuffle": shuffle, "seed": 0}
    loader = ImageLoader(urls, 8, 8, mixed_blocks=32, **options)
    fetched, real = set(), remote.RemoteStorage.fetch

    def fetch(storage, spans):
        fetched.update(map(tuple, spans.tolist()))
        real(storage, spans)

    monkeypatch.setattr(remote.RemoteStorage, "fetch", fetch)
    expected = ImageLoader(["d"] * 40, 8, 8, mixed_blocks=32, **options)
    assert_same_batches(next(iter(loader)), next(iter(expected)))
    assert 0 < sum(length for *_, length in fetched) < 256e6


def test_replacement_samples_come_from_the_blocks_at_hand(server):
    dataset(4096, extra=lambda i: {"encoded": b"bad"} if i % 110 == 5 else {})
    options = {"shuffle": "block", "on_error": "skip", "seed": 0, "mixed_blocks": 2}
    loader = ImageLoader(f"{server.url}/d", 256, 4, **options)
    server.sent.clear()
    assert_same_batches(list(loader), list(ImageLoader("d", 256, 4, **options)))
    assert len(loader.skipped) == 38
    assert sum(server.sent) < 1.1 * sum(path.stat().st_size for path in Path("d").rglob("part-*"))


@pytest.fixture(scope="module")
def slow_disk(tmp_path_factory):
    """The environment of a process whose reads below a folder named slow wait 5 ms."""
    if sys.platform != "linux":
        pytest.skip("needs LD_PRELOAD")
    library = tmp_path_factory.mktemp("shim") / "slow_disk.so"
    source = ROOT / "benchmarks/slow_disk.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library)}


def test_a_slow_disk_gets_many_reads_at_once_and_a_fast_one_does_not(slow_disk, tmp_path):
    count, folder = 600, tmp_path / "slow"
    dataset(count, 200, folder / "small")
    dataset(count, 200, folder / "large", extra=lambda _: {"padding": bytes(70_000)})
    write_files(folder / "loose", {f"{i % 3}a/{i}.jpg": FILES[i % 7] for i in range(count)})
    (folder / "a.tar").write_bytes(tar_of({f"{i}.jpg": FILES[i % 7] for i in range(count)}))
    code = """
        import ctypes, json, sys, torch, ofpipe
        def counter(name):
            return ctypes.c_long.in_dll(ctypes.CDLL(None), "slow_" + name)
        def epoch(data, microseconds):
            counter("microseconds").value = 0
            loader = ofpipe.ImageLoader(data, 50, 8, num_threads=2, seed=0, fields=())
            counter("reads").value = counter("most_at_once").value = 0
            counter("microseconds").value = microseconds
            pixels = torch.cat([batch[0] for batch in loader])
            return pixels, {name: counter(name).value for name in ("reads", "most_at_once")}
        for data in sys.argv[1:]:
            fast, slow = epoch(data, 0), epoch(data, 5000)
            assert torch.equal(fast[0], slow[0])
            print(json.dumps([fast[1], slow[1]]))
    """
    paths = [folder / name for name in ("small", "a.tar", "large", "loose")]
    result = run_python(code, *paths, env=slow_disk)
    assert result.returncode == 0, result.stderr
    small, tar, large, loose = map(json.loads, result.stdout.splitlines())
    assert max(fast["reads"] for fast, _ in (small, tar, large, loose)) < 1.1 * count
    assert max(fast["reads"] for fast, _ in (small, tar)) >= count  # each in its decoding thread
    assert max(slow["reads"] for _, slow in (small, tar)) < count / 4  # neighbours are joined
    assert min(slow["most_at_once"] for _, slow in (large, loose)) >= 8


@pytest.mark.parametrize("kind", ["disk", "web"])
def test_ctrl_c_ends_a_loader_whose_storage_hangs(slow_disk, server, kind):
    dataset(300, folder="slow/d")
    code = """
        import ctypes, sys, threading, time, ofpipe
        from ofpipe._storage import stores, web
        web._SILENCE = stores._PATIENCE = 1000  # so that no request ends by itself
        def counter(name):
            return ctypes.c_long.in_dll(ctypes.CDLL(None), "slow_" + name)
        def tell_of_a_read():
            while not counter("reads").value:
                time.sleep(0.01)
            print(flush=True)
        loader = ofpipe.ImageLoader(sys.argv[1], 50, 8)
        print(flush=True)
        input()
        counter("reads").value, counter("microseconds").value = 0, 1000 * 10**6
        threading.Thread(target=tell_of_a_read, daemon=True).start()
        list(loader)
    """
    was_asked = threading.Event()
    data = "slow/d" if kind == "disk" else f"{server.url}/slow/d"
    command = [sys.executable, "-c", textwrap.dedent(code), data]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | slow_disk, text=True, **pipes) as child:
        try:
            child.stdout.readline()
            server.intercept = lambda _: was_asked.set() or server.closing.wait()
            print(file=child.stdin, flush=True)
            assert child.stdout.readline() if kind == "disk" else was_asked.wait(120)
            child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=120)[1]
        finally:
            child.kill()
    assert child.returncode == -signal.SIGINT and errors.endswith("KeyboardInterrupt\n"), errors
