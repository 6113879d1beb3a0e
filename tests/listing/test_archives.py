import json
import tarfile
import zipfile

import pytest
from support.sources import (
    files_in,
    images_in,
    labels_in,
    photo_files,
    records_in,
    write_tar,
    zip_of,
)

import ofpipe

IMAGES = list(photo_files().values())


def write_zip(path, files):
    path.write_bytes(zip_of(files))
    return path


@pytest.mark.parametrize("kind", ["", "gz", "bz2", "xz", "zip"])
@pytest.mark.parametrize("wrapper", ["", "./home/photos/"])
def test_an_archive_gives_the_folders_dataset(converted, tmp_path, dest, kind, wrapper):
    files = {wrapper + name: data for name, data in photo_files().items()}
    files |= {"__MACOSX/b/._p.jpg": b"fork", f"{wrapper}b/notes.txt": b"notes"}
    path = tmp_path / "download"  # known by its content
    write_zip(path, files) if kind == "zip" else write_tar(path, files, f"w:{kind}")
    report = ofpipe.convert(path, dest, parts=4)
    assert files_in(dest) == files_in(converted)
    assert report.passed_over == {"hidden": 1, "not images": 1}


def test_links_in_a_tar_are_followed_only_within_it(photos, tmp_path, dest):
    (photos / "b/hard.jpg").hardlink_to(photos / "b/p 0.jpg")
    (photos / "9/soft.jpg").symlink_to("../b/p 1.JPEG")
    (photos / "9/out.jpg").symlink_to(photos / "b/p 1.JPEG")
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        archive.add(photos, "photos")
    (skipped,) = ofpipe.convert(tmp_path / "a.tgz", dest, skip_bad=True).skipped
    assert skipped.filename == "photos/9/out.jpg"
    assert images_in(dest) == photo_files() | {"b/hard.jpg": IMAGES[0], "9/soft.jpg": IMAGES[1]}


def write_shards(folder, label, mode="w"):
    folder.mkdir()
    for shard in range(2):
        files = {}
        for i in range(6 * shard, 6 * shard + 6):
            files |= {f"{i:04d}.jpg": IMAGES[i], f"{i:04d}.txt": f"caption {i}".encode()}
            files |= {f"{i:04d}.{extension}": data for extension, data in label(i).items()}
        write_tar(folder / f"shard-{shard}.tar", files, mode)
    return folder


@pytest.mark.parametrize(
    ("label", "mode"),
    [
        (lambda i: {"cls": f"{i % 3}\n".encode(), "mask.png": IMAGES[-1]}, "w"),
        (lambda i: {"cls": b"xyz"[i % 3 :][:1]}, "w:gz"),
        (lambda i: {"json": json.dumps({"label": i % 3}).encode()}, "w"),
    ],
)
def test_webdataset(run, tmp_path, dest, label, mode):
    shards = write_shards(tmp_path / "shards", label, mode)
    assert "WebDataset" in run("convert", shards, dest, "--parts", 3).out
    assert labels_in(dest) == {f"{i:04d}.jpg": i % 3 for i in range(12)}
    for name, record in records_in(dest).items():
        i = int(name[:4])
        assert (record["encoded"], record["txt"]) == ([IMAGES[i]], [f"caption {i}".encode()])
        assert all(record[key] == [data] for key, data in label(i).items())
    run("convert", "shards/*.tar", "globbed", "--parts", 3)
    run("convert", *sorted(shards.iterdir()), "listed", "--parts", 3)
    assert files_in("globbed") == files_in("listed") == files_in(dest)


def test_a_sample_without_its_label_is_named(run, tmp_path, dest):
    shards = write_shards(tmp_path / "shards", lambda i: {} if i == 7 else {"cls": b"1"})
    run("convert", shards, dest).assert_error("shard-1.tar", "0007.jpg", "label is missing")


def test_splits_are_not_mixed_unasked(run, tmp_path, dest):
    shards = write_shards(tmp_path / "shards", lambda i: {})
    (shards / "shard-0.tar").rename(shards / "train-0.tar")
    (shards / "shard-1.tar").rename(shards / "validation-0.tar")
    run("convert", shards, dest).assert_error("several splits (train, val)")
    assert "12 images without labels" in run("convert", shards / "*", dest).out


@pytest.mark.parametrize("damage", ["in data", "between", "in header", "bad header", "gzip"])
def test_a_damaged_tar_never_passes_for_a_shorter_one(run, tmp_path, dest, damage):
    path = write_tar(tmp_path / "a.tar", photo_files(), "w:gz" if damage == "gzip" else "w")
    with tarfile.open(path) as archive:
        at = archive.getmembers()[5].offset
    data = path.read_bytes()
    damaged = {
        "in data": data[: at + 600],
        "between": data[:at],
        "in header": data[: at + 100],
        "bad header": data[:at] + b"?" + data[at + 1 :],
        "gzip": data[:-8] + bytes(4) + data[-4:],
    }
    path.write_bytes(damaged[damage])
    cause = "corrupt" if damage in ("bad header", "gzip") else "truncated"
    run("convert", path, dest, "--skip-bad").assert_error("a.tar", cause)


def test_a_zip_members_checksum_is_checked(run, tmp_path, dest):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/x.jpg", IMAGES[0])
        archive.writestr("b/y.png", IMAGES[13])
    path.write_bytes(path.read_bytes().replace(b"JFIF", b"JFIX"))
    run("convert", path, dest).assert_error("a.zip", "a/x.jpg", "CRC")
    path.write_bytes(path.read_bytes()[:-30])
    run("convert", path, dest).assert_error("a.zip", "truncated")


@pytest.mark.parametrize("write", [write_tar, write_zip])
@pytest.mark.parametrize("limit", ["max_archive_member_bytes", "max_archive_members"])
def test_limits(run, tmp_path, dest, monkeypatch, write, limit):
    path = write(tmp_path / "archive", photo_files())
    most = 24 if limit == "max_archive_members" else max(map(len, IMAGES))
    monkeypatch.setattr(ofpipe.limits, limit, most - 1)
    run("convert", path, dest).assert_error("archive", limit)
    monkeypatch.setattr(ofpipe.limits, limit, most)
    assert run("convert", path, dest).status == 0


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_tar_header_that_claims_an_exabyte(run, tmp_path, dest, kind):
    info = tarfile.TarInfo("a/x.jpg")
    info.size, info.type = 2**60, kind
    (tmp_path / "a.tar").write_bytes(info.tobuf(tarfile.GNU_FORMAT) + bytes(2048))
    run("convert", "a.tar", dest).assert_error("a.tar", "bytes")


def test_keys_that_no_member_has_give_an_empty_dataset(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"0.jpg": IMAGES[0], "0.cls": b"1"})
    with pytest.raises(ofpipe.DataError, match="it holds no images"):
        ofpipe.InPlaceDataset(path, image_key="png", label_key="cls")
