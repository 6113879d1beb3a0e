"""The top folders are the classes, whatever they are called."""

import io
import json

import pytest
from PIL import Image
from support import encode
from support.sources import Converted, lines, photos_named, put, small, tar_of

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
        ["00000", "00001"],
        ["face", "mask"],
        ["glasses", "hat", "mask"],
        ["fake_images", "real_images"],
        ["cat", "dog", "images"],
        ["haze", "haze road", "road"],
    ],
    ids="+".join,
)
def test_the_top_folders_are_the_classes_with_no_word(folders):
    for got in both_ways(in_folders(folders)):
        assert (got.labels[::2], got.warnings) == (list(range(len(folders))), "")


def test_given_classes_keep_the_numbers_of_folders_and_settle_the_doubt():
    for got in both_ways(in_folders(range(12), 1), classes=[str(i) for i in range(12)]):
        assert (got.labels, got.warnings) == (list(range(12)), "")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["seg_test", "seg_train"], "are splits"),
        (["testA", "trainA"], "are splits"),
        (["dev", "train"], "are splits"),
        (["train/cat", "unlabeled"], "are splits"),
        (["train/cat", "val/cat", "more/cat"], "are splits"),
        (["part1/cat", "part1/dog", "part2/cat", "part2/dog"], "may lie below"),
        (["video1", "video2"], "how images are stored"),
        (["PNGImages/a", "PedMasks/b"], "seem to be masks"),
        (["train/a", "train_masks/b"], "seem to be masks"),
        (["leftImg8bit/a", "gtFine/b"], "seem to be masks"),
    ],
)
def test_a_folder_and_its_archive_have_the_same_doubts(folders, message):
    files = put({f"photos/{name}": data for name, data in in_folders(folders).items()})
    put({"photos.tar": tar_of(files)})
    for source in "photos", "photos.tar":
        with pytest.raises(ofpipe.DataError, match=message):
            Converted(source)


def test_the_only_folder_is_a_wrapper_in_an_archive_alone():
    put({"a.tar": tar_of(put(in_folders(["p/objects/cat", "p/objects/dog"])))})
    assert Converted("a.tar").classes == ["cat", "cat", "dog", "dog"]
    with pytest.raises(ofpipe.DataError, match="may lie below, as objects/cat"):
        Converted("p")


def test_each_format_that_pillow_reads_counts():
    put(in_folders(["p/cat"]) | {"p/cat/x.tga": encode(Image.open(io.BytesIO(small(5))), "TGA")})
    assert Converted("p").report.images == 3


def test_a_conversion_into_its_source_adds_no_class():
    put(in_folders(["p/cat", "p/dog"]))
    ofpipe.convert("p", "p/data")
    assert ofpipe.InPlaceDataset("p").classes == ["cat", "dog"]


def test_an_archive_of_images_beside_one_of_masks():
    put({"d/images.tar": tar_of({"0.jpg": small(0)}), "d/masks.tar": tar_of({"0.jpg": small(1)})})
    got = Converted("d")
    assert (got.labels, got.values("masks")) == ([None], [[small(1)]])


def test_archives_of_classes_in_several_folders():
    stems = ["big/n01", "big/n02", "small/n03"]
    inner = {f"{stem}.tar": tar_of({f"{i}.jpg": small(i)}) for i, stem in enumerate(stems)}
    put({"all.tar": tar_of(inner)})
    assert Converted("all.tar").classes == ["big", "big", "small"]
    assert Converted("all.tar", root="big").classes == ["n01", "n02"]


def test_the_innermost_folders_can_be_asked_for():
    folders = ["birds/hen/images", "birds/owl/images", "fish/eel/images"]
    for got in both_ways(in_folders(folders), label_key="folder"):
        assert (got.classes[::2], got.warnings) == (["birds/hen", "birds/owl", "fish/eel"], "")


def test_masks_of_the_same_names_become_a_field():
    masks = [encode(Image.open(io.BytesIO(small(i))).quantize(4), "PNG") for i in range(3)]
    files = in_folders(["images"], 3) | {f"masks/{i}.png": mask for i, mask in enumerate(masks)}
    for got in both_ways(files):
        assert (got.values("masks"), got.labels) == ([[mask] for mask in masks], [None] * 3)
        assert got.warnings == ""


@pytest.mark.parametrize(
    ("stem", "labels", "options"),
    [
        (lambda i: f"{i // 2:05}/{i // 2:05}{i:04}", [None] * 4, {"labels": False}),
        (lambda i: f"{i % 2}/cat.{i}", [0, 1, 0, 1], {}),
        (lambda i: f"{['cat', 'dog'][i % 2]}/{i}", [0, 1, 0, 1], {}),
        (lambda i: f"v1.{i}", [None] * 4, {}),
    ],
)
def test_captions_in_side_files(stem, labels, options):
    files = {}
    for i in range(4):
        files |= {f"{stem(i)}.jpg": small(i), f"{stem(i)}.txt": b"photo %d" % i}
        files |= {f"{stem(i)}.json": b'{"status": "success"}'}
    for got in both_ways(files, **options):
        assert got.values("txt") == [[b"photo %d" % i] for i in range(4)]
        assert (got.labels, got.report.fields) == (labels, ["json", "txt"])


def test_captions_that_few_images_have_are_kept():
    for got in both_ways(photos_named(f"{i}.jpg" for i in range(5)) | {"1.txt": b"a dog"}):
        assert got.values("txt") == [None, [b"a dog"], None, None, None]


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
