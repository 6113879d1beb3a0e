"""Images that would come out blank, and formats that need a plugin."""

import io
import json

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from support import encode, png, run_cli, texture, write_images
from support.sources import Converted, lines, put, small, tar_of, zip_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
PHOTO = texture(200, 150)
TEN_BITS = png(np.asarray(PHOTO).astype("u2") * 4)
FLOATS = encode(Image.fromarray(np.asarray(PHOTO.convert("L")) / np.float32(255)), "TIFF")
INK = encode(Image.merge("LA", [Image.new("L", PHOTO.size), PHOTO.convert("L")]), "PNG")
BLANK = {
    "10 bits": (TEN_BITS, ["--bit-depth", "10"], {"bit_depth": 10}),
    "0 to 1": (FLOATS, ["--value-range", "0", "1"], {"value_range": (0, 1)}),
    "ink": (INK, ["--background", "255,255,0"], {"background": "yellow"}),
}


@pytest.mark.parametrize("kind", BLANK)
def test_each_command_names_the_flag_that_a_blank_image_needs(run, kind):
    data, flags, options = BLANK[kind]
    put({"in/a/odd.png": data, "in/a/1.jpg": small(1), "in/b/2.jpg": small(2)})
    run("convert", "in", "d", "--skip-bad").assert_error("a/odd.png", flags[0])
    run("preview", "in").assert_error("odd.png", flags[0])
    verified, shown = run("verify", "in"), run("info", "in")
    assert (verified.status, shown.status) == (1, 0)
    for text in verified.out, shown.out:
        (line,) = (line for line in text.splitlines() if flags[0] in line)
        assert "odd.png" in line
    assert "odd.png" not in run("info", "in", *flags).out
    for command in ["verify", "in"], ["preview", "in"], ["convert", "in", "d"]:
        assert run(*command, *flags).status == 0
    stored = {record["filename"][0]: record["encoded"][0] for record in ofpipe.OFRecordDataset("d")}
    assert ofpipe.decode_image(stored[b"a/odd.png"]).equal(ofpipe.decode_image(data, **options))
    assert stored[b"a/1.jpg"] == small(1)


def test_bench_takes_the_flags(run):
    put({"in/0.png": png(np.asarray(texture(8, 8)).astype("u2") * 4)})
    command = "bench", "in", "--seconds", "0", "--batch-size", "1", "--size", "8"
    assert run(*command, "--bit-depth", "10").status == 0


@pytest.mark.parametrize("kind", BLANK)
@pytest.mark.parametrize("recoding", [{"baseline": True}, {"max_side": 100}, {"quality": 100}])
def test_recoding_stores_no_blank_image(kind, recoding):
    data, _, options = BLANK[kind]
    put({"in/0.png": data})
    with pytest.raises(ofpipe.DataError, match=f"0.png.*`{next(iter(options))}=`"):
        Converted("in", **recoding)
    stored = ofpipe.decode_image(Converted("in", **recoding, **options).records[0]["encoded"][0])
    expected = ofpipe.decode_image(data, **options)
    assert (stored.float().mean((0, 1)) - expected.float().mean((0, 1))).abs().max() < 6


def test_an_image_that_is_stored_anew_keeps_its_orientation():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    put({"in/0.png": encode(Image.open(io.BytesIO(INK)), "PNG", exif=exif)})
    stored = Converted("in", background="white").records[0]["encoded"][0]
    assert ofpipe.decode_image(stored, apply_exif_orientation=True).shape == (200, 150, 3)


def test_a_resumed_conversion_notices_another_depth():
    put({f"in/{i}.png": TEN_BITS for i in range(3)} | {"in/3.png": b"broken"})
    with pytest.raises(ofpipe.DataError, match="3.png"):
        ofpipe.convert("in", "d", parts=4, keep_order=True, bit_depth=12)
    ofpipe.convert("in", "d", parts=4, keep_order=True, bit_depth=10, skip_bad=True)
    for record in ofpipe.OFRecordDataset("d"):
        np.testing.assert_array_equal(ofpipe.decode_image(record["encoded"][0]), PHOTO)


def test_info_counts_blank_images_and_an_index_takes_them(run):
    tiny = png(np.asarray(texture(8, 8)).astype("u2") * 4)
    write_images("d", [tiny] * 1002, index=False, part_records=600)
    assert ofpipe.build_index("d").images == 1002
    for options, found, left in ([], 1000, 2), (["--all"], 1002, 0):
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
