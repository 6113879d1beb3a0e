"""Sources that could be read in two ways: they are read rightly, or refused."""

import json
import tarfile

import numpy as np
import pytest
from support import jpeg
from support.conversions import write_parquet
from support.sources import images_in, labels_in, records_in, write_files, write_tar

import ofpipe

NAMES = ["a.jpg", "b.jpg", "c.jpg"]
IMAGES = [jpeg(16, 16, seed) for seed in range(4)]


@pytest.fixture
def convert_list(tmp_path, dest):
    write_files(tmp_path, dict(zip(NAMES, IMAGES, strict=False)))

    def convert(text, **options):
        (tmp_path / "list.txt").write_text(text)
        classes = ofpipe.convert(tmp_path / "list.txt", dest, **options).classes
        return [label for _, label in sorted(labels_in(dest).items())], classes

    return convert


@pytest.mark.parametrize(
    ("text", "labels", "first_class"),
    [
        ("a.jpg 8 hen\nb.jpg 0 sea lion\nc.jpg 2 shark\n", [8, 0, 2], "sea lion"),
        ("path label name\na.jpg 8 hen\nb.jpg 0 sea lion\n", [8, 0], "sea lion"),
        ("path split label\na.jpg train hen\nb.jpg val hen\n", [0, 0], "hen"),
        ("path label\na.jpg 50 cent\nb.jpg 2 euro\n", [1, 0], "2 euro"),
        ("path,class_idx,class_name\na.jpg,0,dog\nb.jpg,1,cat\n", [0, 1], "dog"),
        ("file,name,breed\na.jpg,Rex,pug\nb.jpg,Bo,pug\n", [0, 0], "pug"),
        ("id;label;age\na;3;0,5\nb;4;1,5\n", [3, 4], None),
        ("path,label,fold\n# path,fold,label\na.jpg,7,0\n", [7], None),
        ('path,label,note\na.jpg,1,"one,\ntwo, three"\nb.jpg,0,\n', [1, 0], None),
    ],
)
def test_lists_that_have_one_sensible_reading(convert_list, text, labels, first_class):
    actual, classes = convert_list(text)
    assert (actual, classes and classes[0]) == (labels, first_class)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('path,label,note\na.jpg,1,"blurry, redo\nb.jpg,0,ok\n', "line 2: a quotation mark"),
        ('id,path,label\n1,a.jpg,"dog\n2,b.jpg,cat\n', "line 2: a quotation mark"),
        ("a.jpg 1 train\nb.jpg 1 val\n", "line 1: it is unclear"),
        ("label,path\n0,b.jpg\n#1,a.jpg\n", "line 3: the labels mix"),
        ("a.jpg,cat\nb.jpg,cat # blurry\n", "'cat # blurry' seems to be a slip"),
    ],
)
def test_lists_that_are_refused(convert_list, text, message):
    with pytest.raises(ofpipe.DataError, match=message):
        convert_list(text)


def test_numbers_with_zeros_in_front_are_the_classes_of_that_name(convert_list):
    assert convert_list("a.jpg,01\nb.jpg,02\n", classes=["01", "02", "03"])[0] == [0, 1]


def test_a_file_of_classes_has_no_comments(convert_list, tmp_path):
    (tmp_path / "classes.txt").write_text("# classes\ncat\n")
    with pytest.raises(ofpipe.DataError, match="line 1: the line is blank or a comment"):
        convert_list("a.jpg,cat\n", classes=tmp_path / "classes.txt")


def labelled(name, label):
    return {f"{name}.jpg": IMAGES[0], f"{name}.json": json.dumps({"label": label}).encode()}


def test_shards_with_a_folder_each_keep_their_labels(tmp_path, dest):
    shards = [write_tar(tmp_path / f"{i}.tar", labelled(f"0000{i}/a", 7 - i)) for i in range(2)]
    ofpipe.convert(shards, dest)
    assert labels_in(dest) == {"00000/a.jpg": 7, "00001/a.jpg": 6}


