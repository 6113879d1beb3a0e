"""A source that cannot be read names its true cause, and the machine's faults are never skipped."""

import builtins
import errno
import gzip
import os
import resource
import struct
import zipfile

import pytest
from support import run_cli
from support.conversions import TFRECORD, write_parquet
from support.sources import Converted, lines, photos_named, put, small, tar_of, zip_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
PHOTOS = photos_named(f"{'ab'[i % 2]}/{i}.jpg" for i in range(6))
TAR, ZIP = tar_of(PHOTOS), zip_of(PHOTOS)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
VERSION_FLAGS_METHOD = struct.Struct("<3H").pack


def test_many_threads_read_a_zip_whose_members_have_extra_fields():
    """As `zip -r` writes them. Python 3.12.3 skips such a field by a seek that threads upset."""
    with zipfile.ZipFile("a.zip", "w") as archive:
        for i in range(600):
            info = zipfile.ZipInfo(f"{'ab'[i % 2]}/{i}.jpg")
            info.extra = struct.pack("<2HBI", 0x5455, 5, 1, i)
            archive.writestr(info, small(i % 7), [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED][i % 2])
    report = ofpipe.convert("a.zip", "data", num_threads=8, skip_bad=True)
    assert (report.images, report.skipped) == (600, [])
    for record in ofpipe.OFRecordDataset("data"):
        assert record["encoded"] == [small(int(record["filename"][0][2:-4]) % 7)]


def test_more_zips_than_descriptors():
    allowed = max(map(int, os.listdir("/dev/fd"))) + 60
    put({f"{i:04}.zip": zip_of({f"{'ab'[i % 2]}/{i}.jpg": small(0)}) for i in range(allowed)})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, limits[1]))
    try:
        assert ofpipe.convert("*.zip", "data", num_threads=2).images == allowed
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("code", [errno.EMFILE, errno.EIO, errno.EACCES])
@pytest.mark.parametrize("source", ["p", "p/list.txt", "a.tar", "a.zip", "a.tfrecord", "a.parquet"])
def test_a_fault_of_the_machine_is_never_skipped(monkeypatch, tmp_path, source, code):
    put({f"p/{name}": data for name, data in PHOTOS.items()} | {"p/list.txt": lines(*PHOTOS)})
    put({"a.tar": TAR, "a.zip": ZIP, "a.tfrecord": TFRECORD})
    write_parquet(tmp_path / "here/a.parquet", {"image": [f"p/{name}" for name in PHOTOS]})
    real_open = open

    def failing_open(path, *arguments, **options):
        if str(path).endswith(("3.jpg", source)):
            raise OSError(code, os.strerror(code))
        return real_open(path, *arguments, **options)

    def break_the_disk(*_):
        monkeypatch.setattr(builtins, "open", failing_open)

    if source.endswith("parquet"):  # it is read before the first report of progress
        break_the_disk()
    with pytest.raises(ofpipe.MachineError, match=os.strerror(code)) as caught:
        ofpipe.convert(source, "data", skip_bad=True, progress=break_the_disk)
    assert "corrupt" not in str(caught.value)
    assert "skip_bad" not in str(caught.value)


def test_a_file_that_goes_after_it_was_listed_is_not_skipped():
    put({f"p/{name}": data for name, data in PHOTOS.items()})
    with pytest.raises(ofpipe.MachineError, match="p/b/3.jpg: .*No such file"):
        Converted("p", skip_bad=True, progress=lambda done, _: done or os.remove("p/b/3.jpg"))


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        (
            {"a.zip": ZIP.replace(VERSION_FLAGS_METHOD(20, 0, 8), VERSION_FLAGS_METHOD(21, 0, 9))},
            "a.zip",
            "a/0.jpg: .*Deflate64.*7-Zip or unzip",
        ),
        (
            {"a.zip": ZIP.replace(VERSION_FLAGS_METHOD(20, 0, 8), VERSION_FLAGS_METHOD(20, 1, 8))},
            "a.zip",
            "encrypted.*password",
        ),
        ({"a.parquet": POINTER}, "a.parquet", "Git LFS pointer.*git lfs pull"),
        ({"a.csv": POINTER}, "a.csv", "Git LFS pointer"),
        ({"r/0.tar": TAR, "r/1.tar": POINTER}, "r", "1.tar: .*Git LFS pointer"),
        ({"a.zip": zip_of({"b.tar": POINTER})}, "a.zip", "b.tar: .*Git LFS pointer"),
        ({"r/0.jpg": POINTER}, "r", "0.jpg: .*Git LFS pointer"),
        ({"a.zip": b"\n<!DOCTYPE html><html>"}, "a.zip", "HTML page.*download"),
        ({"a.7z": b"7z\xbc\xaf\x27\x1c\0\4"}, "a.7z", "7z archive.*unpack"),
        ({"a.tar.aa": TAR[:3000], "a.tar.ab": TAR[3000:]}, "a.tar.*", "split.*`cat` into a.tar"),
        ({"r/a.zip.001": ZIP[:900], "r/a.zip.002": ZIP[900:]}, "r", "split.*`cat` into a.zip"),
        ({"a.tgz.part00": gzip.compress(TAR)[:2000]}, "a.tgz.part00", "split.*`cat`"),
        ({"a.z01": b"PK\7\x08" + ZIP[:900], "a.zip": ZIP[900:]}, "a.zip", "split.*zip -s 0"),
        ({"a.z01": b"PK\7\x08" + ZIP[:900], "a.zip": ZIP[900:]}, "a.z01", "split.*zip -s 0"),
    ],
)
def test_the_true_cause_and_the_remedy(files, source, message):
    put(files)
    with pytest.raises(ofpipe.DataError, match=message):
        Converted(source, skip_bad=True)


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.jsonl"])
def test_a_line_past_the_limit_is_refused_briefly(name):
    start = b"a.jpg," + b"x" * ofpipe.limits.max_line_length * 2
    put({"a.jpg": small(0), name: start + b"\xff is never read"})
    with pytest.raises(ofpipe.DataError, match="line 1: .*max_line_length") as caught:
        Converted(name)
    assert len(str(caught.value)) < 300


def test_a_name_that_the_locale_cannot_spell_is_no_bad_image(here):
    put({"a.jpg": small(0), "é.jpg": small(1), "l.txt": "a.jpg 0\né.jpg 1\n".encode()})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run_cli("convert", "l.txt", "data", "--skip-bad", env=ascii_only)
    assert result.returncode == 1 and "PYTHONUTF8=1" in result.stderr


@pytest.mark.parametrize("url", ["memory://photos/a.tar", "memory://photos/a.jpg"])
def test_a_url_is_to_be_downloaded_first(url):
    for refused in (
        lambda: ofpipe.convert(url, "data"),
        lambda: ofpipe.convert(["a.tar", url], "data"),
        lambda: ofpipe.convert("a.tar", "data", labels=url),
        lambda: ofpipe.InPlaceDataset(url),
    ):
        with pytest.raises(ValueError, match=f"^{url}: .*download it or mount it"):
            refused()
