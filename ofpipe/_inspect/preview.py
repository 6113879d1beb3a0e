"""A sheet of originals with their windows drawn, beside what the model will see."""

import torch
from PIL import Image, ImageDraw, ImageFont

from ofpipe._base.errors import printable
from ofpipe._decode import decode_image
from ofpipe._inspect import reading
from ofpipe._loader.image_loader import ImageLoader
from ofpipe._records.parts import Locations
from ofpipe._records.record import Record

_PAIRS_A_ROW = 2
_LEAST_HEIGHT = 160
_GAP, _MARGIN, _CAPTION = 6, 14, 22
_PAPER, _INK, _WINDOW = (255, 255, 255), (40, 40, 40), (255, 214, 0)


def make_sheet(
    data: Locations,
    *,
    count: int,
    size: int,
    train: bool,
    seed: int,
    image_key: str,
    apply_exif_orientation: bool,
) -> tuple[Image.Image, int]:
    """Also gives the number of samples on it. They are a real loader's first batch."""
    loader = ImageLoader(
        data,
        count,
        size,
        train,
        shuffle=True,
        seed=seed,
        dtype=torch.uint8,
        image_key=image_key,
        fields=(),
        with_index=True,
        with_window=True,
        apply_exif_orientation=apply_exif_orientation,
        prefetch=1,
        rank=0,
        world_size=1,
    )
    outputs, numbers, windows, flips = next(iter(loader))
    height = max(size, _LEAST_HEIGHT)
    frame = height * 4 // 3, height
    cell = frame[0] + _GAP + size + _MARGIN, height + _CAPTION + _GAP
    columns, rows = min(_PAIRS_A_ROW, len(numbers)), -(-len(numbers) // _PAIRS_A_ROW)
    sheet = Image.new("RGB", (_MARGIN + columns * cell[0], _MARGIN + rows * cell[1]), _PAPER)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for i in range(len(numbers)):
        (record,) = loader.dataset._source.read(numbers[i : i + 1].numpy())
        pixels = decode_image(
            record.image(image_key).data, apply_exif_orientation=apply_exif_orientation
        )
        original = _with_window(Image.fromarray(pixels.numpy()), windows[i].tolist(), frame)
        left, top = _MARGIN + i % columns * cell[0], _MARGIN + i // columns * cell[1]
        corner = left + (frame[0] - original.width) // 2, top + (height - original.height) // 2
        sheet.paste(original, corner)
        output = Image.fromarray(outputs[i].permute(1, 2, 0).contiguous().numpy())
        sheet.paste(output, (left + frame[0] + _GAP, top + (height - size) // 2))
        caption = _caption(record, loader.dataset.classes, pixels.shape, bool(flips[i]))
        while draw.textlength(caption, font) > cell[0] - _MARGIN:
            caption = caption[:-4] + "..."
        draw.text((left, top + height + 3), caption, _INK, font)
    return sheet, len(numbers)


def _with_window(image: Image.Image, window: list[float], frame: tuple[int, int]) -> Image.Image:
    """Fitted to the frame, and dimmed outside the window."""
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


def _caption(record: Record, classes: list[str] | None, shape: torch.Size, flipped: bool) -> str:
    label = reading.label_of(record)
    name = reading.class_name(record, label, classes)
    facts = [
        None if label is None else f"label {label}" + (f" ({name:.40})" if name else ""),
        f"{shape[1]} x {shape[0]}",
        "flipped" if flipped else None,
        reading.filename_of(record) or f"record {record.index}",
    ]
    # Pillow's own font has little beyond ASCII.
    return (
        printable(", ".join(filter(None, facts))[:200]).encode("ascii", "backslashreplace").decode()
    )
