"""`convert`, `info` and `loader.stats` agree on which images are slow."""

import json

import numpy as np
from support import encode, jpeg, png, texture
from support.sources import write_files

import ofpipe

PHOTO = texture(40, 30)
FAST = {
    "baseline.jpg": jpeg(40, 30),
    "rgb.png": encode(PHOTO, "PNG"),
    "palette.png": encode(PHOTO.quantize(9), "PNG"),
    "alpha.png": encode(PHOTO.convert("RGBA"), "PNG"),
    "deep.png": png(np.asarray(PHOTO).astype("u2") * 257),
}
SLOW = {
    "progressive.jpg": jpeg(40, 30, progressive=True),
    "animated.png": encode(PHOTO, "PNG", save_all=True, append_images=[texture(40, 30, 1)]),
    "other.bmp": encode(PHOTO, "BMP"),
}


def test_a_png_that_the_core_decodes_is_not_slow(run, tmp_path):
    write_files(tmp_path / "photos", FAST | SLOW)
    assert "neither baseline JPEG nor plain PNG: 3;" in run("convert", "photos", "data").out
    loader = ofpipe.ImageLoader("data", 8, 8, train=False, fields=())
    list(loader)
    assert sum(loader.stats.slow_images.values()) == len(SLOW)
    for data in "photos", "data":
        images = json.loads(run("info", data, "--json").out)["images"]
        assert (images["slow"], images["baseline"]) == (len(SLOW), 1)


def test_bench_still_says_that_jpeg_is_faster_than_png(run, tmp_path):
    write_files(tmp_path / "photos", FAST)
    assert "slow path" not in run("convert", "photos", "data").out
    out = run("bench", "data", "--seconds", 0, "--batch-size", 2, "--size", 16).out
    assert "--baseline: 80% of the images are no baseline JPEG" in out
