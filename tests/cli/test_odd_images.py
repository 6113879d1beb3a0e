"""Images that would come out blank, and formats that need a plugin."""

import io
import json

import numpy as np
import pillow_heif
import pytest
from cli.helpers import Converted, lines, put, small, tar_of, zip_of
from PIL import Image, ImageDraw, PngImagePlugin
from support import encode, png, run_cli, texture

import ofpipe
from ofpipe._inspect import summary

pytestmark = pytest.mark.usefixtures("here")
PHOTO = texture(200, 150)
GRAY = np.asarray(PHOTO.convert("L"))


def numbers(values, format="TIFF"):
    return encode(Image.fromarray(values), format)


def drawing(mode, ink, ground=0):
    image = Image.new(mode, (600, 400), ground)
    ImageDraw.Draw(image).ellipse((50, 50, 500, 300), outline=ink, width=2)
    return image


def with_hot_pixel(values):
    values[0, 0] = 65535
    return values


def with_alpha(image, alpha):
    image = image.copy()
    image.putalpha(alpha)
    return image


def palette_drawing():
    image = drawing("P", 1)
    image.putpalette([0, 0, 0, 0, 0, 0])
    return encode(image, "PNG", transparency=0)


BLANK = {
    "10 bits": (numbers(GRAY.astype("u2") * 4), "16-bit"),
    "12 bits": (numbers(with_hot_pixel(GRAY.astype("u2") * 16), "PNG"), "16-bit"),
    "big-endian": (numbers((GRAY.astype("u2") * 4).astype(">u2")), "16-bit"),
    "10 bits in colour": (png(np.asarray(PHOTO).astype("u2") * 4), "16-bit"),
    "8 bits in colour": (png(np.asarray(PHOTO).astype("u2")), "16-bit"),
    "0 to 1": (numbers(GRAY / np.float32(255)), "not scaled"),
    "large floats": (numbers(GRAY * np.float32(200)), "clipped"),
    "black ink": (encode(drawing("RGBA", "black"), "PNG"), "alpha"),
    "white ink": (encode(drawing("LA", (255, 255), (255, 0)), "PNG"), "alpha"),
    "palette": (palette_drawing(), "alpha"),
}
VISIBLE = [
    numbers(GRAY.astype("u2") * 257),
    numbers(GRAY.astype("f4")),
    png(np.asarray(PHOTO).astype("u2") * 257),
    png(np.asarray(PHOTO) // 20),
    encode(drawing("RGBA", "red"), "PNG"),
    encode(with_alpha(PHOTO, PHOTO.convert("L")), "PNG"),
    encode(with_alpha(PHOTO, 255), "WEBP"),
]


@pytest.mark.parametrize("kind", BLANK)
def test_each_command_points_out_an_image_that_comes_out_blank(run, kind):
    data, cause = BLANK[kind]
    put({"in/a/odd.png": data, "in/a/1.jpg": small(1), "in/b/2.jpg": small(2)})
    converted, verified, shown = run("convert", "in", "d"), run("verify", "d"), run("info", "d")
    assert (converted.status, verified.status, shown.status) == (0, 0, 0)
    in_place = run("verify", "in").err, run("info", "in").out
    for text in converted.err, verified.err, shown.out, *in_place:
        (line,) = (line for line in text.splitlines() if "will come out" in line)
        assert "a/odd.png" in line and cause in line


def test_images_with_a_picture_are_not_pointed_out(run):
    put({f"in/{i}.png": data for i, data in enumerate(VISIBLE)})
    assert Converted("in").warnings == ""
    assert all(ofpipe.decode_image(data).max() > 8 for data in VISIBLE)


def test_blank_images_are_counted_over_parts_and_before_recoding(run, monkeypatch):
    put({f"in/{i}.png": BLANK["10 bits"][0] for i in range(7)})
    assert "7 images" in Converted("in", parts=3, baseline=True).warnings
    run("convert", "in", "d")
    monkeypatch.setattr(summary, "_MOST_DECODED", 5)
    for options, found, left in ([], 5, 2), (["--all"], 7, 0):
        images = json.loads(run("info", "d", "--json", *options).out)["images"]
        assert (images["blank"][0]["images"], images["not_checked_for_blank"]) == (found, left)


def test_a_png_with_much_text_converts(run):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", "x" * 2_000_000, zip=True)
    put({"in/0.png": encode(PHOTO, "PNG", pnginfo=notes)})
    commands = ["convert", "in", "d"], ["verify", "d"], ["info", "d"]
    assert [run(*command).status for command in commands] == [0, 0, 0]


@pytest.fixture(scope="module")
def heic():
    file = io.BytesIO()
    pillow_heif.from_pillow(texture(64, 64)).save(file)
    return file.getvalue()


@pytest.fixture
def register(monkeypatch):
    """Registers the plugin for this test alone."""
    Image.init()
    for table in "ID", "OPEN", "EXTENSION", "SAVE", "SAVE_ALL", "MIME":
        monkeypatch.setattr(Image, table, getattr(Image, table).copy())
    return pillow_heif.register_heif_opener


@pytest.mark.parametrize("source", ["in", "in.zip", "shard.tar"])
def test_files_that_need_a_plugin_are_named_and_work_once_it_is_there(heic, register, source):
    files = {"a/0.jpg": small(0), "a/IMG_1.HEIC": heic, "b/2.jpg": small(2), "b/x.h5": b"other"}
    shard = {"0.jpg": small(0), "1.heic": heic, "2.jpg": small(2)}
    shard = dict(sorted((shard | {f"{i}.cls": b"0" for i in range(3)}).items()))
    put({f"in/{name}": data for name, data in files.items()})
    put({"in.zip": zip_of(files), "shard.tar": tar_of(shard)})
    with pytest.raises(ofpipe.DataError, match="(?i)1.heic.*register_heif_opener.*`skip_bad=True`"):
        Converted(source)
    without = Converted(source, skip_bad=True)
    assert len(without.records) == 2
    assert "1.heic" in without.warnings.lower()
    with pytest.raises(ofpipe.DataError, match="register_heif_opener"):
        ofpipe.decode_image(heic)
    register()
    got = Converted(source)
    assert len(got.records) == 3 and "passed over" not in got.warnings
    np.testing.assert_array_equal(ofpipe.decode_image(heic), Image.open(io.BytesIO(heic)))
    for data in got.dataset, source:
        assert len(next(iter(ofpipe.ImageLoader(data, 3, 8)))[0]) == 3


def test_a_folder_or_list_of_such_files_alone_names_the_plugin(run, heic):
    put({"in/0.heic": heic, "in/1.heic": heic, "l.txt": lines("in/0.heic 3", "in/1.heic 4")})
    for source in "in", "l.txt":
        run("convert", source, "d").assert_error("0.heic", "plugin")
    assert run_cli("--plugin", "pillow_heif.HeifImagePlugin", "convert", "in", "d").returncode == 0
    assert len(ofpipe.OFRecordDataset("d")) == 2
    run("--plugin", "absent_plugin", "info", "d").assert_error("absent_plugin")
