"""Defines the modules that decode images, which are (height, width, channels)."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import torch

from ofpipe._backends import table
from ofpipe._backends.formats import COLORS, PixelFormat, Resampling
from ofpipe._backends.image_files.rgb_conversion import Background, RgbConversion
from ofpipe._base import checks
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._plan.crops import WINDOW
from ofpipe._plan.geometry import RandomCrops
from ofpipe._plan.windows import DEFAULT_AREA, DEFAULT_ASPECT_RATIO, RandomWindows
from ofpipe.nn import _arguments
from ofpipe.nn._decoding import DecodedImages, DecodeJob
from ofpipe.nn._module import SourceModule, never_compiled
from ofpipe.nn._ragged import RaggedBatch
from ofpipe.nn._random import RandomModule, local_key
from ofpipe.nn._record_batch import decode_ahead, images_in_files, images_in_records
from ofpipe.nn._resources import ThreadedModule

_BILINEAR = Resampling("bilinear", antialias=False)


class _ImageDecoder(ThreadedModule, SourceModule):
    """Holds the keywords that all image decoders take."""

    def _set_keywords(self, backend: str, num_threads: int | None, *rgb_arguments: Any) -> None:
        self._backend_name = checks.choice("backend", backend, table.names())
        self._set_num_threads(num_threads)
        self._rgb_arguments = astuple(RgbConversion(*rgb_arguments))

    def _job_for(self, output: OutputSpec, upright: bool = False) -> DecodeJob:
        device = str(self._device) if self._device.type == "cuda" else "cpu"
        to_rgb = RgbConversion(*self._rgb_arguments)
        spec = Spec((output,), apply_exif_orientation=upright, to_rgb=to_rgb)
        return DecodeJob(self._shared_runtime(self._backend_name, device), spec)

    def _decode_records(
        self, records: Any, key: str, output: OutputSpec, position: int | None = None
    ) -> DecodedImages:
        """Decodes a feature. `position` is that of the next draw, for an output that draws."""
        job, decoded = self._job_for(output), None
        with self._failed_tries():
            if self._device.type == "cpu" and self._pool_size():
                decoded = decode_ahead(records, key, job, position)
            if decoded is None:
                images = images_in_records(records, key, type(self).__name__)
                decoded = job.run(images, position or 0)
        return decoded

    def _ragged_on_device(self, decoded: DecodedImages) -> RaggedBatch:
        batch = RaggedBatch(decoded.images)
        return batch if batch.device == self._device else batch.to(self._device)


class OFRecordImageDecoder(_ImageDecoder):
    """Decodes the whole image of each record, and ignores its EXIF orientation.

    `backend`, `num_threads`, `bit_depth`, `value_range` and `background` are `ImageLoader`'s.

    Args:
        blob_name: Names the feature that holds the image file.
        color_space: Is "BGR", "RGB" or "GRAY".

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
        self.blob_name = _arguments.feature_key(blob_name)
        self.color_space = checks.choice("color_space", color_space, COLORS)
        self._set_keywords(backend, num_threads, bit_depth, value_range, background)

    @never_compiled
    def forward(self, input: Any) -> RaggedBatch:
        """Takes records, and returns a ragged batch of uint8 images."""
        output = OutputSpec(format=PixelFormat(self.color_space))
        return self._ragged_on_device(self._decode_records(input, self.blob_name, output))


