"""Seeded random resizes and operations give the bytes of the installed Pillow."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import SUBSAMPLINGS, jpeg, pillow_image

from ofpipe import _core
from ofpipe._backends.formats import INTERPOLATIONS, Resampling
from ofpipe._backends.pillow import resize as pillow_resize
from ofpipe._backends.pillow.operations import apply_operations
from ofpipe._base.encoded import EncodedImage
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._plan.programs import ARGUMENTS, MOST_BLUR, OperationKind, set_rounding
from ofpipe._sources.image_list import list_of


def any_side(rng):
    return int(rng.integers(1, rng.choice([5, 40, 300])))


def any_part(rng, length):
    """Returns a start and a length, which are the whole half of the time."""
    start, end = sorted(rng.choice(length + 1, 2, replace=False).tolist())
    return (0, length) if rng.integers(2) else (start, end - start)


def any_resize(rng, number):
    """Returns a file, its upright image and a crop of that."""
    exif = Image.Exif()
    exif[0x0112] = orientation = 1 + number % 8
    size = any_side(rng), any_side(rng)
    file = jpeg(*size, number, SUBSAMPLINGS[number % 5], noise=255, exif=exif)
    image = ImageOps.exif_transpose(pillow_image(file))
    (x, width), (y, height) = (any_part(rng, side) for side in image.size)
    resized = [rng.choice([side, -(-side // 2), *[any_side(rng)] * 6]) for side in (width, height)]
    if number % 7 == 0:  # where Pillow 13 changes the order of its passes
        resized[1] = max(height - 2 * (width - resized[0]) - rng.integers(2), 1)
    (left, out_width), (top, out_height) = (any_part(rng, side) for side in resized)
    kept = left, top, out_width, out_height
    return file, image, [x, y, width, height, *resized, *kept, rng.integers(2), orientation]


def pillows_resize(image, crop, interpolation):
    x, y, width, height, *resized, left, top, out_width, out_height, flip, _ = map(int, crop)
    image = image.crop((x, y, x + width, y + height))
    image = image.resize(resized, Image.Resampling[interpolation.upper()])
    image = image.crop((left, top, left + out_width, top + out_height))
    return np.asarray(ImageOps.mirror(image) if flip else image)


def check_resizes(backend, interpolation, cases):
    files, images, crops = zip(*cases, strict=True)
    output = OutputSpec(
        lambda numbers, _: np.int32(crops)[numbers], resampling=Resampling(interpolation)
    )
    spec = Spec((output,), apply_exif_orientation=True)
    source = list_of([EncodedImage(file) for file in files])
    batch = load_batch(Runtime(0, backend), spec, source, np.arange(len(files))).or_raise()
    assert not batch.fallbacks
    for actual, image, crop in zip(batch.outputs[0].ragged(), images, crops, strict=True):
        assert np.array_equal(actual, pillows_resize(image, crop, interpolation)), crop


@pytest.fixture(scope="module")
def resizes():
    rng = np.random.default_rng(0)
    return [any_resize(rng, number) for number in range(200)]


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_any_resize(backend, kernels, resizes, interpolation):
    check_resizes(backend, interpolation, resizes)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS[1:])
def test_pillows_back_end_on_only_the_part_that_is_kept(resizes, interpolation, monkeypatch):
    monkeypatch.setattr(pillow_resize, "_MOST_SPARE_PIXELS", -1)
    check_resizes("pillow", interpolation, resizes[:80])


@pytest.mark.parametrize("interpolation", ["bilinear", "lanczos"])
def test_very_long_sides(backend, kernels, interpolation):
    """They have thousands of taps, and the thin ones have their own order in Pillow 12.2."""
    cases = []
    for size in (3, 300), (3, 301), (2, 40_000), (40_000, 2):
        file = jpeg(*size, noise=255)
        for resized in (1, 1), (2, 33):
            crop = [0, 0, *size, *resized, 0, 0, *resized, 0, 1]
            cases.append((file, pillow_image(file), crop))
    check_resizes(backend, interpolation, cases)


def any_pixels(rng):
    """Flat areas and few levels put results on whole numbers, where the last bit decides."""
    height, width = rng.integers(1, rng.choice([5, 30, 90]), size=2)
    levels = rng.integers(256, size=rng.choice([1, 2, 5, 999]), dtype=np.uint8)
    patch = rng.choice([1, 1, 6])
    pixels = rng.choice(levels, (height, width, 3)).repeat(patch, 0).repeat(patch, 1)
    return pixels[:height, :width]


def any_number(rng, most):
    """Returns one within `most` of 0, which is often round."""
    return round(rng.uniform(-most, most), rng.choice([0, 1, 2, 17]))


def any_warp(rng):
    angle, slope = np.radians(any_number(rng, 180)), any_number(rng, 1)
    x, y, whole = any_number(rng, 9), any_number(rng, 9), rng.integers(-3, 4)
    matrices = [
        [np.cos(angle), np.sin(angle), x, -np.sin(angle), np.cos(angle), y],
        [1, slope, x, 0, 1, whole],
        [1, 0, whole, slope, 1, y],
        [1, 0, x, 0, 1, whole],
        [1, 0, whole, 0, 1, y],
        [1, 0, x, 0, 1, y],
        [0, 1, whole, -1, slope, 9 + y],
        [any_number(rng, 2), 0, x, 0, any_number(rng, 2), y],
        [any_number(rng, 2), slope, x, any_number(rng, 1), any_number(rng, 2), y],
        [1, any_number(rng, 2000), x, slope, 1, y],
    ]
    return [*matrices[rng.integers(len(matrices))], rng.integers(3), rng.integers(1 << 24)]


def any_arguments(rng, kind):
    if kind <= OperationKind.SHARPNESS:
        return [any_number(rng, rng.choice([1, 2, 2, 400]))]
    if kind == OperationKind.BOX_BLUR:
        return [abs(any_number(rng, rng.choice([2, 6, MOST_BLUR])))]
    if kind == OperationKind.SOLARIZE:
        return [any_number(rng, 300)]
    if kind == OperationKind.WARP:
        return any_warp(rng)
    return [rng.integers({OperationKind.POSTERIZE: 9, OperationKind.FLIP: 2}.get(kind, 256))]


@pytest.mark.parametrize(
    "kind",
    [
        kind
        for kind in OperationKind
        if kind <= OperationKind.WARP and kind != OperationKind.GAUSSIAN_BLUR
    ],
    ids=lambda kind: kind.name,
)
def test_any_operation(kernels, kind):
    rng, engine = np.random.default_rng(kind), _core.new_engine(0).get()
    for _ in range(1500 if kind == OperationKind.WARP else 200):
        pixels, arguments = any_pixels(rng), any_arguments(rng, kind)
        operations = np.array([[kind, *arguments, *[0] * (ARGUMENTS - len(arguments))]], np.float64)
        planes = pixels.transpose(2, 0, 1).copy()
        actual = np.empty_like(planes)
        engine.apply(planes, set_rounding(operations), actual)
        expected = apply_operations(pixels, operations)
        assert np.array_equal(actual.transpose(1, 2, 0), expected), (pixels.shape, arguments)
