"""The seek points of a DataLoader's images are kept by their bytes, and can only cost speed."""

import random
import struct

import pytest
from support import jpeg, pillow_image
from support.loaders import Made, assert_as_torch, raises_from_workers
from torchvision.transforms import functional as f

import ofpipe
from ofpipe._sources.content_index import ContentIndex

FILES = [jpeg(300, 200, seed) for seed in range(6)]


def corner(data):
    return f.to_tensor(pillow_image(data).crop((170, 120, 290, 190)))


def stored(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_bytes_without_a_path_are_indexed_once(cache_folder, workers):
    assert_as_torch(Made(FILES, corner), num_workers=workers)
    first = stored(cache_folder)
    assert all(any(key in file for file in first.values()) for key in map(key_end, FILES))
    assert_as_torch(Made(FILES[::-1], corner), num_workers=2 - workers)
    assert stored(cache_folder) == first
    assert all(path.stat().st_mode & 0o77 == 0 for path in first if path.stat().st_size > 200)


def key_end(data):
    return struct.pack("<I", len(data))


def test_a_file_that_is_cut_later_still_raises(workers):
    list(ofpipe.DataLoader(Made(FILES, corner)))
    with raises_from_workers(OSError, match="truncated"):
        list(ofpipe.DataLoader(Made([FILES[0][:-900]], corner), num_workers=workers))


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_index_changes_no_batch(cache_folder, seed):
    list(ofpipe.DataLoader(Made(FILES, corner)))
    r = random.Random(seed)
    for path, content in stored(cache_folder).items():
        damaged = bytes(r.randrange(256) if n and r.random() < 0.03 else n for n in content)
        path.write_bytes(damaged[: r.randrange(len(content) + 1)] if seed == 0 else damaged)
    assert assert_as_torch(Made(FILES, corner), epochs=2).stats.fast_images == 12


def test_every_key_is_found_among_more_than_the_first_tables_hold(tmp_path):
    r = random.Random(0)
    entries = {r.randbytes(8) + key_end(bytes(99)): r.randbytes(n % 60) for n in range(12_000)}
    writer = ContentIndex(tmp_path)
    for key, points in entries.items():
        writer.add(key, points)
    reader = ContentIndex(tmp_path)
    assert {key: reader.find(key) for key in entries} == entries
    assert reader.find(r.randbytes(12)) is None


def test_a_variable_moves_the_index_or_turns_it_off(cache_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for value, expected in ("off", []), ("elsewhere", ["elsewhere"]):
        monkeypatch.setenv("OFPIPE_INDEX_DIR", value)
        list(ofpipe.DataLoader(Made(FILES, corner), 8))
        assert [path.name for path in tmp_path.iterdir()] == expected
    assert not cache_folder.exists()


def test_an_index_that_cannot_be_stored_warns(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OFPIPE_INDEX_DIR", str(tmp_path / "file/index"))
    with pytest.warns(RuntimeWarning, match="cannot be stored"):
        assert_as_torch(Made(FILES, corner))
