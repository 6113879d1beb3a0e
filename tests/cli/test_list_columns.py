"""Where a list's paths start, which column is its label, and what becomes of the others."""

import json
import math
import re

import numpy as np
import pytest
from cli.helpers import Converted, lines, photos_named, put, small
from cli.test_safety import interrupt

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
SIX = range(6)
LABELS = [i % 3 for i in SIX]


def listed(header, row, name="l.csv", image="{}.jpg"):
    put(photos_named(map(image.format, SIX)) | {name: lines(*header, *map(row, SIX))})
    return name


@pytest.mark.parametrize(
    ("name", "image", "row"),
    [
        ("val.txt", "val/v{}.JPEG", "v{i}.JPEG {label}"),
        ("meta/train.txt", "images/x/{}.jpg", "x/{i} {label}"),
        ("meta/train.txt", "images/{}.jpg", "images/{i}.jpg {label}"),
        ("l.csv", "train/train/00{}e5.png", "00{i}e5,{label}"),
        ("l.csv", "train/{}.jpg", "{i},{label}"),
        ("l.txt", "big/a/b c/{}.jpg", "/a/b c/{i}.jpg {label}"),
        ("l.txt", "a b/{}.jpg", "{label} a b/{i}.jpg"),
        ("l.lst", "1.2.{}.jpg", "{i}\t{label}.000000\t1.2.{i}"),
    ],
)
def test_the_images_are_found(name, image, row):
    put({"test/other.jpg": small(9), "meta/masks/x/0.png": small(9)})
    got = Converted(listed([], lambda i: row.format(i=i, label=i % 3), name, image))
    assert (got.labels, got.warnings) == (LABELS, "")


def test_the_same_names_in_two_folders_need_a_root():
    name = listed(["file,label"], lambda i: f"{i}.jpg,{i % 3}", "d/l.csv", "d/train/{}.jpg")
    put({f"d/test/{i}.jpg": small(9) for i in SIX})
    with pytest.raises(ofpipe.DataError, match="'d/test', 'd/train': choose one with --root"):
        Converted(name)
    assert Converted(name, root="d/train").labels == Converted(name, root="train").labels == LABELS
    with pytest.raises(NotADirectoryError, match="the root nowhere"):
        Converted(name, root="nowhere")


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ([], "z{i}.jpg,{label}", "line 1, z0.jpg: .*No such file.*--root"),
        (["id,label"], "z{i},{label}", "no line names an image.*--root"),
        (["id,label"], "{i},{label}", "line 2, 0.*: several images have this stem"),
        (["path,label"], "{i}.jpg,{i}.5", "'0.5' is no plain whole number.*--no-labels"),
        (["path,label"], "{i}.jpg,{i} 16", "'0 16' is no plain whole number.*--no-labels"),
        (["path,age,sex"], "{i}.jpg,{i},f", "unclear which column.*--label-key.*--no-labels"),
        ([], "{i}.jpg 0 1 {label}", "unclear which column"),
    ],
)
def test_what_stops_names_the_option_that_settles_it(header, row, message):
    put({"0.png": small(9)})
    with pytest.raises(ofpipe.DataError, match=message):
        Converted(listed(header, lambda i: row.format(i=i, label=i % 3)))


@pytest.mark.parametrize(
    ("header", "cell", "key"),
    [
        (["image,caption"], "thing {}", "caption"),
        (["image,answer"], '"a dog, and {} cats"', "answer"),
        (["image,fold"], "{}", "fold"),
        (["image,patient_id"], "p{}", "patient_id"),
        (["image,tags"], "haze {}", "tags"),
        (["image,score"], "{}.25", "score"),
        (["image,mask"], "masks/{}.png", "mask"),
        (["image,label"], "-1", "label"),
        ([], "one dog and {} cats", "column_2"),
    ],
)
def test_what_is_no_label_is_kept_as_a_field(header, cell, key):
    got = Converted(listed(header, lambda i: f"{i}.jpg,{cell.format(i)}"))
    assert (got.labels, got.report.fields) == ([None] * 6, [key])


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        (["image,who"], ["ann", "bob"], "from the column 'who' of l.csv, which has 'ann', 'bob'"),
        (["image,dx,age"], ["nv,3", "mel,4"], "from the column 'dx'"),
        ([], ["n0,1,2,3,4", "n1,1,2,3,4"], "from the column 'column_2'"),
        ([], "012345", "6 images get 6 classes"),
        (["image,label"], ["rust", "scab", "scab rust"], "'scab rust'.*several tags"),
        (["image,label"], ["haze primary", "clear primary water", "road clear primary"], "tags"),
        (["image,label"], ["A|B", "B", "A"], "tags"),
        (["image,label"], [f"a dog and {i} cats" for i in SIX], "sentences"),
        (["image,label"], ["1", "-1"], "the label -1 .* may mean none"),
    ],
)
def test_a_guess_is_shown(header, cells, message):
    got = Converted(listed(header, lambda i: f"{i}.jpg,{cells[i % len(cells)]}"))
    assert len(set(got.labels)) == len(cells)
    assert re.search(message, got.warnings)


@pytest.mark.parametrize(
    "names",
    [
        ["sea lion", "lion", "sea snake"],
        ["Audi A4 Sedan 2012", "Audi A5 Coupe 2012", "BMW M3 Coupe 2012"],
        ["great white shark, man-eating shark", "tiger shark", "hammerhead"],
    ],
)
def test_class_names_of_several_words_are_no_tags(names):
    got = Converted(listed(["id\tbreed"], lambda i: f"{i}\t{names[i % 3]}"))
    assert (got.classes, got.warnings) == (names * 2, "")


