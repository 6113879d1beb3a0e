import runpy

import pytest
import torch
from PIL import Image
from support import ROOT, encode, texture

import ofpipe

EXAMPLE = runpy.run_path(str(ROOT / "examples/boxes.py"))


def test_it_runs(tmp_path, capsys):
    EXAMPLE["main"](str(tmp_path / "crops.png"))
    assert "(6, 16, 768)" in capsys.readouterr().out
    with Image.open(tmp_path / "crops.png") as picture:
        assert picture.size == (6 * 72, 72)


@pytest.mark.parametrize("flip", [0.0, 1.0])
def test_boxes_follow_the_loaders_window(tmp_path, flip):
    photo = texture(300, 200, noise=0)
    with ofpipe.OFRecordWriter(tmp_path) as writer:
        writer.write({"encoded": encode(photo, "PNG")})
    options = {"dtype": torch.uint8, "fields": (), "with_window": True, "area": (0.7, 0.8)}
    loader = ofpipe.ImageLoader(tmp_path, 1, (400, 500), flip=flip, seed=1, **options)
    images, windows, flips = next(iter(loader))
    # From the centre of pixel (70, 100) to that of (119, 179).
    sizes = torch.tensor([[200, 300]])
    box = torch.tensor([[70.5, 100.5, 119.5, 179.5]]) / sizes.repeat(1, 2)
    box = EXAMPLE["boxes_in_batch"](box, sizes, windows, flips, images.shape[2:])
    crop = ofpipe.ops.crop_and_resize(images, box, [0], (50, 80), data_format="NCHW")[0]
    expected = ofpipe.decode_image(encode(photo, "PNG"))[70:120, 100:180].permute(2, 0, 1)
    assert (crop - (expected.flip(2) if flip else expected)).abs().mean() < 1.5
