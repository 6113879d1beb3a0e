"""Targets as real datasets have them."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from support import encode, jpeg, write_images
from torchvision.ops import masks_to_boxes

from ofpipe import Boxes, DataError, ImageLoader, Mask, Text


def column(data, field, **options):
    loader = ImageLoader(data, 50, (20, 30), False, fit="squash", fields=[field], **options)
    return [value for _, values in loader for value in values]


@pytest.mark.parametrize("usual", [1, 5])
def test_a_late_record_may_have_more_captions(tmp_path, usual):
    write_images(
        tmp_path, [jpeg(30, 20)] * 70, extra=lambda i: {"txt": ["a"] * (usual + (i == 69))}
    )
    if usual == 1:
        with pytest.raises(DataError, match=r"pass ragged=\['txt'\]"):
            column(tmp_path, Text("txt"))
    found = column(tmp_path, Text("txt"), ragged=["txt"] if usual == 1 else [])
    assert found[-2:] == [["a"] * usual, ["a"] * (usual + 1)]


def test_the_first_records_may_all_lack_boxes(tmp_path):
    targets = {"box": [1, 2, 9, 8], "kind": [4]}
    write_images(tmp_path, [jpeg(30, 20)] * 90, extra=lambda i: targets if i > 80 else {})
    found = column(tmp_path, Boxes("box", labels="kind"))
    assert [each["boxes"].tolist() for each in found] == [[]] * 81 + [[[1, 2, 9, 8]]] * 9
    with pytest.raises(DataError, match="no feature 'bx'"):
        column(tmp_path, Boxes("bx"))


@pytest.mark.parametrize("form", ["xyxy", "xywh", "cxcywh"])
def test_boxes_in_fractions_are_refused(tmp_path, form):
    boxes = [[0, 0, 1, 1], [0.2, 0.2, 0.5, 0.5, 3, 3, 9, 9], [0.25, 0.5, 0.75, 1.0]]
    write_images(tmp_path, [jpeg(30, 20)] * 3, extra=lambda i: {"box": boxes[i]})
    with pytest.raises(DataError, match="record 2.*fractions of the image"):
        column(tmp_path, Boxes("box", form))
    assert len(column(tmp_path, Boxes("box", form), on_error="skip")) == 2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_targets_that_were_drawn_on_the_upright_image(tmp_path, orientation):
    values, exif = np.zeros((40, 60), np.uint8), Image.Exif()
    values[5:15, 30:55], exif[0x112] = 200, orientation
    file = encode(Image.fromarray(values), "PNG", exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    box = masks_to_boxes(torch.from_numpy(upright)[None]).numpy()[0] + [0, 0, 1, 1]
    targets = {"mask": encode(Image.fromarray(upright), "PNG"), "box": box}
    write_images(tmp_path, [file] * 8, extra=lambda _: targets)
    fields = [Mask("mask", upright=True), Boxes("box", upright=True)]
    options = {"size": upright.shape, "fit": "squash", "dtype": torch.uint8, "seed": 0}
    ((images, masks, boxes),) = ImageLoader(
        tmp_path, 8, fields=fields, apply_exif_orientation=True, **options
    )
    assert masks.equal(images[:, 0].long())
    expected = masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])
    assert torch.cat([each["boxes"] for each in boxes]).equal(expected)
    with pytest.raises(ValueError, match="needs apply_exif_orientation"):
        ImageLoader(tmp_path, 8, fields=fields)
    if orientation >= 5:
        with pytest.raises(DataError, match="pass upright=True"):
            column(tmp_path, Mask("mask"), apply_exif_orientation=True)


def test_a_replacement_is_of_its_batchs_bucket(tmp_path):
    sizes = [(40, 20) if i % 4 == 0 else (20, 40) for i in range(40)]

    def mask(i):
        return {"mask": b"bad" if i % 8 == 0 else encode(Image.new("L", sizes[i], i), "PNG")}

    write_images(tmp_path, [jpeg(*size) for size in sizes], extra=mask)
    options = {"fields": [Mask("mask")], "with_index": True, "on_error": "skip", "seed": 0}
    loader = ImageLoader(tmp_path, 4, buckets=[(8, 16), (16, 8)], **options)
    for _, masks, numbers in loader:
        assert masks[:, 0, 0].equal(numbers)
        assert {sizes[n] for n in numbers} == {(40, 20) if masks.shape[1] == 8 else (20, 40)}
    assert len(loader.skipped) == 5


def test_boxes_that_fit_only_the_upright_image_name_the_argument(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write_images(tmp_path, [jpeg(60, 30, exif=exif)], extra=lambda _: {"box": [5, 35, 20, 55]})
    with pytest.raises(DataError, match="photo0.jpg.*upright=True"):
        column(tmp_path, Boxes("box"), apply_exif_orientation=True, on_error="skip")
    (found,) = column(tmp_path, Boxes("box", upright=True), apply_exif_orientation=True)
    assert len(found["boxes"]) == 1
