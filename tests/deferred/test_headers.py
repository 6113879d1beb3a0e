"""A JPEG file that is opened from an earlier header's reading has all that Pillow would give it."""

import io

from PIL import Image
from support import ODD, SUBSAMPLINGS, jpeg
from support.loaders import Made, assert_as_torch

OPTIONS = [{}, {"progressive": True}, {"dpi": (300, 72)}, {"comment": "a word"}, {"optimize": True}]


def test_attributes_are_pillows_and_no_two_images_share_one(tmp_path):
    def attributes(path):
        with Image.open(
            path if path.stat().st_size % 2 else io.BytesIO(path.read_bytes())
        ) as image:
            found = {name: repr(value) for name, value in vars(image).items() if name != "fp"}
            image.info["seen"], image.quantization[0][0] = True, 0
            image.layer.clear(), image.applist.clear(), image.app.clear()
            return sorted(found.items()), image.fp.tell()

    for n in range(30):
        kind = SUBSAMPLINGS[n % 3]
        (tmp_path / f"{n}.jpg").write_bytes(jpeg(9 + 11 * n, 300 - n, n, kind, **OPTIONS[n % 5]))
    odd = [path for path in ODD.glob("*.jpg") if path.read_bytes().startswith(b"\xff\xd8\xff\xe0")]
    assert_as_torch(Made([*tmp_path.iterdir(), *odd], attributes), 200, collate_fn=list)
