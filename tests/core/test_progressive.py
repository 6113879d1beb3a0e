"""Progressive JPEG: the core gives Pillow's bytes, and `convert --baseline` loses nothing."""

import io
import re

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageCms
from support import (
    DATA,
    assert_same_batches,
    checked_images,
    encode,
    jpeg,
    pillow_image,
    texture,
    write_images,
)

import ofpipe
from ofpipe import DataError, ImageLoader, View, _core, decode_image
from ofpipe._backends.image_files import pillow_files

SUBSAMPLINGS = ["gray", "4:4:4", "4:2:2", "4:2:0"]
SCRIPTED = ["bands", "bits", "sequential", "wide_chroma"]
END = b"\xff\xd9"


def progressive(*args, **options):
    return jpeg(*args, progressive=True, **options)


def scripted(name):
    return (DATA / f"scans/{name}.jpg").read_bytes()


def scan_spans(data):
    """Where the bits of each scan start and end."""
    spans = []
    for header in re.finditer(rb"\xff\xda\x00[\x08\x0a\x0c]", data):
        start = header.start() + 2 + header[0][3]
        spans.append((start, re.compile(rb"\xff[^\x00\xd0-\xd7]").search(data, start).start()))
    return spans


@pytest.fixture
def core_only(monkeypatch):
    monkeypatch.setattr(pillow_files, "load", lambda *_: pytest.fail("it went to Pillow"))


def assert_windows_are_pillows(data, rng):
    expected = np.asarray(pillow_image(data))
    np.testing.assert_array_equal(decode_image(data), expected)
    for _ in range(4):
        (y, bottom), (x, right) = (sorted(rng.choice(n + 1, 2, False)) for n in expected.shape[:2])
        window = decode_image(data, (x, y, right - x, bottom - y))
        np.testing.assert_array_equal(window, expected[y:bottom, x:right])


@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_any_window_is_pillows(kernels, core_only, subsampling):
    rng = np.random.default_rng(SUBSAMPLINGS.index(subsampling))
    for seed in range(30):
        width, height = (int(rng.integers(1, rng.choice([7, 40, 130]))) for _ in range(2))
        options = {
            "noise": int(rng.choice([0, 10, 255])),
            "quality": int(rng.choice([1, 30, 75, 95, 100])),
            "restart_marker_blocks": int(rng.choice([0, 0, 1, 5])),
        }
        assert_windows_are_pillows(progressive(width, height, seed, subsampling, **options), rng)


@pytest.mark.parametrize("name", SCRIPTED)
def test_other_orders_of_scans(core_only, name):
    assert_windows_are_pillows(scripted(name), np.random.default_rng(0))


def test_the_longest_runs_of_empty_blocks(core_only):
    image = Image.new("L", (1600, 1500), 90)  # over 32,767 blocks
    image.paste(texture(40, 30), (1540, 1460))
    data = encode(image, progressive=True)
    expected = np.asarray(pillow_image(data))[1450:, 1500:]
    np.testing.assert_array_equal(decode_image(data, (1500, 1450, 100, 50)), expected)


def test_other_kinds_are_left_to_pillow():
    late_quantizer = progressive(40, 30)
    start = late_quantizer.index(b"\xff\xdb")
    place = scan_spans(late_quantizer)[0][1]
    late_quantizer = b"".join(
        [late_quantizer[:place], late_quantizer[start : start + 69], late_quantizer[place:]]
    )
    cmyk = encode(texture(40, 30).convert("CMYK"), progressive=True)
    for data in scripted("quarter_chroma"), cmyk, late_quantizer:
        np.testing.assert_array_equal(decode_image(data), pillow_image(data))
        with pytest.raises(DataError, match="truncated"):
            decode_image(data[:-12] + END)


def test_unrefined_coefficients_count_as_a_cut(backend):
    with pytest.raises(DataError, match="later scans are missing"):
        decode_image(scripted("unrefined"), backend=backend)


