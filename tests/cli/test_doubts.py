"""Each doubt stops the run, and each argument that its message names settles it."""

import ast
import gzip
import json
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
from cli.helpers import Converted, lines, photos_named, put, small, tar_of, values_by_photo
from cli.test_parquet import write as write_parquet

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
NONE = "labels=False"
SORTED = "classes='sorted'"


class Doubt(NamedTuple):
    files: dict
    source: str
    message: str
    remedies: dict  # the labels that each gives, in the order of the photos; None for no labels
    options: dict | None = None


def folders(*paths):
    return photos_named(f"p/{path}/{i}.jpg" for i, path in enumerate(paths))


def listing(*rows, name="l.csv"):
    return photos_named(f"{i}.jpg" for i in range(len(rows))) | {name: lines(*rows)}


def cells(*labels):
    return listing("path,label", *(f"{i}.jpg,{label}" for i, label in enumerate(labels)))


def with_json(name, number, label):
    return {f"{name}.jpg": small(number), f"{name}.json": json.dumps({"label": label}).encode()}


def shard(*labels):
    images = photos_named(f"{i}.jpg" for i in range(len(labels)))
    return tar_of(images | {f"{i}.cls": label.encode() for i, label in enumerate(labels)})


def coco(names, categories):
    content = {
        "images": [{"id": i, "file_name": f"{i}.jpg"} for i in range(len(categories))],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names, 1)],
        "annotations": [{"image_id": i, "category_id": c} for i, c in enumerate(categories) if c],
    }
    return json.dumps(content).encode()


TRAINING = {f"set/train/{name}/t.jpg": small(9) for name in ("ant", "bee", "cow")}
VALIDATION = {"set/val/ant/0.jpg": small(0), "set/val/cow/1.jpg": small(1)}
IN_FOLDERS = photos_named(["cat/0.jpg", "cat/1.jpg", "dog/2.jpg"])

