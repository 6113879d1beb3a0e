"""Masks never pass for samples, wherever they lie."""

import gzip
import io
from pathlib import Path

import pytest
from PIL import Image
from support import encode
from support.sources import Converted, drawn, put, small, tar_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(
    ("images", "masks"),
    [("val", "valannot"), ("prepped_train", "drawn_train"), ("first", "second")],
)
def test_masks_are_no_class_whatever_their_folder_is_called(images, masks):
    for i in range(3):
        put({f"p/{images}/{i}.jpg": small(i), f"p/{masks}/{i}.png": drawn(i)})
    with pytest.raises(ofpipe.DataError, match="seem to be masks.*`masks=`"):
        ofpipe.ImageLoader("p", 1, fields=())
    got = Converted(f"p/{images}", masks=f"p/{masks}")
    assert got.values("mask") == [[drawn(i)] for i in range(3)]
    assert len(ofpipe.InPlaceDataset("p", classes="sorted")) == 6


@pytest.mark.parametrize(
    ("image", "mask"),
    [("{}_sat.jpg", "{}_mask.png"), ("{}.jpg", "{}.png"), ("a{}.jpg", "a{}_s.png")],
)
def test_masks_among_their_images_are_no_samples(image, mask):
    for i in range(3):
        put({f"p/{image.format(i)}": small(i), f"p/{mask.format(i)}": drawn(i)})
    with pytest.raises(ofpipe.DataError, match=r"\.png seem to be masks.*`masks=`"):
        ofpipe.ImageLoader("p", 1, fields=())
    assert Converted("p", masks="p/*.png").values("mask") == [[drawn(i)] for i in range(3)]
    assert len(ofpipe.InPlaceDataset("p", classes="sorted", labels=False)) == 6


def test_a_list_of_classes_does_not_make_masks_samples():
    put({"p/ill/1.jpg": small(0), "p/ill/1_mask.png": drawn(0)})
    with pytest.raises(ofpipe.DataError, match="seem to be masks"):
        ofpipe.InPlaceDataset("p", classes=["ill", "well"])


@pytest.mark.parametrize(
    ("other", "are_drawn", "count"),
    [("mask", False, 6), ("dog", False, 6), ("mask", True, 3), ("faceannot", True, None)],
)
def test_a_compressed_archive_tells_masks_by_their_pixels_too(other, are_drawn, count):
    files = {}
    for i in range(3):
        second = drawn(i) if are_drawn else encode(Image.open(io.BytesIO(small(i))), "PNG")
        files |= {f"face/{i}.jpg": small(i), f"{other}/{i}.png": second}
    put({"a.tar.gz": gzip.compress(tar_of(files))})
    if count:
        assert ofpipe.convert("a.tar.gz", "out").images == count
    else:
        with pytest.raises(ofpipe.DataError, match="seem to be masks"):
            ofpipe.convert("a.tar.gz", "out")


def test_gray_masks_as_jpeg_are_no_class():
    gray = encode(Image.open(io.BytesIO(small(0))).convert("L"))
    put({"p/Original/0.jpg": small(0), "p/Ground Truth/0.jpg": gray})
    with pytest.raises(ofpipe.DataError, match="Ground Truth/0.jpg seem to be masks"):
        ofpipe.ImageLoader("p", 1)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{c}/{i}.jpg", "{c}/masks/{i}.png"),
        ("img_{c}{i}.jpg", "mask_{c}{i}.png"),
        ("{c}/{i}.jpg", "{c}_masks/{i}.png"),
        ("{c}{i}.jpg", "masks/{c}{i}.png"),
        ("{c}/original/{i}.jpg", "{c}/mask/{i}.png"),
        ("{c}/images_png/{i}.jpg", "{c}/masks_png/{i}.png"),
    ],
)
def test_masks_at_any_depth(image, mask):
    for c in "abcde":
        for i in range(2):
            put({f"p/{image.format(c=c, i=i)}": small(i), f"p/{mask.format(c=c, i=i)}": drawn(i)})
    with pytest.raises(ofpipe.DataError, match=r"\.png seem to be masks"):
        ofpipe.InPlaceDataset("p", labels=False)
    assert len(ofpipe.InPlaceDataset("p", classes="sorted", labels=False)) == 20
    found = ofpipe.InPlaceDataset("p", masks=f"p/{mask.format(c='*', i='')[:-4]}*", labels=False)
    assert found.column("mask").tolist() == [drawn(0), drawn(1)] * 5


@pytest.mark.parametrize("are_drawn", [False, True])
def test_a_class_named_mask_that_looks_like_the_others(are_drawn):
    for i, name in enumerate(["cup", "gas_mask", "hat"]):
        photo = encode(Image.open(io.BytesIO(small(i))), "PNG")
        put({f"p/{name}/{i}.png": drawn(i) if are_drawn else photo})
    assert ofpipe.InPlaceDataset("p").classes == ["cup", "gas_mask", "hat"]


@pytest.mark.parametrize(
    ("mask", "given"), [("{}_mask.png", "*_mask.png"), ("m/{}.png", "m"), ("m1/{}.png", "m[0-9]")]
)
def test_the_masks_of_an_archive_come_before_those_on_the_disk(mask, given):
    files = {f"{i}.jpg": small(i) for i in range(3)} | {mask.format(i): drawn(i) for i in range(3)}
    put({"a.tar": tar_of(files)} | {mask.format(i): drawn(9) for i in range(3)})
    assert Converted("a.tar", masks=given).values("mask") == [[drawn(i)] for i in range(3)]


@pytest.mark.parametrize("given", [".", "m", "m/*.png"])
def test_masks_on_the_disk_for_an_archive(given):
    put({"a.tar": tar_of({"0.jpg": small(0)}), "m/0.png": drawn(0)})
    assert ofpipe.InPlaceDataset("a.tar", masks=Path(given))[0]["mask"] == [drawn(0)]


@pytest.mark.parametrize("given", ["train", "train/*.png"])
def test_masks_on_the_disk_that_lie_as_the_archives_images_do(given):
    photo = encode(Image.open(io.BytesIO(small(0))), "PNG")
    put({"a.tar": tar_of({"train/0.png": photo}), "train/0.png": drawn(0)})
    assert ofpipe.InPlaceDataset("a.tar", masks=given)[0]["mask"] == [drawn(0)]
