"""What padding gets in a mask is never an object's own value, unless the user says so."""

import io

import numpy as np
import pytest
from PIL import Image
from support import encode, jpeg, write_images

from ofpipe import DataError, ImageLoader, InPlaceDataset, Mask, augment

PADDINGS = [
    {"fit": "pad"},
    {"scale_jitter": (0.3, 0.5)},
    {"augment": [augment.Pad(2)]},
    {"augment": [augment.RandomRotation((20, 30))]},
]


def dataset(folder, *values_of_masks):
    def mask(number):
        stripes = np.resize(np.array(values_of_masks[number], np.uint8), (20, 30))
        return {"mask": encode(Image.fromarray(stripes), "PNG")}

    return write_images(folder, [jpeg(30, 20)] * len(values_of_masks), extra=mask)


def values_in(data, fill=None, **options):
    loader = ImageLoader(data, 1, 30, shuffle=False, fields=[Mask("mask", fill)], **options)
    return {value for _, masks in loader for value in masks.unique().tolist()}


@pytest.mark.parametrize("options", PADDINGS)
def test_masks_of_0_and_255_need_a_fill(tmp_path, options, backend):
    options = options | {"backend": backend}
    dataset(tmp_path, [0], [0, 255])
    with pytest.raises(DataError, match="photo0.jpg: 255 is an object.*fill=0"):
        values_in(tmp_path, on_error="skip", **options)
    assert values_in(tmp_path, 7, **options) >= {0, 7}
    assert values_in(tmp_path, 255, **options) == {0, 255}


BLOB = np.pad(np.full((9, 15), 255, np.uint8), ((5, 6), (7, 8)))
OBJECTS = {
    "trimap": [[0, 128, 255]],
    "soft edges": [[0, 0, 3, 40, 226, 231, 240, 252, 255]],
    **{f"gray {n}": [[0, n, 255]] for n in (100, 170, 254)},
    "uneven grays": [[0, 50, 85, 170, 255]],
    "once a JPEG": [Image.open(io.BytesIO(encode(Image.fromarray(BLOB), quality=95)))],
    "a stray pixel": [[1, *BLOB.flat], BLOB],
    "a stray mask first": [[0, 1]] + [BLOB] * 20,
    "a stray mask last": [BLOB] * 20 + [[0, 1]],
    "one that is not sampled": [[0]] * 99 + [BLOB],
}
CLASSES = {
    "VOC": [[0, 255], [255], [0, 15, 255]],
    "no 255": [[0], [0, 1]],
    "two and a border": [[0, 255]] * 5 + [[0, 1, 255]],
    "Cityscapes": [[*range(19), 255]],
    "ADE20K": [[*range(n, 150, 37), 255] for n in range(6)],
    "COCO-Stuff": [[0, 255]] + [[0, 96 + n, 181 - 3 * n, 255] for n in range(8)],
    "few with labels": [[255]] * 20 + [[0, 1, 255]],
}


@pytest.mark.parametrize("kind", OBJECTS)
def test_so_do_other_masks_in_which_255_is_white(tmp_path, kind):
    with pytest.raises(DataError, match="fill"):
        values_in(dataset(tmp_path, *OBJECTS[kind]), fit="pad")


def test_instance_numbers_above_255_are_no_grays(tmp_path):
    mask = encode(Image.fromarray(np.resize(np.uint16([7, 255, 26000]), (20, 30))), "PNG")
    write_images(tmp_path, [jpeg(30, 20)], extra=lambda _: {"mask": mask})
    assert values_in(tmp_path, fit="pad") == {7, 255, 26000}


def test_they_need_none_where_nothing_is_added(tmp_path):
    steps = [augment.RandomCrop(20), augment.Pad(2, padding_mode="edge")]
    assert values_in(dataset(tmp_path, [0, 255]), augment=steps) == {0, 255}


@pytest.mark.parametrize("kind", CLASSES)
def test_class_numbers_are_padded_with_255(tmp_path, kind):
    masks = CLASSES[kind]
    assert values_in(dataset(tmp_path, *masks), fit="pad") == {255}.union(*masks)


def test_masks_that_are_read_in_place_have_a_say_too(tmp_path):
    for folder in "images", "masks":
        (tmp_path / folder).mkdir()

    def loaded(number, values):
        (tmp_path / f"images/{number}.jpg").write_bytes(jpeg(30, 20))
        Image.fromarray(np.resize(np.uint8(values), (20, 30))).save(
            tmp_path / f"masks/{number}.png"
        )
        return values_in(InPlaceDataset(tmp_path / "images", masks=tmp_path / "masks"), fit="pad")

    with pytest.raises(DataError, match="0.jpg: 255 is an object"):
        loaded(0, [0, 255])
    assert loaded(1, [0, 15]) == {0, 15, 255}
