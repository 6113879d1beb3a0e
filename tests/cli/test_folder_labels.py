"""Folders are classes, unless their names or what lies beside the images say otherwise."""

import io
import json
import re

import pytest
from cli.helpers import Converted, lines, photos_named, put, small, tar_of
from PIL import Image
from support import encode

import ofpipe

pytestmark = pytest.mark.usefixtures("here")


def in_folders(folders, each=2):
    return photos_named(f"{folder}/{i}.jpg" for folder in folders for i in range(each))


def both_ways(files, **options):
    """As a folder, and as its archive."""
    inside = put({f"photos/{name}": data for name, data in files.items()})
    put({"photos.tar": tar_of(inside)})
    return Converted("photos", **options), Converted("photos.tar", **options)


@pytest.mark.parametrize(
    "folders",
    [
        ["bus", "car", "train"],
        ["freight_train", "toy_train"],
        ["mask", "no_mask"],
        ["WithMask", "WithoutMask"],
        ["hot dog", "hot pot", "sea lion"],
        ["0", "1", "2"],
        ["A", "B", "C"],
        ["class_0", "class_1"],
        ["n01440764/images", "n01443537/images"],
    ],
    ids="+".join,
)
def test_true_classes_get_no_warning(folders):
    for got in both_ways(in_folders(folders)):
        assert (got.labels[::2], got.warnings) == (list(range(len(folders))), "")


@pytest.mark.parametrize(
    ("folders", "each", "message"),
    [
        (["00000", "00001"], 2, "such as 00000, though they look like numbered shards"),
        (["part_1", "part_2"], 2, "numbered shards"),
        (["00", "01"], 2, "numbered shards"),
        (["train_9", "train_a"], 2, "numbered shards"),
        (["video1", "video2"], 2, "numbered shards"),
        (["2021-05-01", "2021-06-12"], 2, "numbered shards"),
        (["masks", "photos"], 3, "even masks"),
        (["gtFine", "leftImg8bit"], 2, "even gtFine"),
        (["set_train_HR", "set_valid_HR"], 2, "even set_train_HR and set_valid_HR"),
        (["bird/hen", "bird/owl", "fish/eel"], 2, "all images lie deeper, as in bird/hen"),
        (["haze", "haze road", "road"], 2, "'haze road' .* several tags"),
        (["a cat on grass", "the dog in snow"], 3, "sentences"),
        (["a/x", "a/y", "b/z"], 2, "single letters above deeper folders"),
        (["cat", "dog", "images"], 2, "even images"),
        (["ann", "bob", "cy", "di", "ed"], 1, "5 images get 5 classes"),
        ([str(i) for i in range(12)], 2, "the folder 10 gets the label 2.*--classes"),
    ],
)
def test_doubtful_classes_keep_image_folders_order_and_are_shown(folders, each, message):
    tops = [folder.partition("/")[0] for folder in folders]
    for got in both_ways(in_folders(folders, each)):
        assert got.labels[::each] == [sorted(set(tops)).index(top) for top in tops]
        assert re.search(message, got.warnings)


def test_given_classes_keep_the_numbers_of_folders_and_settle_the_doubt():
    for got in both_ways(in_folders(range(12), 1), classes=[str(i) for i in range(12)]):
        assert (got.labels, got.warnings) == (list(range(12)), "")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["images"], "all images lie in the folder images"),
        (["train/cat", "val/cat"], "train, val are splits"),
        (["seg_test", "seg_train"], "are splits"),
        (["testA", "trainA"], "are splits"),
        (["dev", "train"], "are splits"),
        (["train/cat", "unlabeled"], "are splits"),
        (["PNGImages/a", "PedMasks/b"], "PedMasks holds annotations of PNGImages"),
        (["images/a", "masks/b"], "masks holds annotations of images"),
        (["train/a", "train_masks/b"], "train_masks holds annotations of train"),
    ],
)
def test_folders_that_are_no_classes_give_no_labels(folders, message):
    for got in both_ways(in_folders(folders)):
        assert set(got.labels) == {None}
        assert message in got.warnings


@pytest.mark.parametrize(
    ("paths", "is_doubted"),
    [
        (["3f/3fa9", "3f/3f01", "c0/c0de"], True),
        (["a/abbey", "a/arch", "b/barn"], True),
        (["A/A1", "A/A2", "B/B1"], False),
        (["0/0_1", "0/0_2", "1/1_1"], False),
        (["cat/cat1", "cat/cat2", "dog/dog1"], False),
    ],
)
def test_folders_that_are_the_start_of_their_images_names(paths, is_doubted):
    for got in both_ways(photos_named(f"{path}.jpg" for path in paths)):
        assert got.labels == [0, 0, 1]
        assert ("names start" in got.warnings) == is_doubted


def test_the_only_folder_is_no_class_if_it_holds_folders():
    folder, archive = both_ways(in_folders(["objects/cat", "objects/dog"]))
    assert folder.classes == archive.classes == ["cat", "cat", "dog", "dog"]
    assert "below objects/" in folder.warnings


def test_a_list_that_is_passed_over_is_pointed_out():
    for got in both_ways(in_folders(["left", "right"]) | {"labels.csv": b"left/0.jpg,cat"}):
        assert "labels.csv is passed over" in got.warnings


def test_an_archive_of_images_beside_one_of_masks():
    put({"d/images.tar": tar_of({"0.jpg": small(0)}), "d/masks.tar": tar_of({"0.jpg": small(1)})})
    got = Converted("d")
    assert got.labels == [None, None]
    assert "masks holds annotations of images" in got.warnings


