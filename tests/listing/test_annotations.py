"""COCO's JSON and folders of masks, converted and in place."""

import contextlib
import io
import json

import numpy as np
import pytest
from PIL import Image
from support import encode
from support.sources import Converted, both_ways, drawn, lines, put, small, zip_of

import ofpipe

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore:passed over")]
BOXES = ofpipe.Boxes("bbox", "xywh", labels="category_id")
WHOLE = {"size": (16, 24), "train": False, "fit": "squash"}


def coco(**changes):
    images = [{"id": 9 - i, "file_name": f"{i}.jpg", "width": 24, "height": 16} for i in range(3)]
    notes = [
        {"image_id": 7, "category_id": 3, "bbox": [1, 2, 10.5, 4], "segmentation": [[1, 2, 3, 4]]},
        {"image_id": 9, "category_id": 1, "bbox": [0, 0, 5, 6], "iscrowd": 0, "area": 20},
        {"image_id": 7, "category_id": 1, "bbox": [3, 3, 9, 9], "iscrowd": 1},
        {"image_id": 7, "category_id": 1, "bbox": [8, 8, 2, 2]},
    ]
    categories = [{"id": 3, "name": "car"}, {"id": 1, "name": "person"}]
    content = {"annotations": notes, "images": images, "categories": categories} | changes
    return json.dumps(content).encode()


def with_photos(files, folder="coco/train2017"):
    return put({f"{folder}/{i}.jpg": small(i) for i in range(3)} | files)


def assert_boxes(dataset):
    ((_, targets),) = ofpipe.ImageLoader(dataset, 3, fields=[BOXES], **WHOLE)
    boxes = [[[0, 0, 5, 6]], [], [[1, 2, 11.5, 6], [8, 8, 10, 10]]]
    assert [target["boxes"].tolist() for target in targets] == boxes
    assert [target["labels"].tolist() for target in targets] == [[1], [], [3, 1]]
    assert dataset.classes == ["0", "person", "2", "car"]
    assert dataset.column("image_id").tolist() == [9, 8, 7]
    assert dataset[2]["crowd/bbox"].tolist() == [3, 3, 9, 9]


@pytest.mark.parametrize("folder", ["coco/train2017", "coco/images/train2017", "coco/annotations"])
def test_boxes_and_captions(folder):
    notes = [{"image_id": n, "caption": f"é {i}"} for i, n in enumerate([7, 9, 7, 8, 9])]
    files = {"instances.json": coco(), "captions.json": b"\xef\xbb\xbf" + coco(annotations=notes)}
    with_photos({f"coco/annotations/{name}": data for name, data in files.items()}, folder)
    for dataset in both_ways("coco/annotations/*.json"):
        assert_boxes(dataset)
        ((_, texts),) = ofpipe.ImageLoader(dataset, 3, fields=[ofpipe.Text("caption")], **WHOLE)
        assert texts == [["é 1", "é 4"], ["é 3"], ["é 0", "é 2"]]


def test_as_the_labels_of_a_zip():
    put({"i.json": coco(), "a.zip": zip_of({f"train/{i}.jpg": small(i) for i in range(3)})})
    for dataset in both_ways("a.zip", labels="i.json"):
        assert_boxes(dataset)


@pytest.mark.parametrize("parse_int", [float, str])
def test_numbers_with_a_point_or_as_text(parse_int):
    with_photos({"coco/i.json": json.dumps(json.loads(coco(), parse_int=parse_int)).encode()})
    dataset = ofpipe.InPlaceDataset("coco/i.json")
    assert (dataset[2]["bbox"].tolist(), dataset[2]["category_id"].tolist()) == (
        [1, 2, 10.5, 4, 8, 8, 2, 2],
        [3, 1],
    )


def test_boxes_shrink_with_their_image():
    with_photos({"coco/i.json": coco()})
    got = Converted("coco/i.json", max_side=12, keep_order=True)
    assert ([*got.records[0]["bbox"]], [*got.records[0]["area"]]) == ([0, 0, 2.5, 3], [5])
    assert got.warnings == ""


def test_one_category_an_image_is_a_label():
    notes = [{"image_id": 9 - i, "category_id": n} for i, n in enumerate([3, 1, 3])]
    with_photos({"coco/i.json": coco(annotations=notes)})
    for dataset in both_ways("coco/i.json"):
        assert dataset.column("class/label").tolist() == [3, 1, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (coco()[:-9], "no valid JSON"),
        (b"[1, 2]", "not in COCO's format"),
        (coco(images=[{"id": 1, "file_name": f"{i}.jpg"} for i in "01"]), r"images\[1\]: another"),
        (coco(annotations=[{"image_id": 9, "bbox": [1, 2, 3]}]), r"annotations\[0\]: its bbox"),
        (coco(annotations=[{"image_id": 9, "bbox": [1, 2, 3, 4]}]), "it has no 'category_id'"),
        (coco(images=[{"id": 1, "file_name": "x.jpg"}], annotations=[]), "`root=` says"),
    ],
    ids=range(6),
)
def test_faulty_json_is_named(content, message):
    with_photos({"coco/i.json": content})
    with pytest.raises(ofpipe.DataError, match=f"i.json.*{message}"):
        ofpipe.ImageLoader("coco/i.json", 1)


