"""WebDataset, Parquet and TFRecord in their rarer forms, and patterns that name shards."""

import json
import os
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.conversions import TFRECORD, write_parquet
from support.sources import Converted, files_in, photos_named, put, small, tar_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
LABELS = [2, 0, 2, 1]


def shard(image, others, rows=range(4)):
    """`others` maps a pattern of names to a function of the row."""
    files = {}
    for i in rows:
        files[image.format(i)] = small(i)
        files |= {name.format(i): content(i) for name, content in others.items()}
    return tar_of(files)


def label(i):
    return b"%d" % LABELS[i]


def label_field(key, **more):
    return lambda i: json.dumps({key: LABELS[i], **more}).encode()


@pytest.mark.parametrize(
    ("image", "name", "content"),
    [
        ("k{}.input.jpg", "k{}.target.cls", label),
        ("a{}_v1.5.jpg", "a{}_v1.5.cls", label),
        ("cat.{}.jpg", "cat.{}.cls", label),
        ("{}.image.jpg", "{}.label.txt", label),
        ("x{0}/{0}.jpg", "x{0}/{0}.cls", label),
        ("x{0}/{0}.jpg", "x{0}/{0}.class_id", label),
        ("{}.jpg", "{}.json", label_field("class_id")),
        ("{}.jpg", "{}.meta.json", label_field("label")),
        ("part{0}/{0}.jpg", "part{0}/{0}.json", label_field("label")),
        ("{}.jpg", "{}.json", label_field("label", mask="x" * (1 << 20))),
    ],
)
def test_webdataset_labels_under_other_names(image, name, content):
    put({"a.tar": shard(image, {name: content})})
    got = Converted("a.tar")
    assert (got.labels, got.warnings) == (LABELS, "")
    assert Converted("a.tar", labels=False).labels == [None] * 4


def test_two_label_members_need_a_choice():
    others = {"{}.coarse.cls": lambda i: b"%d" % (i // 2), "{}.fine.cls": label}
    put({"a.tar": shard("{}.jpg", others)})
    with pytest.raises(ofpipe.DataError, match=r"coarse.cls .* .fine.cls .*`label_key=`"):
        Converted("a.tar")
    assert Converted("a.tar", label_key="fine.cls").labels == LABELS


def test_a_mask_is_not_taken_for_the_image():
    put({"s.tar": tar_of({"0.mask.png": small(1), "0.rgb.png": small(0), "0.cls": b"3"})})
    (record,) = Converted("s.tar").records
    assert (record["encoded"], record["mask.png"]) == ([small(0)], [small(1)])


def test_keys_in_folders_and_brace_patterns():
    captions = {"{0}x/k{0}.txt": lambda i: b"photo %d" % i, "{0}x/k{0}.npy": lambda i: b"array"}
    put({f"00{i}.tar": shard("{0}x/k{0}.jpg", captions, [2 * i, 2 * i + 1]) for i in range(3)})
    got = Converted("{000..001}.tar")
    assert got.values("txt") == [[b"photo %d" % i] for i in range(4)]
    assert (got.labels, got.report.fields) == ([None] * 4, ["npy", "txt"])
    assert len(Converted("00{0,2}.t*").records) == 4
    with pytest.raises(FileNotFoundError, match="003.tar"):
        Converted("{000..003}.tar")


@pytest.mark.parametrize("pattern", ["s/**/*.tar", "s/**"])
def test_a_double_star_finds_shards_at_every_depth(pattern):
    paths = ["s/0.tar", "s/a/1.tar", "s/b/c/2.tar"]
    put({path: shard("{}.jpg", {"{}.cls": label}, [i]) for i, path in enumerate(paths)})
    put({"s/README.md": b"text"})
    os.symlink("a", "s/again")
    assert Converted(pattern).labels == LABELS[:3]


@pytest.mark.parametrize(
    "describe", [lambda item: {"_type": "List", "feature": item}, lambda item: [item]]
)
def test_parquet_with_several_labels_a_row(describe):
    several = [[0, 1], [2], []]
    features = {"label": describe({"_type": "ClassLabel", "names": [*"abc"]})}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    images = [small(i) for i in range(3)]
    pq.write_table(pa.table({"image": images, "label": several}, metadata=metadata), "a.parquet")
    got = Converted("a.parquet")
    assert (got.values("label"), got.labels, got.dataset.classes) == (several, [None] * 3, [*"abc"])


@pytest.mark.parametrize(("stored", "labels"), [([-1, -1], [None] * 2), ([-1, 1], [-1, 1])])
def test_parquet_with_minus_one(stored, labels):
    columns = {"image": [small(0), small(1)], "label": stored}
    got = Converted(write_parquet(Path("a.parquet"), columns, label=["x", "y"]))
    assert got.labels == labels


def test_parquet_with_a_target_that_is_no_class():
    path = write_parquet(Path("a.parquet"), {"image": [small(0)], "target": [0.5]})
    with pytest.raises(ofpipe.DataError, match="record 0: .*0.5.*`labels=False`"):
        Converted(path)
    assert Converted(path, labels=False).values("target") == [[0.5]]


@pytest.mark.parametrize(
    "cell",
    [
        lambda name: {"bytes": None, "path": name},
        lambda name: {"bytes": None, "path": os.path.abspath(f"d/photos/{name}")},
        lambda name: {"bytes": None, "path": f"/home/another/.cache/photos/{name}"},
        lambda name: name,
    ],
)
def test_parquet_with_paths_in_place_of_bytes(cell):
    put(photos_named(f"d/photos/{i}.jpg" for i in range(4)))
    cells = [cell(f"{i}.jpg") for i in range(4)]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    columns = {"image": pa.array(cells, None if cells[0] == "0.jpg" else kind), "label": LABELS}
    assert Converted(write_parquet(Path("d/a.parquet"), columns)).labels == LABELS
    elsewhere = write_parquet(Path("far/a.parquet"), columns)
    with pytest.raises(ofpipe.DataError, match=r"record \d.*\.jpg.*`root=`"):
        Converted(elsewhere)
    assert Converted(elsewhere, root="d/photos").labels == LABELS


def test_tfrecord_compressed_with_zlib():
    put({"plain": TFRECORD, "packed": zlib.compress(TFRECORD), "cut": zlib.compress(TFRECORD)[:-9]})
    report = ofpipe.convert("packed", "a", parts=2)
    ofpipe.convert("plain", "b", parts=2)
    assert files_in("a") == files_in("b")
    assert (report.labels_from, report.class_count) == ("the feature 'image/class/label'", 4)
    with pytest.raises(ofpipe.DataError, match="cut: truncated"):
        Converted("cut", skip_bad=True)
    record = Converted("plain", labels=False, keep_order=True).records[0]
    assert ("class/label" in record, record["source/class/label"]) == (False, [1])
