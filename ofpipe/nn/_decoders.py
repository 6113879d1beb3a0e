"""The modules that decode images. Images are (height, width, channels)."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch

from ofpipe._backends.formats import COLORS, PixelFormat, Resampling
from ofpipe._backends.pillow.rgb_conversion import Background, RgbConversion
from ofpipe._base import checks
from ofpipe._pipeline.spec import OutputSpec
from ofpipe._plan.crops import WINDOW
from ofpipe._plan.geometry import RandomCrops
from ofpipe._plan.windows import DEFAULT_AREA, DEFAULT_ASPECT_RATIO, RandomWindows
from ofpipe._sources.image_list import ImageList
from ofpipe.nn import _arguments
from ofpipe.nn._decoding import Decoded, Decoding, on_device
from ofpipe.nn._module import SourceModule, never_compiled
from ofpipe.nn._ragged import RaggedBatch
from ofpipe.nn._random import RandomModule
from ofpipe.nn._record_batch import decoded_ahead, images_in_files

_BILINEAR = Resampling("bilinear", antialias=False)


class OFRecordImageDecoder(SourceModule):
    """Records to a ragged batch of whole uint8 images. EXIF orientation is ignored.

    Args:
        blob_name: The key of the feature that holds the image file.
        color_space: "BGR", "RGB" or "GRAY".
        backend, num_threads, bit_depth, value_range, background: As for ImageLoader.

    Example:
        records = ofpipe.nn.OFRecordReader("data/", 8, part_name_suffix_length=5)()
        images = ofpipe.nn.OFRecordImageDecoder("encoded", "RGB")(records)
    """

    def __init__(
        self,
        blob_name: str,
        color_space: str = "BGR",
        *,
        backend: str = "auto",
        num_threads: int | None = None,
        bit_depth: int | None = None,
        value_range: tuple[float, float] | None = None,
        background: Background = None,
    ) -> None:
        super().__init__()
        self.blob_name = _arguments.feature_key("blob_name", blob_name)
        self.color_space = checks.choice("color_space", color_space, COLORS)
        self._decoding = Decoding(
            backend, num_threads, RgbConversion(bit_depth, value_range, background)
        )

    @never_compiled
    def forward(self, input: Any) -> RaggedBatch:
        decoding, device, color = self._decoding, self._device, self.color_space
        shared = decoding.settings(device)
        with decoding.failed_tries:
            return decoded_ahead(
                input,
                self.blob_name,
                type(self).__name__,
                lambda images, _: decoding.whole(images, device, color),
                shared and (shared, color),
            )


class ImageDecode(SourceModule):
    """Image files as ragged bytes to a ragged batch of images, turned upright by their EXIF.

    As in OneFlow, 16-bit gray keeps its values, which uint8 clips. `bit_depth` scales them.

    Args:
        dtype: uint8, or float32 with the same values.
        color_space: "BGR", "RGB" or "GRAY".
        backend, num_threads, bit_depth, value_range, background: As for ImageLoader.

    Example:
        records = ofpipe.nn.OFRecordReader("data/", 8, part_name_suffix_length=5)()
        images = ofpipe.nn.image.decode()(ofpipe.nn.OFRecordBytesDecoder("encoded")(records))
    """

    def __init__(
        self,
        dtype: torch.dtype = torch.uint8,
        color_space: str = "BGR",
        *,
        backend: str = "auto",
        num_threads: int | None = None,
        bit_depth: int | None = None,
        value_range: tuple[float, float] | None = None,
        background: Background = None,
    ) -> None:
        super().__init__()
        self.dtype = checks.choice("dtype", dtype, (torch.uint8, torch.float32))
        self.color_space = checks.choice("color_space", color_space, COLORS)
        to_rgb = RgbConversion(bit_depth, value_range, background)
        self._decoding = Decoding(backend, num_threads, to_rgb, upright=True)

    @never_compiled
    def forward(self, input: Any) -> RaggedBatch:
        images = images_in_files(input, "image.decode")
        with self._decoding.failed_tries:
            return self._decoding.unscaled(images, self._device, self.color_space, self.dtype)


class _WindowDecoder(RandomModule, SourceModule):
    def __init__(
        self,
        seed: int | None,
        num_attempts: int,
        random_area: Sequence[float],
        random_aspect_ratio: Sequence[float],
        decoding: Decoding,
    ) -> None:
        super().__init__("windows", seed)
        self.seed, self.has_seed = -1 if seed is None else seed, seed is not None
        self.num_attempts = checks.integer("num_attempts", num_attempts, 1)
        self.random_area = list(checks.positive_range("random_area", random_area))
        self.random_aspect_ratio = list(
            checks.positive_range("random_aspect_ratio", random_aspect_ratio)
        )
        self.last_windows: torch.Tensor | None = None
        self._decoding = decoding

    def _windows(
        self, color: str, size: tuple[int, int] | None
    ) -> tuple[Callable[[ImageList, int], Decoded], Hashable | None]:
        """The decoding of images from a position on, as of now, and all that it depends on."""
        rules = RandomWindows(
            checks.positive_range("random_area", self.random_area),
            checks.positive_range("random_aspect_ratio", self.random_aspect_ratio),
            self.num_attempts,
        )
        key, decoding, device = self._key_here(), self._decoding, self._device

        def decode(images: ImageList, position: int) -> Decoded:
            crops = RandomCrops(rules, size, key)
            wanted = OutputSpec(crops, size, format=PixelFormat(color), resampling=_BILINEAR)
            counters = np.arange(position, position + len(images.samples))
            return decoding.decode(images, device, wanted, counters=counters)

        shared = decoding.settings(device)
        return decode, shared and (shared, color, size, rules, key)

    def _accept(self, decoded: Decoded) -> Any:
        self._position += len(decoded.crops)  # only now, so that a refused batch uses no draws
        self.last_windows = torch.from_numpy(decoded.crops[:, WINDOW].astype(np.int64))
        return decoded.images


class OFRecordImageDecoderRandomCrop(_WindowDecoder):
    """Records to a ragged batch with one random uint8 window of each image, not resized.

    Only the window is decoded. EXIF orientation is ignored.

    Args:
        blob_name: The key of the feature that holds the image file.
        color_space: "BGR", "RGB" or "GRAY".
        num_attempts: Draws of a window before one is made to fit.
        random_seed: None draws one from torch's generator.
        random_area: The range of the window's share of the image.
        random_aspect_ratio: The range of its width over its height.
        backend, num_threads, bit_depth, value_range, background: As for ImageLoader.

    Attributes:
        last_windows: (x, y, width, height) of the last call's windows, int64 (N, 4) on the CPU.

    Example:
        records = ofpipe.nn.OFRecordReader("data/", 8, part_name_suffix_length=5)()
        windows = ofpipe.nn.OFRecordImageDecoderRandomCrop("encoded", "RGB")(records)
    """

    def __init__(
        self,
        blob_name: str,
        color_space: str = "BGR",
        num_attempts: int = 10,
        random_seed: int | None = None,
        random_area: Sequence[float] = [*DEFAULT_AREA],
        random_aspect_ratio: Sequence[float] = [*DEFAULT_ASPECT_RATIO],
        *,
        backend: str = "auto",
        num_threads: int | None = None,
        bit_depth: int | None = None,
        value_range: tuple[float, float] | None = None,
        background: Background = None,
    ) -> None:
        seed = _arguments.optional_seed("random_seed", random_seed)
        decoding = Decoding(backend, num_threads, RgbConversion(bit_depth, value_range, background))
        super().__init__(seed, num_attempts, random_area, random_aspect_ratio, decoding)
        self.blob_name = _arguments.feature_key("blob_name", blob_name)
        self.color_space = checks.choice("color_space", color_space, COLORS)

    @never_compiled
    def forward(self, input: Any) -> RaggedBatch:
        decode, settings = self._windows(self.color_space, None)
        user = type(self).__name__
        with self._decoding.failed_tries:
            decoded = decoded_ahead(input, self.blob_name, user, decode, settings, self._position)
        return on_device(self._accept(decoded), self._device)


class OFRecordImageGpuDecoderRandomCropResize(_WindowDecoder):
    """Ragged bytes to random windows, resized bilinearly: uint8 RGB (N, height, width, 3).

    It works on the CPU until it is moved. `num_workers`, `warmup_size` and `max_num_pixels` size
    OneFlow's own buffers, and have no effect. `last_windows` has the windows of the last call.

    Args:
        target_width, target_height: The size of the results.
        num_attempts: Draws of a window before one is made to fit.
        seed: Fixes the windows.
        random_area, random_aspect_ratio: The ranges of a window's share of the image, and of its
            width over its height.
        backend, num_threads, bit_depth, value_range, background: As for ImageLoader.

    Example:
        records = ofpipe.nn.OFRecordReader("data/", 8, part_name_suffix_length=5)()
        files = ofpipe.nn.OFRecordBytesDecoder("encoded")(records)
        images = ofpipe.nn.OFRecordImageGpuDecoderRandomCropResize(224, 224)(files)
    """

    def __init__(
        self,
        target_width: int,
        target_height: int,
        num_attempts: int = 10,
        seed: int | None = 0,
        random_area: Sequence[float] = [*DEFAULT_AREA],
        random_aspect_ratio: Sequence[float] = [*DEFAULT_ASPECT_RATIO],
        num_workers: int = 3,
        warmup_size: int = 6400,
        max_num_pixels: int = 67108864,
        *,
        backend: str = "auto",
        num_threads: int | None = None,
        bit_depth: int | None = None,
        value_range: tuple[float, float] | None = None,
        background: Background = None,
    ) -> None:
        seed = _arguments.optional_seed("seed", seed)
        decoding = Decoding(backend, num_threads, RgbConversion(bit_depth, value_range, background))
        super().__init__(seed, num_attempts, random_area, random_aspect_ratio, decoding)
        self.target_height, self.target_width = checks.height_and_width(
            "each of target_width and target_height", (target_height, target_width)
        )
        self.num_workers, self.warmup_size = num_workers, warmup_size
        self.max_num_pixels = max_num_pixels

    @never_compiled
    def forward(self, input: Any) -> torch.Tensor:
        images = images_in_files(input, type(self).__name__)
        decode, _ = self._windows("RGB", (self.target_height, self.target_width))
        with self._decoding.failed_tries:
            decoded: torch.Tensor = self._accept(decode(images, self._position))
        return decoded.to(self._device)
