"""The quick reading of usual tar headers, against tarfile."""

import io
import tarfile

import pytest

from ofpipe import DataError
from ofpipe._listing.files.entries import tar_entries

NAMES = ["first", "a.jpg", "d/" * 60 + "deep.jpg", "é\udcff.txt", "x" * 100, "empty", "last.cls"]


def tar_of(kind, mtime):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=kind) as tar:
        for number, name in enumerate(NAMES):
            info, data = tarfile.TarInfo(name), b"%d" % number * 256 * number * (name != "empty")
            info.size, info.mtime = len(data), mtime
            tar.addfile(info, io.BytesIO(data))
    return file.getvalue()


class Forwards(io.BytesIO):
    def seek(self, offset):
        assert offset >= self.tell()
        return super().seek(offset)


@pytest.mark.parametrize("kind", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("mtime", [7, 7.5])
def test_members_are_tarfiles_and_a_stream_never_goes_back(kind, mtime):
    content = tar_of(kind, mtime)
    with tarfile.open(fileobj=io.BytesIO(content), encoding="utf-8") as tar:
        expected = [(m.name, m.offset_data, tar.extractfile(m).read()) for m in tar]
    entries = tar_entries(Forwards(content), "a.tar")
    assert [(e.name, e.extent.offset, e.open().read()) for e in entries] == expected


def test_a_pax_header_may_be_empty():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name, data in ("a", b"1"), ("pax", b""), ("b", b""), ("c", b"7"), ("d", b"8" * 1000):
            info = tarfile.TarInfo(name)
            info.size, info.type = len(data), tarfile.XHDTYPE if name == "pax" else tarfile.REGTYPE
            tar.addfile(info, io.BytesIO(data))
    found = [(e.name, e.open().read()) for e in tar_entries(Forwards(file.getvalue()), "a.tar")]
    assert found == [("a", b"1"), ("b", b""), ("c", b"7"), ("d", b"8" * 1000)]


def test_any_damage_to_a_header_is_refused():
    content = tar_of(tarfile.USTAR_FORMAT, 7)
    for at in range(512, 1024):
        damaged = bytearray(content)
        damaged[at] ^= 0x41
        if at != 512 + 155:  # the checksum ends before this byte
            with pytest.raises(DataError, match="in or after first"):
                list(tar_entries(io.BytesIO(damaged), "a.tar"))


@pytest.mark.parametrize("size", [100, 600, 1100, 1600, 2100])
def test_a_cut_archive_is_refused(size):
    with pytest.raises(DataError, match="truncated"):
        list(tar_entries(io.BytesIO(tar_of(tarfile.PAX_FORMAT, 7.5)[: 1536 + size]), "a.tar"))
