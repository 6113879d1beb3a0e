"""Where Pillow's releases differ, deferred images follow the installed one."""

import gzip
import io
import re
import struct
import tarfile
import warnings

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from support import encode, jpeg, pillow_image, texture
from support.loaders import Made, assert_as_torch
from torchvision.transforms.functional import to_tensor

import ofpipe
from ofpipe._deferred import pillow_calls
from ofpipe._deferred.pillow_trial import trial_result

FILE = jpeg(60, 40, comment="a word")


def assert_same_outcomes(items, make):
    """Compares results, errors and warnings, and returns our loader."""

    def outcome(item):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = make(item)
            except Exception as error:
                result = type(error), str(error)
        return result, [str(each.message) for each in caught]

    return assert_as_torch(Made(items, outcome), collate_fn=list)


def test_a_crop_rounds_halves_and_stays_fast():
    boxes = [(x, x + 1, x + 20, 30.49) for x in (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5)]
    loader = assert_same_outcomes(boxes, lambda box: pillow_image(FILE).crop(box))
    assert {place.call for place in loader.stats.exits} <= {"keeping a Pillow image"}


def test_a_crop_takes_the_numbers_that_pillow_takes():
    kinds = np.int64, np.uint8, np.float32, np.float64
    boxes = [tuple(map(kind, box)) for kind in kinds for box in [(1, 2, 30, 20), (0, 0, 60, 40)]]
    assert_same_outcomes(boxes, lambda box: pillow_image(FILE).crop(box))


def test_the_info_of_an_expanded_image():
    assert_same_outcomes([FILE], lambda data: ImageOps.expand(pillow_image(data), 3).info)


@pytest.mark.parametrize("limit", [1000, 2000, 2400, None])
def test_opening_past_the_pixel_limit(limit, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    start = FILE.index(b"\xff\xc0")
    huge_frame = FILE[start : start + 5] + b"\xff" * 4 + FILE[start + 9 : start + 19]
    files = [FILE, FILE[:start] + huge_frame + FILE[start:]]
    assert_same_outcomes(files, lambda data: Image.open(io.BytesIO(data)).size)


def test_files_whose_descriptor_is_not_their_own(tmp_path):
    """Pillow 13.1.0 asks the descriptor how long the file is."""
    (tmp_path / "plain").write_bytes(FILE)
    (tmp_path / "gzip").write_bytes(gzip.compress(FILE))
    with tarfile.open(tmp_path / "tar", "w") as archive:
        archive.add(tmp_path / "plain", "member")

    def loaded(name):
        with tarfile.open(tmp_path / "tar") as archive, gzip.open(tmp_path / "gzip") as unzipped:
            file = unzipped if name == "gzip" else archive.extractfile("member")
            return Image.open(file).convert("RGB")

    assert_same_outcomes(["gzip", "tar"], loaded)


def with_empty_scans(count):
    """Returns a flat progressive file of one block, with that many scans in all."""
    data = encode(Image.new("RGB", (8, 8), (128,) * 3), progressive=True, subsampling=0)
    # In both tables the only code is a 0 bit: for no difference, and for the end of the block.
    tables = [b"\xff\xc4\0\x14" + bytes([kind, 1, *[0] * 16]) for kind in (0x00, 0x10)]
    bands = [(component, place) for component in (1, 2, 3) for place in range(64)]
    scans = []
    for number, (component, place) in enumerate(bands):
        steps = len(range(number, count, len(bands)))
        for low in reversed(range(steps)):
            bits = low if low == steps - 1 else (low + 1) << 4 | low
            header = struct.pack(">HH6B", 0xFFDA, 8, 1, component, 0, place, place, bits)
            scans.append(header + b"\x7f")
    return b"".join([data[: data.index(b"\xff\xc4")], *tables, *scans, b"\xff\xd9"])


def test_more_scans_than_pillow_takes(monkeypatch):
    monkeypatch.setattr(ofpipe.limits, "max_jpeg_scans", 2000)
    assert_same_outcomes([with_empty_scans(1000), with_empty_scans(1001)], pillow_image)


def test_the_info_after_seeking_a_frame():
    data = encode(texture(40, 30), "MPO", save_all=True, append_images=[texture(20, 10)])

    def second_frame(data):
        image = Image.open(io.BytesIO(data))
        image.info["own"] = 1
        image.seek(1)
        return image.copy()

    assert_same_outcomes([data], second_frame)


@pytest.fixture
def new_trial():
    trial_result.cache_clear()
    yield
    trial_result.cache_clear()


def untrusted_calls():
    reason = ofpipe.DataLoader([]).backend_reason
    return set(re.findall(r"this Pillow rounds otherwise in ([\w.]+)", reason))


@pytest.mark.parametrize("limit", [Image.MAX_IMAGE_PIXELS, 15_000, 100, None])
def test_the_trial_trusts_every_call(limit, monkeypatch, new_trial):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert ofpipe.DataLoader([]).backend_reason == "no image has left the fast way"
    assert limit == Image.MAX_IMAGE_PIXELS


def test_the_trial_notices_another_rounding(monkeypatch, new_trial):
    monkeypatch.setattr(pillow_calls, "NEW_ROUNDING", not pillow_calls.NEW_ROUNDING)
    enhancers = "Brightness", "Contrast", "Color", "Sharpness"
    assert untrusted_calls() == {
        "PIL.Image.blend",
        "PIL.ImageOps.autocontrast",
        *(f"PIL.ImageEnhance.{name}.__init__" for name in enhancers),
    }


def test_the_trial_notices_another_crop(monkeypatch, new_trial):
    monkeypatch.setattr(pillow_calls, "_rounded", lambda _, box: tuple(int(n + 0.49) for n in box))
    assert untrusted_calls() == {"PIL.Image.Image.crop"}


def test_the_trial_notices_another_info(monkeypatch, new_trial):
    monkeypatch.setattr(pillow_calls, "_EXPAND_KEEPS_INFO", not pillow_calls._EXPAND_KEEPS_INFO)
    assert untrusted_calls() == {"PIL.ImageOps.expand"}


def test_a_pillow_that_decodes_png_otherwise_gets_all_png_files(monkeypatch, new_trial):
    def unpacking_as_bgr(png, prepare=PngImagePlugin.PngImageFile.load_prepare):
        if png.mode == "RGB":
            (tile,) = png.tile  # a named tuple from Pillow 11.0 on
            png.tile = [tuple.__new__(type(tile), (*tile[:3], "BGR"))]
        prepare(png)

    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load_prepare", unpacking_as_bgr)
    assert untrusted_calls() == {"PIL.PngImagePlugin"}
    files = [encode(texture(40, 30), "PNG"), FILE]
    stats = assert_as_torch(Made(files, lambda data: to_tensor(pillow_image(data))), 1).stats
    assert (stats.images, stats.fast_images) == (2, 1)
