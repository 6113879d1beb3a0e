"""Holds our versions of Pillow's functions, which have its names and note their work.

Each takes only the plain forms of its arguments. For any other it returns NotImplemented, and then
Pillow's own code runs, and raises what it raises.
"""

from itertools import repeat
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageFilter

from ofpipe._backends.formats import INTERPOLATIONS
from ofpipe._base.pillow_version import PILLOW_VERSION
from ofpipe._deferred.images import (
    Info,
    any_note_of,
    colors_of,
    info_of,
    is_loaded,
    new_image,
    note_of,
    note_or_copy,
)
from ofpipe._deferred.notes import (
    CHANNELS,
    RESIZE,
    TABLE,
    TURN,
    Call,
    Note,
    PillowSize,
    can_note,
    is_past_pixel_limit,
)
from ofpipe._deferred.opened_files import count_slow_file
from ofpipe._deferred.scope import current
from ofpipe._plan.programs import (
    MOST_BLUR,
    MOST_SIDE,
    NEW_ROUNDING,
    WARP_INTERPOLATIONS,
    OperationKind,
)

Box = tuple[int, int, int, int]  # left, top, right, bottom

GRAY = (OperationKind.SATURATION.value, 0)
REFRAME = OperationKind.REFRAME.value
_NEAREST, _BICUBIC = Image.Resampling.NEAREST, Image.Resampling.BICUBIC
_RESIZINGS = {Image.Resampling[name.upper()]: n for n, name in enumerate(INTERPOLATIONS)}
_WARPINGS = {Image.Resampling[name.upper()]: n for n, name in enumerate(WARP_INTERPOLATIONS)}
_TURNS = {0: 2, 1: 4, 2: 8, 3: 3, 4: 6, 5: 5, 6: 7}  # from Image.Transpose to EXIF's numbers
ENHANCERS = {
    "Brightness": OperationKind.BRIGHTNESS,
    "Contrast": OperationKind.CONTRAST,
    "Color": OperationKind.SATURATION,
    "Sharpness": OperationKind.SHARPNESS,
}
_ROW = tuple, list
_ALL_WHOLE = repeat((int, np.integer))
_REAL = int, float, np.integer, np.floating
_FAR = 1e6  # no image reaches so far
_EXPAND_KEEPS_INFO = PILLOW_VERSION >= (13, 1)
_TELLS_BOX: Any = SimpleNamespace(crop=tuple)  # passes for pixels, and its crop is the box


def are_whole(values: Any, count: int) -> bool:
    if not isinstance(values, _ROW) or len(values) != count:
        return False
    return all(map(isinstance, values, _ALL_WHOLE))


def are_real(values: Any, count: int) -> bool:
    if not isinstance(values, _ROW) or len(values) != count:
        return False
    return all(isinstance(value, _REAL) and -_FAR < value < _FAR for value in values)


def with_call(note: Note, call: Call, info: Info, size: PillowSize | None = None) -> Image.Image:
    """Returns a deferred image that has one more call than the note."""
    return new_image(note.followed_by(call, size or note.size), info)


def reframed(image: Any, box: Box, padding: int, fill: int, info: Info | None) -> Any:
    """Notes a crop or padding to the box. A bad box leaves the file unread, as in Pillow.

    `padding` is an index in PADDINGS. Without `info` the result gets that of the loaded image.
    """
    left, top, right, bottom = box
    size = right - left, bottom - top
    is_near = abs(left) <= MOST_SIDE and abs(top) <= MOST_SIDE
    is_usual = is_near and can_note(size) and not is_past_pixel_limit(size)
    if not is_usual or not (note := note_of(image)):
        return NotImplemented
    info = info_of(image) if info is None else info
    return with_call(note, (REFRAME, left, top, *size, padding, fill), info, size)


