"""Writes a small dataset for the examples: shapes on photos, with masks, boxes and captions."""

import io
import random
from pathlib import Path

from PIL import Image, ImageDraw

import ofpipe

SHAPES = ["background", "ellipse", "rectangle"]
COLORS = ["red", "lime", "blue", "yellow"]


def _file(image: Image.Image, kind: str) -> bytes:
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def write_shapes(folder: str, count: int = 96) -> None:
    photos = [Image.open(path) for path in sorted(Path(__file__).parent.glob("photos/*.jpg"))]
    draws = random.Random(0)
    with ofpipe.OFRecordWriter(folder) as writer:
        for _ in range(count):
            image = draws.choice(photos).resize((draws.randint(160, 320), draws.randint(160, 320)))
            mask, boxes, labels, words = Image.new("L", image.size), [], [], []
            for _ in range(draws.randint(1, 2)):
                width, height = draws.randint(50, 120), draws.randint(50, 120)
                x, y = draws.randrange(image.width - width), draws.randrange(image.height - height)
                label, color = draws.randint(1, 2), draws.choice(COLORS)
                for canvas, ink in (image, color), (mask, label):
                    draw = getattr(ImageDraw.Draw(canvas), SHAPES[label])
                    draw((x, y, x + width - 1, y + height - 1), fill=ink)
                boxes += [x, y, width, height]
                labels.append(label)
                words += [color, SHAPES[label]]
            files = {"encoded": _file(image, "JPEG"), "mask": _file(mask, "PNG")}
            writer.write(files | {"bbox": boxes, "category": labels, "txt": " ".join(words)})
    ofpipe.build_index(folder)
