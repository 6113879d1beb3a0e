"""Keeps a note of an image's source and of the calls on it, and has the core make its pixels."""

import io
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin, PngImagePlugin

from ofpipe import _core
from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.image_files.png_chunks import SIGNATURE
from ofpipe._backends.native import core_format, core_pixels
from ofpipe._backends.pillow.resize import HEIGHT_FIRST
from ofpipe._base.limits import scan_limit
from ofpipe._base.threads import awaited_at_exit
from ofpipe._deferred.scope import PNG_DECODING, Scope, current, in_scope
from ofpipe._plan.programs import MOST_SIDE, OperationKind
from ofpipe._sources.interface import SCAN_BYTES_PER_POINT

# A call is a row of a program, or one of these. The numbers are those of `Call` in the core.
TURN = 32  # followed by an EXIF orientation
RESIZE = 33  # width, height, the index in INTERPOLATIONS; margins left, right, above and below
TABLE = 34  # 256 bytes for each of three channels

Call = tuple[Any, ...]
Calls = tuple[Call, ...]
PillowSize = tuple[int, int]  # (width, height), as in Pillow
# A source with its calls and format, and the address and length of the result.
Job = tuple["PixelSource", Calls, "_core.native.PixelFormat", int, int]

CHANNELS = {"L": 1, "RGB": 3}  # a gray image has three equal channels in the core
_LEAST_INDEXED = 4096  # a smaller file is walked as quickly as it is looked up
_MOST_SCANS = 1000  # Pillow refuses more, from 13.1 on
_MOST_HELD = 64 << 20  # of a batch's sources, before small results are made at once
_MOST_CACHED = 8 << 20  # a larger result is written past the cache


@cache
def _engines() -> _core.Engine:
    engines = _core.inline_engine()
    assert engines
    return engines


@cache
def _array_format(is_gray: bool) -> "_core.native.PixelFormat":
    return core_format(PixelFormat("GRAY" if is_gray else "RGB"))


def can_note(size: PillowSize) -> bool:
    return 0 < size[0] <= MOST_SIDE and 0 < size[1] <= MOST_SIDE


def is_past_pixel_limit(size: PillowSize) -> bool:
    """Tells whether Pillow would warn of a decompression bomb, or refuse one."""
    most = Image.MAX_IMAGE_PIXELS
    return most is not None and max(size[0], 1) * max(size[1], 1) > most


class PixelSource:
    """Holds a JPEG or PNG file that is known to be whole, or raw pixels. Its bytes never change.

    Args:
        findings: They are left by the file's check: a JPEG's seek points, or a PNG's inflated rows.
        pixel_size: It is the number of bytes in a raw pixel, and 0 for a file.
    """

    __slots__ = ("_counted", "data", "findings", "is_fast", "origin", "results")

    def __init__(self, data: bytes, findings: bytes, size: PillowSize, pixel_size: int) -> None:
        self.data, self.findings = data, findings
        self.origin = _core.native.Origin(data, findings, *size, pixel_size)
        # A file is fast until a call needs its pixels. Sources made from this one share the list.
        self.is_fast = [not pixel_size]
        # These calls have been followed by another. From the second time on, their pixels are kept.
        self.results: dict[Calls, PixelSource | None] = {}
        self._counted = 0
        if scope := current.scope:
            self.count_in(scope)

    def count_in(self, scope: Scope) -> None:
        """Adds the memory that this source has taken since it was last counted."""
        held = self.origin.held_bytes
        scope.source_bytes += held - self._counted
        self._counted = held

    @classmethod
    @awaited_at_exit
    def of_file(cls, scope: Scope, data: bytes, size: PillowSize) -> "PixelSource | None":
        """Checks a file unless the index knows it. Returns None if it must be left to Pillow."""
        engine, is_png = _engines().get(), data.startswith(SIGNATURE)
        if is_png and PNG_DECODING in scope.untrusted:
            return None
        index = scope.index if len(data) >= _LEAST_INDEXED and not scope.has_saved else None
        scope.has_saved = False
        key = engine.content_key(data) if index else b""
        if (findings := index.find(key) if index else None) is None:
            if is_png:
                findings = engine.inflate_png(data)
            else:
                most_scans = min(scan_limit(), _MOST_SCANS)
                findings = engine.checked_points(data, SCAN_BYTES_PER_POINT, most_scans)
            if findings is None:
                return None
            if index:
                index.add(key, b"" if is_png else findings)
        scope.counts.images += 1
        return cls(data, findings, size, 0)

    @classmethod
    @awaited_at_exit
    def of_alpha_png(
        cls, scope: Scope, data: bytes, size: PillowSize, has_background: bool
    ) -> "PixelSource | None":
        """Checks a PNG for ImageDataset. Returns None if it has 16 bits or alpha that matters."""
        engine = _engines().get()
        inflated = engine.inflate_png(data)
        if inflated is None or not engine.needs_no_conversion(data, inflated, has_background):
            return None
        scope.counts.images += 1
        return cls(data, inflated, size, 0)

    @classmethod
    def of_pixels(cls, image: Image.Image) -> "PixelSource":
        """Copies the pixels of an L or RGB image."""
        return cls(core_pixels(image), b"", image.size, 1 if image.mode == "L" else 4)

    def leave_fast_way(self, call: str | None = None) -> None:
        if self.is_fast[0] and (scope := current.scope):
            self.is_fast[0] = False
            scope.counts.add_exit(call)


