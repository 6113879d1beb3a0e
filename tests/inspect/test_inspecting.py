import csv
import json
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
import torch
from PIL import Image
from support import ONEFLOW, encode, jpeg, pillow_image, texture, write_images
from support.sources import files_in, labels_in, photo_files, write_files

import ofpipe
from ofpipe._inspect import speed
from ofpipe._inspect.recipes import recipe_options


def flip_byte(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def info(run, *arguments):
    return json.loads(run("info", *arguments, "--json").out)


def test_info(run, converted):
    found = info(run, converted)
    widths = [pillow_image(data).width for data in photo_files().values()]
    size = sum(path.stat().st_size for path in converted.glob("part-*"))
    assert (found["records"], found["parts"], found["bytes"]) == (24, 4, size)
    assert found["classes"][2] == {"label": 2, "name": "C", "records": 4}
    assert found["features"]["class/label"]["kinds"] == ["int32"]
    images = found["images"]
    assert (images["formats"], images["slow"]) == ({"JPEG": 23, "PNG": 1}, 2)
    assert (images["width"]["min"], images["width"]["max"]) == (min(widths), max(widths))
    text = run("info", converted).out
    assert re.search(r"records +24\n.*23 JPEG, 1 PNG.*\n +5 +4  é\n", text, re.DOTALL)


def test_info_on_oneflows_files(run):
    found = info(run, ONEFLOW / "imagenet")
    assert (found["records"], found["index"]["state"]) == (12, "missing")
    files = [r["encoded"][0] for r in ofpipe.OFRecordDataset(ONEFLOW / "imagenet")]
    assert found["images"]["slow"] == sum("progressive" in pillow_image(f).info for f in files) > 0
    counts = Counter(int(r["class/label"][0]) for r in ofpipe.OFRecordDataset(ONEFLOW / "imagenet"))
    assert {entry["label"]: entry["records"] for entry in found["classes"]} == counts
    assert info(run, ONEFLOW / "kinds")["images"] is None
    assert run("info", ONEFLOW / "kinds").status == 0


def test_info_says_when_it_reads_a_sample(run, dest):
    with ofpipe.OFRecordWriter(dest) as writer:
        for number in range(50_010):
            writer.write({"encoded": jpeg(8, 8)} if number < 24 else {"id": number})
    assert "of 50,000 records drawn at random" in run("info", dest).out
    found = info(run, dest, "--all")
    assert (found["records_read"], found["images"]["count"]) == (50_010, 24)


def test_info_tells_the_state_of_the_index(run, converted):
    assert info(run, converted)["index"]["state"] == "ok"
    (converted / "ofpipe-index/part-00000.idx").unlink()
    assert info(run, converted)["index"]["state"] == "partial"
    flip_byte(converted / "ofpipe-index/part-00001.idx", 20)
    assert info(run, converted)["index"]["state"] == "damaged"
    shutil.copy(converted / "part-00000", converted / "part-00002")
    found = info(run, converted)
    assert (found["index"]["state"], found["records"]) == ("stale", 24)


def test_urls(run, converted, tmp_path):
    url = f"memory://{tmp_path.name}/data"
    fsspec.filesystem("memory").put(str(converted), url, recursive=True)
    assert info(run, url) == info(run, converted)
    assert "No faults in 24 records" in run("verify", url).out


def test_verify_lists_every_fault(run, photos, dest):
    ofpipe.convert(photos, dest, parts=8)
    assert run("verify", dest)[:2] == (0, "No faults in 24 records of 8 parts\n")
    flip_byte(dest / "part-00000", 700)
    flip_byte(dest / "part-00000", -700)
    cut = bytearray((dest / "part-00001").read_bytes()[:-5])
    cut[cut.index(b"\xff\xd8", 8)] = 0  # and the first image is none any more
    (dest / "part-00001").write_bytes(cut)
    flip_byte(dest / "ofpipe-index/part-00002.idx", 20)
    (dest / "part-00004").unlink()
    (dest / "part-00007").unlink()
    (dest / "ofpipe-dataset.json").write_text('{"version": 1, "classes": 5}')
    result = run("verify", dest)
    expected = [
        "part-00004: the part is missing",
        "part-00007: the part is missing",
        "ofpipe-dataset.json: corrupt",
        "part-00000, record 0, .*checksum",
        "part-00000, record 2, .*checksum",
        "part-00001: the part has .* stale",
        "part-00001, record 0, .*not an image",
        "part-00001, record 2: truncated",
        "part-00002: its index is damaged",
        "No checksums for 2 parts",
        "9 faults in 17 records of 6 parts",
    ]
    assert result.status == 1
    for pattern, line in zip(expected, result.out.splitlines(), strict=True):
        assert re.search(pattern, line), line


@pytest.mark.parametrize("index", [True, False])
def test_verify_decodes_every_image_whole(run, dest, index):
    png, progressive = encode(texture(60, 60), "PNG"), jpeg(60, 60, progressive=True)
    write_images(dest, [jpeg(60, 60)[:-40], png, png[:-400], progressive[:-400]], index)
    result = run("verify", dest)
    assert (result.status, re.findall(r"photo(\d)", result.out)) == (1, ["0", "2", "3"])


def test_verify_without_an_index(run, dest):
    for name in "bad_protobuf", "cut_header", "cut_payload", "negative_length", "zero_length":
        result = run("verify", ONEFLOW / f"damaged/{name}-0")
        assert (result.status, f"{name}-0, record" in result.out) == (1, True)
    shutil.copytree(ONEFLOW / "ids", dest)
    result = run("verify", dest)
    assert (result.status, "no record has an image" in result.err) == (0, True)
    shutil.copy(ONEFLOW / "imagenet/part-00000", dest / "part-6")
    result = run("verify", dest)
    assert "no part number 5" in result.out
    assert result.out.count("no feature 'encoded'") == 20


def test_extract_gives_the_folder_back(run, converted, tmp_path):
    assert run("extract", converted, "out").status == 0
    found = files_in("out")
    assert found.pop("ofpipe-labels.csv")
    assert found == photo_files()
    run("convert", "out/ofpipe-labels.csv", "again")
    assert labels_in("again") == labels_in(converted)
    run("extract", converted, "out").assert_error("not empty")


def test_no_stored_name_escapes_overwrites_or_becomes_a_formula(run, tmp_path, dest):
    names = ["../../up.jpg", str(tmp_path / "abs.jpg"), "..", "", "a.jpg", "a.jpg", "a-2.jpg"]
    names += ["a.jpg/b.jpg", "d.jpg/e.jpg", "d.jpg", "..\\w.jpg", "n\0\n.jpg", ".hidden.jpg"]
    names += ["é" * 300 + ".jpg", "x/" * 3000 + "y.jpg", "=1+1.jpg", "ofpipe-labels.csv", b"\xff"]
    classes = [None, "../..", "=cmd()", "=cmd()", "ofpipe-labels.csv", str(tmp_path)]
    images = []
    with ofpipe.OFRecordWriter(dest) as writer:
        for label, text in enumerate(classes):
            for name in names:
                images.append(jpeg(8, 8, len(images)))
                labels = {"class/label": label, "class/text": text} if text else {}
                writer.write({"encoded": images[-1], "filename": name, **labels})
    before = files_in(tmp_path)
    out = tmp_path / "deep/down/out"
    assert run("extract", dest, out).status == 0
    found = files_in(out)
    assert files_in(tmp_path) == before | {f"deep/down/out/{k}": v for k, v in found.items()}
    rows = list(csv.reader(found.pop("ofpipe-labels.csv").decode().splitlines()))[1:]
    assert sorted(found.values()) == sorted(images)
    assert not [cell for row in rows for cell in row if cell.lstrip()[:1] in tuple("=+-@")]
    assert [(out / row[0]).read_bytes() for row in rows if "\\" not in row[0]] == [
        image for image, row in zip(images, rows, strict=True) if "\\" not in row[0]
    ]
    assert len({row[0].removeprefix("./").split("/")[0] for row in rows if row[1]}) == 5


def test_extract_can_rescue_the_sound_records(run, converted):
    flip_byte(converted / "part-00001", 700)
    run("extract", converted, "out").assert_error("part-00001, record 0", "checksum")
    assert "Wrote 23 images" in run("extract", converted, "rescued", "--skip-bad").out


@pytest.mark.parametrize("train", [True, False])
def test_preview_shows_the_loaders_window_and_pixels(run, tmp_path, dest, train):
    original = jpeg(298, 224, noise=4)  # just the size of the frame on the sheet
    ofpipe.convert(write_files(tmp_path / "source", {"猫/a.jpg": original}), dest)
    assert run("preview", dest, "--seed", 3, *[] if train else ["--eval"]).status == 0
    loader = ofpipe.ImageLoader(dest, 1, train=train, seed=3, dtype=torch.uint8, with_window=True)
    ((images, _, windows, _),) = loader
    sheet = np.asarray(Image.open(tmp_path / "preview.png"))[14 : 14 + 224, 14:]
    np.testing.assert_array_equal(sheet[:, 304 : 304 + 224], images[0].permute(1, 2, 0))
    rows, columns = np.nonzero((sheet[:, :298] == (255, 214, 0)).all(axis=2))
    drawn = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    np.testing.assert_allclose(drawn, windows[0], atol=1.5)
    run("preview", dest, "-o", dest / "part-00000").assert_error(".png")


@pytest.mark.parametrize("recipe", ["trivial", "deit", "3-augment", "dino"])
def test_preview_and_bench_take_a_recipe(run, tmp_path, dest, recipe):
    files = {f"{i % 2}x/{i}.jpg": jpeg(60, 50, i) for i in range(8)}
    ofpipe.convert(write_files(tmp_path / "source", files), dest)
    assert run("preview", dest, "--size", 160, "--recipe", recipe).status == 0
    options = recipe_options(recipe, 160)
    images, _ = next(iter(ofpipe.ImageLoader(dest, 8, seed=0, mean=0, std=1 / 255, **options)))
    shown = np.asarray(Image.open(tmp_path / "preview.png"))[14 : 14 + 160, 233 : 233 + 160]
    first = (images[0][0] if recipe == "dino" else images[0]).permute(1, 2, 0).round().numpy()
    assert (shown == first).mean() > 0.6  # the rest may be erased
    out = run(
        "bench", dest, "--seconds", 0, "--size", 16, "--batch-size", 2, "--recipe", recipe
    ).out
    assert f"recipe {recipe} {'without' if recipe == 'dino' else 'with'} mixing" in out
    run("bench", dest, "--recipe", recipe, "--eval").assert_error("is for training")


def test_bench_advises_on_what_it_finds(run, tmp_path, dest):
    options = ["--seconds", 0, "--batch-size", 2, "--size", 16]
    write_images(dest, [jpeg(200, 100), jpeg(200, 100, progressive=True)], index=False)
    slow = run("bench", dest, *options).out
    assert re.search(r"native +[0-9,]+ images/s.*\n +pillow +[0-9,]+ images/s", slow)
    write_images(tmp_path / "good", [jpeg(40, 40)])
    good = run("bench", "good", *options).out
    for advice in "ofpipe index", "--baseline: 50%", "--max-side 64":
        assert advice in slow
        assert advice.split(":")[0].removesuffix(" 64") not in good


def test_bench_measures_the_rate_and_explains_it_as_stats_do(run, dest, monkeypatch):
    """Uses a clock that each batch moves on by its back end's step."""
    write_images(dest, [jpeg(40, 40), jpeg(40, 40, progressive=True)])
    now, batches = [0.0], ofpipe.ImageLoader.__iter__

    def timed(loader):
        for batch in batches(loader):
            now[0] += {"native": 0.01, "pillow": 0.25}[loader.backend]
            yield batch

    monkeypatch.setattr(ofpipe.ImageLoader, "__iter__", timed)
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    out = run("bench", dest, "--seconds", 0.2, "--batch-size", 4, "--size", 16).out
    assert re.search(r"native +400 images/s.*\n +pillow +16 images/s", out)
    assert re.search(
        r"With native:\n +Time by stage: reading .*\n +Off the fast path: .*progr", out
    )


def test_stored_names_print_as_text(run, tmp_path, dest):
    source = write_files(tmp_path / "source", {"[bold]\x1b[2J\n/a.jpg": jpeg(8, 8)})
    ofpipe.convert(source, dest)
    assert r"[bold]\x1b[2J\n" in run("info", dest).out
    assert info(run, dest)["classes"][0]["name"] == "[bold]\x1b[2J\n"
