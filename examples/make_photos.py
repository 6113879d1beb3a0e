"""Writes a folder of crops for each photo in examples/photos, to time loaders on.

python examples/make_photos.py FOLDER [PHOTOS_PER_CLASS]

The files of a class all show one photo, so they cannot be split for validation. make_shapes.py
makes data that can.
"""

import random
import sys
from pathlib import Path

from PIL import Image


def make_photos(folder: Path, per_class: int = 128) -> None:
    """Writes crops of each photo, at about the size of an ImageNet photo."""
    rng = random.Random(0)
    for path in sorted((Path(__file__).parent / "photos").glob("*.jpg")):
        photo = Image.open(path)
        (folder / path.stem).mkdir(parents=True)
        for number in range(per_class):
            left, top = rng.randrange(photo.width // 4), rng.randrange(photo.height // 4)
            box = (left, top, left + photo.width * 3 // 4, top + photo.height * 3 // 4)
            cut = photo.resize((500, 375), box=box)
            cut.save(folder / path.stem / f"{number}.jpg", quality=95, subsampling=0)


if __name__ == "__main__":
    make_photos(Path(sys.argv[1]), *map(int, sys.argv[2:]))
