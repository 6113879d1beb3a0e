"""ImageLoader's pixels against Pillow, torch and torchvision."""

import io

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps
from support import (
    ODD,
    SAMPLE_PHOTOS,
    SUBSAMPLINGS,
    assert_close_levels,
    assert_same_batches,
    decode_windows,
    encode,
    expected_crop,
    jpeg,
    label_of,
    pillow_image,
    run_cli,
    write_images,
)
from torchvision import transforms

import ofpipe
from ofpipe._pipeline.runtime import Runtime

METHODS = {name: Image.Resampling[name.upper()] for name in ("nearest", "bilinear", "bicubic")}
DETAILS = {"seed": 3, "dtype": torch.uint8, "with_index": True, "with_window": True}


def samples(loader):
    for batch in loader:
        yield from zip(*batch, strict=True)


@pytest.mark.parametrize("interpolation", METHODS)
@pytest.mark.parametrize("size", [(64, 64), (17, 131), (3, 5)])
def test_training_pixels_and_labels(data, images, backend, interpolation, size):
    loader = ofpipe.ImageLoader(
        data, 8, size, backend=backend, interpolation=interpolation, **DETAILS
    )
    for pixels, label, number, window, flip in samples(loader):
        expected = expected_crop(images[number], window, flip, size, METHODS[interpolation])
        assert_close_levels(pixels, expected)
        assert label == label_of(number)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_harsh_images_at_every_scale(tmp_path, kernels, interpolation):
    images = [jpeg(30 + 97 * i, 700 - 31 * i, i, SUBSAMPLINGS[i % 5], noise=255) for i in range(20)]
    write_images(tmp_path, images)
    loader = ofpipe.ImageLoader(tmp_path, 8, 44, interpolation=interpolation, **DETAILS)
    for pixels, _, number, window, flip in samples(loader):
        expected = expected_crop(images[number], window, flip, (44, 44), METHODS[interpolation])
        assert_close_levels(pixels, expected)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_without_antialiasing_it_is_torchs_interpolate(data, images, backend, interpolation):
    loader = ofpipe.ImageLoader(
        data, 8, (40, 56), backend=backend, interpolation=interpolation, antialias=False, **DETAILS
    )
    for pixels, _, number, window, flip in samples(loader):
        whole = expected_crop(images[number], window, False, window[[3, 2]].tolist())
        expected = torch.nn.functional.interpolate(whole[None], (40, 56), mode=interpolation)[0]
        assert_close_levels(pixels, expected.flip(2) if flip else expected, most=2)


@pytest.mark.parametrize("interpolation", METHODS)
@pytest.mark.parametrize(("size", "shorter"), [(224, 256), (35, 40), (96, 110)])
def test_evaluation_is_torchvisions(tmp_path, images, backend, size, shorter, interpolation):
    images = [*images[:14], jpeg(900, 20), jpeg(21, 800), jpeg(1, 1)]
    write_images(tmp_path, images)
    resize = transforms.Resize(shorter, transforms.InterpolationMode(interpolation))
    steps = transforms.Compose([resize, transforms.CenterCrop(size), transforms.PILToTensor()])
    loader = ofpipe.ImageLoader(
        tmp_path, 8, size, False, backend=backend, dtype=torch.uint8, interpolation=interpolation
    )
    for (pixels, label), (number, data) in zip(samples(loader), enumerate(images), strict=True):
        assert_close_levels(pixels, steps(pillow_image(data)))
        assert label == label_of(number)


@pytest.mark.parametrize("train", [False, True])
def test_exif_orientation_comes_before_the_crop(tmp_path, backend, train):
    files = [path.read_bytes() for path in sorted(ODD.glob("exif_[1-8]_*"))]
    upright = []
    for data in files:
        upright.append(io.BytesIO())
        ImageOps.exif_transpose(Image.open(io.BytesIO(data))).save(upright[-1], "PNG")
    write_images(tmp_path / "upright", [file.getvalue() for file in upright])
    options = {"size": (40, 50), "train": train, "interpolation": "bicubic", **DETAILS}
    (expected,) = ofpipe.ImageLoader(tmp_path / "upright", 16, **options)
    for index in True, False:
        folder = write_images(tmp_path / str(index), files, index)
        (actual,) = ofpipe.ImageLoader(
            folder, 16, backend=backend, apply_exif_orientation=True, **options
        )
        assert_close_levels(actual[0], expected[0])
        assert_same_batches(actual[1:], expected[1:])


@pytest.mark.parametrize("interpolation", METHODS)
@pytest.mark.parametrize("size", [(9, 14), (75, 61), (200, 30)])
def test_every_orientation_at_every_scale(tmp_path, kernels, interpolation, size):
    files = [turned_jpeg(150 + 11 * i, 420 - 9 * i, i) for i in range(24)]
    options = {"interpolation": interpolation, "apply_exif_orientation": True, **DETAILS}
    loader = ofpipe.ImageLoader(write_images(tmp_path, files), 8, size, **options)
    for pixels, _, number, window, flip in samples(loader):
        upright = encode(ImageOps.exif_transpose(pillow_image(files[number])), "BMP")
        expected = expected_crop(upright, window, flip, size, METHODS[interpolation])
        assert_close_levels(pixels, expected)


