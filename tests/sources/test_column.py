"""OFRecordDataset.column."""

import fsspec
import numpy as np
import pytest
from support import jpeg

import ofpipe

IMAGE = jpeg(64, 64)
COUNT = 7


def record(i):
    features = {"a_before": i, "encoded": b"no image" if i == 3 else IMAGE, "class/label": 9 - i}
    features |= {
        "score": np.float32(i / 2),
        "name": f"n{i}",
        "pair": [i, 2**40],
        "some": [i] * (i % 3),
    }
    return features | ({"odd": i, "word": "w"} if i % 2 else {}) | {"mixed": "x" if i == 4 else 1}


@pytest.fixture
def folder(tmp_path):
    with ofpipe.OFRecordWriter(tmp_path, part_records=3) as writer:
        for i in range(COUNT):
            writer.write(record(i))
    ofpipe.build_index(tmp_path)
    return tmp_path


@pytest.mark.parametrize("place", ["indexed", "partly indexed", "remote"])
def test_each_form(folder, place):
    if place == "partly indexed":
        (folder / "ofpipe-index/part-00001.idx").unlink()
    if place == "remote":
        fsspec.filesystem("memory").put(str(folder), f"/{folder.name}", recursive=True)
    column = ofpipe.OFRecordDataset(
        f"memory://{folder.name}" if place == "remote" else folder
    ).column
    numbers = np.arange(COUNT)
    expected = {
        "a_before": numbers,
        "class/label": 9 - numbers,
        "score": np.float32(numbers / 2),
        "name": np.array([b"n%d" % i for i in numbers], object),
        "pair": np.int64([[i, 2**40] for i in numbers]),
        "odd": np.where(numbers % 2, numbers, np.nan),
        "word": np.array([b"w" if i % 2 else None for i in numbers]),
    }
    for key, values in expected.items():
        np.testing.assert_array_equal(column(key), values, strict=True)
    assert [row.tolist() for row in column("some")] == [[i] * (i % 3) for i in numbers]
    assert column("encoded")[0] == IMAGE
    with pytest.raises(ofpipe.DataError, match="no feature 'fold'; it has .*'score'"):
        column("fold")
    with pytest.raises(ofpipe.DataError, match="part-00001, record 1: .*bytes in some records"):
        column("mixed")


@pytest.mark.parametrize("is_indexed", [True, False])
def test_a_long_column_with_odd_records_among_the_others(tmp_path, is_indexed):
    labels, tiny = [2**40 if i == 1500 else i % 7 for i in range(2100)], jpeg(8, 8)
    with ofpipe.OFRecordWriter(tmp_path) as writer:
        for i, label in enumerate(labels):
            image = {} if i % 900 == 5 else {"encoded": tiny + bytes(i % 200)}
            writer.write(image | {"class/label": label, "score": i if i < 1024 else i / 2})
    if is_indexed:
        ofpipe.build_index(tmp_path)
    column = ofpipe.OFRecordDataset(tmp_path).column
    assert column("class/label").tolist() == labels
    assert column("score").tolist() == [i if i < 1024 else i / 2 for i in range(2100)]


def test_the_images_are_not_read(folder):
    part = folder / "part-00000"
    part.write_bytes(part.read_bytes().replace(IMAGE, bytes(len(IMAGE))))
    dataset = ofpipe.OFRecordDataset(folder)
    assert dataset.column("a_before").tolist() == list(range(COUNT))
    with pytest.raises(ofpipe.DataError, match="checksum"):
        dataset[0]


def test_a_damaged_entry_gives_no_wrong_label(folder):
    index = folder / "ofpipe-index/part-00002.idx"
    index.write_bytes(index.read_bytes().replace(b"\1\0\3\0\0\0", b"\1\0\4\0\0\0"))
    with pytest.raises(ofpipe.DataError, match="part-00002, record 0.*entry in the index"):
        ofpipe.OFRecordDataset(folder).column("class/label")


@pytest.mark.parametrize(
    ("key", "change"),
    [("class/label", {"class/label": 50}), ("name", {"name": "", "encoded": IMAGE + b"xx"})],
)
def test_a_replaced_part_of_the_same_size_gives_no_old_values(folder, key, change):
    with ofpipe.OFRecordWriter(folder / "new") as writer:
        for i in range(3):
            writer.write(record(i) | (change if i == 1 else {}))
    (folder / "new/part-00000").replace(folder / "part-00000")
    with pytest.raises(ofpipe.DataError, match="part-00000, record 1.*index is stale"):
        ofpipe.OFRecordDataset(folder).column(key)