class ImageDecode(_ImageDecoder):
    """Decodes image files, and turns them upright by their EXIF orientation.

    `backend`, `num_threads`, `bit_depth`, `value_range` and `background` are `ImageLoader`'s.
    Without those, 16-bit gray keeps its values as in OneFlow, and uint8 clips them.

    Args:
        dtype: Is uint8, or float32 with the same values.
        color_space: Is "BGR", "RGB" or "GRAY".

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
        self._set_keywords(backend, num_threads, bit_depth, value_range, background)

    @never_compiled
    def forward(self, input: Any) -> RaggedBatch:
        """Takes a list of files, each as bytes or 1-D uint8, and returns a ragged batch."""
        images = images_in_files(input, "image.decode")
        pixels = PixelFormat(self.color_space, "uint8" if self.dtype == torch.uint8 else "float32")
        job = self._job_for(OutputSpec(format=pixels), upright=True)
        job = job._replace(scales_deep_gray=job.spec.to_rgb.scales)
        with self._failed_tries():
            return self._ragged_on_device(job.run(images))


class _WindowDecoder(RandomModule, _ImageDecoder):
    """Decodes a random window of each image."""

    def __init__(
        self, seed: int | None, attempts: int, area: Sequence[float], ratio: Sequence[float]
    ) -> None:
        super().__init__("windows", seed)
        self.seed, self.has_seed = -1 if seed is None else seed, seed is not None
        self.num_attempts = checks.integer("num_attempts", attempts, 1)
        self.random_area = list(checks.positive_range("random_area", area))
        self.random_aspect_ratio = list(checks.positive_range("random_aspect_ratio", ratio))
        self.last_windows: torch.Tensor | None = None

    def _window_output(self, color: str, size: tuple[int, int] | None = None) -> OutputSpec:
        windows = RandomWindows(
            checks.positive_range("random_area", self.random_area),
            checks.positive_range("random_aspect_ratio", self.random_aspect_ratio),
            self.num_attempts,
        )
        crops = RandomCrops(windows, size, local_key(self._key, self._unseeded))
        return OutputSpec(crops, size, format=PixelFormat(color), resampling=_BILINEAR)

    def _note_windows(self, decoded: DecodedImages) -> None:
        self._position += len(decoded.crops)  # only now, so that a refused batch uses no draws
        self.last_windows = torch.from_numpy(decoded.crops[:, WINDOW].astype(np.int64))


class OFRecordImageDecoderRandomCrop(_WindowDecoder):
    """Decodes only a random window of each record's image, and ignores its EXIF orientation.

    `backend`, `num_threads`, `bit_depth`, `value_range` and `background` are `ImageLoader`'s.

    Args:
        blob_name: Names the feature that holds the image file.
        color_space: Is "BGR", "RGB" or "GRAY".
        num_attempts: Says how many windows are drawn before one is made to fit.
        random_seed: Fixes the windows. None draws a seed from torch's generator.
        random_area: Bounds the window's share of the image.
        random_aspect_ratio: Bounds its width over its height.

    Attributes:
        last_windows: Holds the last call's (x, y, width, height), as int64 (N, 4) on the CPU.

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
        super().__init__(seed, num_attempts, random_area, random_aspect_ratio)
        self.blob_name = _arguments.feature_key(blob_name)
        self.color_space = checks.choice("color_space", color_space, COLORS)
        self._set_keywords(backend, num_threads, bit_depth, value_range, background)

    @never_compiled
    def forward(self, input: Any) -> RaggedBatch:
        """Takes records, and returns a ragged batch of uint8 windows, which are not resized."""
        output = self._window_output(self.color_space)
        decoded = self._decode_records(input, self.blob_name, output, self._position)
        self._note_windows(decoded)
        return self._ragged_on_device(decoded)


class OFRecordImageGpuDecoderRandomCropResize(_WindowDecoder):
    """Decodes a random window of each file, resized bilinearly to `target_width`, `target_height`.

    It works on the CPU until it is moved. `num_attempts`, `seed`, `random_area`, `last_windows` and
    `random_aspect_ratio` are as in `OFRecordImageDecoderRandomCrop`. `backend`, `num_threads`,
    `bit_depth`, `value_range` and `background` are `ImageLoader`'s. `num_workers`, `warmup_size`
    and `max_num_pixels` size OneFlow's own buffers, and have no effect.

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
        super().__init__(seed, num_attempts, random_area, random_aspect_ratio)
        self.target_height, self.target_width = checks.height_and_width(
            "each of target_width and target_height", (target_height, target_width)
        )
        self.num_workers, self.warmup_size = num_workers, warmup_size
        self.max_num_pixels = max_num_pixels
        self._set_keywords(backend, num_threads, bit_depth, value_range, background)

    @never_compiled
    def forward(self, input: Any) -> torch.Tensor:
        """Takes a list of files, and returns uint8 RGB `(N, target_height, target_width, 3)`."""
        images = images_in_files(input, type(self).__name__)
        job = self._job_for(self._window_output("RGB", (self.target_height, self.target_width)))
        with self._failed_tries():
            decoded = job.run(images, self._position)
        self._note_windows(decoded)
        batch: torch.Tensor = decoded.images
        return batch.to(self._device)
