"""The core decodes and moves masks exactly as the functions in NumPy and Pillow do."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same_batches, encode, jpeg, write_images
from support.pngs import GRAY, KINDS_OF_PNG, PALETTE, any_png
from torchvision.transforms import v2

from ofpipe import ImageLoader, Mask, View

KINDS = [kind for kind in KINDS_OF_PNG if kind[1] in (GRAY, PALETTE)]
SIZES = [(45 + i * 37 % 70, 38 + i * 53 % 60) for i in range(len(KINDS) + 2)]
STEPS = {
    "none": [],
    "frames": [
        v2.RandomVerticalFlip(),
        v2.Pad((3, 0, 9, 2)),
        v2.RandomCrop(30, 7),
        v2.Pad(40, padding_mode="reflect"),
    ],
    "edges": [v2.Pad(2), v2.Pad(5, padding_mode="edge"), v2.Pad(4, padding_mode="symmetric")],
    "warps": [
        v2.RandomRotation(40),
        v2.ColorJitter(0.3),
        v2.RandomHorizontalFlip(),
        v2.RandomAffine(0, (0.2, 0.2), (0.5, 2)),
    ],
    "policy": [v2.RandAugment(4, interpolation=v2.InterpolationMode.BILINEAR), v2.RandomErasing()],
}


@pytest.fixture(scope="module")
def masks():
    made = [any_png(kind, *SIZES[i], i) for i, kind in enumerate(KINDS)]
    for size, name, mode in (SIZES[-2], "TIFF", "L"), (SIZES[-1], "PNG", "RGB"):
        values = np.random.default_rng(0).integers(256, size=size[::-1], dtype=np.uint8)
        made.append((encode(Image.fromarray(values).convert(mode), name), values[..., None]))
    return made


@pytest.fixture(scope="module")
def annotated(tmp_path_factory, masks):
    def turned(i):
        (exif := Image.Exif())[274] = 1 + i % 8
        return jpeg(*SIZES[i], i, exif=exif)

    files, folder = [*map(turned, range(len(SIZES)))], tmp_path_factory.mktemp("masks")
    return write_images(folder, files, extra=lambda i: {"mask": masks[i][0]})


def test_the_values_are_those_that_were_saved(annotated, masks):
    for i, (_, values) in enumerate(masks):
        options = {"fit": "squash", "fields": [Mask("mask")], "subset": [i]}
        ((_, found),) = ImageLoader(annotated, 1, SIZES[i][::-1], False, **options)
        assert np.array_equal(found[0], values[..., 0])


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("interpolation", ["nearest", "nearest-exact"])
def test_they_follow_as_with_the_pillow_back_end(annotated, steps, interpolation):
    views = [
        View(37, count=2, augment=STEPS[steps]),
        View((50, 41), scale_jitter=(0.3, 2), augment=STEPS[steps]),
    ]
    options = {"views": views, "seed": 3, "apply_exif_orientation": True, "dtype": torch.uint8}
    options["fields"] = [Mask("mask", -7, interpolation)]
    ours, theirs = (ImageLoader(annotated, 4, backend=b, **options) for b in ("native", "pillow"))
    for _ in range(3):
        assert_same_batches(*([batch[1] for batch in loader] for loader in (ours, theirs)))