def test_archives_of_classes_in_several_folders_are_pointed_out():
    stems = ["big/n01", "big/n02", "small/n03"]
    inner = {f"{stem}.tar": tar_of({f"{i}.jpg": small(i)}) for i, stem in enumerate(stems)}
    put({"all.tar": tar_of(inner)})
    assert "such as n01 are not taken for classes" in Converted("all.tar").warnings
    assert Converted("all.tar", root="big").classes == ["n01", "n02"]


def test_the_classes_are_below_their_initials():
    places = ["a/abbey", "a/arena/hockey", "a/arena/rodeo", "b/barn"]
    for got in both_ways(in_folders(places)):
        assert got.classes[::2] == places
        assert "initials" in got.warnings


def test_the_innermost_folders_can_be_asked_for():
    folders = ["birds/hen/images", "birds/owl/images", "fish/eel/images"]
    for got in both_ways(in_folders(folders), label_key="folder"):
        assert (got.classes[::2], got.warnings) == (["birds/hen", "birds/owl", "fish/eel"], "")


def test_masks_of_the_same_names_become_a_field():
    masks = [encode(Image.open(io.BytesIO(small(i))).quantize(4), "PNG") for i in range(3)]
    files = in_folders(["images"], 3) | {f"masks/{i}.png": mask for i, mask in enumerate(masks)}
    for got in both_ways(files):
        assert (got.values("masks"), got.labels) == ([[mask] for mask in masks], [None] * 3)
        assert "masks are stored as a feature" in got.warnings


@pytest.mark.parametrize(
    ("stem", "labels", "message"),
    [
        (lambda i: f"{i // 2:05}/{i // 2:05}{i:04}", [None] * 4, "look like shards"),
        (lambda i: f"s{i % 2}/cat.{i}", [None] * 4, "no labels are stored"),
        (lambda i: f"{['cat', 'dog'][i % 2]}/{i}", [0, 1, 0, 1], "have captions"),
        (lambda i: f"v1.{i}", [None] * 4, ""),
    ],
)
def test_captions_in_side_files(stem, labels, message):
    files = {}
    for i in range(4):
        files |= {f"{stem(i)}.jpg": small(i), f"{stem(i)}.txt": b"photo %d" % i}
        files |= {f"{stem(i)}.json": b'{"status": "success"}'}
    folder, archive = both_ways(files)
    for got in folder, archive:
        assert got.values("txt") == [[b"photo %d" % i] for i in range(4)]
        assert (got.labels, got.report.fields) == (labels, ["json", "txt"])
    assert message in folder.warnings


def test_boxes_in_side_files_are_no_captions():
    images = in_folders("012")
    boxes = {name.replace(".jpg", ".txt"): b"0 0.5 0.5 0.25 0.125\n" for name in images}
    for got in both_ways(images | boxes):
        assert (got.labels[::2], got.report.fields, got.warnings) == ([0, 1, 2], [], "")


def test_labels_in_side_files_of_a_flat_folder():
    files = photos_named(["0.jpg", "1.jpg"])
    files |= {f"{i}.json": json.dumps({"label": 5 + i, "pose": 1 - i}).encode() for i in range(2)}
    assert [got.labels for got in both_ways(files)] == [[5, 6]] * 2
    assert [got.labels for got in both_ways(files, label_key="pose")] == [[1, 0]] * 2


def test_no_labels_keeps_every_image():
    for got in both_ways(in_folders("ab") | {"cover.jpg": small(4)}, labels=False):
        assert (got.labels, got.warnings, got.dataset.classes) == ([None] * 5, "", None)


def test_keep_order_fills_the_parts_in_the_order_of_the_names():
    files = in_folders("abc", 3)
    for got in both_ways(dict(reversed(files.items())), keep_order=True, parts=4):
        assert [record["encoded"][0] for record in got.records] == list(files.values())


def test_the_summary_says_where_the_labels_came_from(run):
    put({f"p/{name}": data for name, data in in_folders(["ant", "bee", "cat", "dog"]).items()})
    assert run("convert", "p", "a", "--parts", 3).out.splitlines()[2:] == [
        "  labels: 4 classes from the top folders",
        "    ant/0.jpg: 0 (ant)",
        "    bee/0.jpg: 1 (bee)",
        "    cat/0.jpg: 2 (cat)",
    ]
    put(
        {"l.csv": lines("file,fold,label", "p/ant/0.jpg,0,7", "p/ant/1.jpg,1,7", "p/bee/0.jpg,0,9")}
    )
    assert run("convert", "l.csv", "b", "--keep-order").out.splitlines()[2:] == [
        "  labels: 2 classes from the column 'label' of l.csv",
        "    p/ant/0.jpg: 7",
        "    p/ant/1.jpg: 7",
        "    p/bee/0.jpg: 9",
        "  fields: 'fold'",
    ]
    assert "  labels: none" in run("convert", "p", "c", "--no-labels").out
    assert run("convert", "p", "d", "--no-labels", "--labels", "l.csv").status == 2


@pytest.mark.parametrize(
    "options",
    [
        {"labels": True},
        {"labels": "absent.txt"},
        {"labels": False, "classes": ["a"]},
        {"root": "."},
    ],
)
def test_options_that_cannot_hold_are_refused(options):
    put({"p/a.jpg": small(0)})
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=next(iter(options))):
        ofpipe.convert("p", "data", **options)
