"""`classes` numbers a validation set as its training set."""

import gzip

import pytest
from support.doubts import TRAINING, VALIDATION, cells
from support.sources import lines, photo_labels, photos_named, put, tar_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")


def test_a_loader_takes_classes():
    put(TRAINING | VALIDATION)
    for classes, labels in (["cow", "x", "ant"], [2, 0]), ("set/train", [0, 2]), ("sorted", [0, 1]):
        ((_, got),) = ofpipe.ImageLoader("set/val", 2, 8, train=False, classes=classes)
        assert got.tolist() == labels


def test_classes_may_be_a_dataset_or_its_numbers_by_name():
    put(TRAINING | VALIDATION)
    for classes in ofpipe.InPlaceDataset("set/train"), {"cow": 2, "ant": 0, "bee": 1}:
        assert photo_labels(ofpipe.InPlaceDataset("set/val", classes=classes)) == [0, 2]
    with pytest.raises(TypeError, match="list of names"):
        ofpipe.InPlaceDataset("set/val", classes={"ant", "cow"})


@pytest.mark.parametrize("training", ["set/train/*", "train.txt", "train.tar.gz"])
def test_classes_come_from_any_training_set(training):
    listed = lines(*(path.removeprefix("set/train/").removesuffix(".jpg") for path in TRAINING))
    put(TRAINING | VALIDATION | {"train.txt": listed})
    put({"train.tar.gz": gzip.compress(tar_of(TRAINING))})
    assert photo_labels(ofpipe.InPlaceDataset("set/val", classes=training)) == [0, 2]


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
