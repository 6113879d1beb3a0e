"""Where a list's paths start, which column is its label, and what becomes of the others."""

import json
import math
import tracemalloc

import numpy as np
import pytest
from support.conversions import interrupt
from support.sources import Converted, lines, photos_named, put, small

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
        ("l.lst", "1.2.{}.jpg", "{i}\t{label}.000000\t1.2.{i}.jpg"),
    ],
)
def test_the_images_are_found(name, image, row):
    put({"test/other.jpg": small(9), "meta/masks/x/0.png": small(9)})
    got = Converted(listed([], lambda i: row.format(i=i, label=i % 3), name, image))
    assert (got.labels, got.warnings) == (LABELS, "")


def test_the_same_names_in_two_folders_need_a_root():
    name = listed(["file,label"], lambda i: f"{i}.jpg,{i % 3}", "d/l.csv", "d/train/{}.jpg")
    put({f"d/test/{i}.jpg": small(9) for i in SIX})
    with pytest.raises(ofpipe.DataError, match="'d/test', 'd/train': `root=`"):
        Converted(name)
    assert Converted(name, root="d/train").labels == Converted(name, root="train").labels == LABELS
    with pytest.raises(NotADirectoryError, match="the root nowhere"):
        Converted(name, root="nowhere")


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ([], "z{i}.jpg,{label}", "l.csv: .*'z0.jpg', are in no folder.*`root=`"),
        (["id,label"], "z{i},{label}", "'z0', are in no folder.*`root=`"),
        (["id,label"], "{i},{label}", "0: several images have this stem"),
        (["path,label"], "{i}.jpg,{i} 16", "'0 16' is no plain whole number.*`labels=False`"),
        (["image,patient_id"], "{i}.jpg,p{label}", "`label_key='patient_id'`"),
        (["image,tags"], "{i}.jpg,haze {label}", "`label_key='tags'`"),
        (["path;label;price"], "{i}.jpg;0;1,25{i}", "'price', 1,234 may be a thousand"),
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
        (["image,score"], "{}.25", "score"),
        (["image,labels"], '"[0, {}]"', "labels"),
        (["image,label"], "-1", "label"),
        ([], "one dog and {} cats", "column_2"),
    ],
)
def test_what_is_no_label_is_kept_as_a_field(header, cell, key):
    got = Converted(listed(header, lambda i: f"{i}.jpg,{cell.format(i)}"))
    assert (got.labels, got.report.fields) == ([None] * 6, [key])


@pytest.mark.parametrize("heading", ["who", "phase", "subject"])
def test_the_only_other_column_is_the_label(heading):
    got = Converted(listed([f"image,{heading}"], lambda i: f"{i}.jpg,{i % 3}"))
    assert (got.labels, got.warnings) == (LABELS, "")


def test_a_list_keeps_its_own_images_though_its_scores_name_others():
    put({"mine/photo.jpg": small(7)} | photos_named(f"other/{i}.jpg" for i in range(3)))
    put({"mine/l.csv": lines("path,score", *(f"photo.jpg,{i}" for i in range(3)))})
    assert {r["encoded"][0] for r in Converted("mine/l.csv", labels=False).records} == {small(7)}


def test_rows_with_other_keys_each_take_memory_by_their_number():
    put({"0.jpg": small(0)})

    def peak(count):
        rows = ({"file_name": "0.jpg", "tags": {f"t{i}": 0.5}} for i in range(count))
        put({"l.jsonl": lines(*map(json.dumps, rows))})
        tracemalloc.start()
        try:
            ofpipe.InPlaceDataset("l.jsonl")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 8 * peak(400)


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
        "price": (["1,5", "1.234,25", "3"], np.float64([1.5, 1234.25, 3])),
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


def test_a_spreadsheets_error_among_numbers_is_no_value():
    got = Converted(listed(["path,label,age"], lambda i: f"{i}.jpg,,{'#DIV/0!' if i == 2 else i}"))
    assert (got.values("age")[:4], got.labels) == ([[0], [1], [], [3]], [None] * 6)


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
    put(photos_named(["p/cat/0.jpg", "p/dog/1.jpg"]))
    put({"p/metadata.csv": lines("file_name,camera", "cat/0.jpg,x", "dog/1.jpg,y")})
    got = Converted("p")
    assert (got.classes, got.values("camera")) == (["cat", "dog"], [[b"x"], [b"y"]])


def test_empty_metadata_is_no_folder_without_labels():
    put(photos_named(["p/0.jpg"]) | {"p/metadata.jsonl": b""})
    with pytest.raises(ofpipe.DataError, match="metadata.jsonl: no line names an image"):
        Converted("p")


@pytest.mark.parametrize("options", [{}, {"label_key": 2}])
def test_a_shuffled_list_of_mxnets(options):
    rows = (f"{i * 5 % 6}\t{i // 3}.000000\t{i}.jpg" for i in range(6))
    put(photos_named(f"{i}.jpg" for i in range(6)) | {"l.lst": lines(*rows)})
    assert Converted("l.lst", **options).values("class/label") == [[0]] * 3 + [[1]] * 3


def test_a_heading_of_ids_above_names_without_extensions():
    rows = lines("GalaxyID,Class1.1,Class1.2", "0,0.5,0.5", "1,0.25,0.75")
    put(photos_named(["0.jpg", "1.jpg"]) | {"l.csv": rows})
    assert Converted("l.csv").values("Class1.2") == [[0.5], [0.75]]


def test_images_in_several_folders_get_advice_that_works():
    put(photos_named(["p/a/0.jpg", "p/b/1.jpg"]) | {"l.csv": lines("0.jpg,4", "1.jpg,5")})
    for root in None, "p":
        with pytest.raises(ofpipe.DataError, match="make those the source, and this list `labels="):
            Converted("l.csv", root=root)
    assert Converted("p", labels="l.csv").labels == [4, 5]


def test_a_wide_header_over_short_rows_is_refused():
    header = ",".join(["file", "label", *(f"c{i}" for i in range(2000))])
    put({"0.jpg": small(0), "l.csv": lines(header, *["0.jpg,1"] * 2000)})
    with pytest.raises(ofpipe.DataError, match="almost none of its 2,002 columns"):
        ofpipe.InPlaceDataset("l.csv")
