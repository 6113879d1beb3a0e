"""Deferred images. Each is of Pillow's own class, and has a note in place of its pixels, `_im`."""

import io
import weakref
from typing import Any

from PIL import Image, JpegImagePlugin, MpoImagePlugin

from ofpipe._base.pillow_version import PILLOW_VERSION
from ofpipe._deferred.exits import exit_here
from ofpipe._deferred.notes import CHANNELS, Note, Source, can_note
from ofpipe._deferred.scope import Scope, current

IM = "_im" if PILLOW_VERSION >= (11, 0) else "im"  # the attribute that holds the pixels
_JPEG_TYPES = JpegImagePlugin.JpegImageFile, MpoImagePlugin.MpoImageFile
_BLANK = {name: value for name, value in vars(Image.Image()).items() if name != IM}
_PIXELS = type(Image.new("L", (1, 1)).im)
Info = dict[Any, Any]


class MissingPixels:
    """The class's `_im`. A plain image has its own, so only deferred ones come here."""

    def __get__(self, image: Image.Image | None, _: type | None = None) -> Any:
        if image is None:
            return self
        return make(image)


def make(image: Image.Image, call: str | None = None) -> Any:
    """Turns a deferred image into a plain one, and gives its `_im`."""
    own = vars(image)
    if (note := own.get("_note")) is not None:
        own.setdefault(IM, note.make(call))
        own.pop("_note", None)
    if IM not in own:
        raise AttributeError(IM)
    return own[IM]


def new_image(note: Note, info: Info) -> Image.Image:
    image = Image.Image.__new__(Image.Image)
    own = image.__dict__ = _BLANK.copy()
    own["_mode"], own["_size"], own["info"], own["_note"] = note.mode, note.size, info, note
    if scope := current.scope:
        scope.images.append(weakref.ref(image))
    return image


def info_of(image: Image.Image) -> Info:
    """Copies the image's `info`, as Pillow does for an image that it makes of another."""
    info = image.info.copy()
    for key, value in info.items():
        if type(value) is list:
            info[key] = value[:]
    return info


def note_of(image: Any) -> Note | None:
    """Gives the note of a deferred image. A JPEG file that has just been opened becomes one."""
    if not isinstance(image, Image.Image):
        return None
    own = image.__dict__
    if IM not in own:
        note: Note | None = None if own.get("tile") else own.get("_note")  # it has sought a frame
    else:
        note = _take_file(image) if own[IM] is None and type(image) in _JPEG_TYPES else None
    if not note or note.made is not None:
        return None
    return note if note.mode == own["_mode"] and _has_only_pixels(image) else None


def _has_only_pixels(image: Image.Image) -> bool:
    """A palette or a transparent colour makes conversions differ."""
    return image.palette is None and "transparency" not in image.info


def is_loaded(image: Any) -> bool:
    """Tells whether an image has a note or pixels, so that reading it cannot fail."""
    if not isinstance(image, Image.Image) or getattr(image, "tile", None):
        return False
    own = vars(image)
    return type(own[IM]) is _PIXELS if IM in own else "_note" in own


def note_or_copy(image: Any) -> Note | None:
    """Also takes a plain image, for a call on which the core saves more than a copy costs."""
    if note := note_of(image):
        return note
    if not isinstance(image, Image.Image) or not type(image).__module__.startswith("PIL."):
        return None
    if image.mode in CHANNELS:
        image.load()  # which may still change the mode and the size
    if image.mode not in CHANNELS or not can_note(image.size) or not _has_only_pixels(image):
        return None
    return Note(Source.of_pixels(image), (), image.size, image.mode)


def _take_file(image: Any) -> Note | None:
    """Reads and checks the file where Pillow would decode it, and leaves the image as loaded."""
    own, scope, file, size, mode = vars(image), current.scope, image.fp, image.size, image.mode
    # From Pillow 13.1 on, the tile has no extents.
    as_opened = [[("jpeg", extents, 0, (mode, ""))] for extents in (None, (0, 0, *size))]
    if scope is None or "_is_doubtful" in own or image.tile not in as_opened or _is_drafted(image):
        return None
    is_whole = mode in CHANNELS and CHANNELS[mode] == image.layers and can_note(size)
    if not is_whole or not isinstance(file, io.IOBase) or file.closed:
        return None
    length = file.seek(0, io.SEEK_END)  # so that a buffered file is copied only once
    file.seek(0)
    data = image.fp.read(length) if _would_read_all(image, length) else None
    if type(data) is not bytes or not (source := Source.of_file(scope, data, size)):
        own["_is_doubtful"] = True
        return None
    note = own["_note"] = Note(source, (), size, mode)
    del own[IM]
    image.tile, image.readonly, image.map, image.fp = [], 0, None, None
    if image._exclusive_fp and image._close_exclusive_fp_after_loading:
        file.close()
    scope.images.append(weakref.ref(image))
    return note


def _would_read_all(image: Any, length: int) -> bool:
    """Pillow 13.1.0 takes the length from the descriptor, which fails for gzip and tar files."""
    if type(image.fp) is io.BytesIO or not hasattr(image, "_get_fp_length"):
        return True
    try:
        return bool(image._get_fp_length() >= length)
    except Exception:
        return False


def _is_drafted(image: Any) -> bool:
    """Tells whether `draft`, which `thumbnail` calls, has asked for a smaller decode."""
    return image.decoderconfig not in ((), (1, 0))


def count_file_of_pillows(scope: Scope, image: Any) -> None:
    """Counts a file that Pillow is about to decode."""
    if type(image) not in _JPEG_TYPES:
        place = exit_here(str(image.format), is_file=True)
    elif _is_drafted(image):
        place = exit_here("Image.draft")
    elif not isinstance(image.fp, io.IOBase):
        place = exit_here(f"reading from {type(image.fp).__name__}")
    else:
        place = exit_here("an unusual or damaged JPEG", is_file=True)
    vars(image).pop("_is_doubtful", None)
    scope.tally.images += 1
    scope.tally.exits[place] += 1


def make_survivors(scope: Scope) -> None:
    """Makes the images that outlive their batch, so that a kept one is decoded only once."""
    for reference in scope.images:
        if (image := reference()) is not None and "_note" in vars(image):
            if IM in vars(image):  # it has got other pixels
                del vars(image)["_note"]
            else:
                make(image, "keeping a Pillow image")
