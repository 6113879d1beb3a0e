import json
import pickle
import shutil
import struct
import subprocess
import sys

import fsspec
import numpy as np
import pytest
import torch
from google.protobuf import descriptor_pb2
from support import ONEFLOW, ROOT, run_python, write_images

import ofpipe
from ofpipe import DataError, OFRecordDataset, OFRecordWriter

DTYPES = {"int32": np.int32, "int64": np.int64, "float": np.float32, "double": np.float64}


def ids(data):
    return [int(record["id"][0]) for record in OFRecordDataset(data)]


def write_ids(path, *values):
    with OFRecordWriter(path.parent / "scratch") as writer:
        for value in values:
            writer.write({"id": value})
    (path.parent / "scratch/part-00000").rename(path)


@pytest.mark.parametrize("part", json.loads((ONEFLOW / "records.json").read_text()).items())
def test_oneflows_records_read_as_recorded(part):
    name, recorded = part
    for record, expected in zip(OFRecordDataset(ONEFLOW / name), recorded, strict=True):
        assert record.keys() == expected.keys()
        for key, feature in expected.items():
            if "hex" in feature:
                assert [value.hex() for value in record[key]] == feature["hex"]
            elif "lengths" in feature:
                assert list(map(len, record[key])) == feature["lengths"]
            elif feature["kind"] in DTYPES:
                wanted = np.array(feature["values"], DTYPES[feature["kind"]])
                np.testing.assert_array_equal(record[key], wanted, strict=True)
            else:
                assert record[key] == []


def test_opening_writes_nothing(tmp_path):
    shutil.copytree(ONEFLOW / "imagenet", tmp_path / "data")
    before = sorted(tmp_path.rglob("*"))
    assert sum(len(labels) for _, labels in ofpipe.ImageLoader(tmp_path / "data", 5)) == 12
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"\0\xff", [b"\0\xff"]),
        ("é", ["é".encode()]),
        ([b"", b"a\0"], [b"", b"a\0"]),
        ([], []),
        (None, []),
        (-7, np.array([-7], np.int32)),
        (True, np.array([1], np.int32)),
        ([1, 2**31], np.array([1, 2**31], np.int64)),
        ([1, 0.1], np.array([1, 0.1])),
        (np.float32(0.1), np.array([0.1], np.float32)),
        (np.array([[1, 2], [3, 4]], np.uint8), np.array([1, 2, 3, 4], np.int32)),
        (np.array([-(2**63), 2**63 - 1]), np.array([-(2**63), 2**63 - 1])),
        (np.array([], np.float32), np.array([], np.float32)),
        (np.array([], np.int64), np.array([], np.int64)),
        (torch.tensor([5]), np.array([5], np.int64)),
    ],
)
def test_values_keep_their_kind(tmp_path, value, expected):
    with OFRecordWriter(tmp_path) as writer:
        writer.write({"clé": value})
    actual = OFRecordDataset(tmp_path)[0]["clé"]
    if isinstance(expected, list):
        assert actual == expected
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_written_bytes_equal_oneflows(tmp_path):
    write_ids(tmp_path / "ours", 0, 1, 2, 3)
    assert (tmp_path / "ours").read_bytes() == (ONEFLOW / "ids/part-0").read_bytes()


@pytest.mark.parametrize(
    "record",
    [
        {},
        {"a": 2**63},
        {"a": [-1, 2**63]},
        {"a": [1, b"x"]},
        {"a": 1j},
        {"a": [[1], [1, 2]]},
        {1: 1},
    ],
)
def test_a_refused_record_leaves_the_rest_whole(tmp_path, record):
    with OFRecordWriter(tmp_path) as writer:
        writer.write({"id": 1})
        with pytest.raises((TypeError, ValueError), match="feature"):
            writer.write(record)
        writer.write({"id": 2})
    assert ids(tmp_path) == [1, 2]


def test_writer_starts_new_parts_and_never_overwrites(tmp_path):
    with OFRecordWriter(tmp_path, part_bytes=50) as writer:
        for number in range(5):
            writer.write({"id": number})
    assert len(OFRecordDataset(tmp_path).parts) == 3
    with pytest.raises(FileExistsError):
        OFRecordWriter(tmp_path)
    assert ids(tmp_path) == list(range(5))


def test_an_interrupted_dataset_does_not_open_as_whole(tmp_path):
    with pytest.raises(KeyError), OFRecordWriter(tmp_path) as writer:
        writer.write({"id": 7})
        raise KeyError
    with pytest.raises(DataError, match="incomplete"):
        OFRecordDataset(tmp_path)
    (tmp_path / "ofpipe-incomplete").unlink()
    assert ids(tmp_path) == [7]


@pytest.mark.parametrize("pattern", ["part-{}", "part-{:05d}", "train-{}"])
def test_parts_come_in_numeric_order(tmp_path, pattern):
    folder = tmp_path / "we[ir]d *"
    folder.mkdir()
    for number in range(12):
        write_ids(folder / pattern.format(number), number)
    (folder / "README.md").write_text("no part")
    assert ids(folder) == list(range(12))
    assert ids(f"{tmp_path}/*/{pattern[:4]}*") == list(range(12))
    assert ids([folder / pattern.format(3), str(folder / pattern.format(1))]) == [3, 1]