def _fill(color: Any, mode: str) -> int | None:
    """Packs a colour into one number, as programs have it. Returns None for an unusual one."""
    if mode not in CHANNELS:
        return None
    color = ImageColor.getcolor(color, mode) if isinstance(color, str) else color
    if color is None or (type(color) is int and color == 0):
        return 0
    if type(color) is int and mode == "RGB":
        return color if 0 <= color < 1 << 24 else None
    levels = color if type(color) is tuple else (color,)
    if len(levels) == CHANNELS[mode] and all(type(n) is int and 0 <= n < 256 for n in levels):
        return int.from_bytes(bytes(levels * (3 // len(levels))), "little")
    return None


def load(self: Any) -> Any:
    """Returns the note as the pixel access. Pillow loads an image with a tile or a palette."""
    is_pillows = getattr(self, "tile", None) or self.palette is not None
    return NotImplemented if is_pillows else any_note_of(self) or NotImplemented


def load_file(self: Any) -> Any:
    """Takes an opened file over, or else counts it as one that Pillow decodes."""
    any_note_of(self)
    if not self.tile:
        return load(self)
    if scope := current.scope:
        count_slow_file(scope, self)
    return NotImplemented


def frombytes(self: Any, *args: Any, **kwargs: Any) -> Any:
    """Counts a WebP or AVIF file, which gets its pixels this way and never has a tile."""
    is_opened = "decoderconfig" in self.__dict__  # which an unpickled file lacks
    if is_opened and (scope := current.scope):
        count_slow_file(scope, self)
    return NotImplemented


def save(self: Any, *args: Any, **kwargs: Any) -> Any:
    """Keeps the next file out of the index, since an augmentation may have just compressed it."""
    if scope := current.scope:
        scope.has_saved = True
    return NotImplemented


def array_interface(self: Image.Image) -> Any:
    if not (note := note_of(self)):
        return NotImplemented
    note.source.leave_fast_way("numpy.array")
    pixels = note.array()
    data = pixels.reshape(-1).data.toreadonly()
    return {"version": 3, "data": data, "shape": pixels.shape, "typestr": "|u1"}


def copy(self: Image.Image) -> Any:
    if not (note := note_of(self)):
        return NotImplemented
    return new_image(Note(note.source, note.calls, note.size, note.mode), info_of(self))


def convert(self: Image.Image, mode: Any = None) -> Any:
    if mode is None:
        return copy(self)
    if not (mode == "RGB" or mode == "L") or not (note := colors_of(self)):
        return NotImplemented
    calls = (*note.calls, GRAY) if (note.mode, mode) == ("RGB", "L") else note.calls
    return new_image(Note(note.source, calls, note.size, mode), info_of(self))


def crop(self: Image.Image, box: Any = None) -> Any:
    if box is None:
        return copy(self)
    if not (are_whole(box, 4) or are_real(box, 4)) or not (rounded := _rounded(self, box)):
        return NotImplemented
    return reframed(self, rounded, 0, 0, None)


def _rounded(image: Image.Image, box: Any) -> Any:
    """Has Pillow round a crop's box, or returns None if it raises.

    Its releases differ in which way a half goes, and 13.1.0 refuses most of NumPy's numbers.
    """
    if set(map(type, box)) == {int}:
        return box
    left, top, right, bottom = box
    try:  # each corner as an empty box, so that Pillow's limit of pixels stays out of it
        start: Any = image._crop(_TELLS_BOX, (left, top, left, top))
        end: Any = image._crop(_TELLS_BOX, (right, bottom, right, bottom))
        return start[:2] + end[2:]
    except Exception:
        return None


def resize(
    self: Image.Image, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
) -> Any:
    resample = _BICUBIC if resample is None else resample
    is_plain = isinstance(resample, int) and resample in _RESIZINGS and are_whole(size, 2)
    if not is_plain or not can_note(size):
        return NotImplemented
    size, before = (int(size[0]), int(size[1])), self.size
    if reducing_gap is not None:  # it changes nothing unless a side shrinks by twice that
        shrinkage = max(before[0] / size[0], before[1] / size[1])
        if not are_real([reducing_gap], 1) or not 1 <= reducing_gap > shrinkage / 1.999:
            return NotImplemented
    if (margins := () if box is None else _margins(box, before)) is None:
        return NotImplemented
    if size == before and not any(margins):
        return copy(self)
    if resample == _NEAREST and any(margins):  # Pillow warps then
        return NotImplemented
    note = note_of(self) if resample == _NEAREST else note_or_copy(self)
    if not note or note.size != before:
        return NotImplemented
    return with_call(note, (RESIZE, *size, _RESIZINGS[resample], *margins), info_of(self), size)


def _margins(box: Any, size: PillowSize) -> tuple[float, ...] | None:
    """Returns what a resize's box leaves out on each side, in the 32-bit floats of Pillow."""
    if type(box) is not tuple or not are_real(box, 4):
        return None
    corners = np.array(box, np.float32)
    margins: tuple[float, ...] = ()
    for start, end, side in zip(corners[:2], corners[2:], size, strict=True):
        # With a smaller start, the margin after it would not be exact.
        if not (start == 0 or start > 0.01) or not start + 2 <= end <= side:
            return None
        margins += float(start), side - float(start) - float(end - start)
    return margins


def transpose(self: Image.Image, method: Any) -> Any:
    if not isinstance(method, int) or method not in _TURNS or not (note := note_of(self)):
        return NotImplemented
    (width, height), number = note.size, _TURNS[method]
    return with_call(note, (TURN, number), info_of(self), (height, width) if number > 4 else None)


def transform(
    self: Image.Image,
    size: Any,
    method: Any,
    data: Any = None,
    resample: Any = Image.Resampling.NEAREST,
    fill: Any = 1,
    fillcolor: Any = None,
) -> Any:
    is_affine = isinstance(method, int) and method == Image.Transform.AFFINE and are_real(data, 6)
    is_plain = isinstance(resample, int) and resample in _WARPINGS and are_whole(size, 2)
    if not is_affine or not is_plain or tuple(size) != self.size:
        return NotImplemented
    if (color := _fill(fillcolor, self.mode)) is None:
        return NotImplemented
    info = info_of(self)  # before loading adds to it
    note = note_of(self) if resample == _NEAREST else note_or_copy(self)
    if not note or note.size != tuple(size):
        return NotImplemented
    return with_call(
        note, (OperationKind.WARP, *map(float, data), _WARPINGS[resample], color), info
    )


def point(self: Image.Image, lut: Any, mode: Any = None) -> Any:
    if mode is not None or isinstance(lut, Image.ImagePointHandler) or not (note := note_of(self)):
        return NotImplemented
    channels = CHANNELS[note.mode]
    if callable(lut):
        return self.point([lut(level) for level in range(256)] * channels)
    if not isinstance(lut, list | tuple) or len(lut) != 256 * channels:
        return NotImplemented
    try:
        table = bytes(lut)
    except (TypeError, ValueError):  # Pillow rounds and clips
        if not are_real(lut, len(lut)):
            return NotImplemented
        table = bytes([min(max(round(level), 0), 255) for level in lut])
    return with_call(note, (TABLE, table * (3 // channels)), info_of(self))


def filter(self: Image.Image, filter: Any) -> Any:
    radius: Any = filter.radius if type(filter) is ImageFilter.GaussianBlur else None
    is_blur = type(radius) in (int, float) and 0 < radius <= MOST_BLUR  # 13.0 refuses NumPy's
    if not is_blur or not (note := note_or_copy(self)):
        return NotImplemented
    return with_call(note, (OperationKind.BOX_BLUR, radius), info_of(self))


def expand(image: Image.Image, border: Any = 0, fill: Any = 0) -> Any:
    widths = border * (4 // len(border)) if type(border) is tuple and border else (border,) * 4
    is_plain = are_whole(widths, 4) and (type(border) is not tuple or len(border) > 1)
    if not is_plain or not isinstance(image, Image.Image):
        return NotImplemented
    if (color := _fill(fill, image.mode)) is None:
        return NotImplemented
    (left, top, right, bottom), (width, height) = map(int, widths), image.size
    box = -left, -top, width + right, height + bottom
    return reframed(image, box, 0, color, info_of(image) if _EXPAND_KEEPS_INFO else {})


def autocontrast(image: Image.Image) -> Any:
    note, call = note_of(image), (OperationKind.AUTOCONTRAST, 0, NEW_ROUNDING)
    return with_call(note, call, info_of(image)) if note else NotImplemented


def equalize(image: Image.Image) -> Any:
    note = note_of(image)
    return with_call(note, (OperationKind.EQUALIZE,), info_of(image)) if note else NotImplemented


def start_enhancer(kind: OperationKind, self: Any, image: Image.Image) -> Any:
    """Defers an enhancer's degenerate image, which is its result for the factor 0."""
    would_load_early = kind == OperationKind.BRIGHTNESS and not is_loaded(image)
    is_own_degenerate = kind == OperationKind.SATURATION and getattr(image, "mode", None) == "L"
    if would_load_early or is_own_degenerate or not (note := note_or_copy(image)):
        return NotImplemented
    info = info_of(image) if kind in (OperationKind.SATURATION, OperationKind.SHARPNESS) else {}
    degenerate = Note(note.source, (*note.calls, (kind, 0)), note.size, note.mode)
    self.image, self.degenerate = image, new_image(degenerate, info)
    if kind == OperationKind.SATURATION:
        self.intermediate_mode = "L"
    return None


def blend(im1: Image.Image, im2: Image.Image, alpha: Any) -> Any:
    """Notes an enhancer's work, which is a blend of its degenerate image with the original."""
    if not are_real([alpha], 1) or not (base := note_of(im1)):
        return NotImplemented
    if im1 is im2:
        return copy(im1)
    if not base.calls:
        return NotImplemented
    *calls, (kind, *arguments) = base.calls
    if kind not in ENHANCERS.values() or arguments != [0] or not (note := note_or_copy(im2)):
        return NotImplemented
    is_same = note.source.data == base.source.data and note.calls == tuple(calls)
    if not is_same or (note.size, note.mode) != (base.size, base.mode):
        return NotImplemented
    return with_call(note, (kind, float(alpha), NEW_ROUNDING), info_of(im1))
