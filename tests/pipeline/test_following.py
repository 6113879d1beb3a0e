"""Masks and boxes against torchvision's tv_tensors on the same windows."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from support import (
    assert_close_levels,
    assert_same_batches,
    encode,
    jpeg,
    pillow_image,
    write_images,
)
from support.targets import SIZE, TARGETS, samples
from torchvision import tv_tensors
from torchvision.ops import box_convert, masks_to_boxes
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as tv

import ofpipe
from ofpipe import Boxes, DataError, ImageLoader, Mask, Text, View

COUNT = 24


def size_of(i):
    return 45 + i * 37 % 120, 38 + i * 53 % 110


def values_of(i):
    """Noise, so that any other pixel would show."""
    most = 60_000 if i % 3 == 2 else 256
    return np.random.default_rng(i).integers(most, size=size_of(i)[::-1])


def mask_file(i):
    image = Image.fromarray(values_of(i).astype(np.uint16 if i % 3 == 2 else np.uint8))
    if i % 3 == 1:
        image.putpalette(np.random.default_rng(0).bytes(768))
    return encode(image, "PNG")


def boxes_of(i):
    corners = np.random.default_rng(i).random((i % 5, 2, 2)) * size_of(i)
    return torch.from_numpy(np.sort(corners, axis=1).reshape(-1, 4)).float()


def image_file(i):
    return jpeg(*size_of(i), i, progressive=i % 8 == 7)


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    def targets(i):
        boxes = {
            form: box_convert(boxes_of(i), "xyxy", form).numpy()
            for form in ("xyxy", "xywh", "cxcywh")
        }
        boxes["classes"] = np.arange(i % 5) + 10 * i
        return {"mask": mask_file(i)} | ({} if i == 5 else boxes)  # one lacks the keys

    files = list(map(image_file, range(COUNT)))
    return write_images(tmp_path_factory.mktemp("annotated"), files, extra=targets)


def stored(number):
    i = int(number)
    boxes = tv_tensors.BoundingBoxes(boxes_of(i), format="XYXY", canvas_size=size_of(i)[::-1])
    return pillow_image(image_file(i)), tv_tensors.Mask(values_of(i).astype(np.float32)), boxes


def assert_follow(actual, expected, number, most_wrong=0):
    (mask, boxes), (their_mask, their_boxes) = actual, expected
    assert mask.dtype == boxes["labels"].dtype == torch.int64 and mask.shape == their_mask.shape
    assert (mask != their_mask).float().mean() <= most_wrong
    kept = (their_boxes[:, 2:] > their_boxes[:, :2]).all(1)
    torch.testing.assert_close(boxes["boxes"], their_boxes.data[kept], rtol=0, atol=1e-3)
    assert boxes["labels"].equal((torch.arange(len(kept)) + 10 * number)[kept])


def test_random_windows_and_flips(annotated, any_backend):
    found = samples(annotated, backend=any_backend)
    for _, *actual, number, (x, y, width, height), flip in found:
        window = int(y), int(x), int(height), int(width)
        expected = [tv.resized_crop(each, *window, SIZE) for each in stored(number)[1:]]
        assert_follow(actual, list(map(tv.hflip, expected)) if flip else expected, number)
    assert 5 < sum(len(sample[2]["boxes"]) for sample in found) < sum(i % 5 for i in range(COUNT))


def test_exact_masks_are_pillows_nearest(annotated):
    fields = [Mask("mask", interpolation="nearest-exact")]
    for _, mask, number, _, _ in samples(annotated, fields, train=False, fit="squash"):
        assert mask.equal(
            tv.resize(stored(number)[1], SIZE, InterpolationMode.NEAREST_EXACT).long()
        )


def placed(sample, resized, left, top, flip):
    """Resized, flipped, and seen through a frame of SIZE that may reach past it."""
    results = []
    for each, fill in zip(sample, [(9, 99, 199), -100, 0], strict=True):
        each = tv.hflip(tv.resize(each, resized)) if flip else tv.resize(each, resized)
        results.append(tv.crop(tv.pad(each, [99], fill), top + 99, left + 99, *SIZE))
    return results


GEOMETRIES = {
    "jitter": {"scale_jitter": (0.3, 2.5)},
    "pad": {"fit": "pad", "train": False},
    "pad and flip": {"fit": "pad"},
    "squash": {"fit": "squash", "train": False},
    "squash and crop": {"fit": "squash", "train": False, "resize": (50, 71)},
    "centre": {"train": False, "resize": 61},
    "too small": {"train": False, "resize": 45},
}


@pytest.mark.parametrize("name", GEOMETRIES)
def test_whole_images_resized_cropped_and_padded(annotated, name, backend):
    options, scales = GEOMETRIES[name], []
    for image, *actual, number, window, flip in samples(
        annotated, backend=backend, pad_color=(9, 99, 199), **options
    ):
        original, zoom = torch.tensor(size_of(int(number))), torch.tensor(SIZE[::-1]) / window[2:]
        width, height = (original * zoom).round().int().tolist()
        left, top = (window[:2] * zoom).round().int().tolist()
        left = width - left - SIZE[1] if flip else left
        picture, *expected = placed(stored(number), (height, width), left, top, flip)
        assert_close_levels(image, tv.pil_to_tensor(picture))
        assert_follow(actual, expected, number)

        scales.append(
            min(width / SIZE[1], 9) if width / SIZE[1] > height / SIZE[0] else height / SIZE[0]
        )
        if name == "jitter":
            assert left >= 0 <= top and abs(width * original[1] / original[0] - height) < 4
        else:
            assert abs(2 * left + SIZE[1] - width) <= 1 >= abs(2 * top + SIZE[0] - height)
        if "resize" in options:
            assert tv.resize(stored(number)[0], options["resize"]).size == (width, height)
        back = ofpipe.boxes_in_original(actual[1]["boxes"], window, SIZE, flip)
        if name in ("pad", "pad and flip", "squash"):
            torch.testing.assert_close(back, boxes_of(int(number)), rtol=0, atol=1e-3)
            assert scales[-1] == 1
    if name == "jitter":
        assert 0.28 < min(scales) < 0.8 and 2 < max(scales) <= 2.5


def test_scale_jitter_draws_its_scale_and_its_place_evenly(annotated):
    options = {"scale_jitter": (1, 3), "fields": (), "with_window": True, "seed": 0}
    ((_, windows, _),) = ImageLoader(annotated, 3000, 100, subset=[0] * 3000, **options)
    scales, places = 45 / windows[:, 2], windows[:, 0] / (45 - windows[:, 2])
    shares = torch.tensor([0.1, 0.5, 0.9])
    torch.testing.assert_close(scales.quantile(shares), 1 + 2 * shares, rtol=0, atol=0.06)
    torch.testing.assert_close(places.nanquantile(shares), shares, rtol=0, atol=0.04)


STEPS = [
    v2.RandomVerticalFlip(1),
    v2.RandomHorizontalFlip(1),
    v2.Pad([3, 0, 1, 8], {tv_tensors.Mask: -100, "others": 0}),
    v2.CenterCrop((20, 31)),
    v2.RandomRotation(
        (31, 31), InterpolationMode.BILINEAR, fill={tv_tensors.Mask: -100, "others": 0}
    ),
    v2.RandomAffine(
        (-12, -12), None, (0.7, 0.7), (9, 9, -20, -20), fill={tv_tensors.Mask: -100, "others": 0}
    ),
]


@pytest.mark.parametrize(
    "steps",
    [*([step] for step in STEPS), STEPS],
    ids=lambda steps: type(steps[0]).__name__ if len(steps) == 1 else "all",
)
def test_geometric_steps(annotated, steps):
    augmented = samples(annotated, augment=[v2.RandomInvert(), *steps, v2.RandomErasing(1)])
    for (_, mask, boxes, number, *_), (_, *actual, _, _, _) in zip(
        samples(annotated), augmented, strict=True
    ):
        whole = torch.zeros(int(number) % 5, 4).index_copy(0, boxes["labels"] % 10, boxes["boxes"])
        expected = [
            tv_tensors.Mask(mask.float()),
            tv_tensors.BoundingBoxes(whole, format="XYXY", canvas_size=SIZE),
        ]
        for step in steps:
            is_empty = (expected[1][:, 2:] <= expected[1][:, :2]).any(1)
            expected = step(*expected)
            expected[1][is_empty] = 0
        # Ties in a warp fall as Pillow's, like the image's, and not as those of torch's floats.
        assert_follow(
            actual,
            expected,
            number,
            most_wrong=0.01 if "Rot" in str(steps) or "Aff" in str(steps) else 0,
        )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_targets_stay_on_their_pixels_through_exif_policies_and_views(
    tmp_path, orientation, backend
):
    values = np.zeros((90, 130), np.uint8)
    values[20:50, 70:120] = 200
    exif = Image.Exif()
    exif[0x112] = orientation
    file = encode(Image.fromarray(values), exif=exif, quality=100)
    targets = {"mask": encode(Image.fromarray(values), "PNG"), "box": [70, 20, 120, 50]}
    write_images(tmp_path, [file] * 20, extra=lambda _: targets)
    steps = [v2.RandomAffine(0, (0.1, 0.1)), v2.RandomCrop(50, 5), v2.RandomVerticalFlip()]
    views = [
        View(60, count=2, scale_jitter=(0.7, 1.2), augment=steps),
        View((90, 130), fit="squash", flip=False),
    ]
    fields = [Mask("mask", 0, "nearest-exact"), Boxes("box")]
    options = {"apply_exif_orientation": True, "dtype": torch.uint8, "backend": backend}
    ((images, masks, boxes),) = ImageLoader(
        tmp_path, 20, views=views, fields=fields, seed=0, **options
    )
    assert len(images) == len(masks) == len(boxes) == 3
    for image, mask, box in (
        each for view in zip(images, masks, boxes, strict=True) for each in zip(*view, strict=True)
    ):
        assert ((image[0] > 100) != (mask > 0)).float().mean() < 0.02 and list(box) == ["boxes"]
        torch.testing.assert_close(
            box["boxes"], masks_to_boxes(mask[None]) + torch.tensor([0, 0, 1, 1]), rtol=0, atol=1
        )
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).resize(
        (130, 90), Image.BILINEAR
    )
    assert_close_levels(images[2][0, :1], tv.pil_to_tensor(upright))


def test_the_three_formats_agree(annotated):
    fields = [
        Boxes("xyxy"),
        Boxes("xywh", "xywh"),
        Boxes("cxcywh", tv_tensors.BoundingBoxFormat.CXCYWH),
    ]
    for _, first, *others, _, _, _ in samples(annotated, fields):
        torch.testing.assert_close(others, [first, first], rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": lambda image: image}, r"Mask\('mask'\) cannot follow transform"),
        (
            {"augment": [v2.RandomApply([v2.RandomPerspective()])]},
            "cannot follow RandomPerspective",
        ),
        (
            {"augment": [v2.RandomCrop(224, 4, padding_mode="reflect")]},
            r"Boxes\('xyxy'\) cannot follow padding_mode",
        ),
        (
            {"mix": v2.CutMix(num_classes=9), "fields": ["class/label", TARGETS[0]]},
            "cannot follow mix",
        ),
        ({"fields": [Mask("xyxy")]}, "'xyxy' holds numbers"),
        ({"fields": [Text("classes")]}, "'classes' holds numbers"),
        ({"fields": [Boxes("mask")]}, "'mask' holds bytes"),
        ({"fields": [Boxes("xyxy", labels="clases")]}, "clases"),
        ({"fields": {"labels": "class/label"}}, "must name the images"),
        ({"fields": {"index": "encoded"}, "with_index": True}, "'index' for themselves"),
        ({"scale_jitter": (2, 1)}, "scale_jitter must be"),
        ({"scale_jitter": (1, 2), "area": (0.5, 1)}, "drop area"),
        ({"fit": "fill"}, "'crop', 'cover', 'squash', 'pad'"),
        ({"resize": 256, "crop_fraction": 0.9}, "only one of them"),
    ],
)
def test_what_cannot_be_followed_is_refused_at_once(annotated, options, message):
    with pytest.raises((ValueError, DataError), match=message):
        ImageLoader(annotated, 4, **{"fields": TARGETS} | options)


def test_targets_resume_and_need_no_index(annotated, tmp_path):
    for part in annotated.glob("part-*"):
        (tmp_path / part.name).write_bytes(part.read_bytes())
    options = {"scale_jitter": (0.5, 2), "augment": v2.RandAugment(), "fields": TARGETS, "seed": 4}
    first, second = (ImageLoader(data, 5, 30, **options) for data in (annotated, tmp_path))
    next(batches := iter(first))
    second.load_state_dict(first.state_dict())
    assert_same_batches(list(second), list(batches))
