"""Textured test images, and the reference that their pixels are held against."""

import importlib.util
import io
import json
import os
import socket
import struct
import subprocess
import sys
import textwrap
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import ofpipe
from ofpipe._base.encoded import EncodedImage
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._plan.crops import window_crops
from ofpipe._sources.image_list import list_of

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
ONEFLOW = DATA / "oneflow"
ODD = DATA / "odd"
ODD_FILES = json.loads((ODD / "manifest.json").read_text())["files"]
# Real photos, a folder per class. They may not be redistributed, so their tests can skip.
SAMPLE_PHOTOS = Path(os.environ.get("OFPIPE_PHOTOS", ROOT / "../shared/images/imagenet-sample"))
SUBSAMPLINGS = ["gray", "4:4:4", "4:2:2", "4:4:0", "4:2:0"]


@cache
def _photos():
    return [Image.open(path).convert("RGB") for path in sorted(ROOT.glob("examples/photos/*.jpg"))]


def texture(width, height, seed=0, noise=24):
    """A piece of a photo with coloured noise, so that a wrong window or channel shows."""
    rng = np.random.default_rng([seed, width, height])
    photo = _photos()[seed % len(_photos())]
    left, top = rng.integers(100, size=2)
    pixels = np.asarray(photo.resize((width, height), box=(left, top, left + 300, top + 200)))
    noisy = pixels + rng.integers(-noise, noise + 1, pixels.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def encode(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def jpeg(width, height, seed=0, subsampling="4:2:0", noise=24, **options):
    size = (height, width) if subsampling == "4:4:0" else (width, height)
    return jpeg_of(texture(*size, seed, noise), subsampling, **options)


def jpeg_of(image, subsampling, **options):
    options.setdefault("quality", 90)
    if subsampling == "gray":
        return encode(image.convert("L"), **options)
    if subsampling != "4:4:0":
        return encode(image, subsampling=subsampling, **options)
    # Pillow cannot write 4:4:0, but 4:2:2 with its sides and factors swapped is a valid one.
    data = bytearray(jpeg_of(image, "4:2:2", **options))
    frame = data.index(b"\xff\xc0\x00\x11")
    data[frame + 5 : frame + 9] = image.width.to_bytes(2, "big") + image.height.to_bytes(2, "big")
    data[frame + 11] = 0x12
    return bytes(data)


def png_file(size, bits, color_type, rows):
    """A PNG around rows of packed bytes, which need not be as many as `size` says."""
    lines = b"".join(b"\0" + row.tobytes() for row in rows)
    return png_around(zlib.compress(lines), size, bits, color_type)


def png_around(stream, size, bits, color_type, early=(), late=(), pieces=1):
    """Makes a PNG of a zlib stream in some IDAT chunks, with other chunks as (kind, body)."""
    header = struct.pack(">II5B", *size, bits, color_type, 0, 0, 0)
    ends = [len(stream) * i // pieces for i in range(pieces + 1)]
    data = [(b"IDAT", stream[ends[i] : ends[i + 1]]) for i in range(pieces)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in [(b"IHDR", header), *early, *data, *late, (b"IEND", b"")]
    )


def png(pixels, rows=None):
    """Of RGB in 8 or 16 bits, as Pillow cannot write it. Its data holds the first `rows`."""
    height, width, _ = pixels.shape
    big_endian = pixels[:rows].astype(f">u{pixels.itemsize}")
    return png_file((width, height), 8 * pixels.itemsize, 2, big_endian)


def pillow_image(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def mixed_images(count):
    """Of varied size and subsampling; every seventh is no baseline JPEG."""
    images = []
    for i in range(count):
        width, height = 40 + i * 37 % 150, 40 + i * 53 % 130
        if i % 7 == 6:
            options = {"format": "PNG"} if i % 2 else {"progressive": True}
            images.append(encode(texture(width, height, i), **options))
        else:
            images.append(jpeg(width, height, i, SUBSAMPLINGS[i % 5]))
    return images


def label_of(number):
    return 1000 + 3 * number


def write_images(folder, images, index=True, part_records=16, extra=lambda number: {}):
    with ofpipe.OFRecordWriter(folder, part_records=part_records) as writer:
        for i, data in enumerate(images):
            record = {"encoded": data, "class/label": label_of(i), "filename": f"photo{i}.jpg"}
            writer.write(record | extra(i))
    if index:
        ofpipe.build_index(folder)
    return folder


def expected_crop(data, window, flip, size, method=Image.Resampling.BILINEAR):
    """(3, H, W) from Pillow alone; `size` is (height, width)."""
    x, y, width, height = map(int, window)
    image = pillow_image(data).crop((x, y, x + width, y + height)).resize(size[::-1], method)
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)
    return pixels.flip(2) if flip else pixels


def assert_close_levels(actual, expected, most=0, mean=0.3):
    assert actual.shape == expected.shape
    difference = (actual.float() - expected.float()).abs()
    assert difference.max() <= most
    assert difference.mean() < mean


def assert_same_batches(actual, expected):
    assert len(actual) == len(expected)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def run_python(code, *args, env=None, timeout=120):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    environment = os.environ | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=timeout)


def run_cli(*args, env=None):
    command = [sys.executable, "-m", "ofpipe", *map(str, args)]
    environment = os.environ | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)


def distribution_distance(first, second):
    """Kolmogorov-Smirnov: the largest gap between the two cumulative distributions."""
    points = np.union1d(first, second)
    shares = [
        np.sort(sample).searchsorted(points, "right") / len(sample) for sample in (first, second)
    ]
    return np.abs(shares[0] - shares[1]).max()


def torchrun_command(ranks, *args):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    return [*launcher, "--master-addr=127.0.0.1", f"--master-port={port}", *map(str, args)]


LOOPBACK_ONLY = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


def assert_like_pillow(actual, expected, backend):
    """DALI weighs the pixels at a window's edge otherwise than Pillow."""
    if backend == "dali":
        assert_close_levels(actual, expected, most=60, mean=2)
        actual, expected = actual[..., 3:-3, 3:-3], expected[..., 3:-3, 3:-3]
    assert_close_levels(actual, expected, most=2 * (backend == "dali"), mean=0.4)


def checked_images(files):
    """EncodedImages with all that an index would store of them."""
    source = list_of([EncodedImage(file) for file in files])
    spec = Spec(apply_exif_orientation=True)
    samples = load_batch(Runtime(0), spec, source, np.arange(len(files))).samples
    return [samples.encoded_image(i) for i in range(len(files))]


def decode_windows(runtime, images, windows_of):
    """The pipeline's Batch for EncodedImages, with the windows that their upright sizes give."""
    output = OutputSpec(lambda _, sizes: window_crops(np.int32(windows_of(sizes))))
    spec = Spec((output,), apply_exif_orientation=True)
    return load_batch(runtime, spec, list_of(images), np.arange(len(images)))


def tool(name):
    spec = importlib.util.spec_from_file_location(name.replace("/", "_"), ROOT / f"tools/{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
