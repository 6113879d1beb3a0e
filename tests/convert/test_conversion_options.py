"""The options of a conversion: its order, its parts, and the re-encoding of images."""

import io

import numpy as np
import pytest
from PIL import Image
from support import ODD, ODD_FILES, encode, jpeg, pillow_image, texture
from support.sources import files_in, images_in, labels_in, photo_files, records_in, write_files

import ofpipe
from ofpipe._convert.packing import _before_image
from ofpipe._records.features import serialize


def test_the_index_is_the_one_that_index_would_write(converted):
    written = files_in(converted)
    assert ofpipe.build_index(converted, force=True).parts_indexed == 4
    assert files_in(converted) == written


def test_only_the_seed_decides_the_order(run, photos, tmp_path):
    for name, seed, threads in ("a", 1, 1), ("b", 1, 5), ("c", 2, 1):
        run("convert", photos, name, "--seed", seed, "--threads", threads, "--parts", 3)
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b") != files_in(tmp_path / "c")
    for part in ofpipe.OFRecordDataset(tmp_path / "a").parts:
        assert len(set(labels_in(part).values())) > 3


def test_part_size_and_count(run, photos, tmp_path):
    assert run("convert", photos, "sized", "--part-size", "40kB").status == 0
    sizes = [path.stat().st_size for path in sorted(tmp_path.glob("sized/part-*"))]
    assert 20_000 < min(sizes[:-1]) <= max(sizes) <= 40_000
    assert images_in("sized") == photo_files()
    run("convert", photos, "five", "--parts", 5)
    assert sorted(p.name for p in tmp_path.glob("five/part*")) == [
        f"part-0000{i}" for i in range(5)
    ]
    run("convert", photos, "many", "--parts", 25).assert_error("24 images cannot fill 25 parts")
    assert run("convert", photos, "odd", "--part-size", "large").status == 2


def test_enough_images_get_a_part_for_each_of_eight_ranks(tmp_path, dest):
    write_files(tmp_path, {"a.jpg": jpeg(8, 8), "list.txt": b"a.jpg 0\n" * 800})
    assert ofpipe.convert(tmp_path / "list.txt", dest).parts == 8


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_odd_files_are_counted_and_baseline_reencodes_them(tmp_path, dest):
    source = write_files(
        tmp_path / "odd", {f"a/{f['file']}": (ODD / f["file"]).read_bytes() for f in ODD_FILES}
    )
    good = {f"a/{f['file']}": f for f in ODD_FILES if f["expected"] == "ok"}
    report = ofpipe.convert(source, dest, skip_bad=True)
    before = images_in(dest)
    assert before == {name: (source / name).read_bytes() for name in good}
    assert len(report.skipped) == len(ODD_FILES) - len(good)
    assert report.rotated == sum(f["exif_orientation"] in range(2, 9) for f in good.values()) > 0
    loader = ofpipe.ImageLoader(dest, len(good), 8, train=False)
    list(loader)
    slow = sum(loader.stats.slow_images.values())
    assert report.slow == slow
    assert slow > loader.stats.fallback_images > 0

    again = ofpipe.convert(source, dest, skip_bad=True, baseline=True, overwrite=True)
    assert (again.slow, again.rotated, again.images) == (0, report.rotated, len(good))
    after = images_in(dest)
    assert again.reencoded == sum(after[name] != before[name] for name in good) > report.slow
    assert after["a/baseline_420_a.jpg"] == before["a/baseline_420_a.jpg"]
    for name, data in after.items():
        image = Image.open(io.BytesIO(data + b"\xff\xd9"))  # some have no end marker
        assert (image.mode, image.info.get("progressive")) == ("RGB", None)
        assert np.abs(ofpipe.decode_image(before[name]).numpy() - np.float32(image)).mean() < 4, (
            name
        )


def test_max_side_shrinks_only_large_images(run, tmp_path, dest):
    exif = Image.Exif()
    exif[0x112] = 6
    files = {
        "a/small.png": encode(texture(100, 60), "PNG"),
        "a/tall.png": encode(texture(90, 150, 1, noise=2), "PNG"),
        "a/huge.jpg": jpeg(901, 600, 2, noise=2, exif=exif),
    }
    source = write_files(tmp_path / "source", files)
    assert "re-encoded: 2" in run("convert", source, dest, "--max-side", 100).out
    images, records = images_in(dest), records_in(dest)
    assert images["a/small.png"] == files["a/small.png"]
    for name, size in ("a/tall.png", (60, 100)), ("a/huge.jpg", (100, 67)):
        assert (records[name]["width"], records[name]["height"]) == size
        expected = pillow_image(files[name]).resize(size, Image.Resampling.LANCZOS)
        assert np.abs(np.float32(pillow_image(images[name])) - expected).mean() < 5
    assert ofpipe.decode_image(images["a/huge.jpg"], apply_exif_orientation=True).shape[0] == 100
    run("convert", source, "coarse", "--max-side", 100, "--quality", 30)
    assert len(images_in("coarse")["a/huge.jpg"]) < len(images["a/huge.jpg"]) * 0.7


def test_quality_alone_never_makes_a_file_larger(tmp_path, dest):
    files = {"a/fine.jpg": jpeg(64, 64, quality=98), "a/coarse.jpg": jpeg(64, 64, quality=20)}
    ofpipe.convert(write_files(tmp_path / "source", files), dest, quality=60)
    assert images_in(dest)["a/coarse.jpg"] == files["a/coarse.jpg"]
    assert len(images_in(dest)["a/fine.jpg"]) < len(files["a/fine.jpg"]) / 2


def test_limits_refuse_an_image_by_name(run, photos, dest, monkeypatch):
    data = bytearray(jpeg(16, 16))
    frame = data.index(b"\xff\xc0\x00\x11")
    data[frame + 5 : frame + 9] = b"\xff" * 4
    write_files(photos, {"b/claims.jpg": data})
    run("convert", photos, dest).assert_error("claims.jpg", "pixels")
    write_files(photos, {"b/claims.jpg": jpeg(600, 600)})
    monkeypatch.setattr(ofpipe.limits, "max_record_bytes", 100_000)
    run("convert", photos, dest).assert_error("claims.jpg", "max_record_bytes")


@pytest.mark.parametrize(
    "options",
    [{"parts": 0}, {"quality": 101}, {"parts": 2, "part_bytes": 9}, {"rank": 1}, {"classes": []}],
)
def test_wrong_arguments_write_nothing(photos, dest, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        ofpipe.convert(photos, dest, **options)
    assert not dest.exists()


@pytest.mark.parametrize("size", [0, 110, 127, 128, 16_370, 16_384, 1 << 21])
def test_the_bytes_before_an_image_are_protobufs(size):
    assert _before_image(size) + bytes(size) == serialize({"encoded": bytes(size)})
