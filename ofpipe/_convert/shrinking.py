"""Shrinks masks and boxes with their image, and refuses what it cannot shrink."""

import io
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._backends.image_files import pillow_files
from ofpipe._backends.image_files.mask_files import check_tiff, unstretched
from ofpipe._base.encoded import EncodedImage
from ofpipe._convert.image_values import IMAGE_START
from ofpipe._listing.labels import heading
from ofpipe._listing.names import in_words
from ofpipe._listing.tables.values import flattened

ImageSize = tuple[int, int]

# These match a key's `_word`: what follows its last slash, in lower case and without separators.
_BOXES = re.compile(r"\w*(box|boxes)(xyxy|xywh|cxcywh)?|rects?|xyxy|xywh")
_SIDE = r"(\w*(box|roi|rect))?({0}(min|max|[012]|tl|br|c|center)?|(min|max|c|center){0}|{1})"
_X = re.compile(_SIDE.format("x", "left|right|w|width"))
_Y = re.compile(_SIDE.format("y", "top|bottom|h|height"))
_NO_COORDINATES = re.compile(
    r"label|categor|class|(?<!centro)ids?$|area|size|shape$|width|height|crowd|difficult"
)
_NUMBERED = re.compile(r"(column|k?pt?|\w*(box|point|coord|corner|rect|roi|landmark)s?)[0-9]+")
# These match anywhere in a key, with its words set apart.
_POINT = re.compile(r"(^|[\W_])([cp]?[xy]|xy)(min|max|c|[0-9]+)?($|[\W_])")
_AXES = {"left": "top", "column": "row", "col": "row"}
_AXES |= {"x": "y", "u": "v", "h": "v", "i": "j", "l": "t"}
_SHAPES = re.compile(r"box|point|landmark|joint|polygon|seg|mask|depth|annot|trimap|pixels|rle")
_OPAQUE = re.compile(rb"\APK\x03\x04|\AMATLAB|<(bndbox|polygon|box|point)s?\b")
_OTHER_FILE = re.compile(rb"\.(png|tiff?|bmp|gif|jpe?g|npy)$|^\S{33}", re.IGNORECASE)
_NUMBER = re.compile(rb"[0-9]+(?:\.[0-9]+)?")
_FRACTION = 1.5  # up to here, coordinates are fractions of the image, and need no scaling


class UnscalableError(Exception):
    """Names the key of a feature that may hold coordinates which cannot be scaled."""


def shrink_annotations(
    features: Mapping[str, Any], image: EncodedImage, size: ImageSize
) -> dict[str, Any]:
    """Returns the features that change when `image` shrinks to `size`."""
    changed: dict[str, Any] = {}
    numbers: dict[str, NDArray[Any]] = {}
    for key, value in features.items():
        items = [value] if isinstance(value, str | bytes) else value
        if isinstance(items, list) and all(isinstance(item, str | bytes) for item in items):
            files = [i.encode(errors="replace") if isinstance(i, str) else i for i in items]
            texts = (file for file in files if not IMAGE_START.match(file))
            if any(_holds_coordinates(key, text, image) for text in texts):
                raise UnscalableError(key)
            shrunk = [IMAGE_START.match(f) and _shrunk_picture(f, image, size) for f in files]
            if any(shrunk):
                changed[key] = [new or old for new, old in zip(shrunk, files, strict=True)]
        elif value is not None and (array := np.atleast_1d(value)).size:
            numbers[key] = array
    factors = _factors(numbers, size[0] / image.width, size[1] / image.height)
    for key, values in numbers.items():
        if key in factors:
            largest = 2 * max(image.width, image.height)
            if len(factors[key]) > 1 and np.nanmax(np.abs(values)) > largest:
                raise UnscalableError(key)
            scaled = values.ravel() * np.resize(factors[key], values.size)
            # The kind must stay that of the records whose images are not shrunk.
            scaled = (scaled if values.dtype.kind == "f" else scaled.round()).astype(values.dtype)
            changed[key] = scaled if hasattr(features[key], "dtype") else scaled.tolist()
        elif _are_coordinates(key, values, numbers, image):
            raise UnscalableError(key)
    return changed


def _word(key: str) -> str:
    return heading(key.rpartition("/")[2])