DOUBTS = {
    "splits": Doubt(folders("train/cat", "val/cat"), "p", "splits: .* p/train", {SORTED: [0, 1]}),
    "splits with long names": Doubt(
        folders("DIV2K_train_HR", "DIV2K_valid_HR"), "p", "splits", {SORTED: [0, 1]}
    ),
    "splits in an archive": Doubt(
        {"a.tar": tar_of(folders("train/cat", "train/dog", "dev/cat"))},
        "a.tar",
        "splits",
        {"root='train'": [0, 1], SORTED: [1, 1, 0]},
    ),
    "splits in a column": Doubt(
        cells("train", "test"), "l.csv", "splits", {NONE: None, SORTED: [1, 0]}
    ),
    "classes further down": Doubt(
        folders("north/cat", "north/dog", "south/cat", "south/dog"),
        "p",
        "may lie below, as north/cat",
        {
            "label_key='folder'": [0, 1, 2, 3],
            "classes=['cat', 'dog']": [0, 1, 0, 1],
            SORTED: [0, 0, 1, 1],
            NONE: None,
        },
    ),
    "initials": Doubt(
        folders("a/abbey", "a/arena/hockey", "b/barn"),
        "p",
        "may lie below",
        {"label_key='folder'": [0, 1, 2], SORTED: [0, 0, 1], NONE: None},
    ),
    "storage": Doubt(
        folders("part_1", "part_2"), "p", "how images are stored", {SORTED: [0, 1], NONE: None}
    ),
    "dates": Doubt(
        folders("2021-05-01", "2021-06-12"), "p", "are stored", {SORTED: [0, 1], NONE: None}
    ),
    "one folder of images": Doubt(folders("images"), "p", "stored", {SORTED: [0], NONE: None}),
    "an image in no class": Doubt(
        folders("cat", "dog") | {"p/cover.jpg": small(2)},
        "p",
        "cover.jpg lies in none",
        {SORTED: [0, 1], NONE: None},
    ),
    "a class without images": Doubt(
        folders("cat", "fox") | {"p/docs/notes.md": b"text"},
        "p",
        "'docs' holds no image",
        {"classes=['cat', 'fox']": [0, 1], SORTED: [0, 2], NONE: None},
    ),
    "numbers": Doubt(
        folders("1", "2", "10"),
        "p",
        "sort otherwise as text",
        {"classes='numbers'": [1, 2, 10], SORTED: [0, 2, 1]},
    ),
    "case": Doubt(folders("Cat", "cat"), "p", "'Cat' and 'cat'", {SORTED: [0, 1], NONE: None}),
    "a full stop": Doubt(cells("cat", "cat."), "l.csv", "spelling", {SORTED: [0, 1], NONE: None}),
    "a spreadsheet's error": Doubt(
        cells("cat", "#N/A"), "l.csv", "slip", {SORTED: [1, 0], NONE: None}
    ),
    "two classes in a cell": Doubt(
        cells("cat", "dog", "cat dog"), "l.csv", "several", {SORTED: [0, 2, 1], NONE: None}
    ),
    "a missing value": Doubt(cells("cat", "nan"), "l.csv", "slip", {SORTED: [0, 1], NONE: None}),
    "names among numbers": Doubt(cells(3, 4, "x"), "l.csv", "line 4.*mix", {SORTED: [0, 1, 2]}),
    "fractions": Doubt(cells(0.5, 1), "l.csv", "no plain whole number", {NONE: None}),
    "a blank": Doubt(cells(1, "", 2), "l.csv", "line 3.*missing", {NONE: None}),
    "two other columns": Doubt(
        listing("path,age,sex", "0.jpg,30,f", "1.jpg,40,m"),
        "l.csv",
        "unclear which column",
        {"label_key='sex'": [0, 1], "label_key='2'": [30, 40], NONE: None},
    ),
    "a column of folds": Doubt(
        listing("path,fold", "0.jpg,1", "1.jpg,0"),
        "l.csv",
        "may hold other things",
        {"label_key='fold'": [1, 0], NONE: None},
    ),
    "a column against the folders": Doubt(
        IN_FOLDERS | {"l.csv": lines("path,camera", "cat/0.jpg,4", "cat/1.jpg,5", "dog/2.jpg,4")},
        "l.csv",
        "may hold other things",
        {"label_key='camera'": [4, 5, 4], "label_key='folder'": [0, 0, 1], NONE: None},
    ),
    "ids without a header": Doubt(
        photos_named(f"{'ab'[i // 3]}/{i}.jpg" for i in range(6))
        | {"l.txt": lines(*(f"{i * i} {'ab'[i // 3]}/{i}.jpg" for i in range(6)))},
        "l.txt",
        "may hold other things",
        {
            "label_key='column_1'": [0, 1, 4, 9, 16, 25],
            "label_key='folder'": [0, 0, 0, 1, 1, 1],
            NONE: None,
        },
    ),
    "two columns of labels": Doubt(
        listing("path,label,target", "0.jpg,0,1", "1.jpg,1,0"),
        "l.csv",
        "disagree with the column 'target'",
        {"label_key='label'": [0, 1], "label_key='target'": [1, 0]},
    ),
    "folders against side files": Doubt(
        with_json("p/cat/a", 0, 5) | with_json("p/cat/b", 1, 3) | with_json("p/dog/c", 2, 3),
        "p",
        "disagree with the JSON field 'label'",
        {"label_key='label'": [5, 3, 3], "label_key='folder'": [0, 0, 1]},
    ),
    "a list among the images": Doubt(
        folders("left", "left", "right")
        | {"p/labels.csv": lines("path,label", "left/0.jpg,7", "left/1.jpg,8", "right/2.jpg,7")},
        "p",
        "labels.csv may give others",
        {"labels='p/labels.csv'": [7, 8, 7], SORTED: [0, 0, 1]},
    ),
    "an image with two labels": Doubt(
        listing("0.jpg,cat", "1.jpg,cat", "0.jpg,dog"),
        "l.csv",
        "line 3, 0.jpg: it has another label in l.csv, line 1",
        {NONE: None},
    ),
    "the order of one label a line": Doubt(
        photos_named(["p/1.jpg", "p/2.jpg", "p/10.jpg"]) | {"l.txt": lines(5, 6, 7)},
        "p",
        "order of its lines",
        {"label_key='sorted'": [5, 7, 6], "label_key='numbers'": [5, 6, 7]},
        {"labels": "l.txt"},
    ),
    "a validation set": Doubt(
        TRAINING | VALIDATION,
        "set/val",
        "lacks 'bee' of the training set",
        {"classes='set/train'": [0, 2], SORTED: [0, 1]},
    ),
    "a validation list": Doubt(
        TRAINING
        | VALIDATION
        | {"train.csv": lines(*(f"{path},{path.split('/')[2]}" for path in TRAINING))}
        | {"val.csv": lines(*(f"{path},{path.split('/')[2]}" for path in VALIDATION))},
        "val.csv",
        "lacks 'bee'",
        {"classes='train.csv'": [0, 2], SORTED: [0, 1]},
    ),
    "a validation set of another name": Doubt(
        TRAINING | {name.replace("val", "holdout"): data for name, data in VALIDATION.items()},
        "set/holdout",
        "lacks 'bee'",
        {"classes='set/train'": [0, 2], SORTED: [0, 1]},
    ),
    "a validation set that was unzipped into its own name": Doubt(
        {k.replace("/train/", "/s_train/s_train/"): data for k, data in TRAINING.items()}
        | {k.replace("/val/", "/s_test/s_test/"): data for k, data in VALIDATION.items()},
        "set/s_test/s_test",
        "lacks 'bee'",
        {"classes='set/s_train/s_train'": [0, 2], SORTED: [0, 1]},
    ),
    "a test set in a folder named test": Doubt(
        {k.replace("set/", "test/"): data for k, data in TRAINING.items()}
        | {k.replace("set/val/", "test/test/"): data for k, data in VALIDATION.items()},
        "test/test",
        "lacks 'bee'",
        {"classes='test/train'": [0, 2], SORTED: [0, 1]},
    ),
    "splits as one word": Doubt(folders("trainset", "testset"), "p", "splits", {SORTED: [1, 0]}),
    "a number sign as a label": Doubt(
        listing("label,file", "@,0.jpg", "#,1.jpg"), "l.csv", "slip", {SORTED: [1, 0], NONE: None}
    ),
    "another machine's training images": Doubt(
        photos_named(["val/0.jpg"]) | {"l.csv": lines("/home/me/train/0.jpg,4")},
        "l.csv",
        "only val has images",
        {"root='val'": [4]},
    ),
    "another machine's class": Doubt(
        photos_named(["dog/0.jpg"]) | {"l.csv": lines("/home/me/cat/0.jpg,cat")},
        "l.csv",
        "only dog has images",
        {"root='dog'": [0]},
    ),
    "a validation set by a pattern": Doubt(
        TRAINING | VALIDATION,
        "set/val/*/*.jpg",
        "lacks 'bee'",
        {"classes='set/train'": [0, 2], SORTED: [0, 1]},
    ),
    "a validation set with a class more": Doubt(
        VALIDATION | {"set/train/cow/t.jpg": small(9)},
        "set/val",
        "numbers its classes otherwise",
        {"classes=['cow', 'ant']": [1, 0], SORTED: [0, 1]},
    ),
    "a validation list with arguments": Doubt(
        photos_named(["x/y/z/0.jpg", "x/y/z/1.jpg"])
        | {"train.csv": lines("path,a,b", "7.jpg,ant,1", "8.jpg,bee,1", "9.jpg,cow,2")}
        | {"val.csv": lines("path,a,b", "0.jpg,ant,1", "1.jpg,cow,2")},
        "val.csv",
        "lacks 'bee'",
        {"classes='train.csv'": [0, 2], SORTED: [0, 1]},
        {"root": "x/y/z", "label_key": "a"},
    ),
    "validation shards": Doubt(
        {"train-00.tar": shard("ant", "cow"), "train-01.tar": shard("bee")}
        | {"val-00.tar": shard("ant", "cow")},
        "val-00.tar",
        "lacks 'bee'",
        {"classes='train-*.tar'": [0, 2], SORTED: [0, 1]},
    ),
    "a tar for each class": Doubt(
        {f"train/{name}.tar": tar_of({"t.jpg": small(9)}) for name in ("ant", "bee", "cow")}
        | {"val/ant.tar": tar_of({"0.jpg": small(0)}), "val/cow.tar": tar_of({"1.jpg": small(1)})},
        "val",
        "lacks 'bee'",
        {"classes='train/*.tar'": [0, 2], SORTED: [0, 1]},
    ),
    "a validation set with a name a line": Doubt(
        photos_named(["p/0.jpg", "p/1.jpg"])
        | {"train.txt": lines("cow", "ant", "bee", "ant"), "val.txt": lines("ant", "cow")},
        "p",
        "lacks 'bee'",
        {"classes=['ant', 'bee', 'cow']": [0, 2], SORTED: [0, 1]},
        {"labels": "val.txt"},
    ),
    "other ids in COCO's validation set": Doubt(
        listing("") | {"train.json": coco(["ant", "cow"], [1]), "val.json": coco(["cow"], [1])},
        "val.json",
        "numbers its classes otherwise",
        {"classes='train.json'": [2], "classes='numbers'": [1]},
    ),
    "an image without a category": Doubt(
        listing("", "") | {"i.json": coco(["ant"], [1, None])},
        "i.json",
        "1.jpg: it has 0 categories",
        {NONE: None},
    ),
    "a validation set in an archive": Doubt(
        {"a.tar": tar_of(TRAINING | VALIDATION)},
        "a.tar",
        "lacks 'bee'",
        {"classes=['ant', 'bee', 'cow']": [0, 2], SORTED: [0, 1]},
        {"root": "val"},
    ),
    "masks with other names": Doubt(
        folders("images", "masks"), "p", "masks/1.jpg seem to be masks", {SORTED: [0, 1]}
    ),
    "photos in folders that are named like masks": Doubt(
        photos_named(["p/face_images/1.jpg", "p/face_mask/1.jpg"]),
        "p",
        "face_mask/1.jpg seem to be masks",
        {SORTED: [0, 1]},
    ),
    "the test images of a training list": Doubt(
        photos_named(["test/0.jpg", "test/1.jpg"]) | {"train.csv": lines("id,label", "0,4", "1,3")},
        "train.csv",
        "only test has images",
        {"root='test'": [4, 3]},
    ),
    "two folders with a list's images": Doubt(
        photos_named(["a/0.jpg", "b/0.jpg"]) | {"l.csv": lines("0.jpg,4")},
        "l.csv",
        "several folders, 'a', 'b'",
        {"root='a'": [4]},
    ),
    "two columns of ids": Doubt(
        listing("id,photo_id,label", "0,1,4", "1,0,3"),
        "l.csv",
        "both name images",
        {"image_key='id'": [4, 3], "image_key='photo_id'": [3, 4]},
    ),
    "a part of the folder in its metadata": Doubt(
        folders("cat", "dog") | {"p/metadata.csv": lines("file_name,label", "cat/0.jpg,4")},
        "p",
        "names 1 of the 2 images",
        {},
    ),
}