def test_every_orientation_flipped_without_resizing(tmp_path, kernels):
    files = [turned_jpeg(*((45, 27) if i % 8 < 4 else (27, 45)), i) for i in range(16)]
    options = {"crop_fraction": 1, "flip": 1.0, "apply_exif_orientation": True, **DETAILS}
    loader = ofpipe.ImageLoader(write_images(tmp_path, files), 8, (27, 40), False, **options)
    for (pixels, *_), data in zip(samples(loader), files, strict=True):
        upright = np.array(ImageOps.exif_transpose(pillow_image(data)))
        assert np.array_equal(pixels.permute(1, 2, 0), upright[:, 41:1:-1])


def turned_jpeg(width, height, number):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1 + number % 8
    return jpeg(width, height, number, ["4:2:0", "gray", "4:4:4"][number % 3], noise=90, exif=exif)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.uint8])
@pytest.mark.parametrize("channels_last", [False, True])
def test_types_and_layouts(data, backend, kernels, dtype, channels_last):
    mean, std = (0.1, 0.5, 0.9), (0.2, 3000.0, 0.00001)
    options = {"size": (21, 43), "backend": backend, "seed": 1}
    ((plain, _),) = ofpipe.ImageLoader(data, 45, dtype=torch.uint8, **options)
    options |= {"mean": mean, "std": std}
    ((actual, _),) = ofpipe.ImageLoader(
        data, 45, dtype=dtype, channels_last=channels_last, **options
    )
    exact = transforms.Normalize(mean, std)(plain / 255)
    assert torch.equal(actual, plain if dtype == torch.uint8 else exact.to(dtype))
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert actual.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("width", [224, 200])  # rows of whole cache lines, or not
def test_batches_that_are_written_past_the_cache(data, dtype, channels_last, width):
    options = {"size": (224, width), "dtype": dtype, "channels_last": channels_last, "seed": 1}
    ((large, _),) = ofpipe.ImageLoader(data, 45, **options)
    assert torch.equal(large[:2], next(iter(ofpipe.ImageLoader(data, 2, **options)))[0])


def test_the_default_normalization_is_imagenets(data):
    ((plain, _),) = ofpipe.ImageLoader(data, 45, 16, False, dtype=torch.uint8)
    ((actual, labels),) = ofpipe.ImageLoader(data, 45, 16, False)
    normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    assert torch.equal(actual, normalize(plain / 255))
    assert labels.dtype == torch.int64


@pytest.mark.parametrize("interpolation", METHODS)
@pytest.mark.parametrize("size", [5, 29, 200])
def test_kernel_levels_give_the_same_bytes(data, kernels, monkeypatch, interpolation, size):
    def load():
        loader = ofpipe.ImageLoader(data, 16, size, seed=1, interpolation=interpolation)
        return loader.backend_reason, list(loader)

    reason, actual = load()
    assert kernels in reason
    monkeypatch.setenv("OFPIPE_KERNELS", "portable")
    assert_same_batches(actual, load()[1])


@pytest.fixture(scope="module")
def real_photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    assert run_cli("convert", SAMPLE_PHOTOS, folder).returncode == 0
    return folder


@pytest.mark.skipif(not SAMPLE_PHOTOS.is_dir(), reason="OFPIPE_PHOTOS names no folder of photos")
def test_real_photos(real_photos, kernels):
    dataset = ofpipe.OFRecordDataset(real_photos)
    index_size = sum(path.stat().st_size for path in real_photos.glob("ofpipe-index/*"))
    assert index_size <= 0.04 * sum(path.stat().st_size for path in real_photos.glob("part-*"))
    for pixels, _, number, window, flip in samples(ofpipe.ImageLoader(dataset, 50, **DETAILS)):
        (data,) = dataset[number]["encoded"]
        assert_close_levels(pixels, expected_crop(data, window, flip, (224, 224)))
        x, y, width, height = window.tolist()
        expected = np.asarray(pillow_image(data))[y : y + height, x : x + width]
        assert np.array_equal(ofpipe.decode_image(data, window, backend="native"), expected)
        assert np.array_equal(indexed_window(dataset, number, window), expected)


def indexed_window(dataset, number, window):
    """Decoded from the seek points that the index stores."""
    image = dataset[number]._record.image("encoded")
    batch = decode_windows(Runtime(0, "native"), [image], lambda _: [window.tolist()]).or_raise()
    assert not batch.fallbacks and not batch.is_walked.any()
    return batch.outputs[0].ragged()[0]
