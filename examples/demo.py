"""Converts photos, loads them for a few seconds and prints the rate.

python examples/demo.py [PHOTOS]    # a folder per class; by default cuts of examples/photos
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import ofpipe


def make_photos(folder: Path, per_class: int = 128) -> None:
    """Different cuts of each free photo, of about ImageNet's size."""
    rng = random.Random(0)
    for path in sorted((Path(__file__).parent / "photos").glob("*.jpg")):
        photo = Image.open(path)
        (folder / path.stem).mkdir(parents=True)
        for number in range(per_class):
            left, top = rng.randrange(photo.width // 4), rng.randrange(photo.height // 4)
            box = (left, top, left + photo.width * 3 // 4, top + photo.height * 3 // 4)
            cut = photo.resize((500, 375), box=box)
            cut.save(folder / path.stem / f"{number}.jpg", quality=95, subsampling=0)


def main(photos: str | None) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        if not photos:
            photos = f"{scratch}/photos"
            make_photos(Path(photos))
        command = [sys.executable, "-m", "ofpipe", "convert", "--", photos, str(data)]
        if status := subprocess.run(command).returncode:
            return status

        loader = ofpipe.ImageLoader(data, 64)
        images, labels = next(iter(loader))
        print(f"A batch: images {tuple(images.shape)} {images.dtype}, labels {tuple(labels.shape)}")
        while loader.stats.seconds < 3:
            for _ in loader:
                if loader.stats.seconds >= 3:
                    break
        print(f"Back end: {loader.backend}, {loader.num_threads} threads; {loader.backend_reason}")
        print(f"Rate: {loader.stats}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if sys.argv[1:] else None))
