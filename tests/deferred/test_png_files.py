"""A DataLoader's PNG files are decoded by the core, and leave the same images as in Pillow."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from support import encode, texture
from support.loaders import Made, assert_as_torch, training
from support.pngs import KINDS_OF_PNG, PALETTE, RGB, RGB_ALPHA, any_png
from torchvision.datasets import ImageFolder

import ofpipe
from ofpipe._deferred import notes

DATE = [(b"tEXt", b"date\0today")]
FILES = [
    any_png(kind, 90 + i, 120 - i, i, late=DATE * (i % 2))[0] for i, kind in enumerate(KINDS_OF_PNG)
]


def opened(file):
    return Image.open(io.BytesIO(file))


def test_every_kind_stays_on_the_fast_way_through_convert():
    files = [file for file, kind in zip(FILES, KINDS_OF_PNG, strict=True) if kind != (16, 0)]
    steps = training()
    stats = assert_as_torch(
        Made(files, lambda file: steps(opened(file).convert("RGB"))), epochs=3
    ).stats
    assert stats.images == 3 * len(files)
    assert not stats.exits


def test_alpha_stays_there_after_a_load_as_in_hugging_faces_datasets():
    def converted(file):
        (image := opened(file)).load()
        return image.getexif().get(274, 1), training()(image.convert("RGB"))

    assert not assert_as_torch(Made([any_png((8, RGB_ALPHA), 50, 40)[0]], converted)).stats.exits


def test_an_image_dataset_defers_no_alpha_that_matters(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/0.png").write_bytes(any_png((8, RGB_ALPHA), 50, 40)[0])
    for background, fast in (None, 1), ("teal", 0):
        dataset = ofpipe.ImageDataset(tmp_path, training(), background=background)
        assert assert_as_torch(dataset).stats.fast_images == fast


def loaded(image):
    image.load()
    return image, image.text, image.fp, image.tile


def repainted(image):
    if image.mode == "P":
        image.palette.palette = bytes(reversed(image.palette.palette))
    return image.convert("RGB")


def repainted_between(image, dirty=False):
    """Pillow ignores an edit of a palette that it has used, unless that is marked as dirty."""
    first = image.convert("RGB")
    if image.mode == "P":
        image.palette.palette = image.palette.palette[::-1]
        if dirty:
            image.palette.dirty = 1
    return first, image.convert("RGB"), image.getpalette(), image.convert("RGB")


USES = {
    "load": loaded,
    "array": np.array,
    "gray": lambda image: image.convert("L"),
    "convert and keep": lambda image: (image.convert("RGB"), np.array(image), image.getpalette()),
    "nearest": lambda image: image.resize((31, 17), Image.Resampling.NEAREST),
    "crop": lambda image: image.crop((3, 4, 30, 20)),
    "expand": lambda image: ImageOps.expand(image, 2),
    "repainted": repainted,
    "repainted between": repainted_between,
    "repainted between and marked": lambda image: repainted_between(image, dirty=True),
}


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")  # from older Pillows
@pytest.mark.parametrize("use", USES)
def test_any_use_of_any_kind(use):
    keyed = any_png((8, RGB), 70, 60, early=[(b"tRNS", bytes(6))])[0]
    translucent = any_png((8, PALETTE), 70, 80, early=[(b"tRNS", bytes(range(99)))])[0]
    dataset = Made([*FILES, keyed, translucent], lambda file: USES[use](opened(file)))
    stats = assert_as_torch(dataset, epochs=2, collate_fn=list).stats
    assert not any(place.is_file for place in stats.exits)


def test_image_folder_gets_the_same_from_bare_files_and_from_others(tmp_path):
    (tmp_path / "a").mkdir()
    bare = [any_png(kind, 32, 30, i)[0] for i, kind in enumerate(KINDS_OF_PNG)]
    short = any_png((8, RGB), 32, 32, changed=lambda lines: lines[:-200])[0]
    for number, file in enumerate([*FILES, *bare, any_png((8, RGB), 150, 150)[0], short, b""]):
        (tmp_path / f"a/{number}.png").write_bytes(file)
    folder = ImageFolder(tmp_path)
    folder.samples.append((str(tmp_path / "missing.png"), 0))

    def image_or_error(number):
        try:
            return folder[number][0]
        except (OSError, SyntaxError) as error:
            return type(error), str(error)

    assert_as_torch(Made(range(len(folder)), image_or_error), collate_fn=list)


def test_image_folder_needs_no_parser_for_a_bare_file(tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    file, values = any_png((8, RGB), 32, 32)
    (tmp_path / "a/0.png").write_bytes(file)
    monkeypatch.delattr(PngImagePlugin.PngStream, "chunk_IHDR")
    ((images, _),) = ofpipe.DataLoader(ImageFolder(tmp_path, np.array))
    assert np.array_equal(images[0], values)


def test_images_that_are_kept_whole_count_towards_a_batchs_memory(monkeypatch):
    def third_crop_is_made_at_once(file):
        image = opened(file)
        for _ in range(2):
            np.asarray(image.crop((0, 0, 9, 9)))
        return image.crop((0, 0, 40, 40))._note.source.data != file

    monkeypatch.setattr(notes, "_MOST_HELD", 1 << 20)
    file = encode(texture(16, 16).resize((1000, 1000), Image.Resampling.NEAREST), "PNG")
    loader = ofpipe.DataLoader(Made([file], third_crop_is_made_at_once))
    assert 4096 < len(file) < 8 * 40 * 40  # so that the index takes it, and it looks small
    assert all(made for _ in range(2) for made in loader)


def test_image_folder_still_calls_a_wrapper_around_open(tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/0.png").write_bytes(any_png((8, RGB), 20, 20)[0])
    monkeypatch.setattr(Image, "open", lambda file, own=Image.open: ImageOps.flip(own(file)))
    assert_as_torch(ImageFolder(tmp_path), collate_fn=list)
