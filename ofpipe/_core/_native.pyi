import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Interpolation(enum.Enum):
    nearest = 0
    bilinear = 1
    bicubic = 2

class Color(enum.Enum):
    RGB = 0
    BGR = 1
    GRAY = 2

class Element(enum.Enum):
    uint8 = 0
    float32 = 1
    float16 = 2
    bfloat16 = 3

class Resampling:
    def __init__(
        self,
        interpolation: Interpolation,
        antialias: bool,
        tall_first: bool,
        reducing_gap: float,
        /,
    ) -> None: ...

class PixelFormat:
    def __init__(
        self,
        color: Color,
        element: Element,
        channels_last: bool,
        scale: Sequence[float],
        bias: Sequence[float],
        /,
    ) -> None: ...

Status: type[enum.Enum]
sample_offsets: dict[str, int]

class Target:
    """Row i of `crops` goes to the (block, offset) in row i of `places`."""

    def __init__(
        self,
        crops: NDArray[np.int32],
        places: NDArray[np.int64],
        blocks: list[NDArray[np.uint8]],
        resampling: Resampling,
        format: PixelFormat,
        /,
    ) -> None: ...

class FileSet:
    def __init__(self, paths: Sequence[bytes], allowed_descriptors: int, /) -> None: ...

class Engine:
    """`table` and `buffers` are those of Samples. Calls change the open rows, may add a buffer,
    and give their time in seconds per thread."""

    def __init__(self, threads: int, kernels: str) -> None: ...
    def read(
        self,
        files: FileSet,
        spans: NDArray[np.int64],
        starts: NDArray[np.int64],
        out: NDArray[np.uint8],
        results: NDArray[np.int64],
    ) -> float:
        """Reads each (file, offset, length) to its start; `results` gets errors and CRC-32Cs.

        An error is 0, an errno, or -1 where the file ends too soon.
        """

    def find_images(self, table: NDArray[np.int64], buffers: list[Any], key: bytes) -> None:
        """Sets `image` where `data` is a plainly encoded record with one bytes value at `key`."""

    def gather(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        keys: list[bytes],
        kinds_and_counts: NDArray[np.int64],
    ) -> list[dict[int, Any]] | None:
        """For each key, the values by kind, as a list of bytes or a bytearray of numbers.

        None if a record is not plainly encoded.
        """

    def survey(self, table: NDArray[np.int64], buffers: list[Any], bytes_per_point: int) -> float:
        """Checks each baseline JPEG that has no seek points, and gives it them and its size.

        With `bytes_per_point` 0 it reads the headers only.
        """

    def decode(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        files: FileSet | None,
        targets: list[Target],
        stop: bytearray,
    ) -> tuple[float, float]:
        """Decodes the images that have seek points. Gives the times of reading and of decoding.

        Once the byte of `stop` is set, samples that are not in memory stay open.
        """

    def resample(
        self,
        images: list[NDArray[np.uint8]],
        shapes: NDArray[np.int64],
        across: list[bytes],
        down: list[bytes],
        roundings: NDArray[np.float32],
        sizes: NDArray[np.int32],
        out: NDArray[np.uint8],
    ) -> None:
        """Resizes (H, W, C) images to their (width, height), and lays them end to end in `out`.

        Each image has a TapTable for either axis, and a Rounding: (fixed point, scale, bias).
        """

    def standardize(
        self,
        images: list[NDArray[np.uint8]],
        shapes: NDArray[np.int64],
        rows: NDArray[np.int32],
        columns: NDArray[np.int32],
        mean: Sequence[float],
        scale: Sequence[float],
        channels_last: bool,
        out: NDArray[np.float32],
    ) -> None:
        """Picks each image's rows and columns, and writes (sample - mean) * scale."""

def kernel_levels() -> list[str]:
    """Those that can run here, the best last."""