@awaited_at_exit
def render(jobs: Sequence[Job]) -> None:
    """Fills the memory of each job. Those with one source share its decoding."""
    rows: Any = tuple([(source.origin, *rest) for source, *rest in jobs])
    past_cache = sum([job[4] for job in jobs]) > _MOST_CACHED
    for failed in _engines().get().render(rows, _core.native.HeightFirst[HEIGHT_FIRST], past_cache):
        in_scope(None, partial(_render_from_pillow, jobs[failed]))


def _render_from_pillow(job: Job) -> None:
    """Has Pillow decode an unchecked file whose key in the index was another file's."""
    source, *rest = job
    plain = _opened(source.data)
    pixels = PixelSource.of_pixels(plain if plain.mode in CHANNELS else plain.convert("RGB"))
    render([(pixels, *rest)])  # type: ignore[list-item]


def _opened(data: bytes) -> Image.Image:
    is_png = data.startswith(SIGNATURE)
    kind = PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile
    return kind(io.BytesIO(data))


class Note:
    """Describes the pixels of one image. It is also the pixel access that `load()` returns."""

    __slots__ = ("calls", "made", "mode", "size", "source")

    def __init__(self, source: PixelSource, calls: Calls, size: PillowSize, mode: str) -> None:
        self.source, self.calls, self.size, self.mode = source, calls, size, mode
        self.made: Any = None  # Pillow's own object for the pixels

    def followed_by(self, call: Call, size: PillowSize) -> "Note":
        """Returns the note with one more call, after which the image has that size.

        Some pixels are made now: those that several images come from, and a small result that
        would keep a large source in memory until the batch is complete.
        """
        source, calls, scope = self.source, self.calls, current.scope
        if calls not in source.results:
            source.results[calls] = None
        elif any(earlier[0] not in (TURN, OperationKind.REFRAME) for earlier in calls):
            shared = source.results[calls] = source.results[calls] or self._as_source()
            source, calls = shared, ()
        note = Note(source, (*calls, call), size, self.mode)
        is_crowded = scope and scope.source_bytes > _MOST_HELD
        if is_crowded and source.origin.held_bytes > 8 * size[0] * size[1]:
            return Note(note._as_source(), (), size, self.mode)
        return note

    def _as_source(self) -> PixelSource:
        source = PixelSource.of_pixels(Image.fromarray(self.array()))
        source.is_fast = self.source.is_fast
        return source

    def array(self) -> NDArray[np.uint8]:
        """Makes new pixels, in the shape that NumPy gives an image."""
        width, height = self.size
        is_gray = self.mode == "L"
        pixels = np.empty((height, width) if is_gray else (height, width, 3), np.uint8)
        form = _array_format(is_gray)
        render([(self.source, self.calls, form, pixels.ctypes.data, pixels.size)])
        if scope := current.scope:
            self.source.count_in(scope)
        return pixels

    def make(self, call: str | None = None) -> Any:
        """Returns Pillow's object for the pixels. `call` names what needs them, for `stats`."""
        if self.made is None:
            self.source.leave_fast_way(call)
            self.made = self._pixels()
        return self.made

    def _pixels(self) -> Any:
        pixels: Any = self.array().data
        return Image.frombytes(self.mode, self.size, pixels).im

    def __getitem__(self, position: Any) -> Any:
        return self.make("Image.load").pixel_access(False)[position]

    def __setitem__(self, position: Any, color: Any) -> None:
        self.make("Image.load").pixel_access(False)[position] = color


class RawPngNote(Note):
    """Describes a PNG file in another mode than L and RGB, on which only `convert` is noted."""

    __slots__ = ("_palette", "_raw_mode")

    def __init__(self, source: PixelSource, size: PillowSize, mode: str, raw_mode: str) -> None:
        super().__init__(source, (), size, mode)
        self._raw_mode = raw_mode  # Pillow's name for the layout of the file's rows
        self._palette: Any = None  # that Pillow would have attached to the pixels by now

    def use_palette(self, palette: Any) -> bool:
        """Takes the image's palette as `load` would, or returns False unless it is the file's.

        Pillow attaches a dirty palette to the pixels, and ignores later edits of its bytes.
        """
        if self.mode != "P":
            return palette is None
        if palette is None or not palette.dirty:
            return self._palette is not None
        colors = bytes(palette.palette)
        is_rgb = palette.mode == "RGB" and palette.rawmode in (None, "RGB")
        if not is_rgb or len(colors).to_bytes(4, "big") + b"PLTE" + colors not in self.source.data:
            return False
        self._palette = palette.copy()
        palette.dirty, palette.rawmode = 0, None
        return True

    @awaited_at_exit
    def _pixels(self) -> Any:
        data = self.source.data
        if (rows := _engines().get().png_rows(data, self.source.findings)) is None:
            return in_scope(None, lambda: _opened(data).copy().im)  # the index meant another file
        image = Image.frombytes(self.mode, self.size, rows, "raw", self._raw_mode)
        if self._palette:
            image.palette = self._palette
            image.load()
        return image.im
