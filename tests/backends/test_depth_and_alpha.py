"""Images with more than 8 bits or with alpha give their picture, or name the argument for it."""

import io
import pickle
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from support import encode, jpeg, png, png_file, texture, write_images

import ofpipe
from ofpipe import DataError, ImageLoader, decode_image, nn

PHOTO = texture(48, 36)
RGB, GRAY = np.asarray(PHOTO), np.asarray(PHOTO.convert("L"))
WIDE_RGB, WIDE_GRAY = RGB.astype("u2"), GRAY.astype("u2")
NOISE = np.random.default_rng(0).integers(4, size=RGB.shape, dtype="u2")


def numbers(values, format="TIFF", **options):
    return encode(Image.fromarray(values), format, **options)


def deep_png(values, color_type):
    return png_file(PHOTO.size, 16, color_type, values.astype(">u2"))


def tiff(pixels, bits, order="<", deflated=False, planar=False):
    """Kinds that Pillow cannot write, of the photo's size. `pixels` has a strip for each plane."""
    strips = [zlib.compress(strip) if deflated else strip for strip in pixels]
    starts = np.cumsum([8, *map(len, strips)]).tolist()
    tags = {256: [48], 257: [36], 258: bits, 259: [8 if deflated else 1], 262: [1 + len(bits) // 3]}
    tags |= {273: starts[:-1], 277: [len(bits)], 279: [*map(len, strips)], 284: [1 + planar]}
    body, entries = b"".join(strips), b""
    for tag, values in tags.items():
        packed = struct.pack(f"{order}{len(values)}I", *values)
        if len(values) > 1:
            packed, body = struct.pack(f"{order}I", 8 + len(body)), body + packed
        entries += struct.pack(f"{order}HHI", tag, 4, len(values)) + packed
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def color_tiff(values, order, deflated):
    return tiff([values.astype(f"{order}u2").tobytes()], [16] * 3, order, deflated)


def with_first(values, first):
    values = values.copy()
    values[0, 0] = first
    return values


def drawing(mode, ink, ground=0, size=(48, 36), width=3):
    image = Image.new(mode, size, ground)
    ImageDraw.Draw(image).ellipse((5, 5, 40, 30), outline=ink, width=width)
    return image


def with_alpha(image, alpha):
    image = image.copy()
    image.putalpha(alpha)
    return image


def cut_out(image):
    return Image.composite(with_alpha(image, 255), Image.new("RGBA", image.size), SHAPE)


def with_spot(values, spot):
    """The middle pixel, where a glance falls first, and a few more."""
    values = values.copy()
    values[18, 24] = values[3, 5:12] = spot
    return values


def logo(ground=0):
    image = drawing("RGBA", "black", ground)
    ImageDraw.Draw(image).rectangle((41, 0, 47, 7), "red")
    return image


def card(paper, ink):
    """It has round corners, which are as transparent as they are of the paper's colour."""
    image = with_alpha(Image.new("RGB", (48, 36), paper), 0)
    ImageDraw.Draw(image).rounded_rectangle((0, 0, 47, 35), 9, paper)
    ImageDraw.Draw(image).line((8, 6, 30, 6), ink)
    return image


def palette_drawing():
    image = drawing("P", 1)
    image.putpalette([0, 0, 0, 0, 0, 0])
    return encode(image, "PNG", transparency=0)


def pixels_of(data, **options):
    return decode_image(data, **options).numpy()


def assert_shows(pixels, expected):
    np.testing.assert_array_equal(pixels, np.broadcast_to(np.atleast_3d(expected), pixels.shape))


SHAPE = drawing("L", 255, width=20)
TEN = {"bit_depth": 10}
TEN_BITS, FLOATS = numbers(WIDE_GRAY * 4, "PNG"), numbers(GRAY / np.float32(255))
INK = encode(drawing("RGBA", "black"), "PNG")
ON_WHITE = np.asarray(drawing("L", 0, 255))
LETTER = card("black", "white").rotate(15, expand=True)
BLANK = {
    "a hot pixel": (
        numbers(with_spot(WIDE_GRAY * 16, 20000)),
        {"value_range": (0, 4080)},
        with_spot(GRAY, 255),
    ),
    "clouds in colour": (
        png(with_spot(WIDE_RGB * 4, 9000)),
        {"value_range": (0, 1020)},
        with_spot(RGB, 255),
    ),
    "thermal": (numbers(WIDE_GRAY * 2 + 7800), {"value_range": (7800, 8310)}, GRAY),
    "CT": (
        numbers(with_first(WIDE_GRAY * 8 + 31744, 0)),
        {"value_range": (31744, 33784)},
        with_first(GRAY, 0),
    ),
    "0 to 20": (numbers(GRAY / np.float32(12.75)), {"value_range": (0, 20)}, GRAY),
    "0 and 1": (numbers(np.float32(GRAY > 99)), {"value_range": (0, 1)}, 255 * (GRAY > 99)),
    "0 and 255": (numbers(np.uint16(255) * (GRAY > 99)), {"bit_depth": 8}, 255 * (GRAY > 99)),
    "nearly black ink": (
        encode(drawing("RGBA", "#111"), "PNG"),
        {"background": "white"},
        np.maximum(ON_WHITE, 17),
    ),
    "logo": (encode(logo(), "PNG"), {"background": "white"}, logo("white").convert("RGB")),
    "10 bits": (TEN_BITS, TEN, GRAY),
    "12 bits and a dead pixel": (
        numbers(with_first(WIDE_GRAY * 16, 65535)),
        {"bit_depth": 12},
        with_first(GRAY, 255),
    ),
    "big-endian": (numbers((WIDE_GRAY * 4).astype(">u2")), TEN, GRAY),
    "PGM": (numbers((WIDE_GRAY * 4).astype("i4"), "PPM"), TEN, GRAY),
    "colour": (png(WIDE_RGB * 4 + NOISE), TEN, RGB),
    "8 bits in colour": (png(WIDE_RGB), {"bit_depth": 8}, RGB),
    "colour by its range": (png(WIDE_RGB * 3 + 9), {"value_range": (9, 774)}, RGB),
    "colour and alpha": (deep_png(np.dstack([WIDE_RGB * 4, WIDE_GRAY | 65535]), 6), TEN, RGB),
    "gray and alpha": (deep_png(np.dstack([WIDE_GRAY * 4, WIDE_GRAY | 65535]), 4), TEN, GRAY),
    **{
        f"TIFF {order}{deflated}": (color_tiff(WIDE_RGB * 4, order, deflated), TEN, RGB)
        for order in "<>"
        for deflated in (False, True)
    },
    "0 to 1": (FLOATS, {"value_range": (0, 1)}, GRAY),
    "-1 to 1": (numbers(GRAY / np.float32(127.5) - 1), {"value_range": (-1, 1)}, GRAY),
    "NaN": (
        numbers(with_first(GRAY / np.float32(255), np.nan)),
        {"value_range": (0, 1)},
        with_first(GRAY, 0),
    ),
    "metres": (
        numbers(GRAY / np.float32(20)),
        {"value_range": (0, 2.55)},
        np.minimum(5 * WIDE_GRAY, 255),
    ),
    "large floats": (numbers(GRAY * np.float32(200)), {"value_range": (0, 51000)}, GRAY),
    "32-bit integers": (numbers(GRAY.astype("i4") * 4), {"value_range": (0, 1020)}, GRAY),
    "black ink": (INK, {"background": "white"}, ON_WHITE),
    "WebP": (encode(drawing("RGBA", "black"), "WEBP"), {"background": 255}, ON_WHITE),
    "white ink": (
        encode(drawing("LA", (255, 255), (255, 0)), "PNG"),
        {"background": 0},
        255 - ON_WHITE,
    ),
    "palette": (palette_drawing(), {"background": (255, 255, 255)}, ON_WHITE),
}
TWELVE = (WIDE_GRAY * 16).reshape(-1, 2).astype("u4") @ [4096, 1]
SPECK = with_spot(GRAY * 0, 1)
VISIBLE = {
    "16 bits": (numbers(WIDE_GRAY * 257), GRAY),
    "16 bits in colour": (png(WIDE_RGB * 256 + NOISE), RGB),
    "dark": (png(RGB // 20), RGB // 20),
    "dark in 16 bits": (numbers(WIDE_GRAY // 20 * 257), GRAY // 20),
    "dark in colour": (png(WIDE_RGB // 20 * 256), RGB // 20),
    "dim in 16 bits": (numbers(WIDE_GRAY * 40), WIDE_GRAY * 40 >> 8),
    "dim and hazy": (numbers(WIDE_GRAY * 16 + 2500), WIDE_GRAY * 16 + 2500 >> 8),
    "dim in colour": (png(WIDE_RGB * 40), WIDE_RGB * 40 >> 8),
    "a speck on black": (numbers(WIDE_GRAY * 257 * SPECK), GRAY * SPECK),
    "flat": (numbers(WIDE_GRAY * 0 + 1000), 3),
    "flat with noise": (numbers(NOISE[..., 0] + 30000), 117),
    "pale in 16 bits": (numbers((WIDE_GRAY // 20 + 200) * 257), GRAY // 20 + 200),
    "black": (numbers(WIDE_GRAY * 0), 0),
    "black floats": (numbers(GRAY * np.float32(0)), 0),
    "floats": (numbers(with_first(GRAY.astype("f4"), np.nan)), with_first(GRAY, 0)),
    "dark floats": (numbers((GRAY // 20).astype("f4")), GRAY // 20),
    "PGM with a range": (b"P5 48 36 1020 " + (WIDE_GRAY * 4).astype(">u2").tobytes(), GRAY),
    "TIFF of 12 bits": (tiff([b"".join(int(n).to_bytes(3, "big") for n in TWELVE)], [12]), GRAY),
    "red ink": (encode(drawing("RGBA", "red"), "PNG"), drawing("RGB", "red")),
    "cut-out": (encode(cut_out(PHOTO), "PNG"), cut_out(PHOTO).convert("RGB")),
    "dark cut-out": (
        encode(cut_out(PHOTO.point(lambda level: level // 16)), "PNG"),
        np.asarray(cut_out(PHOTO))[..., :3] // 16,
    ),
    "letter on black": (encode(LETTER, "PNG"), LETTER.convert("RGB")),
    "card": (encode(card("white", "black"), "PNG"), card("white", "black").convert("RGB")),
    "opaque and flat": (encode(Image.new("RGBA", (9, 9), "black"), "PNG"), 0),
    "transparent": (encode(Image.new("RGBA", (9, 9)), "PNG"), 0),
}


@pytest.mark.parametrize("kind", BLANK)
def test_an_image_that_would_be_blank_names_the_argument_that_shows_it(kind):
    data, options, expected = BLANK[kind]
    with pytest.raises(DataError, match=f"`{next(iter(options))}=`"):
        decode_image(data)
    assert_shows(pixels_of(data, **options), expected)


@pytest.mark.parametrize("kind", VISIBLE)
def test_other_images_need_no_argument(kind):
    assert_shows(pixels_of(VISIBLE[kind][0]), VISIBLE[kind][1])


@pytest.mark.parametrize("kind", ["a hot pixel", "clouds in colour", "thermal", "CT", "colour"])
def test_a_depth_of_16_settles_the_doubt(kind):
    assert pixels_of(BLANK[kind][0], bit_depth=16).any()


def test_it_does_so_beside_a_range_for_floats():
    data = b"P6 48 36 65535 " + (WIDE_RGB * 4).astype(">u2").tobytes()
    assert pixels_of(data, bit_depth=16, value_range=(0, 1)).any()


def test_a_card_may_lie_on_a_background_of_its_own_colour():
    image = card("white", "black")
    assert_shows(pixels_of(encode(image, "PNG"), background="white"), image.convert("RGB"))


def test_thin_lines_in_a_large_image_are_found():
    image = Image.new("RGBA", (1024, 1024))
    ImageDraw.Draw(image).line((0, 500, 900, 500), "black")
    with pytest.raises(DataError, match="alpha"):
        decode_image(encode(image, "PNG", compress_level=1))


def test_a_background_shows_through_every_kind_of_transparency():
    files = [
        encode(with_alpha(PHOTO, PHOTO.convert("L")), "PNG"),
        encode(with_alpha(PHOTO.convert("L"), SHAPE), "PNG"),
        encode(PHOTO.quantize(16), "PNG", transparency=bytes(range(0, 256, 16))),
        encode(PHOTO.quantize(16), "GIF", transparency=3),
        encode(PHOTO, "PNG", transparency=PHOTO.getpixel((3, 3))),
    ]
    for data in files:
        image = Image.open(io.BytesIO(data)).convert("RGBA")
        expected = Image.alpha_composite(Image.new("RGBA", image.size, "teal"), image)
        difference = pixels_of(data, background="teal") - np.asarray(expected, int)[..., :3]
        assert abs(difference).max() <= 1
    keyed = numbers(WIDE_GRAY * 4, "PNG", transparency=4 * int(GRAY[3, 3]))
    assert_shows(pixels_of(keyed, background=0, **TEN), GRAY * (GRAY[3, 3] != GRAY))


def test_arguments_that_do_not_suit_the_file_are_errors():
    planes = [plane.astype("<u2").tobytes() for plane in (WIDE_RGB * 4).transpose(2, 0, 1)]
    for data, options, cause in [
        (numbers(WIDE_GRAY * 16), TEN, "do not fit in 10 bits"),
        (png(WIDE_RGB * 257), TEN, "do not fit in 10 bits"),
        (FLOATS, TEN, "`value_range=`"),
        (TEN_BITS, {"value_range": (0, 1)}, "add `bit_depth=`"),
        (INK, {"background": "black"}, "colour of `background=`"),
        (tiff(planes, [16] * 3, deflated=True, planar=True), TEN, "only 8 of the 16 bits"),
        (b"P6 48 36 65535 " + (WIDE_RGB * 4).astype(">u2").tobytes(), {}, "`bit_depth=`"),
    ]:
        with pytest.raises(DataError, match=cause):
            decode_image(data, **options)


@pytest.mark.parametrize(
    "options",
    [{"bit_depth": 7}, {"bit_depth": 10.0}, {"value_range": (1, 1)}, {"value_range": 1}]
    + [{"background": color} for color in ("paper", "#fff8", 256, 0.5, (1, 2))],
)
def test_bad_arguments_are_named(options):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(options))} must be"):
        decode_image(TEN_BITS, **options)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    files = [png(RGB), TEN_BITS, FLOATS, INK, jpeg(48, 36)]
    return write_images(tmp_path_factory.mktemp("mixed"), files)


ALL = {"bit_depth": 10, "value_range": (0, 1), "background": "white"}


def assert_all_show(images):
    for image, expected in zip(images, [RGB, GRAY, GRAY, ON_WHITE], strict=False):
        assert_shows(np.asarray(image), expected)


@pytest.mark.parametrize("train", [True, False])
def test_a_loader_stops_at_them_even_if_it_skips_bad_samples(mixed, any_backend, train):
    loader = ImageLoader(mixed, 5, 16, train, backend=any_backend, on_error="skip", **TEN)
    with pytest.raises(DataError, match=r"record [23], photo[23].jpg: .*`(value_range|background)"):
        list(loader)


def test_a_dataset_may_mix_all_kinds(mixed, any_backend):
    options = {"fit": "squash", "dtype": torch.uint8, "backend": any_backend}
    images, _ = next(iter(ImageLoader(mixed, 5, (36, 48), False, **options, **ALL)))
    assert_all_show(images.permute(0, 2, 3, 1))


def test_image_dataset_takes_the_arguments(mixed):
    dataset = pickle.loads(pickle.dumps(ofpipe.ImageDataset(mixed, **ALL)))
    assert_all_show(dataset[i][0] for i in range(4))
    with pytest.raises(DataError, match="photo1.jpg.*`bit_depth=`"):
        ofpipe.ImageDataset(mixed)[1]


def test_the_modules_take_the_arguments(mixed):
    records = nn.OFRecordReader(mixed, 5, part_name_suffix_length=5)()
    files = nn.OFRecordBytesDecoder("encoded")(records)
    whole = {"random_area": (1, 1), "random_aspect_ratio": (4 / 3, 4 / 3)}
    for make, given in [
        (lambda **more: nn.OFRecordImageDecoder("encoded", "RGB", **more), records),
        (
            lambda **more: nn.OFRecordImageDecoderRandomCrop("encoded", "RGB", **whole, **more),
            records,
        ),
        (lambda **more: nn.OFRecordImageGpuDecoderRandomCropResize(48, 36, **whole, **more), files),
    ]:
        assert_all_show(pickle.loads(pickle.dumps(make(**ALL)))(given))
        with pytest.raises(DataError, match="photo1.jpg.*`bit_depth=`"):
            make()(given)
    assert_all_show(nn.image.decode(color_space="RGB", **ALL)(files))
    with pytest.raises(DataError, match="photo2.jpg.*`value_range=`"):
        nn.image.decode()(files)


@pytest.mark.parametrize(("ground", "subject"), [(1000, 50000), (52000, 8000)])
def test_a_small_subject_on_a_plain_ground_loads(ground, subject):
    values = np.random.default_rng(0).normal(ground, 100, (200, 200)).astype("u2")
    values[20:32, 20:36] = subject
    assert_shows(pixels_of(numbers(values)), values >> 8)


def test_a_pale_icon_shows_on_the_ground_that_was_chosen():
    pale = (225, 232, 237)
    pixels = pixels_of(encode(drawing("RGBA", pale), "PNG"), background="white")
    assert_shows(pixels, drawing("RGB", pale, "white"))
