"""Holds the rows of the commands and of imports, each in a new process."""

import compileall
import os
import subprocess
import sys
from functools import cache, partial

import ofpipe
from call_rows.datasets import tars_in
from call_rows.inputs import Inputs
from call_rows.table import Call, Calls, row

_EACH_FILE = """
import glob, sys
from PIL import Image
for path in glob.glob(sys.argv[1] + "/*/*"):
    with Image.open(path) as image:
        {}
"""
_WITH_TORCHVISION = """
import sys, time, torch, torchvision
from torchvision import transforms
steps = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor()])
loader = torch.utils.data.DataLoader(torchvision.datasets.ImageFolder(sys.argv[1], steps), 16)
"""
_SHEET = "torchvision.utils.save_image(next(iter(loader))[0], sys.argv[2])"
_TIMING = "end = time.time() + 0.2\nwhile time.time() < end: next(iter(loader))"


def _run(*words: object) -> None:
    subprocess.run([*map(str, words)], check=True, capture_output=True)


@cache
def _compile() -> None:
    """Makes the bytecode that an installation has, and a source tree may lack."""
    compileall.compile_dir(os.path.dirname(ofpipe.__file__), quiet=1)


def _ofpipe(*words: object) -> Call:
    _compile()
    return partial(_run, sys.executable, "-m", "ofpipe", *words)


def _script(code: str, *words: object) -> Call:
    _compile()
    return partial(_run, sys.executable, "-c", code, *words)


@row("import ofpipe: alone; with ImageLoader", "Pillow; torchvision")
def _(data: Inputs) -> Calls:
    ours = data.either("import ofpipe", "from ofpipe import ImageLoader")
    return _script(ours), _script(data.either("import PIL.Image", "import torchvision"))


@row("ofpipe convert", "tar and sync, which check no image")
def _(data: Inputs) -> Calls:
    def theirs() -> None:
        (folder := data.fresh()).mkdir()
        _run("tar", "cf", folder / "all.tar", "-C", data.folder, ".")
        _run("sync", folder / "all.tar")

    source = data.folder
    return lambda: _ofpipe("convert", source, data.fresh(), "--threads", data.threads)(), theirs


@row("ofpipe extract", "tar")
def _(data: Inputs) -> Calls:
    def theirs() -> None:
        os.mkdir(folder := data.fresh())
        _run("tar", "xf", shard, "-C", folder, "--wildcards", "*.jpg")

    parts, (shard,) = data.parts, tars_in(data.shards)
    return lambda: _ofpipe("extract", parts, data.fresh())(), theirs


def _checking(data: Inputs) -> Call:
    return _script(_EACH_FILE.format("image.draft('RGB', (1, 1)); image.load()"), data.folder)


@row("ofpipe index", "Pillow's check of each image, at an eighth")
def _(data: Inputs) -> Calls:
    return _ofpipe("index", data.parts, "--force", "--threads", data.threads), _checking(data)


@row("ofpipe verify", "Pillow's check of each image, at an eighth")
def _(data: Inputs) -> Calls:
    return _ofpipe("verify", data.parts, "--threads", data.threads), _checking(data)


@row("ofpipe info", "Pillow's reading of each header")
def _(data: Inputs) -> Calls:
    return _ofpipe("info", data.parts), _script(_EACH_FILE.format("image.size"), data.folder)


@row("ofpipe cache", "du")
def _(data: Inputs) -> Calls:
    _ofpipe("index", data.folder)()
    return _ofpipe("cache"), partial(_run, "du", "-a", os.environ["OFPIPE_INDEX_DIR"])


@row("ofpipe preview", "torchvision")
def _(data: Inputs) -> Calls:
    sheet = data.scratch / "sheet.png"
    ours = _ofpipe("preview", data.parts, "--count", 16, "--output", sheet)
    return ours, _script(_WITH_TORCHVISION + _SHEET, data.folder, sheet)


@row("ofpipe bench: 0.2 s for each back end", "torch's loader, for 0.2 s")
def _(data: Inputs) -> Calls:
    ours = _ofpipe("bench", data.parts, "--seconds", 0.2, "--batch-size", 16)
    return ours, _script(_WITH_TORCHVISION + _TIMING, data.folder)
