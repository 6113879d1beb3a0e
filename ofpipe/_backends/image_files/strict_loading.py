"""Loads an image as Pillow does by default, in a program that has set LOAD_TRUNCATED_IMAGES.

That is one global for all threads, so setting it back even for a moment would break the program's
own loading. Instead a decoder of ours wraps Pillow's, and sees the faults that Pillow passes over.
"""

import sys
from typing import Any

from PIL import Image, ImageFile

from ofpipe._base.encoded import Buffer


class _StrictDecoder:
    """Wraps the decoder called `name`, raises its errors, and is in `unfinished` until it ends."""

    def __init__(self, mode: str, unfinished: set[object], name: str, *arguments: Any) -> None:
        self._decoder, self._unfinished = _decoder_class(name)(mode, *arguments), unfinished
        unfinished.add(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._decoder, name)

    def decode(self, data: bytes) -> tuple[int, int]:
        consumed, error = self._decoder.decode(data)
        if error < 0:
            raise OSError(ImageFile.ERRORS.get(error, f"decoder error {error}"))
        if consumed < 0 or self._decoder.pulls_fd:
            self._unfinished.discard(self)
        return consumed, error


Image.register_decoder("ofpipe", _StrictDecoder)  # type: ignore[arg-type]


def load_strictly(image: ImageFile.ImageFile, data: Buffer) -> ImageFile.ImageFile:
    """Decodes an image that was opened from `data` and returns it. Raises if the file is broken."""
    if not ImageFile.LOAD_TRUNCATED_IMAGES:
        image.load()
        return image
    if isinstance(inner := _picture_in_icon(image), ImageFile.ImageFile):
        load_strictly(inner, data)
    unfinished: set[object] = set()
    for i, (name, arguments) in enumerate(map(decoder_of, image.tile or [])):
        if name != "libtiff" and _decoder_class(name):  # libtiff's errors are always raised
            image.tile[i] = with_decoder(image.tile[i], "ofpipe", (unfinished, name, *arguments))
    image.load()
    if unfinished:
        raise OSError("image file is truncated")
    # This plugin reads the setting itself, and leaves the image black. Its own API does raise.
    heif = sys.modules.get("pillow_heif")
    if heif and image.format == "HEIF" and not image.getbbox(alpha_only=False):
        _ = heif.open_heif(bytes(data)).data
    return image


def _picture_in_icon(image: Any) -> Any:
    """Opens the file inside an icon anew, since the icon's plugin decodes that out of our sight."""
    if image.format == "ICO":
        return image.ico.getimage(image.size)
    return image.icns.getimage(image.best_size) if image.format == "ICNS" else None


def decoder_of(tile: Any) -> tuple[str, tuple[Any, ...]]:
    """Returns the name and the arguments of the decoder for one of an image's tiles."""
    name, _, _, arguments = tile
    if arguments is None:
        return name, ()
    return name, arguments if isinstance(arguments, tuple) else (arguments,)


def with_decoder(tile: Any, name: str, arguments: tuple[Any, ...]) -> Any:
    """Returns the tile with another decoder. Only newer Pillows have named tuples for tiles."""
    return getattr(tile, "_make", tuple)([name, tile[1], tile[2], arguments])


def _decoder_class(name: str) -> Any:
    """Returns the decoder that a plugin has registered, or else Pillow's built-in one, or None."""
    built_in = getattr(Image.core, f"{name}_decoder", None)  # type: ignore[attr-defined]
    return Image.DECODERS.get(name, built_in)
