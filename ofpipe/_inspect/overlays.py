"""Finds a dataset's masks and boxes, and draws them on a picture."""

import colorsys
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ofpipe._backends.pillow.mask_files import decode_mask
from ofpipe._backends.pillow.pillow_files import BadImageError
from ofpipe._inspect.reading import AnyRecord, first_text
from ofpipe._pipeline.typed_fields import Boxes, Mask

Target = Mask | Boxes
Features = Mapping[str, Any]

NO_CLASS = -1  # a mask's fill, which no file can hold
_BOX_NAMES = ("bbox", "bboxes", "box", "boxes")
_LABEL_NAMES = ("category_id", "category", "categories", "labels", "label", "classes")
_GOLDEN = 0.618034  # as a step in hue, it keeps near numbers far apart


def find_targets(records: Sequence[AnyRecord], image_key: str, form: str | None) -> list[Target]:
    """The first mask and the first boxes that these records seem to have."""
    found: dict[type, Target] = {}
    samples = [{key: record.values(key)[1] for key in record.keys()} for record in records]  # noqa: SIM118
    for key in sorted({key for sample in samples for key in sample} - {image_key}, key=len):
        if _is_mask(samples[0], key, image_key):
            found.setdefault(Mask, Mask(key, NO_CLASS))
        elif key.rpartition("/")[2] in _BOX_NAMES and not key.startswith("crowd/"):
            found.setdefault(Boxes, boxes_under(key, records, form))
    return list(found.values())


def _is_mask(sample: Features, key: str, image_key: str) -> bool:
    files = [*sample.get(key, [])[:1], *sample.get(image_key, [])[:1]]
    if len(files) == 2 and all(isinstance(file, bytes) for file in files):
        with suppress(BadImageError, OSError):
            decode_mask(files[0], key, Image.open(io.BytesIO(files[1])).size)
            return True
    return False


def boxes_under(key: str, records: Sequence[AnyRecord], form: str | None) -> Boxes:
    """With their labels, if there are any. Without `form`, corners are taken where they can be."""

    def numbers(name: str) -> Iterator[list[Any]]:
        for record in records:
            values = record.values(name)[1] if name in record.keys() else []  # noqa: SIM118
            yield [value for value in values if not isinstance(value, bytes)]

    stored = list(numbers(key))
    form = form or first_text(records[0], [f"{key}/format"])
    if form is None:
        rows = np.reshape([n for each in stored if len(each) % 4 == 0 for n in each], (-1, 4))
        is_coco = any("image_id" in record.keys() for record in records)  # noqa: SIM118
        is_sized = (rows[:, 2:] <= rows[:, :2]).any() or (is_coco and key.endswith("bbox"))
        form = "xywh" if is_sized else "xyxy"
    folder = key[: key.rfind("/") + 1]
    for name in _LABEL_NAMES:
        if [4 * len(each) for each in numbers(folder + name)] == [*map(len, stored)] and any(
            stored
        ):
            return Boxes(key, form, folder + name)
    return Boxes(key, form)


def color_of(number: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.9, 1))


def with_targets(picture: Image.Image, targets: Sequence[Any]) -> Image.Image:
    """`targets` are one sample's, as the loader gives them. Boxes lie on top of masks."""
    pixels = np.array(picture)
    for mask in (each.numpy() for each in targets if not isinstance(each, dict)):
        values, places = np.unique(mask, return_inverse=True)
        colors = np.array([color_of(value) for value in values.tolist()])
        pixels[mask > 0] = ((pixels + colors[places.reshape(mask.shape)]) // 2)[mask > 0]
    picture = Image.fromarray(pixels)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(11)
    for boxes in (each for each in targets if isinstance(each, dict)):
        for i, (left, top, right, bottom) in enumerate(boxes["boxes"].round().int().tolist()):
            label = int(boxes["labels"][i]) if "labels" in boxes else None
            corners = left, top, max(right - 1, left), max(bottom - 1, top)
            draw.rectangle(corners, outline=(color := color_of(label or 0)), width=2)
            if label is not None:
                place = left + 4, top + 3
                draw.text(place, str(label), color, font, stroke_width=1, stroke_fill="black")
    return picture
