"""Takes a batch of images through the pipeline, with OneFlow's values for gray.

OneFlow's image.decode clips 16-bit gray or keeps its values, where the back ends scale it. It also
rounds the gray of a coloured PNG down. Such a file is replaced by a PGM file of OneFlow's values.
"""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ofpipe._backends.image_files import pillow_files
from ofpipe._base.encoded import Buffer, EncodedImage
from ofpipe._base.limits import limits
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import Spec
from ofpipe._plan.crops import Crops
from ofpipe._sources.image_list import ImageList
from ofpipe._sources.samples import indices_of

GrayLevels = NDArray[np.integer]

_PNG_AND_TIFF = (b"\x89P", b"II", b"MM")
_PNG_LUMA = np.array([9797, 19234, 3737], np.int32)  # the weights of R, G and B, out of 2**15


class DecodedImages(NamedTuple):
    images: Any  # one tensor if the output has a size, else a list
    crops: Crops


class DecodeJob(NamedTuple):
    """Holds all the settings that decoding depends on, so equal jobs give equal results."""

    runtime: Runtime
    spec: Spec
    scales_deep_gray: bool = True

    def run(self, images: ImageList, position: int = 0) -> DecodedImages:
        """Decodes the images with the draws from `position` on, and raises at the first bad one."""
        rows, levels = np.arange(len(images.samples)), self._replaced_levels(images)
        is_float = self.spec.outputs[0].format.dtype != "uint8"
        low = {row: gray & 255 if is_float else gray.clip(0, 255) for row, gray in levels.items()}
        decoded = self._load(_with_gray_files(images, low), rows, position)
        # The back ends decode 8 bits, so floats get their high bytes in a second pass.
        high = {row: gray >> 8 for row, gray in levels.items() if is_float and gray.max() > 255}
        if high:
            second = self._load(_with_gray_files(images, high), np.array([*high]), position)
            for row, high_bytes in zip(high, second.images, strict=True):
                decoded.images[row] += 256 * high_bytes
        return decoded

    def _load(self, images: ImageList, rows: NDArray[np.int64], position: int) -> DecodedImages:
        runtime, spec = self.runtime, self.spec
        with runtime.streams.side_stream():  # or each call would wait for the model's last step
            (output,) = load_batch(runtime, spec, images, rows, position + rows).or_raise().outputs
            tensors = output.dense() if spec.outputs[0].size else output.ragged()
        runtime.streams.claim(tensors)
        return DecodedImages(tensors, output.crops)

    def _replaced_levels(self, images: ImageList) -> dict[int, GrayLevels]:
        """Returns OneFlow's values by row, for the images of which a back end gives others."""
        is_gray, samples = self.spec.outputs[0].format.color == "GRAY", images.samples
        if self.scales_deep_gray and not is_gray:
            return {}
        rows = indices_of(samples.seek_points[:, 2] == 0)  # only a JPEG has seek points
        found = {row: self._levels_of(samples.encoded_image(row).data, is_gray) for row in rows}
        return {row: levels for row, levels in found.items() if levels is not None}

    def _levels_of(self, data: Buffer, is_gray: bool) -> GrayLevels | None:
        if bytes(data[:2]) not in _PNG_AND_TIFF:
            return None
        try:
            with pillow_files.translate_errors(data):
                opened = pillow_files.open_image(data)
                is_too_large = opened.width * opened.height > limits.max_image_pixels
                if is_too_large or opened.format not in ("PNG", "TIFF"):
                    return None
                if not self.scales_deep_gray and opened.mode.startswith("I;16"):
                    return np.asarray(pillow_files.load_whole(bytes(data)))
                if is_gray and opened.format == "PNG" and opened.mode in ("RGB", "RGBA", "P"):
                    return np.asarray(np.asarray(self.spec.to_rgb.decode(data)) @ _PNG_LUMA >> 15)
        except pillow_files.BadImageError:
            pass  # the back end meets it too, and names the record
        return None


def _with_gray_files(images: ImageList, levels: Mapping[int, GrayLevels]) -> ImageList:
    """Returns the list with a PGM file of 8-bit values in each of those rows."""
    if not levels:
        return images
    changed = copy.copy(images)
    changed.samples = images.samples.copy(images.samples.numbers, slice(None))
    for row, gray in levels.items():
        header = pillow_files.read_header(images.samples.encoded_image(row).data, True)
        file = f"P5 {gray.shape[1]} {gray.shape[0]} 255\n".encode() + gray.astype("u1").tobytes()
        changed.samples.set_image(row, EncodedImage(file, *header))
    return changed
