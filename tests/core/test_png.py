"""The core decodes PNG files to Pillow's bytes, and leaves to Pillow all that is in doubt."""

import io
import mmap
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, PngImagePlugin
from support import assert_same_batches, encode, pillow_image, png_around, texture, write_images
from support.pngs import (
    GRAY,
    GRAY_ALPHA,
    KINDS_OF_PNG,
    PALETTE,
    RGB,
    RGB_ALPHA,
    any_png,
    filtered,
    packed,
)
from torchvision.transforms import v2

import ofpipe
from ofpipe import DataError, ImageLoader, augment, decode_image
from ofpipe._base.encoded import EncodedImage
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._plan.crops import window_crops
from ofpipe._sources.image_list import list_of

ALL_KINDS = [any_png(kind, 70 + i, 90 - i, i)[0] for i, kind in enumerate(KINDS_OF_PNG)]


@pytest.fixture
def pillows_decodes(monkeypatch):
    """Lists the PNG files that Pillow's own decoder starts on."""
    started, prepare = [], PngImagePlugin.PngImageFile.load_prepare
    monkeypatch.setattr(
        PngImagePlugin.PngImageFile, "load_prepare", lambda png: (started.append(1), prepare(png))
    )
    return started


def outcome(data, **options):
    try:
        return decode_image(data, **options).numpy().tobytes()
    except DataError as error:
        return type(error), str(error)


def assert_as_pillow(data, **options):
    found = outcome(data, backend="native", **options)
    assert found == outcome(data, backend="pillow", **options)
    return found


@pytest.mark.parametrize("kind", KINDS_OF_PNG, ids=str)
def test_any_window_of_any_kind(kernels, kind, pillows_decodes):
    rng = np.random.default_rng(KINDS_OF_PNG.index(kind))
    for seed in range(12):
        width, height = (int(rng.integers(1, rng.choice([5, 40, 150]))) for _ in range(2))
        data, values = any_png(kind, width, height, seed)
        x, y = int(rng.integers(width)), int(rng.integers(height))
        window = x, y, int(rng.integers(width - x)) + 1, int(rng.integers(height - y)) + 1
        pillows_decodes.clear()
        options = {"bit_depth": 16, "background": "teal" if seed % 2 else None}
        found = outcome(data, window=window, **options)
        assert not pillows_decodes
        assert found == outcome(data, window=window, backend="pillow", **options)
        assert pillows_decodes
        if kind == (8, RGB):
            assert found == values[y:, x:][: window[3], : window[2]].astype(np.uint8).tobytes()


