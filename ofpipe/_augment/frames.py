"""Steps that move whole pixels: flips, padding and crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ofpipe._augment.colors import Sometimes
from ofpipe._augment.step import Step, packed_fill
from ofpipe._augment.warps import Fill
from ofpipe._base import checks
from ofpipe._plan.drafts import ProgramBuilder
from ofpipe._plan.programs import MOST_SIDE, PADDINGS, OperationKind, Size


@dataclass(frozen=True)
class RandomHorizontalFlip(Sometimes):
    """With probability `p`, swaps left and right. A training loader does so already: see `flip`.

    Example:
        steps = [ofpipe.augment.RandomHorizontalFlip(p=0.5)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    p: float = 0.5

    def _operation(self) -> tuple[Any, ...]:
        return OperationKind.FLIP, 0


@dataclass(frozen=True)
class RandomVerticalFlip(Sometimes):
    """With probability `p`, swaps top and bottom.

    Example:
        steps = [ofpipe.augment.RandomVerticalFlip(p=0.5)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    p: float = 0.5

    def _operation(self) -> tuple[Any, ...]:
        return OperationKind.FLIP, 1


@dataclass(frozen=True)
class Pad(Step):
    """Adds a border: one width, (left and right, top and bottom) or (left, top, right, bottom).

    `padding_mode` is "constant", "edge", "reflect" or "symmetric".

    Args:
        fill: The colour of "constant" padding: one level or three, from 0 to 255.

    Example:
        steps = [ofpipe.augment.Pad(4, padding_mode="reflect")]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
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

    def _draw(self, draft: ProgramBuilder) -> None:
        self._add(draft, [min(width, 0) for width in self._widths()])
        self._add(draft, [max(width, 0) for width in self._widths()])

    def _add(self, draft: ProgramBuilder, widths: list[int]) -> None:
        left, top, right, bottom = widths
        size = draft.size[0] + top + bottom, draft.size[1] + left + right
        if any(widths):
            mode = PADDINGS.index(self.padding_mode) if max(widths) > 0 else 0
            _reframe(draft, -left, -top, size, mode, packed_fill(self.fill))


@dataclass(frozen=True)
class RandomCrop(Step):
    """Pads as Pad does, and then keeps a random part of `size`: one side, or (height, width).

    Args:
        padding: The width of the border, in the forms that Pad takes.
        pad_if_needed: Pads an image that would else be too small.
        fill: The colour of "constant" padding: one level or three, from 0 to 255.
        padding_mode: "constant", "edge", "reflect" or "symmetric".

    Example:
        steps = [ofpipe.augment.RandomCrop(224, padding=16)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        checks.height_and_width("size", self.size)
        Pad(self.padding or 0, self.fill, self.padding_mode)

    def _draw(self, draft: ProgramBuilder) -> None:
        height, width = checks.height_and_width("size", self.size)
        left, top, right, bottom = Pad(self.padding or 0)._widths()
        down = max(height - draft.size[0] - top - bottom, 0)
        across = max(width - draft.size[1] - left - right, 0)
        if (down or across) and not self.pad_if_needed:
            raise ValueError(f"{self} is larger than its image of {draft.size} with the padding")
        widths = left + across, top + down, right + across, bottom + down
        Pad(widths, self.fill, self.padding_mode)._draw(draft)
        x, y = draft.integers(draft.size[1] - width + 1), draft.integers(draft.size[0] - height + 1)
        _reframe(draft, x, y, (height, width))


@dataclass(frozen=True)
class CenterCrop(Step):
    """Keeps the middle of `size`: one side, or (height, width). What is lacking is black.

    Example:
        steps = [ofpipe.augment.CenterCrop(192)]
        loader = ofpipe.ImageLoader("photos/", 8, augment=steps)
    """

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        checks.height_and_width("size", self.size)

    def _draw(self, draft: ProgramBuilder) -> None:
        size = checks.height_and_width("size", self.size)
        spare = [have - want for have, want in zip(draft.size, size, strict=True)]
        y, x = (round(pixels / 2) if pixels >= 0 else -(-pixels // 2) for pixels in spare)
        _reframe(draft, x, y, size)


@dataclass(frozen=True)
class Margins(Step):
    """Pads a crop that is too small. Its place is set once the image's size is known."""

    fill: Fill

    def _draw(self, draft: ProgramBuilder) -> None:
        _reframe(draft, 0, 0, draft.size, 0, packed_fill(self.fill))


def _reframe(
    draft: ProgramBuilder, x: Any, y: Any, size: Size, mode: int = 0, fill: int = 0
) -> None:
    if not 1 <= min(size) <= max(size) <= MOST_SIDE:
        raise ValueError(f"padding must leave sides from 1 to {MOST_SIDE}, not {size}")
    draft.add(OperationKind.REFRAME, x, y, size[1], size[0], mode, fill)
    draft.paddings.add(PADDINGS[mode])
    draft.size = size
