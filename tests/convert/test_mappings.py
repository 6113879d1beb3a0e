"""Any iterable of mappings as a source."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import pillow_image
from support.sources import Converted, photos_named, put, small

import ofpipe

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(
    "row",
    [
        lambda i: {"encoded": small(i), "class/label": i % 2},
        lambda i: {"image": Image.open(io.BytesIO(small(i))), "label": np.int64(i % 2)},
        lambda i: {"image": {"bytes": small(i), "path": None}, "label": "xy"[i % 2]},
        lambda i: {"img": {"bytes": None, "path": f"{i}.jpg"}, "target": torch.tensor(i % 2)},
        lambda i: {"file_name": Path(f"{i}.jpg"), "label": bool(i % 2)},
        lambda i: {"__key__": str(i), "jpg": np.frombuffer(small(i), np.uint8), "cls": i % 2},
    ],
)
def test_files_keep_their_bytes(row):
    put(photos_named(f"{i}.jpg" for i in range(4)))
    got = Converted(map(row, range(4)), parts=2)
    assert (got.labels, got.report.fields) == ([0, 1, 0, 1], [])
    assert not [name for name in os.listdir(Path(got.dataset.parts[0]).parent) if "staging" in name]


def test_pixels_are_stored_without_loss():
    pixels = np.asarray(pillow_image(small(0)))
    edited = Image.open(io.BytesIO(small(1)))
    edited.paste(Image.fromarray(pixels))
    images = [pixels, torch.tensor(pixels).permute(2, 0, 1), edited]
    for record in Converted([{"image": image} for image in images]).records:
        np.testing.assert_array_equal(pillow_image(record["encoded"][0]), pixels)


def test_other_values_become_features():
    def row(i):
        boxes = [{"box": [1, 2, 3, 4 + i / 2], "kind": "a"}] * i
        return {
            "image": small(i),
            "labels": [3] * i,
            "score": [1, 0.5, None][i],
            "objects": boxes,
        } | {
            "height": 180,
            "mask": Image.new("L", (2, 2), 7),
            "outline": [[1, 2], [3]],
        }

    got = Converted(map(row, range(3)), keep_order=True)
    assert (got.labels, got.values("labels")) == ([None] * 3, [[], [3], [3, 3]])
    np.testing.assert_array_equal(got.dataset.column("score"), [1, 0.5, np.nan])
    record = got.records[1]
    assert (record["height"], record["source/height"]) == ([16], [180])
    assert (list(record["objects/box"]), record["objects/kind"]) == ([1, 2, 3, 4.5], [b"a"])
    assert record["outline"] == [b"[[1, 2], [3]]"]
    assert Image.open(io.BytesIO(record["mask"][0])).getpixel((1, 1)) == 7


def test_a_dataset_converts_to_itself(photos):
    ofpipe.convert(photos, "first", keep_order=True)
    ofpipe.convert(ofpipe.OFRecordDataset("first"), "second", keep_order=True)
    first, second = map(ofpipe.OFRecordDataset, ["first", "second"])
    assert (repr(list(second)), second.classes) == (repr(list(first)), first.classes)


def test_bad_rows_are_named():
    images = [small(0), b"text", None, "absent.jpg", np.zeros((4, 4)), small(1)]
    rows = [{"image": image, "label": None if i == 5 else 1} for i, image in enumerate(images)]
    with pytest.raises(ofpipe.DataError, match="record 2.*: not an image.*`skip_bad=True`"):
        Converted(rows[:5])
    assert [e.record for e in Converted(rows, skip_bad=True).report.skipped] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ([], ValueError, "empty"),
        ([(b"", 1)], TypeError, "must be a mapping"),
        ({"train": [], "test": []}, TypeError, "'train', 'test'; if those are splits"),
        ([{"a": b"", "b": b""}], ofpipe.DataError, "image_key.*'a', 'b'"),
        ([{"image": b"", "label": 0.5}], ofpipe.DataError, "record 0.*`labels=False`"),
    ],
)
def test_what_is_refused_leaves_nothing(source, error, message):
    with pytest.raises(error, match=message):
        ofpipe.convert(source, "data")
    assert not os.listdir()


def test_a_generator_of_paths_is_no_source_of_mappings():
    put(photos_named(["p/a/0.jpg", "p/b/1.jpg"]))
    assert Converted(Path().glob("p")).labels == [0, 1]


def test_a_hugging_face_dataset_is_not_decoded():
    import datasets  # here, since it takes seconds

    kinds = {"photo": datasets.Image(), "kind": datasets.ClassLabel(names=["z", "y", "x"])}
    columns = {"photo": [{"bytes": small(i), "path": None} for i in range(2)], "kind": [2, 0]}
    dataset = datasets.Dataset.from_dict(columns, datasets.Features(kinds))
    for source in dataset, dataset.to_iterable_dataset():
        got = Converted(source)
        assert (got.labels, got.classes) == ([2, 0], ["x", "z"])
    assert dataset.features["photo"].decode
