"""Holds the steps that move whole pixels: flips, padding and crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ofpipe._augment.step import Fill, Sometimes, Step, packed_fill
from ofpipe._base import checks
from ofpipe._plan.crops import centre_offsets
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import MOST_SIDE, PADDINGS, OperationKind, Size


@dataclass(frozen=True)
class RandomHorizontalFlip(Sometimes):
    """Swaps left and right with probability `p`. A training loader's `flip` does so already.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomHorizontalFlip(p=0.5)])
    """

    p: float = 0.5
    _kind = OperationKind.FLIP


@dataclass(frozen=True)
class RandomVerticalFlip(Sometimes):
    """Swaps top and bottom with probability `p`.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomVerticalFlip(p=0.5)])
    """

    p: float = 0.5
    _kind = OperationKind.FLIP

    def _argument(self) -> float:
        return 1


@dataclass(frozen=True)
class Pad(Step):
    """Adds a border.

    Args:
        padding: It is one width, (left and right, top and bottom) or (left, top, right, bottom).
        fill: A constant border has this level, or these three, from 0 to 255.
        padding_mode: It is "constant", "edge", "reflect" or "symmetric".

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.Pad(4, padding_mode="reflect")])
    """

    padding: int | Sequence[int]
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._widths()
        packed_fill(self.fill)
        checks.choice("padding_mode", self.padding_mode, PADDINGS)

    def _widths(self) -> list[int]:
        given = self.padding if isinstance(self.padding, Sequence) else [self.padding]
        checks.choice("the length of padding", len(given), [1, 2, 4])
        return [checks.integer("padding", width) for width in (list(given) * 4)[:4]]

    def _draw(self, builder: ProgramBuilder) -> None:
        self._add(builder, [min(width, 0) for width in self._widths()])
        self._add(builder, [max(width, 0) for width in self._widths()])

    def _add(self, builder: ProgramBuilder, widths: list[int]) -> None:
        left, top, right, bottom = widths
        size = builder.size[0] + top + bottom, builder.size[1] + left + right
        if any(widths):
            mode = PADDINGS.index(self.padding_mode) if max(widths) > 0 else 0
            _reframe(builder, -left, -top, size, mode, packed_fill(self.fill))


@dataclass(frozen=True)
class RandomCrop(Step):
    """Keeps a random part of `size`, which is one side or (height, width).

    It first pads as Pad does, by `padding`, `fill` and `padding_mode`. With `pad_if_needed` it
    also pads an image that would still be too small.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.RandomCrop(224, padding=16)])
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        checks.height_and_width("size", self.size)
        Pad(self.padding or 0, self.fill, self.padding_mode)

    def _draw(self, builder: ProgramBuilder) -> None:
        height, width = checks.height_and_width("size", self.size)
        left, top, right, bottom = Pad(self.padding or 0)._widths()
        down = max(height - builder.size[0] - top - bottom, 0)
        across = max(width - builder.size[1] - left - right, 0)
        if (down or across) and not self.pad_if_needed:
            raise ValueError(f"{self} is larger than its image of {builder.size} with the padding")
        widths = left + across, top + down, right + across, bottom + down
        Pad(widths, self.fill, self.padding_mode)._draw(builder)
        _reframe(builder, *builder.corner(width, height), (height, width))


@dataclass(frozen=True)
class CenterCrop(Step):
    """Keeps the centre of `size`, one side or (height, width). A smaller image is padded black.

    Example:
        ofpipe.ImageLoader("photos/", 8, augment=[ofpipe.augment.CenterCrop(192)])
    """

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        checks.height_and_width("size", self.size)

    def _draw(self, builder: ProgramBuilder) -> None:
        size = checks.height_and_width("size", self.size)
        y, x = centre_offsets(np.subtract(builder.size, size))
        _reframe(builder, x, y, size)


@dataclass(frozen=True)
class Margins(Step):
    """Pads a crop that is too small. The pipeline sets the offset once it knows the image."""

    fill: Fill

    def _draw(self, builder: ProgramBuilder) -> None:
        _reframe(builder, 0, 0, builder.size, 0, packed_fill(self.fill))


def _reframe(
    builder: ProgramBuilder, x: Any, y: Any, size: Size, mode: int = 0, fill: int = 0
) -> None:
    if not 1 <= min(size) <= max(size) <= MOST_SIDE:
        raise ValueError(f"padding must leave sides from 1 to {MOST_SIDE}, not {size}")
    builder.add(OperationKind.REFRAME, x, y, size[1], size[0], mode, fill)
    builder.paddings.add(PADDINGS[mode])
    builder.size = size
