"""Sources to convert, and ways to compare what comes out."""

import io
import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from support import mixed_images

import ofpipe

CLASSES = ["b", "10", "9", "B", "é/deep", "a b"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def assert_error(self, *texts):
        assert self.status == 1
        (line,) = self.err.splitlines()
        assert all(text in line for text in texts), line


@cache
def photo_files():
    """24 images by name, four in each class."""
    return {
        f"{CLASSES[i // 4]}/p {i}.{['jpg', 'JPEG', 'png'][i % 3]}": data
        for i, data in enumerate(mixed_images(24))
    }


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def write_tar(path, files, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def files_in(folder):
    """Every file's bytes by its path."""
    paths = sorted(Path(folder).rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def records_in(data):
    """By file name."""
    return {r["filename"][0].decode(): r for r in ofpipe.OFRecordDataset(data)}


def labels_in(data):
    return {name: int(record["class/label"][0]) for name, record in records_in(data).items()}


def images_in(data):
    return {name: record["encoded"][0] for name, record in records_in(data).items()}