def test_a_tar_with_a_linked_folder_and_an_updated_file_is_as_its_folder(tmp_path, dest):
    root = write_files(tmp_path / "p", {"cat/a.jpg": IMAGES[0], "fox/b.jpg": IMAGES[1]})
    (root / "dog").symlink_to("cat")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(root, "p")
        (root / "fox/b.jpg").write_bytes(IMAGES[2])
        archive.add(root / "fox/b.jpg", "p/fox/b.jpg")
    assert ofpipe.convert(tmp_path / "a.tar", dest).images == 3
    ofpipe.convert(root, tmp_path / "expected")
    assert labels_in(dest) == labels_in(tmp_path / "expected")
    assert images_in(dest) == images_in(tmp_path / "expected")


def test_dest_may_not_be_a_class_folder(tmp_path):
    root = write_files(tmp_path / "p", {"cat/a.jpg": IMAGES[0], "dog/2020/b.jpg": IMAGES[1]})
    with pytest.raises(ValueError, match="holds images of the source"):
        ofpipe.convert(root, root / "dog")


def test_parquet_keeps_what_it_holds(tmp_path, dest):
    columns = {"image": IMAGES[:2], "target": [5, 6], "kind": [1, 0], "filename": NAMES[:2]}
    columns["scores"] = [[1.0, None, 3.0], None]
    ofpipe.convert(write_parquet(tmp_path / "a.parquet", columns, kind=["x", "y"]), dest)
    assert labels_in(dest) == {"a-0": 1, "a-1": 0}
    record = records_in(dest)["a-0"]
    assert record["source/filename"] == [b"a.jpg"]
    np.testing.assert_array_equal(record["scores"], [1, np.nan, 3])


def test_a_null_in_a_parquet_list_keeps_its_place(tmp_path, dest):
    columns = {"image": IMAGES[:1], "ids": [[1, None, 3]]}
    ofpipe.convert(write_parquet(tmp_path / "a.parquet", columns), dest)
    np.testing.assert_array_equal(records_in(dest)["a-0"]["ids"], [1, np.nan, 3])


def test_numbers_as_text_in_parquet_need_an_order(tmp_path, dest):
    path = write_parquet(tmp_path / "a.parquet", {"image": IMAGES[:2], "label": ["2", "10"]})
    with pytest.raises(ofpipe.DataError, match="sort otherwise as text"):
        ofpipe.convert(path, dest)
    ofpipe.convert(path, dest, classes="numbers")
    assert labels_in(dest) == {"a-0": 2, "a-1": 10}


def test_an_empty_text_is_no_label(tmp_path, dest):
    path = write_parquet(tmp_path / "a.parquet", {"image": IMAGES[:2], "label": ["x", ""]})
    with pytest.raises(ofpipe.DataError, match="record 1: the label is missing"):
        ofpipe.convert(path, dest)


def test_the_list_of_extract_converts_whatever_the_names(run, tmp_path, dest):
    files = {
        "+pos/at 9.41\u202fAM.jpg": IMAGES[0],
        "-neg/a.jpg": IMAGES[1],
        "x\u3000y/b.jpg": IMAGES[2],
        " cat/c.jpg": IMAGES[3],
    }
    ofpipe.convert(write_files(tmp_path / "p", files), tmp_path / "first")
    assert run("extract", "first", "out").status == 0
    report = ofpipe.convert(tmp_path / "out/ofpipe-labels.csv", dest)
    assert report.classes == [" cat", "+pos", "-neg", "x\u3000y"]
    assert images_in(dest) == files


def test_extract_saves_what_lies_before_a_cut(run, converted, tmp_path):
    part = converted / "part-00001"
    part.write_bytes(part.read_bytes()[:-50])
    run("extract", converted, "out").assert_error("part-00001")
    run("extract", converted, "out", "--skip-bad")
    assert len((tmp_path / "out/ofpipe-labels.csv").read_text().splitlines()) == 1 + 23


def test_an_extract_that_wrote_nothing_can_be_tried_again(run, converted):
    run("extract", converted, "out", "--image-key", "nope").assert_error("nope")
    assert run("extract", converted, "out").status == 0
