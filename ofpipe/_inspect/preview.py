"""Draws a sheet of originals with their windows, beside what the model will see."""

from functools import partial
from typing import Any

import torch
from PIL import Image, ImageDraw, ImageFont

from ofpipe._base.errors import DataError, MachineError, printable, warn
from ofpipe._decode import decode_image
from ofpipe._image_loader.image_loader import ImageLoader
from ofpipe._inspect.overlays import Target, TargetChoice, with_targets
from ofpipe._inspect.records import AnyRecord, class_name, filename_of, label_of
from ofpipe._records.parts import Locations
from ofpipe._sources.in_place import IMAGE_KEY, InPlaceDataset, ListedRecord

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PAIRS_A_ROW = 2
_LEAST_HEIGHT = 160
_GAP, _MARGIN, _CAPTION = 6, 14, 22
_PAPER, _INK, _WINDOW = (255, 255, 255), (40, 40, 40), (255, 214, 0)


def make_sheet(
    data: Locations | InPlaceDataset,
    image_key: str,
    size: int,
    options: dict[str, Any],
    decoding: dict[str, Any],
    choice: TargetChoice,
) -> tuple[Image.Image, int, list[Target]]:
    """Draws a loader's first batch. Returns the sheet, its number of samples, and its targets.

    `options` has the loader's own arguments, and `decoding` those that `decode_image` takes too.
    """
    new_loader = partial(
        ImageLoader,
        shuffle=True,
        mean=_MEAN,
        std=_STD,
        image_key=image_key,
        with_index=True,
        with_window=True,
        prefetch=1,
        rank=0,
        world_size=1,
        index_dir=False,
        **options | decoding,
    )
    loader = new_loader(data=data, fields=())
    outputs, numbers, windows, flips = next(iter(loader))
    if isinstance(dataset := loader.dataset, InPlaceDataset):
        records, image_key = [ListedRecord(dataset, n) for n in numbers.tolist()], IMAGE_KEY
    else:
        records = dataset._source.read(numbers.numpy())
    try:
        targets = choice.targets(records, image_key)
        # The same seed gives the same batch again, now with the targets after its images.
        marks = next(iter(new_loader(data=dataset, fields=targets)))[1:-3] if targets else []
    except (DataError, ValueError) as error:
        if any(choice) or isinstance(error, MachineError):
            raise
        warn(f"no masks or boxes are drawn, and --mask or --boxes can name them: {error}")
        targets, marks = [], []
    if loader.views is None:  # treat the one output as a single view
        outputs, windows, flips, marks = [outputs], [windows], [flips], [[m] for m in marks]
    corners, width = _arranged([images.shape[-1] for images in outputs], size)
    height, pairs_a_row = max(size, _LEAST_HEIGHT), 1 if loader.views else _PAIRS_A_ROW
    frame = height * 4 // 3, height
    cell = frame[0] + _GAP + width + _MARGIN, height + _CAPTION + _GAP
    columns, rows = min(pairs_a_row, len(numbers)), -(-len(numbers) // pairs_a_row)
    sheet = Image.new("RGB", (_MARGIN + columns * cell[0], _MARGIN + rows * cell[1]), _PAPER)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for i, record in enumerate(records):
        pixels = decode_image(record.image(image_key).data, **decoding)
        original = _with_window(Image.fromarray(pixels.numpy()), windows[0][i].tolist(), frame)
        left, top = _MARGIN + i % columns * cell[0], _MARGIN + i // columns * cell[1]
        corner = left + (frame[0] - original.width) // 2, top + (height - original.height) // 2
        sheet.paste(original, corner)
        for view, (images, (x, y)) in enumerate(zip(outputs, corners, strict=True)):
            picture = with_targets(_picture(images[i]), [each[view][i] for each in marks])
            sheet.paste(picture, (left + frame[0] + _GAP + x, top + (height - size) // 2 + y))
        caption = _caption(record, dataset.classes, pixels.shape, bool(flips[0][i]))
        while draw.textlength(caption, font) > cell[0] - _MARGIN:
            caption = caption[:-4] + "..."
        draw.text((left, top + height + 3), caption, _INK, font)
    return sheet, len(numbers), targets


def _arranged(sides: list[int], height: int) -> tuple[list[tuple[int, int]], int]:
    """Stacks squares of falling size in columns. Returns their corners and the total width."""
    corners, x, y, width = [], 0, 0, 0
    for side in sides:
        if y + side > height:
            x, y = width + _GAP, 0
        corners.append((x, y))
        y, width = y + side + _GAP, max(width, x + side)
    return corners, width


def _picture(normalized: torch.Tensor) -> Image.Image:
    """Undoes the normalizing, which the loader cannot leave out because erasing follows it."""
    levels = (normalized.permute(1, 2, 0).numpy() * _STD + _MEAN) * 255
    return Image.fromarray(levels.round().clip(0, 255).astype("uint8"))


def _with_window(image: Image.Image, window: list[float], frame: tuple[int, int]) -> Image.Image:
    """Fits the image to the frame, dims it outside the window, and outlines that."""
    scale = min(frame[0] / image.width, frame[1] / image.height)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    fitted = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    x, y, width, height = (value * scale for value in window)
    left, top = int(x), int(y)
    right, bottom = max(left + 1, round(x + width)), max(top + 1, round(y + height))
    result = fitted.point(lambda level: level * 5 // 9)
    result.paste(fitted.crop((left, top, right, bottom)), (left, top))
    ImageDraw.Draw(result).rectangle((left, top, right - 1, bottom - 1), outline=_WINDOW, width=2)
    return result


def _caption(record: AnyRecord, classes: list[str] | None, shape: torch.Size, flipped: bool) -> str:
    label = label_of(record)
    name = class_name(record, label, classes)
    facts = [
        None if label is None else f"label {label}" + (f" ({name:.40})" if name else ""),
        f"{shape[1]} x {shape[0]}",
        "flipped" if flipped else None,
        filename_of(record) or f"record {record.index}",
    ]
    text = printable(", ".join(filter(None, facts))[:200])
    return text.encode("ascii", "backslashreplace").decode()  # Pillow's own font has little more
