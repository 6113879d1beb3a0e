"""Compares the core with the installed Pillow, whose builds and forks do not all round alike."""

import io
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps, JpegImagePlugin, PngImagePlugin

from ofpipe import _core
from ofpipe._backends.trial_image import HEIGHT, WIDTH, trial_image
from ofpipe._deferred.notes import is_past_pixel_limit
from ofpipe._deferred.opened_files import IM
from ofpipe._deferred.patches import patches
from ofpipe._deferred.pillow_calls import ENHANCERS
from ofpipe._deferred.scope import PNG_DECODING, Scope, in_scope

_FILTERS = [Image.Resampling[name] for name in ("NEAREST", "BILINEAR", "BICUBIC", "LANCZOS", "BOX")]


def _enhanced(name: str, image: Image.Image) -> list[Image.Image]:
    return [getattr(ImageEnhance, name)(image).enhance(factor) for factor in (0.3, 1.7)]


def _through_png(image: Image.Image) -> list[Image.Image]:
    results: list[Image.Image] = []
    for mode in "RGB", "L", "RGBA", "P":
        image.convert(mode).save(file := io.BytesIO(), "PNG", compress_level=1)
        png = PngImagePlugin.PngImageFile(io.BytesIO(file.getvalue()))
        results += png.convert("RGB"), png
    return results


# Each probe has the name of the patch that is left out if its results differ.
_PROBES: dict[str, Callable[[Image.Image], list[Image.Image]]] = {
    "PIL.Image.Image.resize": lambda image: [
        image.resize(size, method, box)
        for method in _FILTERS
        for size, box in [((37, 41), None), ((77, 11), None), ((50, 30), (9.3, 0, 60.1, 55))]
    ],
    "PIL.Image.Image.transform": lambda image: [image.rotate(17, each) for each in _FILTERS[:3]],
    "PIL.Image.Image.filter": lambda image: [image.filter(ImageFilter.GaussianBlur(1.3))],
    "PIL.Image.Image.crop": lambda image: [image.crop((-0.5, 1.5, 20.5, 30.7))],
    # The enhancers can come here without their own patches.
    "PIL.Image.blend": lambda image: [Image.blend(image.convert("L").convert("RGB"), image, 0.3)],
    "PIL.ImageOps.expand": lambda image: [ImageOps.expand(image, (1, 2, 3, 4), "teal")],
    # Stretching a range of 50 levels gives whole results, where the last bit decides.
    "PIL.ImageOps.autocontrast": lambda image: [
        ImageOps.autocontrast(each) for each in (image, image.point(lambda n: 3 + n % 51))
    ],
    "PIL.ImageOps.equalize": lambda image: [ImageOps.equalize(image)],
    **{f"PIL.ImageEnhance.{name}.__init__": partial(_enhanced, name) for name in ENHANCERS},
    PNG_DECODING: _through_png,
}


class TrialResult(NamedTuple):
    obstacle: str | None  # why no image can be deferred
    untrusted: frozenset[str] = frozenset()  # the calls that are left to Pillow


@cache
def trial_result() -> TrialResult:
    """Runs each probe with plain Pillow and deferred, once in a process."""
    if _core.missing_reason:
        return TrialResult(f"the native core is unavailable, because {_core.missing_reason}")
    if IM not in vars(Image.Image()):
        return TrialResult("ofpipe does not know where this version of Pillow keeps its pixels")
    with ExitStack() as stack:
        if is_past_pixel_limit((WIDTH, HEIGHT)):  # the program's limit is below even this image
            stack.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
            Image.MAX_IMAGE_PIXELS = WIDTH * HEIGHT
        theirs = in_scope(None, _results)
        ours = patches.run(Scope(None, torch.UntypedStorage), _results)
    different = frozenset(name for name in theirs if ours[name] != theirs[name])
    if "decode" in different:
        return TrialResult("this Pillow's JPEG library gives other pixels than libjpeg-turbo")
    return TrialResult(None, different)


def _results() -> dict[str, Any]:
    photo = JpegImagePlugin.JpegImageFile(io.BytesIO(trial_image()))
    opened = sorted((name, repr(value)) for name, value in vars(photo).items() if name != "fp")
    results: dict[str, Any] = {"PIL.JpegImagePlugin.JpegImageFile._open": opened}
    results["decode"] = photo.copy().tobytes()
    part = photo.transform((80, 56), Image.Transform.EXTENT, (40, 30, 120, 86))
    for name, probe in _PROBES.items():
        # The enhancer that changes nothing starts the noting.
        image = ImageEnhance.Brightness(part).enhance(1)
        image.info["kept"] = True
        try:
            results[name] = [(each.size, each.info, each.tobytes()) for each in probe(image)]
        except Exception as error:  # as with a Pillow that was built without zlib
            results[name] = type(error)
    return results
