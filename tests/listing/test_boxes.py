"""Boxes from YOLO's text, Pascal VOC's XML and COCO's JSON lie on their objects."""

import json
import os
import resource

import pytest
import torch
from PIL import Image, ImageOps
from support import encode, jpeg, texture
from support.sources import Converted, both_ways, lines, put, tar_of, voc

import ofpipe

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("error::UserWarning")]
BOXES = ofpipe.Boxes("bbox", labels="category_id")
PHOTOS = {f"images/{i}.jpg": jpeg(96, 72, i) for i in range(3)}
CORNERS = [24, 18, 72, 54]


def coco(sizes, note, name="{}.jpg"):
    images = [
        {"id": i, "file_name": name.format(i), "width": width, "height": height}
        for i, (width, height) in enumerate(sizes)
    ]
    notes = [{"image_id": i, "category_id": 1, **note} for i in range(len(sizes))]
    return json.dumps({"images": images, "annotations": notes}).encode()


def loaded(data, size=(72, 96), **options):
    settings = {"train": False, "fit": "squash", "dtype": torch.uint8, "fields": [BOXES]}
    return next(iter(ofpipe.ImageLoader(data, 999, size, **settings | options)))


def corners(data):
    return [target["boxes"].round().tolist() for target in loaded(data)[1]]


@pytest.mark.parametrize("source", ["images", "images.tar"])
@pytest.mark.parametrize(
    ("ending", "content"), [("txt", b"1 0.5 0.5 0.5 0.5\r\n"), ("xml", voc("dog"))]
)
def test_a_file_of_boxes_for_each_image_that_has_objects(source, ending, content):
    put(PHOTOS | {"images.tar": tar_of(PHOTOS)} | {f"notes/{i}.{ending}": content for i in (0, 2)})
    for dataset in both_ways(source, boxes="notes", classes=["cat", "dog"]):
        assert corners(dataset) == [[CORNERS], [], [CORNERS]]
        assert [target["labels"].tolist() for target in loaded(dataset)[1]] == [[1], [], [1]]
        assert dataset.classes == ["cat", "dog"]


def test_each_split_of_voc_numbers_the_classes_of_all_files():
    put(PHOTOS | {f"xml/{i}.xml": voc(name) for i, name in enumerate(["cow", "ant", "bee"])})
    put({"val.txt": lines("images/0.jpg")})
    dataset = ofpipe.InPlaceDataset("val.txt", boxes="xml")
    assert (dataset.classes, dataset[0]["category_id"].tolist()) == (["ant", "bee", "cow"], [2])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("0.txt", b"1 0.5 0.5 0.5 0.5\n1 20 30 40 50\n", "0.txt, line 2: .*fractions"),
        ("0.txt", b"1 0.1 0.1 0.2 0.1 0.2 0.2\n", "0.txt, line 1"),
        ("0.xml", voc("dog")[:-5], "0.xml: it is not in Pascal VOC's format"),
        ("0.xml", voc(""), "lacks its <name>"),
        ("other.txt", b"", "no .txt or .xml file there has the name of 0.jpg"),
    ],
)
def test_a_faulty_file_of_boxes_is_named(name, content, message):
    put(PHOTOS | {f"notes/{name}": content})
    with pytest.raises(ofpipe.DataError, match=message):
        ofpipe.InPlaceDataset("images", boxes="notes")


