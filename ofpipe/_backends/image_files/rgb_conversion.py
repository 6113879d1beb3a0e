"""Decodes files to 8-bit RGB, also those with more than 8 bits or with alpha."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageColor

from ofpipe._backends.image_files import deep_images, drawings, pillow_files
from ofpipe._backends.image_files.pillow_files import BadImageError, UnclearImageError
from ofpipe._base import checks
from ofpipe._base.encoded import Buffer

Background = str | int | Sequence[int] | None

_IN_ALPHA = (
    "its drawing lies in the alpha channel, so much or all of it would be blank: say with "
    "`background=` which colour to lay it on, such as white"
)
_LIKE_BACKGROUND = "much of its drawing has the colour of `background=`: choose another"


@dataclass(frozen=True)
class RgbConversion:
    """Holds the arguments `bit_depth`, `value_range` and `background`.

    The first two leave 8-bit files alone. With both, the depth is for integers.
    """

    bit_depth: int | None = None
    value_range: tuple[float, float] | None = None
    background: Any = None

    def __post_init__(self) -> None:
        if self.bit_depth is not None:
            checks.settle(self, bit_depth=checks.integer("bit_depth", self.bit_depth, 8, 31))
        if self.value_range is not None:
            low, high = checks.finite_numbers("value_range", self.value_range, [2])
            if low >= high:
                raise ValueError(f"value_range must be (low, high), not {self.value_range!r:.80}")
            checks.settle(self, value_range=(low, high))
        if self.background is not None:
            checks.settle(self, background=_color(self.background))

    @property
    def scales(self) -> bool:
        """Tells whether an argument says how to scale files with more than 8 bits."""
        return bool(self.bit_depth or self.value_range)

    def decode(
        self, data: Buffer, gray: bool = False, is_checked: bool = False, with_core: bool = True
    ) -> Image.Image:
        """Returns the first frame in mode RGB or L. With `gray` it is L, and a JPEG's own luma.

        Raises:
            UnclearImageError: The picture would be lost without another argument.
            BadImageError: The file is bad.
        """
        with pillow_files.translate_errors(data):
            image = pillow_files.load(bytes(data), gray, is_checked, with_core)
            if deep_images.is_deep(image, data):
                image = deep_images.scaled(image, data, self.bit_depth, self.value_range)
            if image.has_transparency_data:
                image = self._opaque(image)
            is_done = image.mode == "L" or (image.mode == "RGB" and not gray)
            return image if is_done else image.convert("L" if gray else "RGB")

    def _opaque(self, image: Image.Image) -> Image.Image:
        if self.background:
            image = image.convert("RGBA")
            shown = Image.new("RGB", image.size, self.background)
            shown.paste(image, mask=image)
        else:
            key = image.info.pop("transparency", None)  # Pillow would warn that it is dropped
            shown = image.convert("RGB")
            if key is not None:
                image.info["transparency"] = key
        if not drawings.is_invisible(image, shown, bool(self.background)):
            return shown
        # No colour suits every drawing, so one that has been chosen leaves a bad sample.
        raise BadImageError(_LIKE_BACKGROUND) if self.background else UnclearImageError(_IN_ALPHA)


AS_STORED = RgbConversion()


def _color(given: Any) -> tuple[int, ...]:
    try:
        plain = ImageColor.getrgb(given) if isinstance(given, str) else given
        levels = checks.finite_numbers("background", plain, [1, 3])
        if all(level in range(256) for level in levels):
            return (tuple(map(int, levels)) * 3)[:3]
    except ValueError:
        pass
    raise ValueError(
        f"background must be a colour's name, or 1 or 3 levels from 0 to 255, not {given!r:.80}"
    )
