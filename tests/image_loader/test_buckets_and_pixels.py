"""Aspect buckets; Lanczos, the box filter and gray."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from support import (
    assert_close_levels,
    assert_same_batches,
    encode,
    jpeg,
    pillow_image,
    texture,
    write_images,
)
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tv

from ofpipe import DataError, ImageLoader, Mask, View

BUCKETS = [(24, 24), (16, 32), (32, 16), (8, 8)]
SHAPES = [((60, 58), 0), ((90, 50), 1), ((41, 100), 2), ((200, 30), 1), ((10, 9), 3), ((50, 64), 0)]
COUNT = 53


def shape_of(number):
    return SHAPES[number * number % 11 % 6]


@pytest.fixture(scope="module", params=[True, False], ids=["indexed", "no index"])
def shapes(tmp_path_factory, request):
    def file(i):
        return (
            encode(texture(*shape_of(i)[0], i), "PNG") if i % 9 == 4 else jpeg(*shape_of(i)[0], i)
        )

    def mask(i):
        return {"mask": encode(Image.new("L", shape_of(i)[0], i), "PNG")}

    files = list(map(file, range(COUNT)))
    return write_images(tmp_path_factory.mktemp("shapes"), files, request.param, extra=mask)


def loader_of(data, batch_size=4, **options):
    options = {"fields": (), "seed": 1, "dtype": torch.uint8, "with_index": True} | options
    return ImageLoader(data, batch_size, buckets=BUCKETS, **options)


def numbers_of(batches):
    return [batch[-1].tolist() for batch in batches]


@pytest.mark.parametrize("train", [True, False])
def test_each_image_covers_the_bucket_nearest_its_shape(shapes, train, backend):
    loader = loader_of(
        shapes, train=train, with_window=True, backend=backend, fields=[Mask("mask")]
    )
    batches, offsets = list(loader), set()
    assert len(batches) == len(loader)
    assert sorted(torch.cat([batch[2] for batch in batches]).tolist()) == list(range(COUNT))
    assert max(Counter(batch[0].shape[2:] for batch in batches if len(batch[0]) < 4).values()) == 1
    for image, mask, number, window, flip in (s for b in batches for s in zip(*b, strict=True)):
        (width, height), bucket = shape_of(int(number))
        size = BUCKETS[bucket]
        assert image.shape[1:] == mask.shape == size and (mask == number).all()
        assert window[2] == width or window[3] == height
        zoom = torch.tensor(size[::-1]) / window[2:]
        left, top = (window[:2] * zoom).round().int().tolist()
        resized = (torch.tensor([width, height]) * zoom).round().int().tolist()
        whole = pillow_image(loader.dataset[number]["encoded"][0]).resize(resized, Image.BILINEAR)
        expected = tv.pil_to_tensor(tv.crop(whole, top, left, *size))
        assert_close_levels(image, expected.flip(2) if flip else expected, mean=0.4)
        offsets |= {left} if width == 200 else set()
    assert len(offsets) > 2 if train else offsets == {37}


@pytest.mark.parametrize("ranks", [2, 3, 5])
@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"repeats": 2}], ids=str)
def test_ranks_deal_out_the_same_batches(shapes, ranks, options):
    whole = numbers_of(loader_of(shapes, **options))
    assert not options.get("drop_last") or {len(batch) for batch in whole} == {4}
    end = len(whole) - len(whole) % ranks
    for rank in range(ranks):
        loader = loader_of(shapes, rank=rank, world_size=ranks, **options)
        assert len(loader) == len(whole[rank:end:ranks])
        assert numbers_of(loader) == whole[rank:end:ranks]


@pytest.mark.parametrize("squares", [16, 3])
def test_with_drop_last_the_images_of_a_small_bucket_join_one_that_fills(tmp_path, squares):
    sizes = [(64, 64)] * squares + [(96, 48)] * 3 + [(48, 96)] * 2
    write_images(tmp_path, [jpeg(*size, i) for i, size in enumerate(sizes)])
    loader = loader_of(tmp_path, drop_last=True)
    batches = [batch for _ in range(8) for batch in loader]
    assert {images.shape[0] for images, _ in batches} == {4}
    assert {int(n) for _, numbers in batches for n in numbers} == set(range(len(sizes)))
    assert len({images.shape[2:] for images, _ in loader_of(tmp_path)}) == 3


def test_resuming_on_any_number_of_ranks(shapes):
    options = {"augment": [v2.RandAugment()], "mix": None}
    whole = list(loader_of(shapes, **options))
    first = loader_of(shapes, rank=1, world_size=2, **options)
    batches = iter(first)
    next(batches), next(batches)
    rest = whole[4 : len(whole) - (len(whole) - 4) % 3]
    for rank in range(3):
        resumed = loader_of(shapes, rank=rank, world_size=3, **options)
        resumed.load_state_dict(first.state_dict())
        assert_same_batches(list(resumed), rest[rank::3])
    with pytest.raises(ValueError, match="another order.*batches of 4 by bucket"):
        loader_of(shapes, 5).load_state_dict(first.state_dict())
    assert numbers_of(resumed) != numbers_of(whole)[2::3]


def test_buckets_with_a_subset_a_turned_image_and_a_bad_one(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    write_images(
        tmp_path, [jpeg(80, 40, exif=exif), b"no image", jpeg(80, 40), jpeg(50, 50)], index=False
    )
    options = {"subset": [0, 1, 2], "train": False, "apply_exif_orientation": True}
    found = {int(n): tuple(i.shape[2:]) for i, n in loader_of(tmp_path, on_error="skip", **options)}
    assert found == {0: (32, 16), 2: (16, 32)}
    with pytest.raises(DataError, match="photo1.jpg: not an image"):
        list(loader_of(tmp_path, **options))


@pytest.mark.parametrize("kind", ["folder", "tar", "parts"])
def test_a_photo_whose_exif_tag_has_changed_changes_its_bucket(tmp_path, kind):
    def shapes_with(orientation):
        exif = Image.Exif()
        exif[0x112] = orientation
        photo, data = jpeg(80, 40, exif=exif), tmp_path / "data"
        if kind == "parts":
            shutil.rmtree(data, ignore_errors=True)
            write_images(data, [photo], index=False)
        else:
            data.mkdir(exist_ok=True)
            (data / "1.jpg").write_bytes(photo)
        data = shutil.make_archive(data, "tar", data) if kind == "tar" else data
        options = {"apply_exif_orientation": True, "index_dir": tmp_path / "index"}
        return [tuple(images.shape[2:]) for images, _ in loader_of(data, **options)]

    assert [shapes_with(tag) for tag in (1, 6, 6, 1)] == [[(16, 32)], *[[(32, 16)]] * 2, [(16, 32)]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"buckets": []}, "1 to 1000"),
        ({"buckets": [(0, 4)]}, "a bucket must be at least 1"),
        ({"buckets": BUCKETS, "size": 64}, "drop size"),
        ({"buckets": BUCKETS, "area": (0.5, 1)}, "drop area"),
        ({"buckets": BUCKETS, "views": [View()]}, "drop views"),
        ({"buckets": BUCKETS, "sampler": range(3)}, "drop buckets"),
        ({"buckets": BUCKETS, "augment": [v2.RandomCrop(12)]}, "larger than its image"),
        ({"buckets": BUCKETS, "world_size": 40, "rank": 0}, "no batch"),
        ({"interpolation": "lanczos", "antialias": False}, "needs antialias"),
        ({"color": "BGR"}, "'RGB', 'GRAY'"),
        ({"color": "GRAY", "mean": (0.1, 0.2, 0.3)}, "mean is one number"),
    ],
)
def test_what_cannot_work_is_refused_at_once(data, options, message):
    with pytest.raises(ValueError, match=message):
        ImageLoader(data, 4, **options)


@pytest.mark.filterwarnings("ignore:ofpipe goes on with the native back end. DALI")
@pytest.mark.parametrize("color", ["RGB", "GRAY"])
@pytest.mark.parametrize("interpolation", ["lanczos", "box", "bilinear"])
def test_pillows_pixels(data, images, any_backend, interpolation, color, kernels):
    if (any_backend, interpolation, color) == ("dali", "bilinear", "RGB"):
        return  # which has DALI's own pixels
    views = [View((30, 45)), View(7), View(130, area=(0.05, 0.2))]
    options = {"interpolation": interpolation, "color": color, "backend": any_backend, "seed": 0}
    options |= {"dtype": torch.uint8, "fields": (), "with_index": True, "with_window": True}
    ((outputs, numbers, windows, flips),) = ImageLoader(data, 45, views=views, **options)
    for view in zip(outputs, [numbers] * 3, windows, flips, strict=True):
        for image, number, (x, y, width, height), flip in zip(*view, strict=True):
            whole = pillow_image(images[number]).convert("L" if color == "GRAY" else "RGB")
            window = whole.crop(np.int64([x, y, x + width, y + height]).tolist())
            expected = window.resize(image.shape[:0:-1], Image.Resampling[interpolation.upper()])
            assert_close_levels(image.flip(2) if flip else image, tv.pil_to_tensor(expected))


@pytest.mark.parametrize("channels_last", [False, True])
def test_gray_is_normalized_augmented_and_mixed(data, backend, channels_last):
    def first(**options):
        options = {
            "color": "GRAY",
            "seed": 0,
            "backend": backend,
            "channels_last": channels_last,
        } | options
        return next(iter(ImageLoader(data, 9, (20, 31), **options)))[0]

    def negative(image):
        assert image.shape == (1, 20, 31)
        return 255 - image

    levels = first(dtype=torch.uint8)
    torch.testing.assert_close(first(), (levels / 255 - 0.449) / 0.226)
    steps = v2.Compose(
        [v2.ColorJitter(0, (1.4, 1.4)), v2.RandomEqualize(1), v2.RandomAdjustSharpness(2, 1)]
    )
    expected = torch.stack([tv.pil_to_tensor(steps(tv.to_pil_image(each))) for each in levels])
    assert first(dtype=torch.uint8, augment=steps, transform=negative).equal(255 - expected)
    options = {
        "augment": v2.RandomErasing(value="random"),
        "mix": v2.MixUp(num_classes=2000),
        "interpolation": "nearest",
    }
    assert first(**options).equal(first(**options | {"backend": "pillow"}))