def test_ids_before_the_paths_are_no_labels():
    names = [f"{['001.Auk', '002.Gull'][i // 3]}/{i}.jpg" for i in SIX]
    put(photos_named(f"images/{name}" for name in names))
    put({"images.txt": lines(*(f"{i + 1} {name}" for i, name in enumerate(names)))})
    got = Converted("images.txt")
    assert (got.labels, got.values("column_1")) == ([0, 0, 0, 1, 1, 1], [[i + 1] for i in SIX])


def test_every_column_is_kept_in_its_own_kind():
    columns = {
        "fold": (["0", "1", "-2"], np.int64([0, 1, -2])),
        "big": (["1", "2", str(2**40)], np.int64([1, 2, 2**40])),
        "age": (["1", "", "2.5e-3"], np.float64([1, math.nan, 0.0025])),
        "weight": (["0,5", "NA", "2"], np.float64([0.5, math.nan, 2])),
        "visits": (["3", "", "4"], np.float64([3, math.nan, 4])),
        "zip": (["007", "12", "13"], np.array([b"007", b"12", b"13"], object)),
        "hash": (["12e45", "1e5", "77"], np.array([b"12e45", b"1e5", b"77"], object)),
        "note": (['"a; ""b""\nc"', "", "é"], np.array([b'a; "b"\nc', b"", "é".encode()], object)),
        "width": (["7", "8", "9"], np.int64([7, 8, 9])),
    }
    rows = [";".join([f"{2 - i}.jpg", *(c[i] for c, _ in columns.values()), "1"]) for i in range(3)]
    put(photos_named(["0.jpg", "1.jpg", "2.jpg"]))
    put({"l.csv": lines(";".join(["path", *columns, "label"]), *rows)})
    got = Converted("l.csv", keep_order=True)
    assert [record["encoded"] for record in got.records] == [[small(2)], [small(1)], [small(0)]]
    for key, (_, expected) in columns.items():
        actual = got.dataset.column("source/width" if key == "width" else key)
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert (got.values("visits"), got.values("width")) == ([[4], [], [3]], [[24]] * 3)


def test_a_comma_that_may_mark_thousands_is_not_guessed():
    got = Converted(listed(["path;label;price"], lambda i: f"{i}.jpg;0;1,25{i}"))
    assert got.values("price")[0] == [b"1,250"]
    assert "'price' is stored as text" in got.warnings


def test_a_stray_word_among_numbers_and_an_empty_label_column_are_pointed_out():
    got = Converted(listed(["path,label,age"], lambda i: f"{i}.jpg,,{'#DIV/0!' if i == 2 else i}"))
    assert "line 4: '#DIV/0!' is no number, so column 'age' is stored as text" in got.warnings
    assert "the column 'label' of l.csv is empty" in got.warnings


def test_without_labels_their_column_is_a_field():
    got = Converted(listed(["image,target"], lambda i: f"{i}.jpg,{i / 4 + 0.125}"), labels=False)
    assert (got.values("target"), got.labels) == ([[i / 4 + 0.125] for i in SIX], [None] * 6)


def test_a_part_is_not_reused_after_a_cell_changed():
    interrupt(listed(["path,label,fold"], lambda i: f"{i}.jpg,0,1"), "data", after=5)
    put({"l.csv": lines("path,label,fold", *(f"{i}.jpg,0,2" for i in SIX))})
    assert ofpipe.convert("l.csv", "data", parts=4).parts_reused == 0


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl"])
@pytest.mark.parametrize("image", ["{}.jpg", "sub{0}/{0}.jpg"])
def test_hugging_faces_metadata_by_file_and_by_folder(name, image):
    def row(i):
        fields = {"file_name": image.format(i), "text": f"thing {i}", "depth_file_name": "0.png"}
        return json.dumps(fields) if name.endswith("jsonl") else ",".join(fields.values())

    header = ["file_name,text,depth_file_name"] * name.endswith("csv")
    listed(header, row, f"train/{name}", f"train/{image}")
    put({"train/0.png": small(9)})
    for source in "train", f"train/{name}":
        got = Converted(source)
        assert got.values("text") == [[b"thing %d" % i] for i in SIX]
        assert (got.labels, got.values("depth")) == ([None] * 6, [[small(9)]] * 6)


def test_json_lines_keep_their_types():
    def row(i):
        objects = {"bbox": [[1, 2, 3, 4.5 if i == 5 else 4]] * (i % 3), "names": ["a"] * (i % 3)}
        fields = {"file_name": f"{i}.jpg", "label": "xy"[i % 2], "id": str(i), "objects": objects}
        return json.dumps(fields | ({"seen": True} if i else {}))

    got = Converted(listed([], row, "metadata.jsonl"), keep_order=True)
    assert (got.classes, got.values("id")[1]) == ([*"xyxyxy"], [b"1"])
    assert got.values("seen")[:2] == [[], [1]]
    assert got.values("objects/names")[:3] == [[], [b"a"], [b"a", b"a"]]
    assert {record["objects/bbox"].dtype for record in got.records} == {np.dtype(np.float64)}
    assert got.values("objects/bbox")[5] == [1, 2, 3, 4.5] * 2
    put({"metadata.jsonl": lines(row(0), "", row(1)[:-1])})
    with pytest.raises(ofpipe.DataError, match="line 3: no valid JSON"):
        Converted("metadata.jsonl")


def test_metadata_without_captions_leaves_the_class_folders_their_labels():
    put(photos_named(["p/cat/0.jpg", "p/dog/1.jpg", "p/dog/2.jpg"]))
    put({"p/metadata.csv": lines("file_name,camera", "cat/0.jpg,x", "dog/1.jpg,y")})
    got = Converted("p")
    assert (got.classes, got.values("camera")) == (["cat", "dog"], [[b"x"], [b"y"]])
    assert "names 2 of the 3 images" in got.warnings