def test_linked_parts_are_followed(tmp_path):
    (tmp_path / "part-0").symlink_to(ONEFLOW / "ids/part-1")
    assert ids(tmp_path) == list(range(4, 11))


def test_doubtful_folders_are_reported(tmp_path):
    with pytest.raises(FileNotFoundError, match="no part files"):
        OFRecordDataset(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        OFRecordDataset(tmp_path / "absent")
    with pytest.raises(ValueError, match="several datasets"):
        OFRecordDataset(ONEFLOW / "coords")
    write_ids(tmp_path / "part-0", 0)
    write_ids(tmp_path / "part-2", 2)
    with pytest.raises(DataError, match="no part number 1"):
        OFRecordDataset(tmp_path)
    assert ids([tmp_path / "part-0", tmp_path / "part-2"]) == [0, 2]
    write_ids(tmp_path / "part-02", 2)
    with pytest.raises(DataError, match="part-02, part-2"):
        OFRecordDataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "record", "cause"),
    [
        ("bad_protobuf", 1, "protobuf"),
        ("cut_header", 3, "ends inside the record's length"),
        ("cut_payload", 2, "truncated"),
        ("negative_length", 1, "length is -5"),
        ("zero_length", 1, "length is 0"),
        ("straddle", 1, "truncated"),
    ],
)
def test_damaged_parts_are_named(name, record, cause):
    with pytest.raises(DataError, match=f"{name}-0, record {record}: .*{cause}"):
        ids(f"{ONEFLOW}/damaged/{name}-*")


def test_an_empty_part_among_good_ones_is_no_error():
    assert ids(f"{ONEFLOW}/damaged/empty_middle-*") == [0, 1, 2]
    with pytest.raises(DataError, match="empty"):
        ofpipe.ImageLoader(ONEFLOW / "damaged/empty-0", 1)


def test_a_key_that_is_no_text_is_named(tmp_path):
    part = (ONEFLOW / "ids/part-0").read_bytes()
    (tmp_path / "part-0").write_bytes(part.replace(b"id", b"\x8bd", 1))
    with pytest.raises(DataError, match=r"record 0: .*key b'\\x8bd' is not UTF-8"):
        ids(tmp_path)


def test_an_absurd_length_is_refused(tmp_path):
    (tmp_path / "part-0").write_bytes(struct.pack("<q", 2**60) + b"x" * 20)
    with pytest.raises(DataError, match="1,152,921,504,606,846,976"):
        OFRecordDataset(tmp_path)


def test_indexing_and_pickling():
    dataset = pickle.loads(pickle.dumps(OFRecordDataset(ONEFLOW / "ids")))
    assert dataset[-1]["id"] == 19
    assert dataset[np.int64(11)]["id"] == 11
    with pytest.raises(IndexError, match="20"):
        dataset[20]


@pytest.mark.parametrize("options", [{}, {"cache_dir": "cache"}])
def test_a_dataset_travels_to_another_process(data, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    dataset = OFRecordDataset(data, **options)
    expected = dataset[40]["filename"]
    (tmp_path / "pickled").write_bytes(pickle.dumps(dataset))
    code = "import pickle, pathlib; data = pickle.loads(pathlib.Path('pickled').read_bytes())"
    result = run_python(code + "; print(data[40]['filename'])")
    assert result.stdout == f"{expected}\n", result.stderr


def test_errors_pickle_and_print_names_as_text():
    error = pickle.loads(pickle.dumps(DataError("bad", part="p", record=0, filename="a\x1b[2J\n")))
    assert str(error) == r"p, record 0, a\x1b[2J\n: bad"


def test_the_compiled_schema_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/compile_schema.py", tmp_path / "new"], check=True)
    new, old = (
        descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes())
        for path in (tmp_path / "new", ROOT / "ofpipe/_records/schema.binpb")
    )
    assert new == old


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("**/part-*", 7),
        ("*/part-*", 2),
        ("**", 7),
        ("**/c", 4),
        ("b/**/part-0000?", 4),
        ("part-*", 1),
    ],
)
def test_globs_go_down_with_two_stars_and_pass_over_the_index(tmp_path, images, pattern, count):
    for folder, records in (".", 1), ("a", 2), ("b/c", 4):
        write_images(tmp_path / folder, images[:records])
    (tmp_path / "b/README").write_text("not a part")
    assert len(ofpipe.OFRecordDataset(f"{tmp_path}/{pattern}")) == count
    memory = fsspec.filesystem("memory")
    memory.put(f"{tmp_path}/", f"/{tmp_path.name}", recursive=True)
    assert len(ofpipe.OFRecordDataset(f"memory://{tmp_path.name}/{pattern}")) == count


def test_remote_parts_of_equal_numbers_come_in_one_order(tmp_path):
    names = [f"part-{1:0{digits}}" for digits in range(8, 0, -1)]
    for name in names:
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/{name}", b"")
    parts = OFRecordDataset(f"memory://{tmp_path.name}/part-*").parts
    assert [part.rpartition("/")[2] for part in parts] == names