@pytest.mark.parametrize("ending", [b"", END])
@pytest.mark.parametrize("name", ["", "bits", "sequential"])
def test_a_cut_anywhere_is_refused_even_above_the_cut(name, ending):
    data = scripted(name) if name else progressive(48, 64)
    ends = [end for _, end in scan_spans(data)]
    for end in [*range(3, len(data) - 3, 37), *ends[:-1], ends[-1] - 2]:
        with pytest.raises(DataError, match="truncated"):
            decode_image(data[:end] + ending, (0, 0, 8, 8))


def test_any_scan_that_ends_early_is_refused(backend):
    data = progressive(48, 64)
    for _, end in scan_spans(data):
        with pytest.raises(DataError, match="truncated"):
            decode_image(data[: end - 2] + data[end:], (0, 0, 8, 8), backend=backend)


def test_damage_is_refused_or_decoded_as_pillow_does():
    rng, causes = np.random.default_rng(0), set()
    files = [progressive(40, 40, 0, each) for each in SUBSAMPLINGS] + [*map(scripted, SCRIPTED)]
    for seed in range(400):
        data = bytearray(files[seed % len(files)])
        data[rng.integers(data.index(b"\xff\xda"), len(data) - 2)] ^= 1 << rng.integers(8)
        try:
            actual = decode_image(data)
        except DataError as error:
            causes.add(error.cause.partition(":")[0])
        else:
            causes.add("none")
            np.testing.assert_array_equal(actual, pillow_image(data))
    assert causes >= {"none", "corrupt", "truncated"}


def test_the_limit_on_scans_is_exact_and_holds_with_an_index(tmp_path, monkeypatch):
    data = write_images(tmp_path, [progressive(20, 20)])
    monkeypatch.setattr(ofpipe.limits, "max_jpeg_scans", 10)
    loader = ImageLoader(data, 1, 8)
    assert len(list(loader)) == 1
    assert loader.stats.fallback_images == 0
    monkeypatch.setattr(ofpipe.limits, "max_jpeg_scans", 9)
    with pytest.raises(DataError, match="photo0.jpg.*max_jpeg_scans"):
        list(ImageLoader(data, 1, 8))


def twins(**options):
    """libjpeg gives a baseline and a progressive file the same coefficients."""
    files = []
    for i in range(16):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 1 + i % 8
        files.append(jpeg(150 + 5 * i, 200 - 3 * i, i, SUBSAMPLINGS[i % 4], exif=exif, **options))
    return files


@pytest.fixture(scope="module")
def twin_datasets(tmp_path_factory):
    files = twins(progressive=True)
    made = [(twins(), True), (files, True), (files, False)]
    return [write_images(tmp_path_factory.mktemp("twins"), *each) for each in made]


@pytest.mark.parametrize(
    "options",
    [
        {"size": 40},
        {"size": 40, "train": False, "apply_exif_orientation": True},
        {"size": 12, "reducing_gap": 1},
        {"size": 40, "color": "GRAY", "interpolation": "nearest"},
        {"size": 40, "augment": [ofpipe.augment.RandAugment()]},
        {"views": [View(48), View(16, count=3, area=(0.05, 0.3))]},
    ],
)
def test_a_loader_gives_the_batches_of_the_baseline_twins(twin_datasets, core_only, options):
    expected, *others = (list(ImageLoader(data, 8, seed=0, **options)) for data in twin_datasets)
    for actual in others:
        assert_same_batches(actual, expected)


def test_oneflows_decoder_takes_them_to_the_core(twin_datasets, core_only):
    expected, *others = (
        ofpipe.nn.OFRecordImageDecoderRandomCrop("encoded", random_seed=1)(
            ofpipe.nn.OFRecordReader(data, 16, part_name_suffix_length=5)()
        )
        for data in twin_datasets
    )
    for actual in others:
        assert all(map(torch.equal, actual, expected))


