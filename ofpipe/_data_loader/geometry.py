"""Geometry: the crops, resizes and flips at the start of a transform, which the decoder does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ofpipe._augment import frames
from ofpipe._augment.containers import Compose
from ofpipe._augment.reading import library_name, read
from ofpipe._augment.step import Step, packed_fill
from ofpipe._backends.formats import Resampling
from ofpipe._base import checks
from ofpipe._plan import moves
from ofpipe._plan.moves import Move
from ofpipe._plan.programs import MOST_SIDE, Size

_FILTERS: dict[Any, str] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box"}
_FILTERS["nearest-exact"] = "nearest"


@dataclass(frozen=True)
class Geometry:
    """Each method gives it with one more move, or raises a ValueError that says why not."""

    moves: tuple[Move, ...] = ()
    size: Size | None = None  # if it is the same for all images
    least: Size = (1, 1)
    resamplings: tuple[Resampling, ...] = ()  # each sample takes one of them
    fill: Any = None  # if there may be padding
    surely_pads: bool = False
    is_flipped: bool = False
    keeps_size: bool = True

    def resized(
        self, move: Move, size: Size | None, resamplings: Sequence[Resampling]
    ) -> "Geometry":
        if self.resamplings or self.surely_pads:
            raise ValueError("it resizes an image that has been resized or padded already")
        if self.is_flipped and {"nearest", "box"} & {each.interpolation for each in resamplings}:
            raise ValueError("it follows a flip, and its interpolation is not symmetric")
        if self.size and not size:
            size = moves.size_after(move, self.size)
        # An image that an earlier crop has to pad is a misfit from now on.
        return replace(self._then(move, size), resamplings=tuple(resamplings), fill=None)

    def cropped(self, move: Move, size: Size, fill: Any) -> "Geometry":
        """`fill` is for an image that is too small, or None if that is an error."""
        is_enough = self.least[0] >= size[0] and self.least[1] >= size[1]
        return (self if is_enough else self._filled(fill))._then(move, size)

    def padded(self, widths: Sequence[int], fill: Any) -> "Geometry":
        if not any(widths):
            return self
        left, top, right, bottom = widths
        least = self.least[0] + top + bottom, self.least[1] + left + right
        padded = self._filled(fill if max(widths) > 0 else None)
        padded = padded._then(partial(moves.pad, widths), least if self.size else None)
        return replace(padded, least=least, surely_pads=self.surely_pads or max(widths) > 0)

    def _filled(self, fill: Any) -> "Geometry":
        if fill is None:
            return self
        if packed_fill(fill) != packed_fill(fill if self.fill is None else self.fill):
            raise ValueError("it pads with a second colour")
        return replace(self, fill=fill)

    def _then(self, move: Move, size: Size | None) -> "Geometry":
        if size and not 1 <= min(size) <= max(size) <= MOST_SIDE:
            raise ValueError(f"its size is {size}")
        more = *self.moves, move
        return replace(self, moves=more, size=size, least=size or (1, 1), keeps_size=False)


# From a transform's interpolation and antialias, to what gives the same pixels.
Filters = Callable[[Any, Any], list[Resampling]]


def filters_for(kind: str, interpolation: Any, antialias: Any) -> list[Resampling]:
    """`kind` is "pillow", or a tensor's dtype. Torch resizes tensors in ways of its own."""
    given = interpolation if isinstance(interpolation, list | tuple) else [interpolation]
    values: list[Any] = [getattr(each, "value", each) for each in given]
    names = [_FILTERS.get(value, value) for value in values]
    alike = ["bilinear", "bicubic"] if kind == "uint8" and antialias else ["bilinear"]
    if kind != "pillow" and (odd := [name for name in names if name not in alike]):
        raise ValueError(f"torch resizes a tensor with {odd[0]!r:.80} in another way than Pillow")
    return [Resampling(name, kind == "pillow" or bool(antialias)) for name in names]


def with_move(geometry: Geometry, theirs: Any, filters: Filters) -> Geometry | None:
    """None if their transform is no crop, resize, padding or horizontal flip."""
    if reader := READERS.get(library_name(theirs)):
        return reader(geometry, theirs, filters)
    return _with_step(geometry, read(theirs))


