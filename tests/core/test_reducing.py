"""reducing_gap: decoding smaller stays close to the full decode, and in its place."""

import pytest
import torch
from PIL import ExifTags, Image
from support import SUBSAMPLINGS, assert_same_batches, jpeg, write_images

import ofpipe


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    images = []
    for i in range(16):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 1 + i % 8
        images.append(jpeg(611 + 9 * i, 650 - 7 * i, i, SUBSAMPLINGS[i % 5], noise=8, exif=exif))
    return write_images(tmp_path_factory.mktemp("large"), images)


def load(data, size, **options):
    options = {
        "seed": 0,
        "shuffle": False,
        "area": (0.7, 1),
        "apply_exif_orientation": True,
        **options,
    }
    (batch,) = ofpipe.ImageLoader(data, 16, size, dtype=torch.uint8, with_window=True, **options)
    return batch


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [100, 50, 25])  # a half, a quarter and an eighth
def test_it_is_close_to_the_full_decode(large, kernels, size, interpolation, train):
    options = {"interpolation": interpolation, "train": train}
    exact, reduced = load(large, size, **options), load(large, size, reducing_gap=2, **options)
    assert_same_batches(reduced[1:], exact[1:])
    errors = (reduced[0].float() - exact[0].float()).abs().mean(dim=(1, 2, 3))
    assert errors.min() > 0
    assert errors.max() < 1.5
    # The 4:4:0 files are scrambled blocks, with a hard edge around each.
    assert errors[torch.arange(16) % 5 != SUBSAMPLINGS.index("4:4:0")].max() < 0.8


def test_a_wider_gap_is_closer(large):
    exact = load(large, 60)[0].float()
    errors = [(load(large, 60, reducing_gap=gap)[0] - exact).abs().mean() for gap in (1, 2, 4, 8)]
    assert errors[0] > errors[1] > errors[2] > errors[3] == 0


def test_pillow_always_decodes_in_full(large):
    assert_same_batches(*(load(large, 30, backend="pillow", reducing_gap=gap) for gap in (1, None)))


@pytest.mark.parametrize(
    "options",
    [
        {"reducing_gap": 0.5},
        {"reducing_gap": float("nan")},
        {"reducing_gap": "2"},
        {"reducing_gap": 2, "antialias": False},
        {"reducing_gap": 2, "interpolation": "nearest"},
    ],
)
def test_wrong_arguments_are_named(large, options):
    with pytest.raises((ValueError, TypeError), match="reducing_gap"):
        load(large, 30, **options)
