"""Sources to convert, and ways to compare what comes out."""

import bz2
import gzip
import io
import itertools
import lzma
import pickle
import tarfile
import warnings
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import ofpipe
from support import encode, jpeg, mixed_images

CLASSES = ["b", "10", "9", "C", "é/deep", "a b"]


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
    compress = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
    path.write_bytes(compress.get(mode[2:], bytes)(tar_of(files)))
    return path


def tar_of(files):
    """`files` may be pairs, for names that repeat."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def lines(*rows):
    return "".join(f"{row}\n" for row in rows).encode()


@cache
def small(number):
    """A photo of its own for each number."""
    return jpeg(24, 16, number)


def drawn(number, colours=4):
    """A mask for that photo."""
    return encode(Image.open(io.BytesIO(small(number))).quantize(colours), "PNG")


def photos_named(names):
    return {name: small(i) for i, name in enumerate(names)}


def put(files):
    """Into the working folder."""
    write_files(Path(), files)
    return files


class Converted:
    """A conversion into the working folder. Its values are listed by the numbers of `small`."""

    _numbers = itertools.count()

    def __init__(self, source, **options):
        folder = f".data-{next(self._numbers)}"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.report = ofpipe.convert(source, folder, num_threads=2, **options)
        self.warnings = " ".join(str(w.message) for w in caught if w.category is UserWarning)
        self.dataset = ofpipe.OFRecordDataset(folder)
        self.records = list(self.dataset)

    def values(self, key):
        return values_by_photo(self.records, key)

    @property
    def labels(self):
        return [values and values[0] for values in self.values("class/label")]

    @property
    def classes(self):
        return [self.dataset.classes[label] for label in self.labels]


def values_by_photo(records, key):
    def number(record):
        return next(i for i in range(200) if small(i) == record["encoded"][0])

    return [list(r[key]) if key in r else None for r in sorted(records, key=number)]


def photo_labels(samples):
    labels = values_by_photo(samples, "class/label")
    return [label for (label,) in labels] if any(labels) else None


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


def both_ways(source, **options):
    """Yields the source as a dataset in place that has been pickled, and then as converted."""
    yield pickle.loads(pickle.dumps(ofpipe.InPlaceDataset(source, **options)))
    yield Converted(source, keep_order=True, **options).dataset


def voc(name, size=(96, 72)):
    """Returns Pascal VOC's XML for an image with one box of this class."""
    sides = zip(["xmin", "ymin", "xmax", "ymax"], [25, 19, 72, 54], strict=True)
    box = "".join(f"<{side}>{value}</{side}>" for side, value in sides)
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"
    ).encode()