def test_boxes_that_are_not_taken_are_counted_with_their_argument(run, here):
    put(PHOTOS | {f"images/{i}.xml": voc("dog") for i in range(2)})
    assert "2 files of VOC's XML, which --boxes takes" in run("convert", "images", "a").out
    assert "--boxes" not in run("convert", "images", "b", "--boxes", "images").out
    assert sorted(map(len, corners("b"))) == [0, 1, 1]


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_boxes_on_the_upright_photo_follow_its_exif(form, orientation):
    stored = texture(96, 72).point(lambda level: level // 4)
    stored.paste("white", (10, 8, 40, 30))
    stored.getexif()[0x112] = orientation
    upright = ImageOps.exif_transpose(stored)
    if form == "coco" and upright.size == stored.size:
        upright = stored  # nothing says that it was turned
    left, top, right, bottom = upright.convert("L").point(lambda v: v // 255).getbbox()
    (across, down), (width, height) = upright.size, (right - left, bottom - top)
    line = 0, (left + right) / 2 / across, (top + bottom) / 2 / down, width / across, height / down
    put({"images/0.png": encode(stored, "PNG", exif=stored.getexif())})
    put({"yolo/0.txt": " ".join(map(str, line)).encode()})
    put({"coco.json": coco([upright.size], {"bbox": [left, top, width, height]}, "{}.png")})
    for dataset in both_ways("images", boxes={"coco": "coco.json", "yolo": "yolo"}[form]):
        for turns in False, True:
            size = (96, 72) if turns and orientation > 4 else (72, 96)
            images, (target,) = loaded(dataset, size, apply_exif_orientation=turns)
            shown = Image.fromarray((images[0] == 255).all(0).numpy())
            assert target["boxes"][0].round().tolist() == list(shown.getbbox())


def test_boxes_follow_a_photo_that_was_shrunk_since():
    put(PHOTOS | {"i.json": coco([(96, 72), (192, 144), (96, 72)], {"bbox": [20, 20, 40, 40]})})
    for dataset in both_ways("i.json"):
        assert corners(dataset)[:2] == [[[20, 20, 60, 60]], [[10, 10, 30, 30]]]


@pytest.mark.parametrize("size", [(72, 96), (100, 72), (48, 36)])
def test_a_size_that_nothing_explains_is_refused_for_every_image(size):
    put({f"{i}.jpg": PHOTOS["images/0.jpg"] for i in range(200)})
    put({"i.json": coco([(96, 72)] * 199 + [size], {"bbox": [1, 2, 3, 4]})})
    message = rf"199.jpg: .*{size[0]} x {size[1]} pixels, but its size is 96 x 72"
    for opened in loaded, Converted:
        with pytest.raises(ofpipe.DataError, match=message):
            opened("i.json")
    assert Converted("i.json", skip_bad=True).report.images == 199


def test_an_outline_without_a_box_gives_its_box():
    put(PHOTOS | {"i.json": coco([(96, 72)], {"segmentation": [[5, 9, 25, 5], [7, 30, 8, 8]]})})
    assert corners("i.json") == [[[5, 5, 25, 30]]]


def test_two_exports_that_name_their_images_alike_keep_their_own_boxes():
    for name, box in ("a", [5, 5, 20, 20]), ("b", [60, 40, 20, 20]):
        put(
            {
                f"{name}/images/0.jpg": jpeg(96, 72),
                f"{name}/i.json": coco([(96, 72)], {"bbox": box}),
            }
        )
    assert corners(["a/i.json", "b/i.json"]) == [[[5, 5, 25, 25]], [[60, 40, 80, 60]]]


@pytest.mark.parametrize("root", [None, "images"])
@pytest.mark.parametrize("name", ["..\\..\\tool\\upload\\4\\{}.jpg", "/elsewhere/photos/{}.jpg"])
def test_paths_of_the_labelling_machine_are_matched_by_their_ends(name, root):
    put(PHOTOS | {"i.json": coco([(96, 72)] * 3, {"bbox": [5, 5, 9, 9]}, name)})
    dataset = ofpipe.InPlaceDataset("i.json", root=root)
    assert [sample["encoded"][0] for sample in dataset] == list(PHOTOS.values())


def test_json_past_the_limit_or_the_memory_is_named():
    put({"i.json": b'{"images": ['})
    os.truncate("i.json", ofpipe.limits.max_json_bytes + 1)
    with pytest.raises(ofpipe.DataError, match="i.json: .*max_json_bytes"):
        ofpipe.InPlaceDataset("i.json")
    limits = resource.getrlimit(resource.RLIMIT_AS)
    os.truncate("i.json", ofpipe.limits.max_json_bytes)
    resource.setrlimit(resource.RLIMIT_AS, (ofpipe.limits.max_json_bytes, limits[1]))
    try:
        with pytest.raises(ofpipe.MachineError, match="i.json: there is not enough memory"):
            ofpipe.InPlaceDataset("i.json")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def test_converted_boxes_are_numbered_anew_with_their_classes():
    put(PHOTOS | {"a/0.xml": voc("cat"), "a/1.xml": voc("dog"), "b/0.xml": voc("dog")})
    for name in "ab":
        ofpipe.convert("images", f"data-{name}", boxes=name, keep_order=True)
    with pytest.raises(ofpipe.DataError, match="classes differ.*`classes='sorted'`"):
        loaded(["data-a", "data-b"])
    for classes in "sorted", "data-a":
        targets = loaded(["data-a", "data-b"], classes=classes)[1]
        assert [target["labels"].tolist() for target in targets] == [[0], [1], [], [1], [], []]


def test_the_gaps_between_cocos_ids_are_no_classes():
    content = json.loads(coco([(96, 72)], {"bbox": CORNERS}))
    content["categories"] = [{"id": 1, "name": "dog"}]
    put(PHOTOS | {"i.json": json.dumps(content).encode()})
    ofpipe.convert("i.json", "data")
    assert loaded("data", classes=["ant", "cat", "dog"])[1][0]["labels"].tolist() == [2]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["0.txt", "frame_1.txt", "frame_2.txt"], "1.jpg, nor of most other images"),
        (["0.txt", "1.txt", "2.xml"], "XML and text: choose with a pattern"),
    ],
)
def test_images_do_not_lose_their_files_of_boxes(names, message):
    put(PHOTOS | {f"b/{n}": voc("cat") if "xml" in n else b"0 .5 .5 .5 .5" for n in names})
    with pytest.raises(ofpipe.DataError, match=message):
        ofpipe.InPlaceDataset("images", boxes="b")


