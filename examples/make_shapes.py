"""Draws the sample data of docs/first-run.md: a folder of pictures for each of four shapes.

python examples/make_shapes.py FOLDER [PICTURES_PER_CLASS]

Each picture is drawn from scratch, so no two of them are crops or copies of one source.
"""

import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

SIDE = 256
# The distances of a shape's corners from its centre, at equal angles, as shares of its radius.
SHAPES = {"circle": [0.9] * 60, "square": [1.0] * 4, "star": [1.1, 0.45] * 5, "triangle": [1.1] * 3}


def draw_picture(distances: list[float], rng: random.Random) -> Image.Image:
    """Returns one shape of a random colour, size, position and angle on a cloudy background."""
    dark = rng.random() < 0.5
    clouds = bytes(rng.randrange(130) + (0 if dark else 125) for _ in range(6 * 6 * 3))
    picture = Image.frombytes("RGB", (6, 6), clouds).resize((SIDE, SIDE))
    color = tuple(rng.randrange(110) + (145 if dark else 0) for _ in range(3))

    x, y = rng.uniform(0.42, 0.58) * SIDE, rng.uniform(0.42, 0.58) * SIDE
    radius, start = rng.uniform(0.22, 0.34) * SIDE, rng.uniform(0, math.tau)
    corners = []
    for number, distance in enumerate(distances):
        angle, length = start + math.tau * number / len(distances), radius * distance
        corners.append((x + length * math.cos(angle), y + length * math.sin(angle)))
    ImageDraw.Draw(picture).polygon(corners, fill=color)
    return picture


def make_shapes(folder: Path, per_class: int = 50) -> None:
    rng = random.Random(0)
    for name, distances in SHAPES.items():
        (folder / name).mkdir(parents=True)
        for number in range(per_class):
            draw_picture(distances, rng).save(folder / name / f"{number}.jpg", quality=90)


if __name__ == "__main__":
    make_shapes(Path(sys.argv[1]), *map(int, sys.argv[2:]))