def keyword(remedy):
    name, _, value = remedy.partition("=")
    return {name: ast.literal_eval(value)}


def labels_of(samples):
    labels = values_by_photo(samples, "class/label")
    return [label for (label,) in labels] if any(labels) else None


@pytest.mark.filterwarnings("ignore:passed over")
@pytest.mark.parametrize("name", DOUBTS)
def test_each_keyword_that_is_named_settles_the_doubt(name):
    files, source, message, remedies, options = DOUBTS[name]
    put(files)
    for opened in ofpipe.InPlaceDataset, lambda data, **given: Converted(data, **given).records:
        with pytest.raises(ofpipe.DataError, match=message) as caught:
            opened(source, **options or {})
        assert "--" not in str(caught.value)
        assert set(re.findall(r"`(\w+=[^`]+)`", str(caught.value))) <= set(remedies)
        for remedy, labels in remedies.items():
            assert f"`{remedy.partition('=')[0]}=" in str(caught.value)
            assert labels_of(opened(source, **options or {}, **keyword(remedy))) == labels, remedy


@pytest.mark.parametrize("name", DOUBTS)
def test_each_flag_that_is_named_settles_the_doubt(run, here, name):
    files, source, message, remedies, options = DOUBTS[name]
    put(files)
    given = [f"--{key.replace('_', '-')}={value}" for key, value in (options or {}).items()]
    refusal = run("convert", source, "out", *given)
    refusal.assert_error()
    assert re.search(message, refusal.err) and "=`" not in refusal.err
    for remedy, labels in remedies.items():
        ((key, value),) = keyword(remedy).items()
        if isinstance(value, list):
            put({"names.txt": lines(*value)})
            value = "names.txt"
        flag = "--no-labels" if value is False else f"--{key.replace('_', '-')} {value}"
        assert flag.split()[0] in refusal.err
        result = run("convert", source, "out", "--overwrite", *given, *shlex.split(flag))
        assert result.status == 0, result.err
        assert labels_of(ofpipe.OFRecordDataset("out")) == labels, flag


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "name", ["splits", "an image in no class", "numbers", "two other columns", "a validation set"]
)
def test_a_doubt_about_labels_stops_only_those_who_want_labels(run, here, name):
    files, source, message, *_ = DOUBTS[name]
    put(files)
    with pytest.raises(ofpipe.DataError, match=message):
        ofpipe.ImageLoader(source, 9, 8, train=False)
    ((images,),) = ofpipe.ImageLoader(source, 9, 8, train=False, fields=())
    assert len(images) == len(ofpipe.InPlaceDataset(source, labels=False))
    assert re.search(message, run("info", source).out)
    assert run("verify", source).status == 0