def test_a_file_of_boxes_goes_to_the_image_of_its_whole_name():
    put({f"images/{name}.jpg": jpeg(96, 72) for name in ("1", "mask_1")})
    put({"b/mask_1.xml": voc("cat")})
    assert corners(ofpipe.InPlaceDataset("images", boxes="b")) == [[], [CORNERS]]


def test_a_pattern_may_match_files_and_folders():
    put({"images/0.jpg": jpeg(96, 72), "images/x/1.jpg": jpeg(96, 72)})
    put({"b/0.xml": voc("cat"), "b/x/1.xml": voc("cat")})
    assert corners(ofpipe.InPlaceDataset("images", boxes="b/*")) == [[CORNERS]] * 2


def test_other_classes_in_training_stop_only_those_who_want_categories(run):
    for split, names in ("train", ["ant", "dog"]), ("val", ["dog"]):
        content = json.loads(coco([(96, 72)], {"bbox": CORNERS}))
        content["categories"] = [{"id": i, "name": name} for i, name in enumerate(names, 1)]
        put(PHOTOS | {f"{split}.json": json.dumps(content).encode()})
    with pytest.raises(ofpipe.DataError, match="numbers its classes otherwise"):
        loaded("val.json")
    assert len(loaded("val.json", fields=[ofpipe.Boxes("bbox")])[1]) == 1
    assert run("verify", "val.json").status == 0


YOLO = b"1 0.5 0.5 0.5 0.5"


def test_files_of_boxes_for_another_split_are_not_taken():
    put({"images/val/0.jpg": jpeg(96, 72), "labels/train/0.txt": b"1 0.1 0.1 0.1 0.1"})
    with pytest.raises(ofpipe.DataError, match="no .txt or .xml file there has the name of 0.jpg"):
        ofpipe.InPlaceDataset("images/val", boxes="labels")
    put({"labels/val/0.txt": YOLO})
    assert corners(ofpipe.InPlaceDataset("images/val", boxes="labels")) == [[CORNERS]]