def test_paeth_chooses_rightly_among_all_neighbours(kernels):
    """Each pair of rows holds one corner with every left and upper neighbour."""
    left, up = np.indices((256, 256)).reshape(2, -1)
    for corners in np.arange(256).reshape(8, -1):
        rows = np.zeros((len(corners), 4, 2, 2**14, 2), np.uint8)
        rows[:, :, 0, :, 0] = corners[:, None, None]
        rows[:, :, 0, :, 1], rows[:, :, 1, :, 0] = up.reshape(4, -1), left.reshape(4, -1)
        rows = rows.reshape(-1, 2**15)
        # Stored as they are, the zeros after each left neighbour show the filter's choice.
        lines = np.column_stack([np.tile([0, 4], len(rows) // 2).astype(np.uint8), rows])
        data = png_around(zlib.compress(lines.tobytes(), 0), rows.shape[::-1], 8, GRAY)
        expected = np.asarray(Image.open(io.BytesIO(data)))
        assert np.array_equal(decode_image(data).numpy()[..., 0], expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"train": False, "interpolation": "bicubic", "dtype": torch.float16},
        {"color": "GRAY", "mean": 0.5, "std": 0.2},
        {"reducing_gap": 1, "channels_last": True},
        {"augment": augment.TrivialAugmentWide()},
        {"size": 40, "augment": [v2.RandomHorizontalFlip(), v2.RandomCrop(29), v2.CenterCrop(20)]},
        {"views": [ofpipe.View(24, count=3), ofpipe.View(9)]},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_loaders_give_pillows_batches_in_each_format(tmp_path, options):
    others = [encode(texture(61, 47, 3), name) for name in ("WEBP", "BMP", "GIF", "TIFF")]
    gray = encode(texture(33, 80).convert("L"), "TIFF")
    data = write_images(tmp_path, [*ALL_KINDS, *others, gray])
    settings = {"seed": 1, **({} if "views" in options else {"size": 20}), **options}
    ours, theirs = (ImageLoader(data, 4, backend=name, **settings) for name in ("native", "pillow"))
    assert_same_batches(list(ours), list(theirs))
    assert ours.stats.fallback_images == len(others) + 1


@pytest.mark.parametrize("level", [0, 1, 9])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_checked_file_gives_the_same_rows_without_its_end(tmp_path, level, in_place):
    files = [any_png((8, RGB), 150, 300, seed, level)[0] for seed in range(6)]
    # Where noise follows a plain sky, blocks that are stored follow compressed ones.
    noise = np.random.default_rng(0).integers(256, size=(400, 200, 3), dtype=np.uint8)
    noise[:60] = 7
    files.append(encode(Image.fromarray(noise), "PNG", compress_level=level))
    if in_place:
        (data := tmp_path / "photos").joinpath("a").mkdir(parents=True)
        for i, file in enumerate(files):
            (data / f"a/{i}.png").write_bytes(file)
    else:
        data = write_images(tmp_path, files)
    settings = {"seed": 0, "area": (0.01, 0.3), "fields": []}
    ours, theirs = (ImageLoader(data, 7, 16, backend=b, **settings) for b in ("native", "pillow"))
    for _ in range(8):
        assert_same_batches(list(ours), list(theirs))


def no_such_filter(lines):
    """Spoils the last row of an RGB image that is 40 wide."""
    return lines[: -1 - 3 * 40] + b"\5" + lines[-3 * 40 :]


def test_a_file_that_is_damaged_after_its_check_fails_with_every_crop(tmp_path, cache_folder):
    (folder := tmp_path / "photos/a").mkdir(parents=True)
    files = [any_png((8, RGB), 40, 640, changed=each)[0] for each in (bytes, no_such_filter)]
    whole, damaged = (file.ljust(max(map(len, files)), b"\0") for file in files)
    (folder / "0.png").write_bytes(whole)
    options = {"area": (0.01, 0.02), "seed": 0, "fields": []}
    assert len(list(ImageLoader(folder.parent, 1, 8, **options))) == 1
    (entries,) = cache_folder.glob("*.entries")
    assert entries.read_bytes()[26:28] == b"\1\0"  # the mark of a whole PNG
    (folder / "0.png").write_bytes(damaged)
    with pytest.raises(DataError, match=r"0\.png"):
        list(ImageLoader(folder.parent, 1, 8, **options))


def test_the_rows_below_the_window_of_a_checked_file_are_not_inflated():
    whole, damaged = (any_png((8, RGB), 40, 640, changed=c)[0] for c in (bytes, no_such_filter))
    source = list_of([EncodedImage(damaged)])
    source.samples.is_checked[:] = True  # as no index would say of these bytes
    top = OutputSpec(lambda *_: window_crops(np.array([[0, 0, 40, 600]], np.int32)))
    (output,) = load_batch(Runtime(0), Spec((top,)), source, np.arange(1)).or_raise().outputs
    assert np.array_equal(output.array(0), np.asarray(pillow_image(whole))[:600])


def test_a_huge_file_leaves_no_memory_behind():
    huge = png_around(zlib.compress(bytes(6000 * (1 + 3 * 6000)), 1), (6000, 6000), 8, RGB)
    resident = Path("/proc/self/statm")
    before = int(resident.read_text().split()[1])
    decode_image(huge, (0, 0, 8, 8))
    assert (int(resident.read_text().split()[1]) - before) * mmap.PAGESIZE < 50e6


def test_damage_has_the_outcome_that_pillow_gives():
    rng, refused = np.random.default_rng(0), 0
    for number in range(600):
        data = bytearray(ALL_KINDS[number % len(ALL_KINDS)])
        place = int(rng.choice([rng.integers(60), rng.integers(len(data)), -rng.integers(1, 30)]))
        if number % 3:
            data[place] ^= 1 << int(rng.integers(8))
        else:
            del data[place:]
        refused += type(assert_as_pillow(bytes(data), window=(0, 0, 1, 1))) is tuple
    assert 400 < refused < 600


@pytest.mark.parametrize(
    "changed",
    [
        lambda lines: lines[:-1],
        lambda lines: lines[: -1 - 3 * 40],
        no_such_filter,
    ],
    ids=["a byte short", "a row short", "no such filter"],
)
def test_wrong_rows_under_right_checksums_fail_with_every_crop(changed):
    data = any_png((8, RGB), 40, 200, changed=changed)[0]
    assert assert_as_pillow(data, window=(0, 0, 4, 4))[0] is DataError


def turned(number):
    exif = Image.Exif()
    exif[0x112] = number
    return exif.tobytes()[6:]


XMP = b"XML:com.adobe.xmp\0\0\0\0\0" + b'<x tiff:Orientation="8"/>'
CHUNKS = {
    "text": (b"tEXt", b"interlace\0yes"),
    "exif": (b"eXIf", turned(6)),
    "xmp": (b"iTXt", XMP),
    "gamma": (b"gAMA", b"\0\0\xb1\x8f"),
    "private": (b"prIv", b"anything"),
    "short gamma": (b"gAMA", b"\0"),
    "unknown and critical": (b"ABCD", b""),
    "frames": (b"acTL", b"\0\0\0\1\0\0\0\0"),
    "transparent": (b"tRNS", b"\0\1"),
    "second palette": (b"PLTE", bytes(range(255))),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CHUNKS)
@pytest.mark.parametrize("where", ["early", "late"])
def test_other_chunks_count_as_in_pillow(name, where, pillows_decodes):
    for kind in (8, GRAY), (4, PALETTE), (8, RGB):
        data = any_png(kind, 30, 20, **{where: [CHUNKS[name]]})[0]
        pillows_decodes.clear()
        found = outcome(data, apply_exif_orientation=True, background="red")
        if name in ("text", "gamma", "private") or (where == "early" and name in ("exif", "xmp")):
            assert not pillows_decodes
        assert found == outcome(
            data, apply_exif_orientation=True, background="red", backend="pillow"
        )
        if turn := {"exif": "ROTATE_270", "xmp": "ROTATE_90"}.get(name):
            assert found == pillow_image(data).transpose(Image.Transpose[turn]).tobytes()


def test_numbers_past_the_palette_are_as_in_pillow():
    lines = filtered(packed(np.arange(256).reshape(16, 16), 8), 1, np.zeros(16, int))
    data = png_around(zlib.compress(lines), (16, 16), 8, PALETTE, [(b"PLTE", bytes(range(9, 39)))])
    assert_as_pillow(ALL_KINDS[8])  # whose colours must not linger
    assert assert_as_pillow(data) == pillow_image(data).tobytes()


@pytest.mark.parametrize("color", [GRAY_ALPHA, RGB_ALPHA])
def test_the_core_clears_no_drawing_that_would_be_blank(color):
    rng, stops = np.random.default_rng(color), 0
    for _ in range(150):
        width, height = rng.integers(1, 24, 2).tolist()
        values = np.zeros((height, width, 2 if color == GRAY_ALPHA else 4), int)
        values[..., :-1] = rng.integers(60) * (rng.random((height, width, 1)) < rng.random() / 4)
        values[..., -1] = 255 * (rng.random((height, width)) < rng.choice([0.5, 0.99, 1]))
        lines = filtered(packed(values, 8), values.shape[2], np.ones(height, int))
        data = png_around(zlib.compress(lines), (width, height), 8, color)
        stops += type(assert_as_pillow(data)) is tuple
        assert_as_pillow(data, background="white")
    assert 10 < stops < 140


@pytest.mark.parametrize("height", [1, 2, 7, 8])
def test_an_interlaced_file_needs_all_its_passes(height):
    values = np.asarray(texture(9, height).convert("L")) | 1
    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
    passes = [values[top::down, left::across] for left, top, across, down in [*adam7, (0, 1, 1, 2)]]
    lines = [b"\0" + row.tobytes() for rows in passes for row in rows if row.size]

    def interlaced(lines):
        data = bytearray(png_around(zlib.compress(b"".join(lines)), (9, height), 8, GRAY))
        data[28] = 1
        data[29:33] = zlib.crc32(data[12:29]).to_bytes(4, "big")
        return bytes(data)

    assert np.array_equal(decode_image(interlaced(lines))[..., 0], values)
    with pytest.raises(DataError, match="truncated"):
        decode_image(interlaced(lines[:-1]))


def test_sizes_past_the_cores_are_pillows():
    data = any_png((1, GRAY), 70_000, 2)[0]
    assert assert_as_pillow(data) == pillow_image(data).tobytes()


def test_a_small_file_that_claims_a_huge_image_is_refused(monkeypatch, pillows_decodes):
    monkeypatch.setattr(ofpipe.limits, "max_image_pixels", 10_000)
    with pytest.raises(DataError, match="max_image_pixels"):
        decode_image(any_png((1, GRAY), 101, 100)[0])
    assert not pillows_decodes
    claim = png_around(zlib.compress(bytes(50)), (100, 100), 16, RGB_ALPHA)
    assert "truncated" in assert_as_pillow(claim)[1]