def test_a_loader_takes_classes():
    put(TRAINING | VALIDATION)
    for classes, labels in (["cow", "x", "ant"], [2, 0]), ("set/train", [0, 2]), ("sorted", [0, 1]):
        ((_, got),) = ofpipe.ImageLoader("set/val", 2, 8, train=False, classes=classes)
        assert got.tolist() == labels


def test_classes_may_be_a_dataset_or_its_numbers_by_name():
    put(TRAINING | VALIDATION)
    for classes in ofpipe.InPlaceDataset("set/train"), {"cow": 2, "ant": 0, "bee": 1}:
        assert labels_of(ofpipe.InPlaceDataset("set/val", classes=classes)) == [0, 2]
    with pytest.raises(TypeError, match="list of names"):
        ofpipe.InPlaceDataset("set/val", classes={"ant", "cow"})


@pytest.mark.parametrize("training", ["set/train/*", "train.txt", "train.tar.gz"])
def test_classes_come_from_any_training_set(training):
    listed = lines(*(path.removeprefix("set/train/").removesuffix(".jpg") for path in TRAINING))
    put(TRAINING | VALIDATION | {"train.txt": listed})
    put({"train.tar.gz": gzip.compress(tar_of(TRAINING))})
    assert labels_of(ofpipe.InPlaceDataset("set/val", classes=training)) == [0, 2]


