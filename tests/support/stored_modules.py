"""Makes and runs the `nn` modules in tests/data/formats/modules-*.pt, by public names alone.

To add a release's fixture, call `store` with that release, from tests/data/formats.
"""

import inspect
from pathlib import Path

import fsspec
import torch

from ofpipe import nn

URL = "memory://stored-modules"


class RepeatedFlips(nn.CoinFlip):
    """Is a user's subclass, with other arguments than its base."""

    def __init__(self, times):
        super().__init__(4, 11)
        self.times = times

    def forward(self):
        return super().forward().repeat(self.times)


class Thumbnails(nn.image.Resize):
    def __init__(self, side):
        super().__init__((side, side), num_threads=2)
        self.gain = torch.nn.Parameter(torch.tensor(2.0))

    def forward(self, images):
        return super().forward(images)[0] * self.gain.detach()


def negate(module, arguments, output):
    return -output


def make_modules():
    """Returns a module of each public class, some of them changed as a user might."""
    takes_index_dir = "index_dir" in inspect.signature(nn.OFRecordReader).parameters
    index = {"index_dir": False} if takes_index_dir else {}
    modules = {
        "reader": nn.OFRecordReader(Path("v1/data"), 4, 2, "part-", 5, True, 5, True, 3, **index),
        "remote": nn.OFRecordReader(URL, 3, 2, "part-", 5, rank=1, world_size=2, num_threads=1),
        "unseeded": nn.OFRecordReader("v1/data", 4, 2, "part-", 5, True, 3, num_threads=2),
        "labels": nn.OFRecordRawDecoder("class/label", (), torch.int32),
        "names": nn.OFRecordRawDecoder("filename", (8,), torch.int8, truncate=True),
        "files": nn.OFRecordBytesDecoder("encoded"),
        "whole": nn.OFRecordImageDecoder("encoded", backend="pillow", num_threads=2),
        "windows": nn.OFRecordImageDecoderRandomCrop("encoded", "RGB", 3),
        "resized": nn.OFRecordImageGpuDecoderRandomCropResize(9, 7, num_threads=1),
        "upright": nn.image.decode(torch.float32, "GRAY"),
        "resize": nn.image.Resize((8, 6), interpolation_type="area"),
        "flip": nn.image.flip(),
        "floats": nn.image.normalize([60.0], [120.0]),
        "align": nn.image.batch_align((7, 9, 3), torch.float32, 1),
        "coin": nn.CoinFlip(4, 5),
        "meta": nn.CoinFlip(4, 5).to("meta"),
        "normalize": nn.CropMirrorNormalize("RGB", "NHWC", 4, 5, mean=[120.0], std=[60.0]),
        "crop": nn.RandomCrop(4, 7),
        "boxes": nn.CropAndResize(3, "nearest", -1.0),
        "patches": nn.ExtractImagePatches(2, 3, 1, "SAME"),
        "repeated": RepeatedFlips(3),
        "thumbnails": Thumbnails(3),
    }
    modules["whole"].color_space = "RGB"
    modules["windows"].random_area = [0.2, 0.5]
    modules["windows"].eval().note = "set by the user"
    modules["normalize"].register_forward_hook(negate)
    return torch.nn.ModuleDict(modules)


def next_batches(modules):
    """Calls each module, and returns the results by name."""
    for file in Path("v1/data").rglob("part-*"):
        fsspec.filesystem("memory").pipe(f"{URL}/{file.relative_to('v1/data')}", file.read_bytes())
    records = modules.reader()
    files, flips = modules.files(records), modules.coin()
    small = modules.resize(modules.windows(records))[0]
    return {
        "readers": [modules.names(modules[name]()) for name in ("remote", "unseeded")],
        "labels": modules.labels(records),
        "whole": modules.thumbnails(modules.whole(records)),
        "upright": [image.double().sum() for image in modules.upright(files)],
        "resized": modules.resized(files),
        "aligned": modules.align(modules.floats(modules.flip(small, flips))),
        "normalized": modules.normalize(small, flips),
        "crops": modules.crop(small),
        "boxes": modules.boxes(small, [[0.1, 0.2, 0.7, 1.3]], [2]),
        "patches": modules.patches(small),
        "repeated": modules.repeated(),
    }


def store(path):
    """Stores modules before and after their first use, each with the batches that came next."""
    new, used = make_modules(), make_modules()
    next_batches(used)
    torch.save({"new": new, "used": used}, path)
    stored = torch.load(path, weights_only=False)
    batches = {"new": next_batches(new), "used": next_batches(used)}
    torch.save({name: (stored[name], batches[name]) for name in stored}, path)
