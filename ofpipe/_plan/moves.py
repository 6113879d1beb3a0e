"""Runs of torchvision's and timm's crops, resizes and flips, each by its own rules, as one crop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ofpipe._plan import crops as plan
from ofpipe._plan.draws import derive_key, uniforms
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Floats, Size

Draw = Callable[[int], Floats]  # so many rows of uniform numbers, with a column for each image
_ATTEMPTS = 10


class MisfitError(Exception):
    """The moves make of some images what one crop cannot. Its argument is their counters."""


class Frames:
    """What the moves so far have made of each image. Pairs are (x, y), in the resized window."""

    def __init__(self, counters: Integers, sizes: plan.Sizes) -> None:
        self._counters, self.size = counters, sizes.astype(np.int64)
        self._window = np.column_stack([0 * self.size, self.size])
        self._resized, self._origin = self.size, 0 * self.size
        self._low, self._high = self._origin, self.size  # around the pixels that are no padding
        self._is_flipped = np.zeros(len(sizes), bool)

    def refuse(self, is_wrong: Any) -> None:
        """Raises for the images that have a wrong side."""
        if is_wrong.any():
            raise MisfitError(self._counters[is_wrong.any(axis=1)])

    def flip(self, chosen: Any) -> None:
        self._is_flipped = self._is_flipped ^ chosen

    def reframe(self, corner: Any, size: Any) -> None:
        """Crops, and pads where the new frame reaches past the old."""
        corner = np.array(np.broadcast_to(corner, self.size.shape), np.int64)
        size = np.array(np.broadcast_to(size, self.size.shape), np.int64)
        mirrored = self.size - corner - size
        corner[:, 0] = np.where(self._is_flipped, mirrored[:, 0], corner[:, 0])
        self._origin, self.size = self._origin + corner, size
        self._low = np.maximum(self._low, self._origin)
        self._high = np.minimum(self._high, self._origin + size)
        self.refuse(self._high <= self._low)

    def resize(self, size: Any) -> None:
        """At most once."""
        self.refuse(self._high - self._low != self.size)
        self._window = np.column_stack([self._origin, self.size])
        self.size = np.array(np.broadcast_to(size, self.size.shape), np.int64)
        self._origin = self._low = 0 * self.size
        self._resized = self._high = self.size
        self.refuse((self.size < 1) | (self.size >= 2**31))

    def crops(self, is_resized: bool) -> plan.Crops:
        shown = self._high - self._low
        if is_resized:
            crops = plan.window_crops(self._window.astype(np.int32))
            crops[:, plan.RESIZED], crops[:, plan.OFFSET] = self._resized, self._low
            crops[:, plan.OUTPUT] = shown
        else:
            crops = plan.window_crops(np.column_stack([self._low, shown]).astype(np.int32))
        crops[:, plan.FLIP] = self._is_flipped
        return crops

    def margins(self) -> plan.Sizes:
        """The padding to the left and above."""
        before, after = self._low - self._origin, self._origin + self.size - self._high
        before[:, 0] = np.where(self._is_flipped, after[:, 0], before[:, 0])
        return np.asarray(before, np.int32)


Move = Callable[[Frames, Draw], None]


def frames_after(moves: Sequence[Move], counters: Integers, sizes: plan.Sizes) -> Frames:
    frames = Frames(counters, sizes)
    for number, move in enumerate(moves):
        key = derive_key("move", number)
        move(frames, lambda count, key=key: uniforms(key, counters, count))  # type: ignore[misc]
    return frames


def size_after(resizing: Move, size: Size) -> Size:
    try:
        width, height = frames_after([resizing], np.arange(1), np.array([size[::-1]])).size[0]
    except MisfitError:
        raise ValueError("it leaves no pixels") from None
    return int(height), int(width)


def flip(chance: float, frames: Frames, draw: Draw) -> None:
    frames.flip(draw(1)[0] < chance)


def pad(widths: Sequence[int], frames: Frames, draw: Draw) -> None:
    """Left, top, right and bottom. A width below 0 crops."""
    before, after = np.reshape(widths, (2, 2))
    frames.reframe(-before, frames.size + before + after)


def center_crop(size: Size, frames: Frames, draw: Draw) -> None:
    spare = frames.size - size[::-1]
    frames.reframe(np.where(spare >= 0, np.round(spare / 2), -(-spare // 2)), size[::-1])


def random_crop(size: Size, pads_if_needed: bool, frames: Frames, draw: Draw) -> None:
    spare = frames.size - size[::-1]
    if not pads_if_needed:
        frames.refuse(spare < 0)
    # What is lacking is added on both sides.
    frames.reframe(np.minimum(spare, 0) + np.floor(draw(2).T * (abs(spare) + 1)), size[::-1])


def resize(size: Size, frames: Frames, draw: Draw) -> None:
    frames.resize(size[::-1])


def resize_shorter_side(side: int | None, most: int | None, frames: Frames, draw: Draw) -> None:
    """The longer side is at most `most`, or with no `side` just that."""
    short, long = frames.size.min(axis=1), frames.size.max(axis=1)
    if side is not None:
        short, long = np.full_like(short, side), side * long // short
    if most is not None:
        is_cut = (long > most) | (side is None)
        short, long = np.where(is_cut, most * short // long, short), np.where(is_cut, most, long)
    is_tall = frames.size[:, 0] <= frames.size[:, 1]
    frames.resize(np.where(is_tall, [short, long], [long, short]).T)


def resize_in_proportion(size: Size, longest: float, frames: Frames, draw: Draw) -> None:
    """From just covering `size`, where `longest` is 0, to lying within it, where it is 1."""
    ratios = frames.size / size[::-1]
    ratio = ratios.max(axis=1) * longest + ratios.min(axis=1) * (1 - longest)
    frames.resize(np.round(frames.size / ratio[:, None]))


def random_window(
    scale: Sequence[float], ratio: Sequence[float], frames: Frames, draw: Draw
) -> None:
    """The first of ten attempts that fits, or else the largest window in the centre."""
    draws, (width, height) = draw(2 + 2 * _ATTEMPTS), frames.size.T
    area = width * height * (scale[0] + draws[2::2] * (scale[1] - scale[0]))
    shape = np.exp(np.log(ratio[0]) + draws[3::2] * np.log(ratio[1] / ratio[0]))
    tried = np.sqrt([area * shape, area / shape]).round()
    fits = ((tried >= 1) & (tried <= frames.size.T[:, None])).all(axis=0)
    sides = tried[:, fits.argmax(axis=0), np.arange(len(width))].T
    corner = np.floor(draws[:2].T * (frames.size - sides + 1))
    if not (found := np.reshape(fits.any(axis=0), (-1, 1))).all():
        wide = np.where(width / height > max(ratio), np.round(height * max(ratio)), width)
        high = np.where(width / height < min(ratio), np.round(width / min(ratio)), height)
        sides = np.where(found, sides, np.column_stack([wide, high]))
        corner = np.where(found, corner, (frames.size - sides) // 2)
    frames.reframe(corner, sides)