def test_image_dataset_says_who_takes_the_remedy():
    put(TRAINING | VALIDATION)
    with pytest.raises(ofpipe.DataError, match="`classes=.*to ofpipe.InPlaceDataset"):
        ofpipe.ImageDataset("set/val")


def test_a_training_list_of_numbers_does_not_renumber_them():
    put(cells(10, 2) | {"train.csv": lines("0.jpg,2", "1.jpg,10")})
    with pytest.raises(ValueError, match="train.csv has no class names"):
        ofpipe.InPlaceDataset("l.csv", classes="train.csv")


@pytest.mark.parametrize(
    ("classes", "labels"), [("sorted", [0, 1, 1, 2]), (["fox", "dog", "cat"], [2, 1, 1, 0])]
)
def test_datasets_with_other_classes_in_one_loader(classes, labels):
    put(photos_named(["x/cat/0.jpg", "x/dog/1.jpg", "y/dog/2.jpg", "y/fox/3.jpg"]))
    for source, dest in ("x", "a"), ("y", "b"):
        ofpipe.convert(source, dest, keep_order=True)
    with pytest.raises(ofpipe.DataError, match="classes differ.*`classes='sorted'`"):
        ofpipe.ImageLoader(["a", "b"], 4, 8)
    assert len(ofpipe.ImageLoader(["a", "b"], 4, 8, fields=()).dataset) == 4
    loader = ofpipe.ImageLoader(["a", "b"], 4, 8, train=False, classes=classes)
    assert next(iter(loader))[1].tolist() == loader.dataset.column("class/label").tolist() == labels
    assert [loader.dataset.classes[n] for n in labels] == ["cat", "dog", "dog", "fox"]


