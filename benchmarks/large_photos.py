"""Makes 12-megapixel 4:2:0 photos from small ones, and measures `reducing_gap` on them."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import harness
import numpy as np
import torch
from PIL import Image

import ofpipe

SIZE, COUNT = (4000, 3000), 16
Size = tuple[int, int]
GAPS = (1, 2, 3)
Maker = Callable[[Iterator[str], Size], Image.Image]


def mosaic(files: Iterator[str], size: Size) -> Image.Image:
    """Tiles photos at their own scale, so the result is full of detail."""
    image = Image.new("RGB", size)
    for corner in itertools.product(range(0, size[0], 400), range(0, size[1], 300)):
        image.paste(Image.open(next(files)), corner)
    return image


def enlargement(files: Iterator[str], size: Size) -> Image.Image:
    """Enlarges one photo, so the result has a sensor's noise and little other detail."""
    pixels = np.asarray(Image.open(next(files)).convert("RGB").resize(size), np.float32)
    noise = 2 * np.random.default_rng(0).standard_normal((*size[::-1], 1), np.float32)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


@contextmanager
def made(
    make: Maker, photos: harness.Photos, size: Size = SIZE, count: int = COUNT
) -> Iterator[harness.Photos]:
    files = itertools.cycle(sorted(set(photos.files)))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "large").mkdir()
        for number in range(count):
            make(files, size).save(
                Path(scratch, f"large/{number}.jpg"), quality=90, subsampling="4:2:0"
            )
        with harness.prepared(Path(scratch), least_epoch=1000) as large:
            yield large


def print_reducing_errors(photos: harness.Photos) -> None:
    def crops(gap: int | None) -> torch.Tensor:
        data = photos.indexed[:8]
        (batch,) = ofpipe.ImageLoader(data, 8 * COUNT, seed=0, dtype=torch.uint8, reducing_gap=gap)
        return batch[0].short()

    exact = crops(None)
    print(
        "| reducing_gap | Mean error, in levels | 99.9% are within | Largest |\n|---|---|---|---|"
    )
    for gap in GAPS:
        errors = (crops(gap) - exact).abs().numpy()
        print(
            f"| {gap} | {errors.mean():.2f} | {np.percentile(errors, 99.9):.0f} | {errors.max()} |"
        )
