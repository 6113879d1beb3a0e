"""labels=FILE: by name, or one a line."""

import json

import pytest
from support.sources import Converted, lines, photos_named, put, tar_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
PHOTOS = photos_named(f"val/{i}.jpg" for i in range(6))
LABELS = [4, 1, 4, 0, 1, 1]  # each is an image's stem too
PAIRS = list(enumerate(LABELS))[::-1]


@pytest.fixture(params=["val", "val.tar"])
def source(request, here):
    put(PHOTOS | {"val.tar": tar_of(reversed(PHOTOS.items()))})
    return request.param


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.txt", lines(*LABELS)),
        ("l.csv", "\r\n".join(map(str, ["Label", *LABELS, "", ""])).encode("utf-16")),
        ("l.txt", lines(*(f"{i}.jpg {label}" for i, label in PAIRS))),
        ("l.txt", lines(*(f"/data/val/{i}.jpg\t{label}" for i, label in PAIRS))),
        ("l.csv", lines(*(f"{i},{label}" for i, label in PAIRS))),
        ("l.csv", lines("label;id", *(f"{label};val\\{i}" for i, label in PAIRS))),
        ("l.jsonl", lines(*(json.dumps({"file": f"{i}.jpg", "label": n}) for i, n in PAIRS))),
    ],
    ids=range(7),
)
def test_each_form_gives_the_same_labels(source, name, content):
    put({name: content})
    got = Converted(source, labels=name)
    assert (got.labels, got.warnings) == (LABELS, "")
    assert name in got.report.labels_from


def test_names_of_classes_and_other_columns(source):
    kinds = ["sea lion", "cat, tabby"] * 3
    put(
        {
            "l.txt": lines(*kinds),
            "l.tsv": lines("id\ta\tb", *(f"{i}\t{n}\t{i}.5" for i, n in PAIRS)),
        }
    )
    assert Converted(source, labels="l.txt").classes == kinds
    got = Converted(source, labels="l.tsv", label_key="a")
    assert (got.labels, got.values("b")) == (LABELS, [[i + 0.5] for i in range(6)])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (LABELS[1:], "it has 5 labels, one a line, but there are 6 images"),
        ([*LABELS, 0], "7 labels.* 6 images"),
        ([f"{i}.jpg,0" for i in range(4)], "labels for 4 of the 6 images, and none for .*4.jpg"),
        ([f"{i % 6}.jpg,{i}" for i in range(7)], "line 7: '0.jpg' is in line 1 too"),
        ([f"x{i}.jpg {i % 2}" for i in range(6)], "no line has both a label and the name"),
        ([f"x{i} {i % 2}" for i in range(6)], "no line has both a label and the name"),
        ([f"{i}.jpg" for i in range(6)], "no line has both"),
    ],
)
def test_labels_that_do_not_fit_are_refused(source, rows, message):
    put({"l.txt": lines(*rows)})
    with pytest.raises(ofpipe.DataError, match=message):
        Converted(source, labels="l.txt", skip_bad=True)


def test_labels_of_other_images_are_counted(source):
    put({"l.txt": lines(*(f"{i}.jpg 1" for i in range(8)))})
    passed_over = Converted(source, labels="l.txt").report.passed_over
    assert passed_over == {"rows of l.txt for other images": 2}


def test_a_file_of_names_alone_has_no_labels():
    put(photos_named(["p/cat/a.jpg", "p/dog/b.jpg"]) | {"l.txt": lines("cat/a", "dog/b")})
    with pytest.raises(ofpipe.DataError, match="no line has both"):
        Converted("p", labels="l.txt")


def test_the_same_name_in_two_folders_is_told_by_its_folder():
    put(photos_named(["p/a/1.jpg", "p/b/1.jpg"]) | {"l.txt": lines("b/1.jpg 8", "a/1.jpg 9")})
    assert Converted("p", labels="l.txt").labels == [9, 8]


def test_rows_for_another_split_label_no_image():
    put(photos_named(["test/0.jpg", "train/0.jpg"]))
    put({"some.csv": lines("train/0.jpg,4"), "all.csv": lines("train/0.jpg,4", "test/0.jpg,5")})
    with pytest.raises(ofpipe.DataError, match="some.csv: no line has .* such as test/0.jpg"):
        Converted("test", labels="some.csv")
    assert Converted("test", labels="all.csv").labels == [5]


def test_a_blank_label_names_its_file():
    put(photos_named(["p/0.jpg", "p/1.jpg"]) | {"l.csv": lines("file,label", "0.jpg,4", "1.jpg,")})
    with pytest.raises(ofpipe.DataError, match="1.jpg: the label is missing from .* of l.csv"):
        Converted("p", labels="l.csv")
