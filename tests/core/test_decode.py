"""Decoded windows are Pillow's, byte for byte."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, ImageOps
from support import (
    ODD,
    ODD_FILES,
    SUBSAMPLINGS,
    checked_images,
    encode,
    jpeg,
    jpeg_of,
    pillow_image,
    texture,
)

import ofpipe
from ofpipe import DataError, decode_image


def is_native(data):
    return bool(checked_images([data])[0].seek_points)


def random_window(rng, width, height):
    def side(length):
        start, end = sorted(rng.choice(length + 1, 2, replace=False))
        start, end = (0 if rng.random() < 0.2 else start), (length if rng.random() < 0.2 else end)
        return int(start), int(end - start)

    (x, w), (y, h) = side(width), side(height)
    return x, y, w, h


def assert_window(data, expected, window, **options):
    x, y, width, height = window
    actual = decode_image(data, window, **options).numpy()
    np.testing.assert_array_equal(actual, expected[y : y + height, x : x + width], strict=True)


@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_any_window_of_any_baseline_jpeg(kernels, subsampling):
    rng = np.random.default_rng(SUBSAMPLINGS.index(subsampling))
    for seed in range(150):
        width, height = (int(rng.integers(1, rng.choice([7, 40, 400]))) for _ in range(2))
        data = jpeg(
            width,
            height,
            seed,
            subsampling,
            noise=int(rng.choice([0, 10, 255])),
            quality=int(rng.choice([1, 30, 75, 95, 100])),
            optimize=bool(rng.integers(2)) and width * height < 10_000,
            restart_marker_blocks=int(rng.choice([0, 0, 1, 5, 64])),
        )
        assert is_native(data)
        expected = np.asarray(pillow_image(data))
        assert_window(data, expected, (0, 0, width, height), backend="native")
        for _ in range(6):
            assert_window(data, expected, random_window(rng, width, height), backend="native")


@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_windows_much_larger_than_the_rows_that_are_kept(kernels, subsampling):
    rng = np.random.default_rng(0)
    # Flat parts beside noisy ones make some lanes far quicker than others.
    for (width, height), quality in ((2500, 300), 95), ((70, 2600), 95), ((1500, 900), 5):
        image = texture(width, height, noise=255)
        image.paste((200, 30, 90), (width // 5, height // 9, width, height // 2))
        data = jpeg_of(image, subsampling, quality=quality)
        expected = np.asarray(pillow_image(data))
        for window in (0, 0, *expected.shape[1::-1]), random_window(rng, *expected.shape[1::-1]):
            assert_window(data, expected, window, backend="native")


@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated File", "error:DALI failed")
@pytest.mark.parametrize("turn", [False, True])
def test_odd_files_give_what_their_manifest_says(any_backend, turn):
    rng = np.random.default_rng(0)
    for entry in ODD_FILES:
        data = (ODD / entry["file"]).read_bytes()
        options = {"backend": any_backend, "apply_exif_orientation": turn}
        if entry["expected"] == "error":
            with pytest.raises(DataError, match=entry["cause"].split(":")[0]):
                decode_image(data, **options)
            continue
        image = Image.open(io.BytesIO((ODD / entry.get("reference", entry["file"])).read_bytes()))
        if turn and entry["exif_orientation"] > 1:
            image = ImageOps.exif_transpose(image)
        expected = np.asarray(image.convert("RGB"))
        prefix = "oriented_" if turn else ""
        assert expected.shape[:2] == (entry[prefix + "height"], entry[prefix + "width"])
        np.testing.assert_array_equal(decode_image(data, **options), expected, entry["file"])
        for _ in range(1 if any_backend == "dali" else 3):
            assert_window(data, expected, random_window(rng, *image.size), **options)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")  # Pillow says so of one file
def test_the_core_takes_the_odd_files_that_are_plain_baseline():
    kinds = (
        "baseline_44",
        "baseline_42",
        "gray",
        "restart",
        "exif",
        "no_eoi",
        "fill",
        "mpo",
        "one",
    )
    chosen = [entry["file"] for entry in ODD_FILES if entry["kind"].startswith(kinds)]
    assert len(chosen) > 40
    assert [name for name in chosen if not is_native((ODD / name).read_bytes())] == []


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"subsampling": "gray"}])
def test_a_jpeg_cut_anywhere_is_refused_even_above_the_cut(backend, options, ending):
    data = jpeg(48, 64, **options)
    scan = data.index(b"\xff\xda") + 14
    markers = [i for i in range(scan, len(data) - 3) if data[i] == 0xFF and data[i + 1] >= 0xD0]
    # Pillow alone cannot see a cut inside the last MCU once an end marker follows it.
    last = len(data) - (200 if ending and backend == "pillow" else 4)
    for end in [*range(3, last, 23), *markers, *(i + 2 for i in markers)]:
        with pytest.raises(DataError, match="truncated|corrupt"):
            decode_image(data[:end] + ending, (0, 0, 8, 8), backend=backend)


@pytest.mark.parametrize("lenient", [False, True])
def test_a_progressive_jpeg_needs_all_its_scans_but_no_end_marker(backend, lenient, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    data = jpeg(48, 64, progressive=True)
    np.testing.assert_array_equal(decode_image(data[:-2], backend=backend), pillow_image(data))
    for end in data.rindex(b"\xff\xc4"), len(data) - 30:
        with pytest.raises(DataError, match="truncated"):
            decode_image(data[:end], backend=backend)


def test_a_gray_corner_is_not_mistaken_for_a_cut(backend):
    image = Image.new("RGB", (64, 64), (128, 128, 128))
    image.paste(texture(64, 20))
    data = encode(image)
    assert pillow_image(data).getpixel((63, 63)) == (128, 128, 128)
    np.testing.assert_array_equal(decode_image(data, backend=backend), pillow_image(data))


def test_a_damaged_scan_is_refused_or_decoded_as_pillow_does(kernels):
    rng, refused = np.random.default_rng(0), 0
    for seed in range(300):
        data = bytearray(
            jpeg(40, 40, seed % 4, SUBSAMPLINGS[seed % 5], restart_marker_blocks=seed % 3)
        )
        data[rng.integers(data.index(b"\xff\xda") + 14, len(data) - 2)] ^= 1 << rng.integers(8)
        try:
            actual = decode_image(data, backend="native")
        except DataError:
            refused += 1
        else:
            np.testing.assert_array_equal(actual, Image.open(io.BytesIO(data)).convert("RGB"))
    assert 0 < refused < 300


def test_bytes_may_come_as_arrays_or_tensors():
    data = jpeg(20, 10)
    array = np.frombuffer(data, np.uint8)
    for form in bytearray(data), memoryview(data), array, torch.tensor(array), array.repeat(2)[::2]:
        np.testing.assert_array_equal(decode_image(form), pillow_image(data))
    with pytest.raises(TypeError, match="not str"):
        decode_image("photo.jpg")


@pytest.mark.parametrize(
    "window", [(0, 0, 21, 1), (-1, 0, 5, 5), (0, 5, 5, 6), (0, 0, 0, 1), (2**40, 0, 1, 1), (1, 2)]
)
def test_a_wrong_window_is_shown(window):
    with pytest.raises(ValueError, match=str(window[0])):
        decode_image(jpeg(20, 10), window)


def test_the_limits_refuse_by_name(backend, monkeypatch):
    monkeypatch.setattr(ofpipe.limits, "max_image_pixels", 199)
    with pytest.raises(DataError, match="20 x 10 pixels.*max_image_pixels"):
        decode_image(jpeg(20, 10), backend=backend)
    monkeypatch.setattr(ofpipe.limits, "max_jpeg_scans", 3)
    with pytest.raises(DataError, match="max_jpeg_scans"):
        decode_image(jpeg(10, 10, progressive=True), backend=backend)