@pytest.mark.parametrize("first", ["dali", "cuda"])
def test_other_back_ends_hand_them_to_the_core(
    twin_datasets, core_only, first, request, monkeypatch
):
    if first == "dali":
        request.getfixturevalue("dali")
    monkeypatch.setenv("OFPIPE_CUDA_ON_HOST", "1")
    loader = ImageLoader(twin_datasets[1], 8, 24, seed=0, backend=first)
    assert_same_batches(list(loader), list(ImageLoader(twin_datasets[0], 8, 24, seed=0)))
    assert loader.stats.slow_images == {"progressive JPEG": 16}


def converted(tmp_path, files):
    (tmp_path / "photos/a").mkdir(parents=True)
    for i, data in enumerate(files):
        (tmp_path / f"photos/a/{i:02}.jpg").write_bytes(data)
    report = ofpipe.convert(tmp_path / "photos", tmp_path / "data", baseline=True)
    assert (report.images, report.slow) == (len(files), 0)
    records = sorted(ofpipe.OFRecordDataset(tmp_path / "data"), key=lambda r: r["filename"][0])
    return [record["encoded"][0] for record in records]


def test_convert_rewrites_them_without_loss(tmp_path):
    files = [*twins(progressive=True)[:4], *map(scripted, SCRIPTED), jpeg(33, 21, 0, "gray")]
    files += [progressive(1, 1), progressive(50, 40, noise=255, quality=100, restart_marker_rows=1)]
    results = converted(tmp_path, files)
    assert all(image.seek_points for image in checked_images(results))
    for before, after in zip(files, results, strict=True):
        image = Image.open(io.BytesIO(after))
        assert (image.mode, image.info.get("progressive")) == ("RGB", None)
        np.testing.assert_array_equal(image, pillow_image(before))


def test_stray_bytes_in_the_header_cost_no_quality(tmp_path):
    clean = [progressive(40, 30), jpeg(40, 30), jpeg(40, 30, 0, "gray")]
    files = [
        data.replace(marker, stray + marker, 1)
        for data in clean
        for marker, stray in [(b"\xff\xdb", b"\0\0"), (b"\xff\xda", b"abc\xff\0")]
    ]
    for before, after in zip(files, converted(tmp_path, files), strict=True):
        np.testing.assert_array_equal(pillow_image(after), pillow_image(before))


def test_a_jpeg_inside_another_file_is_not_taken_for_it(tmp_path):
    outer = encode(Image.new("RGB", (40, 30)), "BMP")  # nothing in it looks like a marker
    (after,) = converted(tmp_path, [outer + progressive(16, 16)])
    assert pillow_image(after).size == (40, 30)


def test_the_new_tables_are_as_good_as_libjpegs(tmp_path):
    (after,) = converted(tmp_path, [progressive(160, 160)])
    assert len(after) <= len(jpeg(160, 160, optimize=True)) + 10 < len(jpeg(160, 160))


def test_the_rewrite_keeps_the_metadata_that_stays_true(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "NASA"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    notes = {"exif": exif, "icc_profile": profile, "comment": b"a note", "progressive": True}
    # Beside three components, this marker would say that they are RGB.
    adobe = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
    gray = jpeg(40, 30, 0, "gray", **notes)
    gray = gray[:2] + adobe + gray[20:]
    pair = encode(texture(40, 30), "MPO", save_all=True, append_images=[texture(9, 9)], **notes)
    files = [jpeg(40, 30, **notes), gray, pair]
    for before, after in zip(files, converted(tmp_path, files), strict=True):
        image = Image.open(io.BytesIO(after))
        assert (image.format, image.info["comment"]) == ("JPEG", b"a note")
        assert dict(image.getexif()) == dict(exif)
        assert image.info.get("icc_profile") == (None if before is gray else profile)
        np.testing.assert_array_equal(image, pillow_image(before))


def test_files_with_no_such_form_are_encoded_again(tmp_path):
    files = [scripted("quarter_chroma"), encode(texture(40, 30).convert("CMYK"), progressive=True)]
    engine = _core.new_engine(0).get()
    for before, after in zip(files, converted(tmp_path, files), strict=True):
        assert engine.as_baseline(before, 256) is None
        assert 0 < np.abs(np.float32(pillow_image(after)) - pillow_image(before)).mean() < 6
