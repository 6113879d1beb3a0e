"""The source over a plain list of files, driven by the pipeline alone."""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import mixed_images, pillow_image

from ofpipe import DataError, InPlaceDataset, MachineError
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._sources.index_folder import chosen_folder
from ofpipe._sources.listed import ListedSource

FILES = mixed_images(14)
BASELINE = 12


@pytest.fixture
def paths(tmp_path):
    found = [tmp_path / "photos" / f"{i % 3}" / f"é {i}.jpg" for i in range(len(FILES))]
    for path, data in zip(found, FILES, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return list(map(str, found))


def open_files(paths, engine):
    source = ListedSource(InPlaceDataset(paths, labels=False), engine)
    source.store_index_in(chosen_folder(None))
    return source


def walked(runtime, source, numbers=range(14), files=FILES):
    """Checks the pixels too."""
    batch = load_batch(runtime, Spec((OutputSpec(),)), source, np.array(numbers)).or_raise()
    for number, pixels in zip(numbers, batch.outputs[0].ragged(), strict=True):
        assert np.array_equal(pixels, pillow_image(files[number]))
    return int(batch.is_walked.sum())


def test_seek_points_serve_later_calls_threads_and_copies(paths):
    runtime = Runtime(2)
    source = open_files(paths, runtime.engine)
    with ThreadPoolExecutor(2) as pool:
        halves = [range(0, 14, 2), range(1, 14, 2)]
        assert sum(pool.map(lambda half: walked(runtime, source, half), halves)) == BASELINE
    assert walked(runtime, source, [3, 3, 13, 0]) == 0
    assert walked(runtime, pickle.loads(pickle.dumps(source))) == 0
    assert walked(runtime, open_files(paths[::-1], runtime.engine), files=FILES[::-1]) == 0


def test_a_forked_child_shares_what_it_finds(paths):
    runtime = Runtime(0)
    source = open_files(paths, runtime.engine)
    assert walked(runtime, source, [0, 1]) == 2
    child = multiprocessing.get_context("fork").Process(target=walked, args=(runtime, source))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert walked(runtime, source) == 0


def test_errors_name_the_file(paths, tmp_path, backend):
    runtime = Runtime(0, backend)
    source = open_files(paths, runtime.engine)
    walked(runtime, source)
    os.remove(paths[0]), os.remove(paths[1]), os.mkfifo(paths[1])
    os.truncate(paths[2], len(FILES[2]) // 2), os.truncate(paths[3], 0)
    source = open_files(paths, runtime.engine)
    errors = load_batch(runtime, Spec((OutputSpec(),)), source, np.arange(5)).errors
    assert [(type(e), e.filename) for _, e in sorted(errors.items())] == [
        (DataError, path) for path in paths[:4]
    ]
    for i, cause in enumerate(["No such file", "no regular file", "truncated", "empty"]):
        assert cause in errors[i].cause
    (tmp_path / "photos").rename(tmp_path / "gone")
    with pytest.raises(MachineError, match="is missing"):
        walked(runtime, source, [5])


def test_relative_paths_outlast_a_change_of_folder(paths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runtime = Runtime(0)
    source = open_files([paths[0], *map(os.path.relpath, paths[1:])], runtime.engine)
    other = open_files(list(map(os.path.relpath, paths)), runtime.engine)
    monkeypatch.chdir("/")
    assert (walked(runtime, source), walked(runtime, other)) == (BASELINE, 0)