@pytest.mark.parametrize("value", [None, "x", -1, 1e300, 2**70, [], [None] * 4, {}, True], ids=str)
def test_any_value_anywhere_in_the_json_loads_or_is_named(value):
    with_photos({})
    for key in "images", "annotations", "categories":
        for field in [None, "caption", *json.loads(coco())[key][1]]:
            content = json.loads(coco())
            content[key][1] = value if field is None else content[key][1] | {field: value}
            put({"coco/i.json": json.dumps(content).encode()})
            with contextlib.suppress(ofpipe.DataError):
                assert len([*ofpipe.InPlaceDataset("coco/i.json")]) == 3


def test_what_is_not_taken_is_counted():
    notes = [{"image_id": number, "caption": "a"} for number in (1, 2, 3, 7)]
    with_photos({"coco/stray.json": coco(annotations=notes)})
    passed_over = Converted("coco/stray.json").report.passed_over
    assert passed_over == {"annotations of images that the JSON lacks": 3}
    put({"coco/train2017/_annotations.coco.json": coco()})
    passed_over = Converted("coco/train2017").report.passed_over
    assert passed_over["files of JSON, which `boxes=` takes if it is COCO's"] == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"annotations": [{"image_id": "0.jpg", "caption": "a"}]}, "an id such as '0.jpg'"),
        ({"annotations": [{"image_id": 9, "category_id": 10**30}]}, "an integer below"),
        ({"categories": [{"id": 5, "name": "car"}]}, "'car' had the id 3 before; `classes=`"),
        (
            {"images": [{"id": 9, "file_name": "0.jpg", "width": 48, "height": 32}]},
            "its size was given before as 24 x 16",
        ),
    ],
)
def test_a_second_file_that_does_not_fit(changes, cause):
    with_photos({"coco/a.json": coco(), "coco/b.json": coco(**changes)})
    with pytest.raises(ofpipe.DataError, match=f"b.json.*{cause}"):
        ofpipe.InPlaceDataset("coco/*.json")


def mask(number):
    return drawn(number, colours=5)


def pairs(image, masked, numbers=range(3)):
    photos = {image.format(i): small(i) for i in numbers}
    return photos | {masked.format(i): mask(i) for i in numbers}


VOC = pairs("v/JPEGImages/{}.jpg", "v/SegmentationClass/{}.png", range(4)) | {
    "v/Annotations/0.xml": b"<annotation/>",
    "v/ImageSets/Segmentation/train.txt": lines(0, 1, 2),
    **{f"v/JPEGImages/{i}.jpg": small(i) for i in range(4, 12)},
}
ADE = pairs("a/images/training/{}.jpg", "a/annotations/training/{}.png")
ADE |= pairs("a/images/validation/{}.jpg", "a/annotations/validation/{}.png", [3])


@pytest.mark.parametrize(
    ("files", "source", "key", "count"),
    [
        (VOC, "v/ImageSets/Segmentation/train.txt", "SegmentationClass", 3),
        (ADE, "a/*/training", "annotations", 3),
        (pairs("d/cars/{}.jpg", "d/masks/{}_mask.png"), "d", "masks", 3),
        (pairs("d/cars/img_{}.jpg", "d/masks/mask_{}.png"), "d", "masks", 3),
    ],
    ids=["VOC split", "ADE20K split", "suffix", "prefix"],
)
def test_masks_beside_the_images(files, source, key, count):
    put(files)
    assert not Converted(source).warnings
    expected = [np.asarray(Image.open(io.BytesIO(mask(i)))) for i in range(count)]
    for dataset in both_ways(source):
        assert [sample["encoded"][0] for sample in dataset] == [*map(small, range(count))]
        ((_, masks),) = ofpipe.ImageLoader(dataset, 9, fields=[ofpipe.Mask(key)], **WHOLE)
        np.testing.assert_array_equal(masks, expected)


