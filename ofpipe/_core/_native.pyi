import enum
from collections.abc import Sequence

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

class Target:
    """Each crop goes to its offset in `out`. Of n images, image i gets crops i, i + n and so on."""

    def __init__(
        self,
        plan: NDArray[np.int32],
        resampling: Resampling,
        format: PixelFormat,
        out: NDArray[np.uint8],
        offsets: NDArray[np.int64],
    ) -> None: ...

class FileSet:
    def __init__(self, paths: Sequence[bytes], open_limit: int, /) -> None: ...

class Engine:
    def __init__(self, threads: int, kernels: str) -> None: ...
    def read(
        self,
        files: FileSet,
        spans: NDArray[np.int64],
        out: NDArray[np.uint8],
        results: NDArray[np.int64],
    ) -> None:
        """Reads each (file, offset, length, place in `out`); gives (error, CRC-32C) for each.

        The error is 0, an errno, or -1 where the file ends too soon.
        """

    def survey(
        self, images: list[bytes | memoryview], bytes_per_point: int, results: NDArray[np.int32]
    ) -> list[bytes]:
        """Checks each scan and returns its seek points; gives (status, width, height, has APP1).

        With `bytes_per_point` 0 it reads the headers only.
        """

    def decode(
        self,
        images: list[bytes | memoryview],
        seek_points: list[bytes | memoryview],
        target: Target,
        statuses: NDArray[np.int32],
    ) -> None: ...
    def read_and_decode(
        self,
        files: FileSet,
        table: NDArray[np.int64],
        seek_points: NDArray[np.uint8],
        targets: list[Target],
        stop: bytearray,
    ) -> list[int]:
        """Reads, checks and decodes the rows of a StoredImages table. Returns those that fail.

        Once the byte of `stop` is set, all that have not begun fail.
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