def test_a_converted_validation_set_that_lacks_a_class():
    put(photos_named(["x/ant/0.jpg", "x/bee/1.jpg", "x/cow/2.jpg", "y/ant/3.jpg", "y/cow/4.jpg"]))
    for source, dest in ("x", "data/train"), ("y", "data/val"):
        ofpipe.convert(source, dest, keep_order=True)
    for opened in ofpipe.ImageDataset, lambda data: ofpipe.ImageLoader(data, 2, 8):
        with pytest.raises(ofpipe.DataError, match="`classes='.*/train'`.*`classes='.*/val'`"):
            opened("data/val")
    for classes, labels in ("data/train", [0, 2]), ("data/val", [0, 1]):
        ((_, got),) = ofpipe.ImageLoader("data/val", 2, 8, train=False, classes=classes)
        assert got.tolist() == labels
    assert len(ofpipe.ImageLoader("data/val", 2, 8, fields=()).dataset) == 2


def test_converted_splits_in_which_a_label_has_two_names():
    put(photos_named(["x/cat/0.jpg", "x/dog/1.jpg", "y/cat/2.jpg", "y/fox/3.jpg"]))
    for source, dest in ("x", "data/train"), ("y", "data/val"):
        ofpipe.convert(source, dest, keep_order=True)
    with pytest.raises(ofpipe.DataError, match="a list of all in `classes=`"):
        ofpipe.ImageLoader("data/val", 2, 8)


def test_labels_that_name_files():
    rows = [{"image": small(i), "label": f"{name}.png"} for i, name in enumerate("ba")]
    with pytest.raises(ofpipe.DataError, match="they name files.*`classes='sorted'`"):
        Converted(rows)
    assert Converted(rows, classes="sorted").labels == [1, 0]
    assert Converted(rows, labels=False).values("label") == [[b"b.png"], [b"a.png"]]


def test_a_wide_gap_among_shards():
    put({f"s/x-{i}.tar": tar_of({"0.jpg": small(i), "0.cls": b"1"}) for i in (0, 1, 9)})
    with pytest.raises(ofpipe.DataError, match=r"x-2\.tar: the shard is missing"):
        ofpipe.InPlaceDataset("s")


@pytest.mark.parametrize("source", ["s", "s/*.tar", ["s/000.tar", "s/001.tar", "s/003.tar"]])
def test_a_gap_among_shards(source):
    put({f"s/{i:03}.tar": tar_of({"0.jpg": small(i), "0.cls": b"1"}) for i in (0, 1, 3)})
    with pytest.raises(ofpipe.DataError, match=r"s/002\.tar: the shard is missing"):
        ofpipe.ImageLoader(source, 1, fields=())
    assert len(ofpipe.InPlaceDataset("s/00{0,1,3}.tar")) == 3


def test_the_last_of_so_many_shards_is_missed():
    for i in range(2):
        write_parquet(Path(f"s/train-0000{i}-of-00003.parquet"), {"image": [small(i)]})
    with pytest.raises(ofpipe.DataError, match="train-00002-of-00003.parquet: .*missing"):
        Converted("s")


def test_a_gap_among_parts():
    with ofpipe.OFRecordWriter("d", part_records=1) as writer:
        for i in range(3):
            writer.write({"encoded": small(i), "class/label": i})
    Path("d/part-00001").unlink()
    with pytest.raises(ofpipe.DataError, match="no part number 1"):
        ofpipe.ImageLoader("d", 1)
    assert len(ofpipe.OFRecordDataset(["d/part-00000", "d/part-00002"])) == 2


def test_a_link_to_a_class_folder_that_has_gone():
    put(folders("ant", "cow"))
    Path("p/bee").symlink_to("unmounted")
    with pytest.raises(ofpipe.DataError, match="p/bee: the link leads nowhere"):
        ofpipe.InPlaceDataset("p")
