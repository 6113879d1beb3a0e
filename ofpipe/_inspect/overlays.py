"""Finds a dataset's masks and boxes, and draws them on a picture."""

import colorsys
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ofpipe._backends.image_files.mask_files import decode_mask
from ofpipe._backends.image_files.pillow_files import BadImageError
from ofpipe._inspect.records import AnyRecord, first_text, values_under
from ofpipe._pipeline.typed_fields import Boxes, Mask

Target = Mask | Boxes

_NO_CLASS = -1  # a mask's fill, which no file can hold
_BOX_KEY = re.compile(r"(?!crowd/)(.*/)?b?box(es)?")
_LABEL_NAMES = ("category_id", "category", "categories", "labels", "label", "classes")
_GOLDEN = 0.618034  # as a step in hue, it keeps near numbers far apart


class TargetChoice(NamedTuple):
    """Holds what the user has said of masks and boxes. Without a key, they are looked for."""

    mask: str | None
    boxes: str | None
    box_format: str | None
    upright: bool

    def targets(self, records: Sequence[AnyRecord], image_key: str) -> list[Target]:
        mask, boxes = self.mask, self.boxes
        if not mask and not boxes:
            present = [record.keys() for record in records]
            keys = sorted(set().union(*present) - {image_key}, key=lambda key: (len(key), key))
            mask = next((key for key in keys if _is_mask(records[0], key, image_key)), None)
            boxes = next((key for key in keys if key != mask and _BOX_KEY.fullmatch(key)), None)
        targets: list[Target] = [Mask(mask, _NO_CLASS)] if mask else []
        if boxes:
            targets.append(_boxes_under(boxes, records, self.box_format))
        return [replace(target, upright=self.upright) for target in targets]


def _is_mask(record: AnyRecord, key: str, image_key: str) -> bool:
    files = [values[0] for _, values in values_under(record, key, image_key) if values]
    if len(files) == 2 and all(isinstance(file, bytes) for file in files):
        with suppress(BadImageError, OSError):
            decode_mask(files[0], key, Image.open(io.BytesIO(files[1])).size)
            return True
    return False


def _boxes_under(key: str, records: Sequence[AnyRecord], form: str | None) -> Boxes:
    """Finds the boxes' labels too. Without `form`, it takes them for corners if they can be."""

    def numbers(record: AnyRecord, name: str) -> list[Any]:
        found = (value for _, values in values_under(record, name) for value in values)
        return [value for value in found if not isinstance(value, bytes)]

    stored = [numbers(record, key) for record in records]
    form = form or first_text(records[0], f"{key}/format")
    if form is None:
        rows = np.reshape([n for each in stored if len(each) % 4 == 0 for n in each], (-1, 4))
        is_coco = any("image_id" in record.keys() for record in records)  # noqa: SIM118
        is_sized = (rows[:, 2:] <= rows[:, :2]).any() or (is_coco and key.endswith("bbox"))
        form = "xywh" if is_sized else "xyxy"
    folder = key[: key.rfind("/") + 1]
    for name in _LABEL_NAMES if any(stored) else ():
        if [4 * len(numbers(record, folder + name)) for record in records] == [*map(len, stored)]:
            return Boxes(key, form, folder + name)
    return Boxes(key, form)


def _color_of(number: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.9, 1))


def with_targets(picture: Image.Image, targets: Sequence[Any]) -> Image.Image:
    """Draws one sample's masks, and then its boxes, as the loader has given them."""
    pixels = np.array(picture)
    for mask in (each.numpy() for each in targets if not isinstance(each, dict)):
        values, inverse = np.unique(mask, return_inverse=True)
        colors = np.array([_color_of(value) for value in values.tolist()])
        pixels[mask > 0] = ((pixels + colors[inverse.reshape(mask.shape)]) // 2)[mask > 0]
    picture = Image.fromarray(pixels)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(11)
    for boxes in (each for each in targets if isinstance(each, dict)):
        for i, (left, top, right, bottom) in enumerate(boxes["boxes"].round().int().tolist()):
            label = int(boxes["labels"][i]) if "labels" in boxes else None
            corners = left, top, max(right - 1, left), max(bottom - 1, top)
            draw.rectangle(corners, outline=(color := _color_of(label or 0)), width=2)
            if label is not None:
                corner = left + 4, top + 3
                draw.text(corner, str(label), color, font, stroke_width=1, stroke_fill="black")
    return picture