def _with_step(geometry: Geometry, step: Step) -> Geometry | None:
    if type(step) is Compose:
        more: Geometry | None = geometry
        for each in step.transforms:
            more = more and _with_step(more, each)
        return more
    if isinstance(step, frames.RandomHorizontalFlip):
        flip = partial(moves.flip, step.p)
        return replace(geometry, moves=(*geometry.moves, flip), is_flipped=True)
    if isinstance(step, frames.CenterCrop):
        return center_cropped(geometry, step.size)
    if not isinstance(step, frames.Pad | frames.RandomCrop):
        return None
    widths = frames.Pad(step.padding or 0)._widths()
    if_needed = isinstance(step, frames.RandomCrop) and step.pad_if_needed
    if step.padding_mode != "constant" and (any(widths) or if_needed):
        raise ValueError(f"it pads with {step.padding_mode!r}")
    geometry = geometry.padded(widths, step.fill or 0)
    if isinstance(step, frames.Pad):
        return geometry
    size = checks.height_and_width("size", step.size)
    move = partial(moves.random_crop, size, if_needed)
    return geometry.cropped(move, size, (step.fill or 0) if if_needed else None)


def center_cropped(geometry: Geometry, size: Any, fill: Any = 0) -> Geometry:
    size = _sides(size)
    return geometry.cropped(partial(moves.center_crop, size), size, fill)


def resized(geometry: Geometry, size: Any, most: Any, resamplings: list[Resampling]) -> Geometry:
    """With the `size` and `max_size` of torchvision's Resize."""
    if isinstance(size, list | tuple) and len(size) == 2:
        if most is not None:
            raise ValueError("it has both sides and a max_size")
        return geometry.resized(partial(moves.resize, _sides(size)), _sides(size), resamplings)
    side = None if size is None else _sides(size)[0]
    if most is not None:
        checks.integer("max_size", most, (side or 0) + 1)
    move = partial(moves.resize_shorter_side, side, most)
    result = geometry.resized(move, None, resamplings)
    is_known = result.size or side is None or most is not None
    return result if is_known else replace(result, least=(side or 1, side or 1))


def _sides(size: Any) -> Size:
    is_one = isinstance(size, list | tuple) and len(size) == 1
    return checks.height_and_width("size", size[0] if is_one else size)


def _resize(geometry: Geometry, theirs: Any, filters: Filters) -> Geometry:
    resamplings = filters(theirs.interpolation, theirs.antialias)
    return resized(geometry, theirs.size, theirs.max_size, resamplings)


def _random_resized_crop(geometry: Geometry, theirs: Any, filters: Filters) -> Geometry:
    scale = checks.finite_numbers("scale", theirs.scale, [2])
    ratio = checks.positive_range("ratio", theirs.ratio)
    # torchvision's second API draws by the ratio that it was made with.
    if hasattr(theirs, "_log_ratio") and not theirs._log_ratio.exp().allclose(
        theirs._log_ratio.new_tensor(ratio)
    ):
        raise ValueError("its ratio was changed after it was made")
    if not 0 <= scale[0] <= scale[1]:
        raise ValueError(f"its scale is {scale}")
    window = replace(geometry, moves=(*geometry.moves, partial(moves.random_window, scale, ratio)))
    resamplings = filters(theirs.interpolation, getattr(theirs, "antialias", True))
    size = _sides(theirs.size)
    return window.resized(partial(moves.resize, size), size, resamplings)


def _resize_keep_ratio(geometry: Geometry, theirs: Any, filters: Filters) -> Geometry:
    if theirs.random_scale_prob > 0 or theirs.random_aspect_prob > 0:
        raise ValueError("it changes the scale or the aspect ratio at random")
    size = _sides(theirs.size)
    move = partial(moves.resize_in_proportion, size, theirs.longest)
    result = geometry.resized(move, None, filters(theirs.interpolation, True))
    return replace(result, least=size) if theirs.longest == 0 and not result.size else result


def _center_crop_or_pad(geometry: Geometry, theirs: Any, filters: Filters) -> Geometry:
    checks.choice("padding_mode", theirs.padding_mode, ["constant"])
    return center_cropped(geometry, theirs.size, theirs.fill)


def _trim_border(geometry: Geometry, theirs: Any, filters: Filters) -> Geometry:
    return geometry.padded([-checks.integer("border_size", theirs.border_size, 0)] * 4, None)


READERS: dict[str, Callable[[Geometry, Any, Filters], Geometry]] = {
    "Resize": _resize,
    "RandomResizedCrop": _random_resized_crop,
    "RandomResizedCropAndInterpolation": _random_resized_crop,
    "ResizeKeepRatio": _resize_keep_ratio,
    "CenterCropOrPad": _center_crop_or_pad,
    "TrimBorder": _trim_border,
}
