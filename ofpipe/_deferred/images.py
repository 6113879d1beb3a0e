"""Handles deferred images: Pillow's own, with a `_note` in place of the pixels in `_im`."""

import weakref
from typing import Any

from PIL import Image

from ofpipe._deferred.notes import CHANNELS, Note, PixelSource, RawPngNote, can_note
from ofpipe._deferred.opened_files import FILE_TYPES, IM, take_file
from ofpipe._deferred.scope import Scope, current

_BLANK = {name: value for name, value in vars(Image.Image()).items() if name != IM}
_PIXELS = type(Image.new("L", (1, 1)).im)
_COLOR_MODES = {"1": "L", "LA": "L", "P": "RGB", "RGBA": "RGB"}  # as the core reads such a PNG
Info = dict[Any, Any]


class MissingPixels:
    """Makes a deferred image's pixels when its `_im` is read. A plain image's own hides this."""

    def __get__(self, image: Image.Image | None, _: type | None = None) -> Any:
        return self if image is None else make(image)


def make(image: Image.Image, call: str | None = None) -> Any:
    """Turns a deferred image into a plain one, and returns its `_im`."""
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
    """Copies the image's `info`, as Pillow does when it derives one image from another."""
    info = image.info.copy()
    for key, value in info.items():
        if type(value) is list:
            info[key] = value[:]
    return info


def note_of(image: Any) -> Note | None:
    """Returns the note of a deferred image, if calls can be noted on it."""
    is_plain = isinstance(image, Image.Image) and image._mode in CHANNELS
    return any_note_of(image) if is_plain and _has_only_pixels(image) else None


def colors_of(image: Image.Image) -> Note | None:
    """Returns an L or RGB note for `convert`, also of a PNG with alpha or a palette."""
    if not (note := any_note_of(image)) or "transparency" in image.info:
        return None
    if not isinstance(note, RawPngNote):
        return note if image.palette is None else None
    if note.mode not in _COLOR_MODES or not note.use_palette(image.palette):
        return None
    return Note(note.source, (), note.size, _COLOR_MODES[note.mode])


def any_note_of(image: Image.Image) -> Note | None:
    """Returns the note in any mode. A file that has just been opened becomes a deferred image."""
    own = image.__dict__
    if IM not in own:
        # With a tile, it has sought another frame than that of its note.
        note: Note | None = None if own.get("tile") else own.get("_note")
    else:
        note = take_file(image) if own[IM] is None and type(image) in FILE_TYPES else None
    return note if note and note.made is None and note.mode == own["_mode"] else None


def _has_only_pixels(image: Image.Image) -> bool:
    """Tells whether it has no palette or transparent colour, which would change conversions."""
    return image.palette is None and "transparency" not in image.info


def is_loaded(image: Any) -> bool:
    """Tells whether an image has a note or pixels, so that reading it cannot fail."""
    if not isinstance(image, Image.Image) or getattr(image, "tile", None):
        return False
    own = vars(image)
    return type(own[IM]) is _PIXELS if IM in own else "_note" in own


def note_or_copy(image: Any) -> Note | None:
    """Returns the note, or else one of a copy of the pixels, for calls that repay the copy."""
    if note := note_of(image):
        return note
    if not isinstance(image, Image.Image) or not type(image).__module__.startswith("PIL."):
        return None
    if image.mode in CHANNELS:
        image.load()  # which may still change the mode and the size
    if image.mode not in CHANNELS or not can_note(image.size) or not _has_only_pixels(image):
        return None
    return Note(PixelSource.of_pixels(image), (), image.size, image.mode)


def make_survivors(scope: Scope) -> None:
    """Makes the images that outlive their batch, so that a kept one is decoded only once."""
    for reference in scope.images:
        if (image := reference()) is not None and "_note" in vars(image):
            if IM in vars(image):  # it has got other pixels
                del vars(image)["_note"]
            else:
                make(image, "keeping a Pillow image")
