"""Runs an augmentation program with Pillow's operations, which are the core's reference."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from ofpipe._backends.output import Pixels
from ofpipe._plan.programs import PADDINGS, Floats, OperationKind

_FILTERS = Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC


def apply_operations(pixels: Pixels, operations: Floats) -> Pixels:
    """Returns RGB pixels after the operations, each of which is a kind and its arguments."""
    image = Image.fromarray(pixels)
    for kind, *arguments in operations.tolist():
        image = _OPERATIONS[OperationKind(int(kind))](image, *arguments)
    return np.array(image)


def _enhancement(enhancer: Any) -> Callable[..., Image.Image]:
    return lambda image, factor, *_: enhancer(image).enhance(factor)


def _posterize(image: Image.Image, bits: float, *_: float) -> Image.Image:
    return image.point(lambda level: level & (0xFF00 >> int(bits)))


def _solarize_add(image: Image.Image, amount: float, *_: float) -> Image.Image:
    return image.point(lambda level: int(min(level + amount, 255)) if level < 128 else level)


def _shift_hue(image: Image.Image, shift: float, *_: float) -> Image.Image:
    table = [(hue + int(shift)) % 256 for hue in range(256)] + [*range(256)] * 2
    return image.convert("HSV").point(table).convert("RGB")


def _gaussian_blur(image: Image.Image, sigma: float, *reaches: float) -> Image.Image:
    """Blurs in floats as torchvision does, since Pillow only approximates this filter."""
    values: NDArray[Any] = np.asarray(image, np.float32)
    for reach in map(int, reaches[:2]):
        weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        padded = np.pad(values.swapaxes(0, 1), [(reach, reach), (0, 0), (0, 0)], "reflect")
        taps = enumerate((weights / weights.sum()).astype(np.float32))
        values = np.asarray(sum(w * padded[t : len(padded) - 2 * reach + t] for t, w in taps))
    return Image.fromarray(values.round().astype(np.uint8))


def _flip(image: Image.Image, vertically: float, *_: float) -> Image.Image:
    return ImageOps.flip(image) if vertically else ImageOps.mirror(image)


def _color(fill: float) -> tuple[int, ...]:
    return tuple(int(fill).to_bytes(3, "little"))


def _warp(image: Image.Image, *arguments: float) -> Image.Image:
    *matrix, interpolation, fill = arguments
    method = _FILTERS[int(interpolation)]
    return image.transform(image.size, Image.Transform.AFFINE, matrix, method, 1, _color(fill))


def _reframe(image: Image.Image, *arguments: float) -> Image.Image:
    left, top, width, height, mode, fill = map(int, arguments[:6])
    if PADDINGS[mode] == "constant":
        frame = Image.new("RGB", (width, height), _color(fill))
        frame.paste(image, (-left, -top))
        return frame
    widths = (-top, top + height - image.height), (-left, left + width - image.width), (0, 0)
    padding: Any = PADDINGS[mode]
    return Image.fromarray(np.pad(np.asarray(image), widths, padding))


_OPERATIONS: dict[OperationKind, Callable[..., Image.Image]] = {
    OperationKind.BRIGHTNESS: _enhancement(ImageEnhance.Brightness),
    OperationKind.CONTRAST: _enhancement(ImageEnhance.Contrast),
    OperationKind.SATURATION: _enhancement(ImageEnhance.Color),
    OperationKind.SHARPNESS: _enhancement(ImageEnhance.Sharpness),
    OperationKind.HUE: _shift_hue,
    OperationKind.POSTERIZE: _posterize,
    OperationKind.SOLARIZE: lambda image, threshold, *_: ImageOps.solarize(image, threshold),
    OperationKind.SOLARIZE_ADD: _solarize_add,
    OperationKind.AUTOCONTRAST: lambda image, *_: ImageOps.autocontrast(image),
    OperationKind.EQUALIZE: lambda image, *_: ImageOps.equalize(image),
    OperationKind.GAUSSIAN_BLUR: _gaussian_blur,
    OperationKind.BOX_BLUR: lambda image, radius, *_: image.filter(
        ImageFilter.GaussianBlur(radius)
    ),
    OperationKind.FLIP: _flip,
    OperationKind.WARP: _warp,
    OperationKind.REFRAME: _reframe,
}
