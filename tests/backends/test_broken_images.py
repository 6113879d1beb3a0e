"""Files that Pillow would fill in, or refuse without need."""

import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, PngImagePlugin
from support import encode, jpeg, pillow_image, png, png_around, run_python, texture, write_images

from ofpipe import DataError, ImageLoader, _core, decode_image

END = b"\xff\xd9"


@pytest.fixture(params=[False, True], ids=["strict", "lenient"])
def pillow_setting(request, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", request.param)
    yield
    assert ImageFile.LOAD_TRUNCATED_IMAGES is request.param


def assert_refused(data, backend):
    with pytest.raises(DataError, match="truncated|corrupt"):
        decode_image(data, (0, 0, 4, 4), backend=backend)


@pytest.mark.parametrize("options", [{}, {"subsampling": "gray"}, {"restart_marker_rows": 1}])
def test_a_cut_progressive_jpeg_with_an_end_marker(any_backend, options, pillow_setting):
    data = jpeg(64, 48, progressive=True, **options)
    np.testing.assert_array_equal(decode_image(data, backend=any_backend), pillow_image(data))
    for end in [*range(200, len(data) - 3, 197), data.rindex(b"\xff\xda"), len(data) - 6]:
        assert_refused(data[:end] + END, any_backend)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_in_a_last_mcu_row_of_one_line(any_backend, progressive):
    data = jpeg(320, 33, progressive=progressive)
    for lost in 60, 200, 400:
        assert_refused(data[:-lost] + END, any_backend)


@pytest.mark.parametrize("progressive", [False, True])
def test_cuts_are_found_without_the_core(monkeypatch, progressive):
    monkeypatch.setattr(_core, "missing_reason", "it was not built")
    data = jpeg(320, 33, progressive=progressive)
    np.testing.assert_array_equal(decode_image(data, backend="pillow"), pillow_image(data))
    for lost in 200, 400, len(data) // 2:
        assert_refused(data[:-lost] + END, "pillow")


@pytest.mark.parametrize("rows", [1, 10, 23])
def test_a_png_with_too_few_rows(any_backend, rows, pillow_setting):
    pixels = np.asarray(texture(32, 24))
    assert_refused(png(pixels, rows=rows), any_backend)


def test_a_png_may_end_in_black_rows(backend):
    pixels = np.array(texture(32, 24))
    pixels[10:] = 0
    np.testing.assert_array_equal(decode_image(png(pixels), backend=backend), pixels)


@pytest.mark.parametrize(
    "format", ["PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "TGA", "PCX", "ICO"]
)
def test_a_cut_file_of_any_format(backend, format, pillow_setting):
    data = encode(texture(64, 48), format)
    np.testing.assert_array_equal(decode_image(data, backend=backend), pillow_image(data))
    for share in 0.5, 0.9:
        assert_refused(data[: int(len(data) * share)], backend)


def test_a_png_whose_decoder_fails_in_the_last_row(backend, pillow_setting):
    """It has all its bytes, so only the decoder's error shows the damage."""
    rows = [b"\0" + row.tobytes() for row in np.asarray(texture(32, 24))]
    rows[-1] = b"\x09" + rows[-1][1:]  # no such filter
    assert_refused(png_around(zlib.compress(b"".join(rows)), (32, 24), 8, 2), backend)


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_damaged_picture_in_an_icns_file(backend, is_cut, pillow_setting):
    def icns(picture):
        entry = b"ic07" + (8 + len(picture)).to_bytes(4, "big") + picture  # 128 x 128
        return b"icns" + (8 + len(entry)).to_bytes(4, "big") + entry

    image = texture(128, 128).convert("RGBA")
    picture = encode(image, "PNG")
    np.testing.assert_array_equal(
        decode_image(icns(picture), backend=backend), pillow_image(picture)
    )
    rows = b"".join(b"\x09" + row.tobytes() for row in np.asarray(image))  # no such filter
    damaged = picture[:-500] if is_cut else png_around(zlib.compress(rows), image.size, 8, 6)
    assert_refused(icns(damaged), backend)


def test_a_cut_heic_file_is_told_from_a_black_one(tmp_path):
    pytest.importorskip("pillow_heif")
    texture(64, 48).save(tmp_path / "photo.png")
    code = """
        import io, sys, ofpipe, pillow_heif
        from PIL import Image, ImageFile
        pillow_heif.register_heif_opener()  # for good, hence a process of its own
        ImageFile.LOAD_TRUNCATED_IMAGES = True
        Image.new("RGB", (64, 48)).save(black := io.BytesIO(), "HEIF")
        Image.open(sys.argv[1]).save(photo := io.BytesIO(), "HEIF")
        print(ofpipe.decode_image(black.getvalue()).max().item())
        ofpipe.decode_image(photo.getvalue()[:-200])
    """
    result = run_python(code, tmp_path / "photo.png")
    assert result.stdout == "0\n"
    assert "DataError" in result.stderr.splitlines()[-1]


def test_a_loader_skips_them(tmp_path, any_backend, pillow_setting):
    good = encode(texture(32, 24), "PNG")
    cut = [good[:-300], png(np.asarray(texture(32, 24)), rows=5)]
    cut.append(jpeg(32, 24, progressive=True)[:-90] + END)
    data = write_images(tmp_path, [good, *cut, good], index=False)
    loader = ImageLoader(data, 5, 8, train=False, on_error="skip", backend=any_backend)
    assert [len(images) for images, _ in loader] == [2]
    assert [error.record for error in loader.skipped] == [1, 2, 3]


@pytest.mark.parametrize("kind", ["zTXt", "iTXt", "iCCP"])
def test_a_png_with_much_text_keeps_its_pixels_and_orientation(backend, kind):
    image, notes, exif = texture(32, 24), PngImagePlugin.PngInfo(), Image.Exif()
    text, exif[0x0112] = "x" * 2_000_000, 3
    if kind != "iCCP":
        (notes.add_text if kind == "zTXt" else notes.add_itxt)("Comment", text, zip=True)
    profile = text.encode() if kind == "iCCP" else None
    data = encode(image, "PNG", pnginfo=notes, exif=exif, icc_profile=profile)
    actual = decode_image(data, backend=backend, apply_exif_orientation=True)
    np.testing.assert_array_equal(actual, image.rotate(180))
