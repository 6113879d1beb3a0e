import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Interpolation(enum.Enum):
    nearest = 0
    bilinear = 1
    bicubic = 2
    lanczos = 3
    box = 4

class Color(enum.Enum):
    RGB = 0
    BGR = 1
    GRAY = 2

class Element(enum.Enum):
    uint8 = 0
    float32 = 1
    float16 = 2
    bfloat16 = 3

class HeightFirst(enum.Enum):
    never = 0
    if_thin = 1
    if_shrunk = 2

class Resampling:
    def __init__(
        self,
        interpolation: Interpolation,
        antialias: bool,
        height_first: HeightFirst,
        reducing_gap: float,
        /,
    ) -> None: ...

class PixelFormat:
    def __init__(
        self,
        color: Color,
        element: Element,
        channels_last: bool,
        table: NDArray[np.float32],
        gray_from_rgb: bool,
        /,
    ) -> None:
        """Takes the finite value of each sample by output channel, in the shape (3, 256)."""

    @property
    def has_formulas(self) -> bool:
        """Tells whether the core computes those very values, which is quicker than a look-up."""

Status: type[enum.Enum]
sample_offsets: dict[str, int]

class Programs:
    """Holds programs as `_plan/programs.py` lays them out, and the quantiles of their noise."""

    def __init__(
        self,
        operations: NDArray[np.float64],
        spans: NDArray[np.int64],
        quantiles: NDArray[np.float32],
        /,
    ) -> None: ...

class Target:
    """Says where images are written.

    Row i of `crops` goes through program i to the (block, offset) in row i of `places`.
    """

    def __init__(
        self,
        crops: NDArray[np.int32],
        places: NDArray[np.int64],
        blocks: list[NDArray[np.uint8]],
        resampling: Resampling,
        format: PixelFormat,
        programs: Programs | None = None,
    ) -> None: ...

class DeviceTarget:
    """Says where images are written on a GPU, as `Target` does, but with offsets in elements.

    A block is its address and its number of elements.
    """

    def __init__(
        self,
        crops: NDArray[np.int32],
        places: NDArray[np.int64],
        blocks: NDArray[np.int64],
        resampling: Resampling,
        format: PixelFormat,
        programs: Programs | None = None,
    ) -> None: ...

class Launch:
    """Describes a kernel's launch on a grid of (jobs, slices) blocks."""

    kernel: str
    jobs: int
    slices: int
    threads: int

class Packed:
    """Says how many bytes to upload, how many more the kernels need, and what to launch."""

    size: int
    coefficient_bytes: int
    work_bytes: int
    launches: list[Launch]
    read_seconds: float
    pack_seconds: float

class SeekPointSearch:
    """Says how to search a baseline JPEG for its size and seek points.

    With `bytes_per_point` of 0, only the size is read and the scan is not checked.
    """

    def __init__(self, bytes_per_point: int, most_pixels: int, /) -> None: ...

class FileSet:
    """Reads spans of numbered files. Each span is a row of (file, offset, length)."""

    def __init__(
        self,
        paths: bytes,
        allowed_descriptors: int,
        page_size: int,
        first_pages: Sequence[int],
        folder: bytes,
        /,
    ) -> None:
        """Takes the paths of the files.

        Each path ends in a zero byte. Unless `page_size` is 0 they are those of pages, and
        `first_pages` has the first of each file, then their number. A `folder` that is not empty
        comes before each path, and then no file is kept open.
        """

    @property
    def is_slow(self) -> bool:
        """Tells whether reads have lately had to wait."""

    def read(
        self, spans: NDArray[np.int64], out: NDArray[np.uint8], errors: NDArray[np.int64]
    ) -> None:
        """Reads the spans into `out`, end to end."""

    def keep(self, spans: NDArray[np.int64], /) -> None:
        """Keeps each span, which must be a whole file, in memory from its first use on."""

    def fetch(self, spans: NDArray[np.int64], /) -> None:
        """Starts to read those of the spans that a Hold has."""

class Hold:
    """Keeps spans in memory once they have been fetched, for as long as it lives."""

    def __init__(self, files: FileSet, spans: NDArray[np.int64], /) -> None: ...
    def wait(self, seconds: float, /) -> bool:
        """Waits up to `seconds`, and tells whether no span is still being read."""

def file_sizes(
    folder: bytes,
    names: bytes,
    starts: NDArray[np.int64],
    sizes: NDArray[np.int64],
    times: NDArray[np.int64],
) -> None:
    """Finds the sizes of the files whose names begin at `starts` and end in a zero byte.

    The size is -1 for all but regular files. `times` gets when each regular file was last changed,
    in nanoseconds.
    """

