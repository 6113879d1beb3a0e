"""Shrinks images, and rewrites them as baseline JPEG or in 8 bits, where the user asks."""

import io
from contextlib import suppress
from dataclasses import dataclass

from PIL import ExifTags, Image

from ofpipe import _core
from ofpipe._backends.image_files.pillow_files import BadImageError
from ofpipe._backends.image_files.rgb_conversion import AS_STORED, RgbConversion
from ofpipe._base.encoded import EncodedImage
from ofpipe._base.limits import scan_limit
from ofpipe._convert.checking import ImageKind

_QUALITY = 90
_QUALITY_AT_FULL_SIZE = 95
_LONGEST_JPEG_SIDE = 65500


@dataclass(frozen=True)
class Recoding:
    """Holds the arguments of `convert` that may change an image."""

    max_side: int | None = None
    quality: int | None = None
    baseline: bool = False
    to_rgb: RgbConversion = AS_STORED

    def smaller_size(self, image: EncodedImage) -> tuple[int, int] | None:
        """Returns the image's width and height after shrinking, or None if it is small enough."""
        longest = max(image.width, image.height)
        if not self.max_side or longest <= self.max_side:
            return None
        scale = self.max_side / longest
        return max(1, round(image.width * scale)), max(1, round(image.height * scale))

    def apply(
        self, image: EncodedImage, kind: ImageKind, engine: _core.Engine | None
    ) -> bytes | None:
        """Returns the new file for a checked image, or None if it stays as it is."""
        longest, to_rgb = max(image.width, image.height), self.to_rgb
        if size := self.smaller_size(image):
            return _jpeg(_shrunk(image, size, to_rgb), image.orientation, self.quality or _QUALITY)
        # OneFlow misreads gray JPEG, so that is rewritten too.
        if self.baseline and not (kind.is_baseline and kind.channels == 3):
            if engine and (data := engine.get().as_baseline(bytes(image.data), scan_limit())):
                return data
            quality = self.quality or _QUALITY_AT_FULL_SIZE
            return _jpeg(to_rgb.decode(image.data), image.orientation, quality)
        if self.quality and not (self.max_side or self.baseline) and longest <= _LONGEST_JPEG_SIDE:
            data = _jpeg(to_rgb.decode(image.data), image.orientation, self.quality)
            if len(data) < len(image.data):
                return data
        if (kind.is_deep and to_rgb.scales) or (kind.has_alpha and to_rgb.background):
            return _saved(to_rgb.decode(image.data), "PNG", image.orientation)
        return None


def _shrunk(image: EncodedImage, size: tuple[int, int], to_rgb: RgbConversion) -> Image.Image:
    if image.seek_points and image.width >= 4 * size[0]:
        # The core has checked this JPEG, so libjpeg may decode it at a fraction of its size.
        # Where Pillow objects, the decoder below either copes or gives the cause.
        with suppress(OSError, Image.DecompressionBombError):
            opened = Image.open(io.BytesIO(image.data))
            scaled = opened.draft(None, (2 * size[0], 2 * size[1]))
            return opened.resize(size, Image.Resampling.LANCZOS, scaled[1] if scaled else None)
    return to_rgb.decode(image.data).resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def _jpeg(pixels: Image.Image, orientation: int, quality: int) -> bytes:
    if max(pixels.size) > _LONGEST_JPEG_SIDE:
        raise BadImageError(f"a JPEG cannot be over {_LONGEST_JPEG_SIDE:,} pixels long")
    subsampling = "4:4:4" if quality > _QUALITY else "4:2:0"
    options = {"quality": quality, "subsampling": subsampling, "comment": b""}
    return _saved(pixels.convert("RGB"), "JPEG", orientation, **options)


def _saved(pixels: Image.Image, format: str, orientation: int, **options: object) -> bytes:
    # The pixels stay as stored and the tag with them, as in the images that are left untouched.
    exif, file = Image.Exif(), io.BytesIO()
    if orientation > 1:
        exif[ExifTags.Base.Orientation] = orientation
    pixels.save(file, format, exif=exif.tobytes() if exif else b"", **options)
    return file.getvalue()