def test_images_without_a_mask_are_left_out_only_on_request(run):
    put(VOC)
    with pytest.raises(ofpipe.DataError, match="8 images have no mask.*`masks='paired'`"):
        ofpipe.InPlaceDataset("v")
    assert "--masks paired" in run("convert", "v", "out").err
    assert run("convert", "v", "out", "--masks", "paired", "--keep-order").status == 0
    for dataset in ofpipe.InPlaceDataset("v", masks="paired"), ofpipe.OFRecordDataset("out"):
        assert [sample["SegmentationClass"] for sample in dataset] == [[mask(i)] for i in range(4)]
    assert len(ofpipe.InPlaceDataset("v/JPEGImages")) == 12


def test_each_class_folder_may_hold_its_masks():
    put(pairs("d/a/images/{}.jpg", "d/a/masks/{}.png", [0, 1]))
    put(pairs("d/b/images/{}.jpg", "d/b/masks/{}.png", [2]))
    got = Converted("d", masks="d/*/masks")
    assert (got.classes, got.values("mask")) == (["a", "a", "b"], [[mask(i)] for i in range(3)])


@pytest.mark.parametrize(("folder", "options"), [("masks", {}), ("drawn", {"masks": "drawn"})])
def test_a_column_of_masks_with_the_images_names_does_not_give_the_images(folder, options):
    put(pairs("images/{}.png", f"{folder}/{{}}.png"))
    put({"l.csv": lines("image,mask", *(f"{i}.png,{i}.png" for i in range(3)))})
    if options:
        with pytest.raises(ofpipe.DataError, match="names no files but the images: `masks=`"):
            ofpipe.InPlaceDataset("l.csv", root="images")
    got = Converted("l.csv", root="images", **options)
    assert got.values("mask") == [[mask(i)] for i in range(3)]


def test_masks_that_are_named_come_before_a_lists_column():
    put(pairs("images/{}.jpg", "fixed/{}.png") | {f"old/{i}.png": mask(9) for i in range(3)})
    put({"l.csv": lines("image,mask", *(f"images/{i}.jpg,old/{i}.png" for i in range(3)))})
    assert Converted("l.csv", masks="fixed").values("mask") == [[mask(i)] for i in range(3)]


def test_a_column_of_former_file_names_stays_text():
    put({"0.jpg": small(0), "l.csv": lines("path,label,original_file_name", "0.jpg,1,IMG_7.png")})
    assert Converted("l.csv").values("original_file_name") == [[b"IMG_7.png"]]


def test_validation_masks_do_not_join_the_training_set_unasked():
    put(ADE)
    with pytest.raises(ofpipe.DataError, match="several splits.*`masks=`"):
        ofpipe.ImageLoader("a", 2, fields=[ofpipe.Mask("annotations")])
    assert len(ofpipe.InPlaceDataset("a/images", masks="a/annotations")) == 4


@pytest.mark.parametrize("form", ["argument", "column", "archive"])
@pytest.mark.parametrize(("mode", "ending"), [("L", "png"), ("RGB", "png"), ("L", "gif")])
def test_masks_that_are_named(form, mode, ending):
    values = [np.asarray(Image.open(io.BytesIO(mask(i)))) * (i + 1) for i in range(3)]
    files = {f"photos/{i}_rgb.jpg": small(i) for i in range(3)}
    for i, each in enumerate(values):
        files[f"drawn/{i}_m.{ending}"] = encode(Image.fromarray(each).convert(mode), ending)
    rows = [f"photos/{i}_rgb.jpg,drawn/{i}_m.{ending}" for i in range(3)]
    put({"a.zip": zip_of(files)} if form == "archive" else files)
    put({"l.csv": lines("image,mask", *rows)})
    source = {"argument": "photos", "column": "l.csv", "archive": "a.zip"}[form]
    for dataset in both_ways(source, masks=None if form == "column" else "drawn"):
        ((_, masks),) = ofpipe.ImageLoader(dataset, 9, fields=[ofpipe.Mask("mask")], **WHOLE)
        np.testing.assert_array_equal(masks, values)


def test_an_image_without_its_named_mask_is_refused():
    put(pairs("photos/{}.jpg", "drawn/{}.png") | {"photos/7.jpg": small(7)})
    with pytest.raises(ofpipe.DataError, match="1 of the 4 images have no mask there, such as 7"):
        ofpipe.InPlaceDataset("photos", masks="drawn")


def test_classes_with_the_same_file_names_are_no_masks():
    put({f"d/{kind}/{i}.jpg": small(i) for kind in ("face", "mask") for i in range(3)})
    assert ofpipe.InPlaceDataset("d").classes == ["face", "mask"]


def test_preview_draws_them(run):
    put(pairs("d/images/{}.jpg", "d/masks/{}.png"))
    with_photos({"coco/i.json": coco()})
    assert "'masks' as masks" in run("preview", "d").out
    assert "'bbox' as boxes, read as xywh" in run("preview", "coco/i.json").out