def hash_names(names: bytes, hashes: NDArray[np.uint64]) -> None:
    """Computes the 64-bit FNV-1a of each name. Each name ends in a zero byte."""

class Lease:
    """Is a writable buffer of bytes, which returns to its pool with its last view."""

    def __buffer__(self, flags: int, /) -> memoryview: ...

class BlockPool:
    """Lends memory for many spans of any size."""

    def take(self, size: int, /) -> Lease: ...

def abandon_reads() -> bool:
    """Tells whether reads are under way, and sees to it that those never return."""

class Origin:
    """Holds the source of a deferred image: a checked file, or pixels of 1 or 4 bytes.

    The findings are a JPEG's seek points, or what `inflate_png` has given, or empty.
    """

    def __init__(
        self, data: bytes, findings: bytes, width: int, height: int, pixel_size: int, /
    ) -> None: ...
    @property
    def held_bytes(self) -> int:
        """Returns the bytes held, which grow once several windows have made it keep the image."""

def map_shared(descriptor: int, size: int, /) -> NDArray[np.uint8]:
    """Maps a file until the last view has gone. The descriptor may be closed at once."""

def discard_pages(pages: NDArray[np.uint8]) -> None:
    """Frees whole pages of such a mapping in all processes, where the system can."""

class Engine:
    """Does the core's work in a pool of threads.

    `table` and `buffers` are those of SampleTable. Calls change the open rows, may add a buffer,
    and give their time in seconds per thread.
    """

    def __init__(self, threads: int, kernels: str) -> None: ...
    def take_records(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        spans: NDArray[np.int64],
        indexed_parts: NDArray[np.bool_],
        files: FileSet | None,
        results: NDArray[np.int64],
        image_key: bytes | None,
        search: SeekPointSearch,
    ) -> tuple[list[int], list[int], float, float]:
        """Fills the table from the spans, which lie end to end in the one buffer.

        `results` has a row of errors, as in Fetched, and gets one of checksums. With `files` it
        reads the spans first, and fills both. With an `image_key` it finds the images and their
        seek points. It returns the samples in memory that fail a check, those whose image it has
        not found, and the times of reading and of searching.
        """

    def read_images(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        spans: NDArray[np.int64],
        files: FileSet,
        search: SeekPointSearch | None,
    ) -> tuple[float, float]:
        """Reads the open samples in memory to their `data`. Gives the times of both steps."""

    def take_entries(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        entries: NDArray[np.int64],
        places: NDArray[np.int64] | None,
        seek_points: bool,
        orientation: bool,
        most_pixels: int,
        verdicts: NDArray[np.int8],
    ) -> None:
        """Fills the table from the spans `entries`, which lie end to end in the last buffer.

        With `places` it leaves the samples in those spans of files. Without, they are in memory,
        and their checksums must match. An entry is taken only if it has what the two flags ask for.
        A verdict is 0 for no entry or no seek points, 1 for taken, 2 for useless and 3 for damaged.
        """

    def pack_entries(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        rows: NDArray[np.int64],
        sizes: NDArray[np.int64],
    ) -> bytes:
        """Returns the index entries of those rows, end to end.

        A row that can have none gets the size 0.
        """

    def check_scans(self, jpeg: bytes, most_scans: int, /) -> int:
        """Returns DONE if the scans are whole, TRUNCATED_SCAN, or OPEN if it cannot tell."""

    def as_baseline(self, jpeg: bytes, most_scans: int, /) -> bytes | None:
        """Returns the same coefficients as one baseline scan, or None if they do not fit one."""

    def find_seek_points(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        how: SeekPointSearch,
        needs_orientation: bool,
    ) -> tuple[list[int], float]:
        """Reads the headers of the open samples in memory, and finds their seek points.

        It returns the samples that are still unknown or too large, and its time.
        """

    def decode(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        files: FileSet | None,
        targets: list[Target],
        stop: bytearray,
        most_scans: int = 0,
        has_background: bool = False,
    ) -> list[float]:
        """Decodes JPEG files with seek points or up to `most_scans` scans, and PNG files.

        It leaves open a PNG that has 16 bits, or whose alpha may matter.

        Gives the times of reading, decoding and augmenting.
        Once the byte of `stop` is set, samples that are not in memory stay open.
        """

    def gather(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        keys: list[bytes],
        kinds_and_counts: NDArray[np.int64],
    ) -> list[tuple[dict[int, Any], int, int]] | None:
        """Returns each key's values as a Column has them, with their common kind and count.

        Numbers come as a bytearray. The result is None if a record is not plainly encoded.
        """

    def pack(
        self,
        table: NDArray[np.int64],
        buffers: list[Any],
        files: FileSet | None,
        targets: list[DeviceTarget],
        take: Callable[[int], NDArray[np.uint8]],
        stop: bytearray,
    ) -> Packed:
        """Packs the samples for the CUDA kernels, into memory from one call of `take`."""

    def augment(
        self,
        places: NDArray[np.int64],
        blocks: list[NDArray[np.uint8]],
        size: Sequence[int] | None,
        rows: NDArray[np.int64],
        target: Target,
        mixtures: NDArray[np.float64] | None = None,
    ) -> float:
        """Takes those rows of uint8 images (3, height, width) to the target. Gives its time.

        Without a `size`, each has that of its crop.
        Each mixture is the other row, the own share, and a box. Programs can then only erase.
        """

    def apply(
        self, image: NDArray[np.uint8], operations: NDArray[np.float64], out: NDArray[np.uint8]
    ) -> None:
        """Runs a program without erasures on one image (3, height, width), in this thread."""

    def content_key(self, content: bytes, /) -> bytes:
        """Gives the CRC-32C of each half and the length, in 12 bytes."""

    def decode_single(
        self,
        file_and_points: list[Any],
        window: Sequence[int] | None,
        channels_last: bool,
        search: SeekPointSearch,
        most_scans: int,
        needs_orientation: bool,
        has_background: bool,
    ) -> NDArray[np.uint8] | None:
        """Gives RGB pixels in this thread, or None for any file that needs more than decoding."""

    def fill_from_pixels(
        self, pixels: bytes, width: int, height: int, targets: list[Target], row: int, /
    ) -> float:
        """Fills that row from pixels of 1 or 4 bytes, in this thread. Gives the augmenting time."""

    def follow_masks(
        self,
        masks: list[Any],
        are_files: bool,
        sizes: NDArray[np.int32],
        ways: list[tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.int64], list[Any]]],
        is_exact: bool,
        fill: int,
        outcomes: NDArray[np.int8],
    ) -> float:
        """Moves masks, as PNG files or arrays of uint16, into each output, and gives its time.

        An output has each mask's crop, its span of the operations, and an array for the result.
        """

    def inflate_png(self, png: bytes, /) -> bytes | None:
        """Gives the filtered rows of a file that surely decodes as in Pillow, and else None."""

    def needs_no_conversion(self, png: bytes, inflated: bytes, has_background: bool, /) -> bool:
        """Tells whether the file has at most 8 bits, and its alpha surely may be dropped."""

    def png_rows(self, png: bytes, inflated: bytes, /) -> bytes | None:
        """Gives those rows without their filters. It inflates the file if `inflated` is empty."""

    def checked_points(self, jpeg: bytes, bytes_per_point: int, most_scans: int, /) -> bytes | None:
        """Gives the seek points of a file that surely decodes as in Pillow, and else None.

        A progressive file has no points.
        """

    def render(
        self,
        jobs: tuple[tuple[Origin, tuple[tuple[Any, ...], ...], PixelFormat, int, int], ...],
        height_first: HeightFirst,
        past_cache: bool,
        /,
    ) -> list[int]:
        """Does each job's calls, in this thread, and fills the bytes of its address and length.

        Jobs with one origin share its decoding. It gives the jobs whose file did not decode.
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

def random_crops(
    area: Sequence[float],
    aspect_ratio: Sequence[float],
    attempts: int,
    window_key: int,
    flip_key: int,
    flip_chance: float,
    size: Sequence[int],
    counters: NDArray[np.int64],
    sizes: NDArray[np.int32],
    crops: NDArray[np.int32],
) -> None:
    """Draws the crops that `RandomCrops.in_numpy` draws.

    A size of (0, 0) keeps each window's own.
    """

def choose_reads(
    table: NDArray[np.int64],
    spans: NDArray[np.int64],
    indexed_parts: NDArray[np.bool_],
    whole: bool,
) -> int:
    """Returns the size of all that must be read now.

    Unless `whole` is set, records with seek points stay in their files, and the table gets their
    spans.
    """

def find_images(table: NDArray[np.int64], buffers: list[Any], key: bytes) -> None:
    """Sets each `image` that is not known, if `data` is plainly encoded and has one."""

def run_on_host(launch: Launch, batch: NDArray[np.uint64], block_size: int, /) -> None:
    """Runs a CUDA kernel as host C++. It trusts the addresses in `batch`."""

def load_libdeflate(path: bytes, /) -> bool:
    """Takes its functions from that shared library. Until then the core refuses every PNG."""

def place_of_png_data(png: bytes, /) -> tuple[int, int]:
    """Tells where the chunks of pixels start and end. Both are 0 for a file that is not taken."""

def kernel_levels() -> list[str]:
    """Returns the levels of kernels that can run here, the best last."""
