"""Converts photos, loads them for a few seconds and prints the rate.

python examples/demo.py [PHOTOS]    # a folder per class; by default cuts of examples/photos
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from make_photos import make_photos

import ofpipe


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