def _factors(numbers: dict[str, NDArray[Any]], x: float, y: float) -> dict[str, tuple[float, ...]]:
    """Returns the factors for each key that belongs to a box. They repeat along its values."""
    in_pixels = {key for key, values in numbers.items() if (np.abs(values) > _FRACTION).any()}
    factors: dict[str, tuple[float, ...]] = {}
    xs, ys = ([key for key in numbers if axis.fullmatch(_word(key))] for axis in (_X, _Y))
    # The image's own width and height are sides of no box, and are in pixels beside fractions.
    sides = [key for key in xs + ys if _word(key) not in ("width", "height")]
    if min(len(xs), len(ys)) >= 2 and in_pixels.intersection(sides):
        chosen = sides if len(sides) >= 4 else xs + ys
        factors = {key: (x,) if key in xs else (y,) for key in chosen}
    boxes = (key for key in in_pixels if _BOXES.fullmatch(_word(key)))
    factors |= {key: (x, y) for key in boxes if _are_corners(numbers[key])}
    return factors | {k: (x * y,) for k in in_pixels if factors and _word(k) in ("area", "areas")}


def _are_corners(values: NDArray[Any]) -> bool:
    """Rules out boxes that have a fifth number, such as a class or an angle."""
    return values.size % 4 == 0 and (values.ndim == 1 or values.shape[-1] in (2, 4, 8))


def _are_coordinates(
    key: str, values: NDArray[Any], beside: Collection[str], image: EncodedImage
) -> bool:
    """Tells whether numbers may be in pixels: a point, an outline, or a mask as an array."""
    if values.size == image.width * image.height > 4:
        return True
    largest = np.abs(np.nan_to_num(values.astype(float))).max(initial=0)
    if largest <= _FRACTION:
        return False
    if _has_other_axis(key, beside) or (key != "y" and _POINT.search(in_words(key))):
        return True  # but a lone y is a target
    if _NO_COORDINATES.search(_word(key)):
        return False
    others = (_NUMBERED.fullmatch(_word(other)) for other in beside if other != key)
    is_numbered = bool(_NUMBERED.fullmatch(_word(key))) and any(others)  # as bbox_0 and bbox_1
    may_fit = largest <= 2 * max(image.width, image.height) or _SHAPES.search(key.lower())
    return bool(may_fit) and (values.size > 1 or is_numbered)


def _has_other_axis(key: str, beside: Collection[str]) -> bool:
    """Tells whether another key is to this one as ypos is to xpos, or face_top to face_left."""
    name, others = key.lower(), {*map(str.lower, beside)}
    found = ((m, _AXES[m[0]]) for m in re.finditer("|".join(_AXES), name))
    return any(name[: m.start()] + other + name[m.end() :] in others for m, other in found)


def _holds_coordinates(key: str, file: bytes, image: EncodedImage) -> bool:
    """Tells whether a text, JSON or NumPy file may hold coordinates or name a mask."""
    with suppress(ValueError, TypeError, EOFError):
        if file.startswith(b"\x93NUMPY"):
            return _are_coordinates(key, np.load(io.BytesIO(file)).ravel(), (), image)
    with suppress(ValueError, RecursionError):
        if file[:1] == b"{" or file[:2] == b"[{":
            found = dict(flattened({key: json.loads(file)}))
            texts = {name: json.dumps(value).strip('"').encode() for name, value in found.items()}
            return any(_holds_coordinates(k, text, image) for k, text in texts.items() if k != key)
    numbers, words = np.array(_NUMBER.findall(file), np.float64), re.findall(rb"[^\s,;|(]+", file)
    if _SHAPES.search(_word(key.partition(".")[0])) and _OTHER_FILE.search(file):
        return True
    if _OPAQUE.search(file):
        return True
    plain = sum(bool(_NUMBER.fullmatch(word.strip(b"[]()-"))) for word in words)
    is_yolo = 3 * (numbers > _FRACTION).sum() <= len(numbers) and not _POINT.search(in_words(key))
    return 2 * plain > len(words) and not is_yolo and _are_coordinates(key, numbers, (), image)


def _shrunk_picture(file: bytes, image: EncodedImage, size: ImageSize) -> bytes | None:
    """Shrinks a picture of the image's size, or returns None. A mask keeps its values."""
    with pillow_files.translate_errors(file):
        picture: Image.Image = pillow_files.open_image(file)
        if picture.size == (image.height, image.width) != (image.width, image.height):
            if image.orientation < 5:
                return None
            size = size[::-1]  # it was drawn on the upright image
        elif picture.size != (image.width, image.height):
            return None
        exif, output = picture.getexif(), io.BytesIO()
        if picture.format in ("JPEG", "MPO"):
            picture = picture.resize(size, Image.Resampling.LANCZOS)
            picture.save(output, "JPEG", quality=95, exif=exif)
        elif picture.mode in ("I", "F", "CMYK", "I;16B"):
            picture.resize(size, Image.Resampling.NEAREST).save(output, "TIFF")
        else:
            if len(picture.getbands()) in (1, 3):  # it may be a mask
                check_tiff(picture)
            picture = unstretched(picture, file).resize(size, Image.Resampling.NEAREST)
            picture.save(output, "PNG", exif=exif)
    return output.getvalue()
