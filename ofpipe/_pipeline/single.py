"""Decodes one plain image without `load_batch`, which would cost as much as for a whole batch."""

from collections.abc import Sequence
from contextlib import suppress

from PIL import Image

from ofpipe import _core
from ofpipe._backends.image_files.jpeg_markers import START_OF_IMAGE
from ofpipe._backends.image_files.pillow_files import BadImageError
from ofpipe._backends.image_files.rgb_conversion import RgbConversion
from ofpipe._backends.output import Pixels
from ofpipe._base.encoded import Buffer, EncodedImage
from ofpipe._base.limits import scan_limit
from ofpipe._base.threads import awaited_at_exit
from ofpipe._sources.interface import Needs

CORE_BACKENDS = "auto", "native"
_WALKING = Needs(seek_points=True)


@awaited_at_exit
def plain_pixels(
    image: EncodedImage,
    window: Sequence[int] | None,
    channels_last: bool,
    upright: bool,
    to_rgb: RgbConversion,
) -> Pixels | None:
    """Returns the RGB pixels of a good JPEG or PNG that needs neither turning nor converting.

    It decides nothing and raises nothing: on None, the caller goes through the pipeline.
    """
    if not (engine := _core.inline_engine()) or (upright and image.orientation > 1):
        return None
    file, search = [image.data, image.seek_points], _WALKING.seek_point_search()
    settings = scan_limit(), upright and not image.orientation, bool(to_rgb.background)
    return engine.get().decode_single(file, window, channels_last, search, *settings)


def plain_image(data: Buffer, upright: bool, to_rgb: RgbConversion) -> Image.Image | None:
    """Returns a good file that is no JPEG as an RGB image, or None to leave it to the pipeline."""
    if not _core.missing_reason and not upright and data[:2] != START_OF_IMAGE:
        with suppress(BadImageError, MemoryError, OSError):
            image = to_rgb.decode(data)
            return image if image.mode == "RGB" else image.convert("RGB")
    return None
