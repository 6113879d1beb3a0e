"""Stored masks, boxes and text come out with their values, or are named as bad."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same_batches, encode, jpeg, png_file, write_images
from support.targets import SIZE, TARGETS, samples

import ofpipe
from ofpipe import DataError, ImageLoader, Mask, Text


def gray_png(values, bits):
    rows = np.packbits(
        np.unpackbits(values[..., None], axis=2)[..., -bits:].reshape(len(values), -1), axis=1
    )
    return png_file(values.shape[::-1], bits, 0, rows)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_masks_of_few_bits_keep_their_values(tmp_path, bits):
    values = np.random.default_rng(0).integers(2**bits, size=SIZE, dtype=np.uint8)
    write_images(tmp_path, [jpeg(*SIZE[::-1])], extra=lambda _: {"mask": gray_png(values, bits)})
    ((_, mask, *_),) = samples(tmp_path, [Mask("mask")], train=False, fit="squash")
    assert mask.equal(torch.from_numpy(values).long())


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16, "palette"])
def test_a_mask_keeps_its_values_when_conversion_shrinks_it(tmp_path, bits):
    count = 256 if bits == "palette" else 2**bits
    small = np.random.default_rng(0).integers(count, size=(20, 30))
    values = small.repeat(2, 0).repeat(2, 1).astype(np.uint16 if bits == 16 else np.uint8)
    image = Image.fromarray(values)
    if bits == "palette":
        image.putpalette(bytes(768))
    mask = gray_png(values, bits) if bits in (1, 2, 4) else encode(image, "PNG")
    rows = [{"image": jpeg(60, 40), "mask": mask}]
    ofpipe.convert(rows, tmp_path / "small", max_side=30, image_key="image")
    ((_, found, *_),) = samples(
        tmp_path / "small", [Mask("mask")], size=(20, 30), train=False, fit="squash"
    )
    np.testing.assert_array_equal(found, small)


@pytest.mark.parametrize(
    ("dtype", "compression"),
    [(bool, "group4"), (np.uint8, "tiff_lzw"), ("<u2", "tiff_adobe_deflate"), (">u2", "raw")],
)
def test_a_tiff_mask_keeps_its_values(tmp_path, dtype, compression):
    values = np.random.default_rng(0).integers(-999, 999, size=SIZE).clip(0).astype(dtype)
    mask = encode(Image.fromarray(values), "TIFF", compression=compression)
    write_images(tmp_path, [jpeg(*SIZE[::-1])], extra=lambda _: {"mask": mask})
    ((_, found, *_),) = samples(tmp_path, [Mask("mask")], train=False, fit="squash")
    np.testing.assert_array_equal(found, values)


GOOD = {
    "mask": encode(
        Image.fromarray(np.random.default_rng(0).integers(9, size=(20, 30), dtype=np.uint8)), "PNG"
    ),
    "xyxy": [1.0, 2, 28, 19],
    "classes": [3],
    "txt": "a",
}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (
            {"mask": encode(Image.new("L", (20, 30)), "PNG")},
            "'mask': it is 20 x 30, but its image is 30 x 20",
        ),
        ({"mask": encode(Image.new("RGB", (30, 20), "red"), "PNG")}, "it has colours"),
        ({"mask": encode(Image.new("L", (30, 20)))}, "no PNG, GIF or TIFF file"),
        ({"mask": encode(Image.new("L", (30, 20)), "TIFF", compression="jpeg")}, "kind of TIFF"),
        ({"mask": encode(Image.new("L", (30, 20)), "TIFF", tiffinfo={262: 0})}, "kind of TIFF"),
        ({"mask": encode(Image.new("F", (30, 20)), "TIFF")}, "kind of TIFF"),
        ({"mask": GOOD["mask"][:120]}, "'mask': truncated"),
        ({"mask": None}, "'mask'"),
        ({"xyxy": [1.0, 2, 3]}, "3 numbers, not 4 for each box"),
        ({"xyxy": [1, 2, float("nan"), 9]}, "not finite"),
        ({"xyxy": [9, 9, 3, 30]}, "negative size; is its format 'xyxy'"),
        ({"xyxy": "1 2 3 4"}, "has bytes, not numbers"),
        ({"classes": [1, 2]}, "1 boxes, but 2 labels"),
        ({"classes": None}, "1 boxes, but 0 labels"),
        ({"classes": [1.5]}, "no integer"),
        ({"txt": b"caf\xe9"}, "'txt' is no UTF-8 text"),
        ({"txt": None}, "'txt'"),
    ],
)
def test_a_bad_target_is_named_or_skipped_with_its_image(tmp_path, bad, cause):
    def targets(i):
        given = GOOD | {"classes": [i], "txt": str(i)} | (bad if i == 2 else {})
        return {key: value for key, value in given.items() if value is not None}

    write_images(tmp_path, [jpeg(30, 20, i) for i in range(6)], extra=targets)
    fields = [*TARGETS[::-1], Text("txt")]
    with pytest.raises(DataError, match=f"record 2, photo2.jpg: .*{cause}"):
        samples(tmp_path, fields)
    for train in True, False:
        found = samples(tmp_path, fields, train=train, fit="squash", flip=False, on_error="skip")
        assert len(found) == 5 + train
        for _, boxes, mask, text, number, *_ in found:
            assert boxes["labels"].tolist() == [int(text)] == [number] != [2] and mask.equal(
                found[0][2]
            )


def test_text_and_dict_batches(tmp_path):
    captions = ["a cat", "", "\ufeffÜber 猫 🐈\n", "001"]
    write_images(
        tmp_path,
        [jpeg(30, 20, i) for i in range(4)],
        extra=lambda i: {"txt": captions[i], "all": captions[: i + 1]},
    )
    fields = {
        "text": Text("txt"),
        "pixel_values": "encoded",
        "all": Text("all"),
        "y": "class/label",
    }
    options = {"size": 8, "train": False, "with_index": True, "with_window": True}
    (batch,) = ImageLoader(tmp_path, 4, fields=fields, **options)
    assert batch.pop("text") == ["a cat", "", "Über 猫 🐈\n", "001"]
    assert batch.pop("all")[1] == ["a cat", ""]
    (expected,) = ImageLoader(tmp_path, 4, **options)
    assert_same_batches(
        batch, dict(zip(["pixel_values", "y", "index", "window", "flip"], expected, strict=True))
    )
