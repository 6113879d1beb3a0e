"""Remote data, against an S3 server and a web server on loopback."""

import contextlib
import logging
import os
import pickle
import socket
import threading

import fsspec
import numpy as np
import pytest
import torch
from moto.server import DomainDispatcherApplication, create_backend_app
from support import assert_same_batches, jpeg, run_python, write_images
from werkzeug.serving import make_server
from werkzeug.utils import send_from_directory
from werkzeug.wsgi import ClosingIterator

from ofpipe import DataError, ImageLoader, OFRecordDataset
from ofpipe._image_loader import read_policy
from ofpipe._plan.blocks import block_bounds, block_shuffled
from ofpipe._storage import retry

RECORDS = 3000
OPTIONS = {"size": 4, "seed": 1, "with_index": True}


class Server:
    """Counts requests, and drops the connection halfway through `drops` ranged answers."""

    def __init__(self, application):
        self.requests, self.drops, self._application = 0, 0, application
        self._lock, self.is_busy = threading.Lock(), False

    def __call__(self, environ, start_response):
        if self.is_busy:
            start_response("503 Service Unavailable", [("Retry-After", "40")])
            return
        with self._lock:
            self.requests += 1
            dropped = self.drops > 0 and "HTTP_RANGE" in environ
            self.drops -= dropped
        answer = ClosingIterator(self._application(environ, start_response))
        with contextlib.closing(answer):
            body = b"".join(answer)
        yield body[: len(body) // 2] if dropped else body
        if dropped:
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def serving(application):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server(application)
    listener = make_server("127.0.0.1", 0, server, threaded=True)
    server.url = f"http://127.0.0.1:{listener.port}"
    threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        listener.shutdown()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    files = [jpeg(16, 16, seed) for seed in range(7)]
    images = [files[i % 7] for i in range(RECORDS)]
    return write_images(tmp_path_factory.mktemp("many"), images, part_records=1100)


@pytest.fixture(scope="module")
def s3(local):
    with (
        pytest.MonkeyPatch.context() as patch,
        serving(DomainDispatcherApplication(create_backend_app)) as server,
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE":
            patch.setenv(name, os.devnull)
        server.options = {"endpoint_url": server.url, "key": "dummy", "secret": "dummy"}
        server.filesystem = fsspec.filesystem("s3", **server.options)
        server.filesystem.mkdir("bucket")
        server.filesystem.put(f"{local}/", "bucket/data", recursive=True)
        yield server


@pytest.fixture
def web(local):
    def application(environ, start_response):
        name = environ["PATH_INFO"].lstrip("/")
        if not (local / name).is_file():
            start_response("404 Not Found", [])
            return []
        return send_from_directory(local, name, environ)(environ, start_response)

    with serving(application) as server:
        yield server


@pytest.fixture
def large(monkeypatch):
    """Treats the data as too large to keep in memory."""
    monkeypatch.setattr(read_policy, "_FITS_IN_MEMORY", 0)


def remote(s3, path="data", **options):
    return OFRecordDataset(f"s3://bucket/{path}", storage_options=s3.options, **options)


def requests_for(server, action):
    before = server.requests
    result = action()
    return server.requests - before, result


def test_a_url_gives_what_the_folder_gives(s3, local, any_backend):
    options = OPTIONS | {"backend": any_backend, "subset": range(0, RECORDS, 9)}
    loader = ImageLoader("s3://bucket/data/", 100, storage_options=s3.options, **options)
    expected = ImageLoader(local, 100, **options)
    assert loader.state_dict() == expected.state_dict()
    assert_same_batches(list(loader), list(expected))


def test_files_and_globs(s3, local):
    assert remote(s3, "data/part-00001")[0] == OFRecordDataset(local)[1100]
    dataset = pickle.loads(pickle.dumps(remote(s3, "data/part-*")))
    count, records = requests_for(s3, lambda: list(dataset))
    assert records == list(OFRecordDataset(local))
    assert count < RECORDS / 100
    with pytest.raises(FileNotFoundError, match="absent"):
        remote(s3, "absent")


@pytest.mark.parametrize("options", [{"shuffle": "block", "mixed_blocks": 2}, {"train": False}])
def test_blocks_take_few_requests(s3, local, large, options):
    loader = ImageLoader(remote(s3), 16, **OPTIONS | options)
    count, batches = requests_for(s3, lambda: list(loader))
    assert count <= RECORDS / 100
    assert_same_batches(batches, list(ImageLoader(local, 16, **OPTIONS | options)))
    assert sorted(torch.cat([batch[2] for batch in batches]).tolist()) == list(range(RECORDS))


def test_a_sparse_subset_fetches_each_block_once(s3, large):
    options = {
        "shuffle": "block",
        "block_size": 50,
        "mixed_blocks": 2,
        "subset": range(0, RECORDS, 10),
    }
    loader = ImageLoader(remote(s3), 2, **OPTIONS | options)
    assert requests_for(s3, lambda: list(loader))[0] == 2 * RECORDS // 50


def test_each_rank_fetches_blocks_of_its_own(s3, large):
    loaders = [
        ImageLoader(
            remote(s3), 50, shuffle="block", mixed_blocks=2, rank=rank, world_size=3, **OPTIONS
        )
        for rank in range(3)
    ]
    assert requests_for(s3, lambda: [list(loader) for loader in loaders])[0] <= RECORDS / 100


def test_the_block_shuffle_mixes_blocks_and_changes():
    bounds = block_bounds(np.array([0, 1000, 1000, 1090, 9000]), 100)
    assert {1000, 1090} <= set(bounds) and sorted(np.diff(bounds))[:2] == [90, 100]
    first, second = (
        block_shuffled(bounds, key, 8, 1).records_at(np.arange(9000)) for key in (1, 2)
    )
    assert sorted(first) == list(range(9000))
    blocks = [set(bounds.searchsorted(order[:200], "right")) for order in (first, second)]
    assert len(blocks[0]) == 8
    assert blocks[0] != blocks[1]
    assert (np.diff(first) == 1).mean() < 0.01


def test_a_global_shuffle_of_large_remote_data_works_and_warns(s3, local, large):
    with pytest.warns(UserWarning, match="shuffle='block'"):
        loader = ImageLoader(remote(s3), 20, **OPTIONS)
    assert_same_batches(next(iter(loader)), next(iter(ImageLoader(local, 20, **OPTIONS))))


def cache_size(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_the_cache_serves_later_runs_and_mends_itself(s3, local, large, tmp_path):
    def epoch():
        loader = ImageLoader(remote(s3, cache_dir=tmp_path), 500, **OPTIONS)
        return requests_for(s3, lambda: list(loader))

    expected = list(ImageLoader(local, 500, **OPTIONS))
    assert 0 < epoch()[0] <= RECORDS / 100
    count, batches = epoch()
    assert count == 0
    assert_same_batches(batches, expected)
    for page in tmp_path.glob("*-page"):
        page.write_bytes(page.read_bytes()[::-1])
    assert_same_batches(epoch()[1], expected)


def test_the_cache_stays_within_its_bound(s3, local, large, tmp_path):
    options = OPTIONS | {"shuffle": "block"}
    (tmp_path / "not ours").write_text("")
    for bound in 900_000, 300_000:
        loader = ImageLoader(remote(s3, cache_dir=tmp_path, cache_bytes=bound), 500, **options)
        assert_same_batches(list(loader), list(ImageLoader(local, 500, **options)))
        assert bound / 2 < cache_size(tmp_path) <= bound
    assert (tmp_path / "not ours").exists()


def test_the_cache_notices_a_replaced_part(s3, tmp_path):
    for label in 1, 2:
        folder = tmp_path / str(label)
        write_images(folder, [jpeg(8, 8)], index=False, extra=lambda _, label=label: {"id": label})
        s3.filesystem.put(f"{folder}/part-00000", "bucket/changing/part-00000")
        with pytest.warns(UserWarning, match="without an index"):
            assert remote(s3, "changing", cache_dir=tmp_path / "cache")[0]["id"] == label


def test_a_dropped_connection_to_s3_loses_nothing(s3, local, large):
    options = OPTIONS | {"shuffle": "block"}
    s3.drops = 2
    loader = ImageLoader(remote(s3), 500, **options)
    assert s3.drops == 0
    s3.drops = 3
    assert_same_batches(list(loader), list(ImageLoader(local, 500, **options)))
    assert s3.drops == 0


def test_s3_is_waited_for_as_long_as_it_asks(s3, local, monkeypatch):
    def pause(seconds):
        s3.is_busy = seconds < 40

    dataset = remote(s3, retries=1)
    monkeypatch.setattr(retry, "pause", pause)
    monkeypatch.setattr(s3, "is_busy", True)
    assert dataset[9] == OFRecordDataset(local)[9]


def test_retries_end_in_an_error_that_names_the_part_and_is_never_skipped(web, local):
    dataset = OFRecordDataset(f"{web.url}/part-00002", retries=2)
    web.drops = 2
    assert dataset[5] == OFRecordDataset(local)[2205]
    loader = ImageLoader(dataset, 800, on_error="skip", **OPTIONS)
    web.drops = 1000
    with pytest.raises(DataError, match="part-00002.*after 3 tries"):
        list(loader)
    web.drops = 0
    assert len(list(loader)) == 1
    assert loader.skipped == []


def test_remote_data_after_a_fork(s3):
    code = """
        import os, sys, ofpipe
        options = {"endpoint_url": sys.argv[1], "key": "dummy", "secret": "dummy"}
        dataset = ofpipe.OFRecordDataset("s3://bucket/data", storage_options=options)
        first = dataset[7]
        if (child := os.fork()) == 0:
            print(dataset[7] == first, flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """
    result = run_python(code, s3.url)
    assert result.stdout == "True\n", result.stderr
