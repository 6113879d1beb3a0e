"""Finds images whose picture is lost on the way to 8-bit RGB."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from PIL import ExifTags, Image

from ofpipe._backends import pillow_files
from ofpipe._base.encoded import Buffer

FEW_OF_16_BITS = "almost black, as 16-bit values are divided by 256, and theirs are small"
SMALL_NUMBERS = "almost black, as floats and 32-bit integers are not scaled, and theirs are small"
LARGE_NUMBERS = "black or white, as floats and 32-bit integers are clipped to the range 0 to 255"
IN_ALPHA = "blank, as the picture lies in the alpha channel, which is dropped"

_FAINT = 16  # levels of 255, which 12 bits in 16 stay below
_SIDE = 128  # of the grid of pixels that are looked at


@dataclass
class BlankImages:
    """How many there are for each cause, and the name of one."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, cause: str, name: str, count: int = 1) -> None:
        self.counts[cause] += count
        self.examples.setdefault(cause, name)

    def update(self, other: "BlankImages") -> None:
        for cause, count in other.counts.items():
            self.add(cause, other.examples[cause], count)

    def warnings(self) -> Iterator[str]:
        for cause, count in sorted(self.counts.items()):
            some = "1 image" if count == 1 else f"{count:,} images"
            yield f"{some}, such as {self.examples[cause]}, will come out {cause}"


def may_be_blank(image: Image.Image) -> bool:
    """By the header alone, of an image that has not been loaded."""
    return image.mode[0] in "IF" or image.has_transparency_data or _has_16_bit_colors(image)


def why_blank(image: Image.Image, data: Buffer) -> str | None:
    """One of the causes above, for the image that has been loaded from `data`."""
    if image.format in ("JPEG", "MPO"):
        return None
    if image.mode[0] in "IF":
        return _why_numbers_are_blank(np.asarray(_grid(image)), pillow_files.is_16_bit_gray(image))
    if image.has_transparency_data and _lies_in_alpha(image):
        return IN_ALPHA
    if image.mode in ("RGB", "RGBA") and _has_faint_colors(image):
        return FEW_OF_16_BITS if _has_16_bit_colors(pillow_files.open_image(data)) else None
    return None


def _grid(image: Image.Image, side: int = _SIDE) -> Image.Image:
    return image.resize((min(image.width, side), min(image.height, side)), Image.Resampling.NEAREST)


def _has_faint_colors(image: Image.Image) -> bool:
    """A glance at a few pixels settles it for nearly all images."""
    if sum(value >= _FAINT for value in _grid(image, 3).convert("RGB").tobytes()) > 3:
        return False
    return _is_faint(np.asarray(_grid(image))[..., :3], _FAINT)


def _is_faint(values: np.ndarray, limit: int) -> bool:
    """A few hot pixels, as sensors have them, make no picture."""
    return bool(np.count_nonzero(values >= limit) <= values.size // 1000)


def _why_numbers_are_blank(values: np.ndarray, has_16_bits: bool) -> str | None:
    values = np.nan_to_num(values)
    if not values.any():
        return None
    if has_16_bits:
        return FEW_OF_16_BITS if _is_faint(values, _FAINT << 8) else None
    if _is_faint(values, _FAINT):
        return SMALL_NUMBERS
    return LARGE_NUMBERS if ((values < 0) | (values > 255)).mean() > 0.5 else None


def _has_16_bit_colors(image: Image.Image) -> bool:
    """Pillow keeps their high bytes, and tells only before it has loaded them."""
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)) == 16)
    tiles = getattr(image, "tile", ())
    return any(";16B" in str(tile.args) or "65535" in str(tile.args) for tile in tiles)


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // 200 | 1]


def _lies_in_alpha(image: Image.Image) -> bool:
    """Whether nearly all that is drawn has the colour of the transparent ground."""
    pixels = np.asarray(_grid(image).convert("RGBA")).reshape(-1, 4)
    alpha = pixels[:, 3]
    least, most = int(alpha.min()), int(alpha.max())
    if most - least < _FAINT:
        return False
    is_drawn = alpha > (least + most) // 2
    drawn, ground = (pixels[_some(np.flatnonzero(rows)), :3] for rows in (is_drawn, ~is_drawn))
    color = np.sort(ground, axis=0)[len(ground) // 2].astype(np.int16)
    return all((np.abs(part - color) < _FAINT).all(axis=1).mean() > 0.9 for part in (drawn, ground))