def test_a_file_of_boxes_may_have_the_images_extension():
    put(PHOTOS | dict.fromkeys(["l/0.txt", "l/1.txt", "l/2.jpg.txt"], YOLO))
    assert corners(ofpipe.InPlaceDataset("images", boxes="l")) == [[CORNERS]] * 3


def test_a_file_of_boxes_whose_name_differs_in_case():
    put(PHOTOS | {"images/IMG.jpg": jpeg(96, 72)} | {f"l/{n}.txt": YOLO for n in (0, 1, 2, "img")})
    with pytest.raises(ofpipe.DataError, match="img.txt and IMG.jpg differ in case"):
        ofpipe.InPlaceDataset("images", boxes="l")


@pytest.mark.parametrize("names", [["cat", "Cat", "dog"], ["1", "2", "10"]])
def test_the_names_of_boxes_may_be_in_doubt(names):
    put(PHOTOS | {f"l/{i}.xml": voc(name) for i, name in enumerate(names)})
    with pytest.raises(ofpipe.DataError, match="boxes are in doubt.*`classes='sorted'`"):
        ofpipe.InPlaceDataset("images", boxes="l")
    assert ofpipe.InPlaceDataset("images", boxes="l", classes="sorted").classes == sorted(names)


def test_a_stated_size_of_one_pixel_is_not_that_of_fractions():
    put(PHOTOS | {f"l/{i}.xml": voc("dog", (1, 1)) for i in range(3)})
    with pytest.raises(ofpipe.DataError, match="drawn on an image of 1 x 1"):
        Converted("images", boxes="l")


def test_one_file_of_boxes_in_another_format():
    put(PHOTOS | {"boxes.csv": lines("0.jpg,1,2,3,4")})
    with pytest.raises(ofpipe.DataError, match="boxes.csv: `boxes=` takes no such file, but COCO"):
        ofpipe.InPlaceDataset("images", boxes="boxes.csv")


def test_files_of_boxes_among_the_images_are_counted_once():
    put(PHOTOS | {f"images/{i}.xml": voc("dog") for i in range(3)})
    put({"pets.names": lines("cat", "dog")})
    assert Converted("images").report.passed_over == {"files of VOC's XML, which `boxes=` takes": 3}
    assert Converted("images", boxes="images", classes="pets.names").report.passed_over == {}


def test_the_doubt_about_a_folder_of_images_names_its_boxes():
    put({f"p/{name}": data for name, data in PHOTOS.items()} | {"p/labels/0.txt": YOLO})
    with pytest.raises(ofpipe.DataError, match="it has files of YOLO's text, which `boxes=` takes"):
        ofpipe.InPlaceDataset("p")


@pytest.mark.parametrize(
    ("images", "files"),
    [
        (["val/0", "val/1"], ["bus/0", "train/1"]),
        (["train_val/0", "train_val/1"], ["train/0", "val/1"]),
        (["my_training/images/0", "my_training/images/1"], ["train/0", "val/1"]),
        (["p/with_mask/0", "p/no_mask/1", "p/bad/2"], ["with_mask/0", "no_mask/1"]),
    ],
)
def test_folders_that_only_look_like_splits_or_masks(images, files):
    put({f"{name}.jpg": jpeg(96, 72) for name in images} | {f"l/{f}.txt": YOLO for f in files})
    dataset = ofpipe.InPlaceDataset(os.path.commonpath(images), boxes="l")
    assert corners(dataset).count([CORNERS]) == 2


def test_an_image_whose_only_file_is_another_splits():
    put({f"val/{i}.jpg": jpeg(96, 72) for i in range(2)})
    put({"l/val/0.txt": YOLO, "l/train/1.txt": YOLO})
    with pytest.raises(ofpipe.DataError, match="1.jpg has no file but another split's"):
        ofpipe.InPlaceDataset("val", boxes="l")
    assert corners(ofpipe.InPlaceDataset("val", boxes="l/val")) == [[CORNERS], []]
