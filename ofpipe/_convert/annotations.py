"""Shrinks masks and boxes with their image, and refuses what it cannot shrink."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._backends import pillow_files
from ofpipe._backends.mask_files import unstretched
from ofpipe._base.encoded import EncodedImage

Size = tuple[int, int]


def _side(axis: str, words: str) -> re.Pattern[str]:
    ends = rf"{axis}(min|max|[012]|tl|br|c|center)?|(min|max|c|center){axis}"
    return re.compile(rf"(\w*(box|roi|rect))?({ends}|{words})")


# These match the end of a key, as `_word` spells it.
_BOXES = re.compile(r"\w*(box|boxes)(xyxy|xywh|cxcywh)?|rects?|xyxy|xywh")
_X, _Y = _side("x", "left|right|w|width"), _side("y", "top|bottom|h|height")
_SHAPES = re.compile(
    r"\w*(keypoints?|landmarks?|points|joints|polygons?|segmentations?|masks?|encodedpixels)|rle"
)
_MASK_WORD = re.compile(r"mask|seg|depth|annot|trimap|label_?(map|path|file)")
_MAYBE_A_PLACE = re.compile(r"(.*[\W_])?([xy][0-9]*|column_[0-9]+)", re.IGNORECASE)
_IMAGE_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*|RIFF....WEBP|BM....\0{4}", re.S
)
_ARRAY_START = re.compile(rb"\x93NUMPY|PK\x03\x04|MATLAB")
_IMAGE_NAME = re.compile(rb"\S.{0,999}\.(png|tiff?|bmp|gif|npy)", re.IGNORECASE)
_NUMBER = re.compile(rb"[0-9]+(?:\.[0-9]+)?")
_JSON_NUMBERS = re.compile(rb"\[[-0-9.,\s]+\]")
_XML_PLACE = re.compile(rb"<(bndbox|polygon|box)\b")
_FRACTION = 1.5  # up to here, places are fractions of the image, which shrinking leaves right


class UnscalableError(Exception):
    """Its message is the cause."""


def shrink_annotations(
    features: Mapping[str, Any], image: EncodedImage, size: Size
) -> tuple[dict[str, Any], set[str]]:
    """The features that change, and the keys of those that may hold pixels, but are left."""
    changed: dict[str, Any] = {}
    doubtful: set[str] = set()
    numbers: dict[str, NDArray[Any]] = {}
    for key, value in features.items():
        items = [value] if isinstance(value, str | bytes) else value
        if isinstance(items, list) and all(isinstance(item, str | bytes) for item in items):
            files = [i.encode(errors="replace") if isinstance(i, str) else i for i in items]
            shrunk = [_shrunk_file(key, file, image, size, doubtful) for file in files]
            if any(shrunk):
                changed[key] = [new or old for new, old in zip(shrunk, files, strict=True)]
        elif value is not None and (array := np.asarray(value).ravel()).size:
            numbers[key] = array
    for key, factors in _factors(numbers, image, size, doubtful).items():
        scaled = numbers[key] * np.resize(factors, numbers[key].size)
        # The kind must stay that of the records whose images are not shrunk.
        scaled = (scaled if numbers[key].dtype.kind == "f" else scaled.round()).astype(
            numbers[key].dtype
        )
        changed[key] = scaled if hasattr(features[key], "dtype") else scaled.tolist()
    return changed, doubtful


def _word(key: str) -> str:
    return re.sub(r"[\W_]", "", key.rpartition("/")[2].lower())


def _factors(
    numbers: dict[str, NDArray[Any]], image: EncodedImage, size: Size, doubtful: set[str]
) -> dict[str, tuple[float, ...]]:
    """By key: what its values are multiplied by, in turns."""
    x, y = size[0] / image.width, size[1] / image.height
    in_pixels = {key for key, values in numbers.items() if (np.abs(values) > _FRACTION).any()}
    factors: dict[str, tuple[float, ...]] = {}
    xs, ys = ([key for key in numbers if axis.fullmatch(_word(key))] for axis in (_X, _Y))
    # The image's own width and height are sides of no box, and are in pixels beside fractions.
    sides = [key for key in xs + ys if _word(key) not in ("width", "height")]
    if min(len(xs), len(ys)) >= 2 and in_pixels.intersection(sides):
        chosen = sides if len(sides) >= 4 else xs + ys
        factors = {key: (x,) if key in xs else (y,) for key in chosen}
    for key in sorted(in_pixels.difference(factors)):
        word, count = _word(key), numbers[key].size
        if _BOXES.fullmatch(word) and count % 4 == 0:
            factors[key] = x, y
        elif _BOXES.fullmatch(word) or (_SHAPES.fullmatch(word) and count > 1):
            raise UnscalableError(_cause(key))
        elif _MAYBE_A_PLACE.fullmatch(key) or (count >= 4 and not _counts_things(word)):
            doubtful.add(key)
    for key in factors:
        if np.nanmax(np.abs(numbers[key])) > 2 * max(image.width, image.height):
            raise UnscalableError(f"the boxes in {key!r:.80} lie far outside the image")
    if factors:
        factors |= {key: (x * y,) for key in in_pixels if _word(key) in ("area", "areas")}
    for key, values in numbers.items():
        if values.size == image.width * image.height > 4:  # a mask as an array
            raise UnscalableError(_cause(key))
    return factors


def _counts_things(word: str) -> bool:
    return bool(re.search(r"label|categor|class|ids?$|area", word))


def _shrunk_file(
    key: str, file: bytes, image: EncodedImage, size: Size, doubtful: set[str]
) -> bytes | None:
    """None for bytes that stay as they are."""
    if _IMAGE_START.match(file):
        shrunk = _shrunk_picture(file, image, size)
        if shrunk is None:
            doubtful.add(key)
        return shrunk
    word = _word(key.partition(".")[0])
    is_place = any(pattern.fullmatch(word) for pattern in (_BOXES, _SHAPES))
    if _IMAGE_NAME.fullmatch(file) or _ARRAY_START.match(file):
        if is_place or _MASK_WORD.search(key.lower()):
            raise UnscalableError(_cause(key))
        if _ARRAY_START.match(file):
            doubtful.add(key)
    elif _XML_PLACE.search(file) or _has_pixels(_parsed(file), is_place):
        raise UnscalableError(_cause(key))
    elif _is_mostly_pixels(file):
        doubtful.add(key)
    return None


def _is_mostly_pixels(text: bytes) -> bool:
    """Such as "dog 10 20 90 80", but neither a caption nor boxes in fractions."""
    if text.startswith(b"{"):
        text = b"".join(_JSON_NUMBERS.findall(text))
    numbers = list(map(float, _NUMBER.findall(text)))
    large = sum(number > _FRACTION for number in numbers)
    return len(numbers) >= 4 and 2 * len(numbers) > len(text.split()) and 3 * large > len(numbers)


def _parsed(file: bytes) -> Any:
    try:
        return json.loads(file)
    except (ValueError, RecursionError):
        return file.decode(errors="replace")


def _has_pixels(value: Any, is_place: bool) -> bool:
    """Whether JSON or text has numbers in pixels under a key that speaks of a place."""
    waiting = [(value, is_place)]
    while waiting:
        value, is_place = waiting.pop()
        if isinstance(value, dict):
            waiting += _fields(value, is_place)
        elif isinstance(value, list):
            waiting += ((item, is_place) for item in value)
        elif is_place and isinstance(value, str):
            if len(value) > 32 or len(_NUMBER.findall(value.encode(errors="replace"))) > 1:
                return True
        elif is_place and isinstance(value, int | float) and abs(value) > _FRACTION:
            return True
    return False


def _fields(mapping: dict[str, Any], is_place: bool) -> Iterator[tuple[Any, bool]]:
    words = {key: _word(key) for key in mapping}
    sides = {k for k, w in words.items() if _X.fullmatch(w) or _Y.fullmatch(w)}
    has_box = len(sides) >= 4 and sides - {"width", "height"}
    for key, word in words.items():
        is_side = bool(has_box) and key in sides and word not in ("width", "height")
        is_shape = bool(_BOXES.fullmatch(word) or _SHAPES.fullmatch(word))
        yield mapping[key], is_side or is_shape or (is_place and not _counts_things(word))


def _shrunk_picture(file: bytes, image: EncodedImage, size: Size) -> bytes | None:
    """None unless it has the image's size. A mask keeps its values: it is sampled, not blended."""
    with pillow_files.explained(file):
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
            picture = unstretched(picture, file).resize(size, Image.Resampling.NEAREST)
            picture.save(output, "PNG", exif=exif)
    return output.getvalue()


def _cause(key: str) -> str:
    return f"{key!r:.80} marks places in the image, in a form that cannot be shrunk with it"
