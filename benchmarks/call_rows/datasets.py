"""Holds the rows of datasets, the writer, conversion and single images."""

import csv
import glob
import io
import os
import tarfile
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import webdataset
from PIL import Image
from torchvision.datasets import ImageFolder

import ofpipe
from call_rows.inputs import Inputs
from call_rows.table import Calls, row
from ofpipe._records.features import NUMERIC_KINDS
from ofpipe._records.schema import OFRecord


def exhaust(items: Iterable[Any]) -> None:
    deque(items, 0)


def places_in(parts: Path) -> list[tuple[int, int]]:
    """Gives the offset and length of each message in the only part."""
    places = []
    with open(parts / "part-00000", "rb") as file:
        while length := int.from_bytes(file.read(8), "little"):
            places.append((file.tell(), length))
            file.seek(length, os.SEEK_CUR)
    return places


def messages_in(parts: Path) -> Iterator[Any]:
    with open(parts / "part-00000", "rb") as file:
        while length := int.from_bytes(file.read(8), "little"):
            yield OFRecord.FromString(file.read(length))


def as_dict(message: Any) -> dict[str, Any]:
    found = {}
    for key, feature in message.feature.items():
        values = getattr(feature, kind := feature.WhichOneof("kind")).value[:]
        found[key] = np.array(values, NUMERIC_KINDS[kind]) if kind in NUMERIC_KINDS else values
    return found


def decoded(file: Any) -> Image.Image:
    return Image.open(file).convert("RGB")


def tars_in(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern))


def _ten_of(dataset: Any) -> Callable[[], object]:
    return lambda: [dataset[number] for number in range(10)]


@row("OFRecordDataset", "reading the lengths")
def _(data: Inputs) -> Calls:
    return partial(ofpipe.OFRecordDataset, data.tiny_parts), partial(places_in, data.tiny_parts)


@row("OFRecordDataset.__getitem__: ten records", "protobuf")
def _(data: Inputs) -> Calls:
    parts = data.parts if data.is_large else data.tiny_parts
    places, file = places_in(parts)[:10], open(parts / "part-00000", "rb")  # noqa: SIM115
    return _ten_of(ofpipe.OFRecordDataset(parts)), lambda: [
        as_dict(OFRecord.FromString(os.pread(file.fileno(), length, at))) for at, length in places
    ]


@row("OFRecordDataset.__iter__", "protobuf")
def _(data: Inputs) -> Calls:
    dataset = ofpipe.OFRecordDataset(data.parts)
    return partial(exhaust, dataset), lambda: exhaust(map(as_dict, messages_in(data.parts)))


def _column(key: str, kind: str, form: str, data: Inputs) -> Calls:
    dataset = ofpipe.OFRecordDataset(parts := getattr(data, form))
    return partial(dataset.column, key), lambda: np.array(
        [getattr(message.feature[key], kind).value[0] for message in messages_in(parts)]
    )


for remark, *settings in (
    ("labels of photos", "class/label", "int32_list", "parts"),
    ("labels of tiny images", "class/label", "int32_list", "tiny_parts"),
    ("names of tiny images", "filename", "bytes_list", "tiny_parts"),
    ("labels, no index", "class/label", "int32_list", "unindexed"),
):
    row(f"OFRecordDataset.column: {remark}", "protobuf")(partial(_column, *settings))


def _writing(records: list[dict[str, tuple[str, Any]]], data: Inputs) -> Calls:
    """Times the writing of records. Each value comes with its kind, which protobuf needs."""
    plain = [{key: value for key, (_, value) in record.items()} for record in records]

    def ours() -> None:
        with ofpipe.OFRecordWriter(data.fresh()) as writer:
            exhaust(map(writer.write, plain))

    def theirs() -> None:
        (folder := data.fresh()).mkdir()
        with open(folder / "part-00000", "wb") as file:
            for record in records:
                message = OFRecord()
                for key, (kind, value) in record.items():
                    values = value.tolist() if isinstance(value, np.ndarray) else [value]
                    getattr(message.feature[key], kind).value.extend(values)
                file.write(len(content := message.SerializeToString()).to_bytes(8, "little"))
                file.write(content)
            file.flush()
            os.fsync(file.fileno())

    return ours, theirs


@row("OFRecordWriter, OFRecordWriter.write, OFRecordWriter.close: photos", "protobuf")
def _(data: Inputs) -> Calls:
    images = [("bytes_list", Path(file).read_bytes()) for file in data.files[:250]]
    return _writing([{"encoded": image, "label": ("int32_list", 7)} for image in images], data)


@row("OFRecordWriter.write: numbers and text", "protobuf")
def _(data: Inputs) -> Calls:
    record = {"id": ("int32_list", 7), "score": ("double_list", 0.5), "text": ("bytes_list", b"a")}
    return _writing([record] * data.either(16, 5000), data)


@row("OFRecordWriter.write: arrays of 512", "protobuf")
def _(data: Inputs) -> Calls:
    tokens = np.arange(512, dtype=np.int32)
    record = {"tokens": ("int32_list", tokens), "vector": ("float_list", np.float32(tokens))}
    return _writing([record] * data.either(16, 1000), data)


@row("InPlaceDataset: a folder", "ImageFolder")
def _(data: Inputs) -> Calls:
    return partial(ofpipe.InPlaceDataset, data.tiny_folder), partial(ImageFolder, data.tiny_folder)


@row("InPlaceDataset: a list", "csv, which looks for no file")
def _(data: Inputs) -> Calls:
    path = data.tiny_list
    return partial(ofpipe.InPlaceDataset, path), lambda: [
        *csv.DictReader(io.StringIO(path.read_text()))
    ]


@row("InPlaceDataset: a zip", "zipfile")
def _(data: Inputs) -> Calls:
    ours = partial(ofpipe.InPlaceDataset, data.tiny_zip, index_dir=False)
    return ours, partial(zipfile.ZipFile, data.tiny_zip)


@row("InPlaceDataset: tar shards, the first time", "tarfile")
def _(data: Inputs) -> Calls:
    def theirs() -> None:
        for path in tars_in(data.tiny_shards):
            with tarfile.open(path) as shard:
                shard.getmembers()

    return partial(ofpipe.InPlaceDataset, data.tiny_shards, index_dir=False), theirs


@row("InPlaceDataset.__getitem__: ten photos", "ImageFolder, without decoding")
def _(data: Inputs) -> Calls:
    theirs = ImageFolder(data.folder, loader=lambda path: Path(path).read_bytes())
    return _ten_of(ofpipe.InPlaceDataset(data.folder)), _ten_of(theirs)


@row("InPlaceDataset.__iter__: tar shards", "webdataset")
def _(data: Inputs) -> Calls:
    theirs = webdataset.WebDataset(tars_in(data.shards), shardshuffle=False)
    return partial(exhaust, ofpipe.InPlaceDataset(data.shards)), partial(exhaust, theirs)


@row("InPlaceDataset.column: labels", "ImageFolder")
def _(data: Inputs) -> Calls:
    ours, theirs = ofpipe.InPlaceDataset(data.tiny_folder), ImageFolder(data.tiny_folder)
    return partial(ours.column, "class/label"), partial(np.array, theirs.targets)


@row("InPlaceDataset.column: names", "ImageFolder")
def _(data: Inputs) -> Calls:
    ours, theirs = ofpipe.InPlaceDataset(data.tiny_folder), ImageFolder(data.tiny_folder)
    return partial(ours.column, "filename"), lambda: np.array([p for p, _ in theirs.samples])


def _opened_for(member: str, form: str, data: Inputs) -> Calls:
    source, folder = getattr(data, form), data.tiny_folder
    return (
        lambda: getattr(ofpipe.ImageDataset(source), member),
        lambda: getattr(ImageFolder(folder), member),
    )


for title, *settings in (
    ("ImageDataset, ImageDataset.targets: parts", "targets", "tiny_parts"),
    ("ImageDataset.samples, ImageDataset.imgs: parts", "samples", "tiny_parts"),
    ("ImageDataset.samples: a folder", "samples", "tiny_folder"),
):
    row(title, "ImageFolder")(partial(_opened_for, *settings))


@row("ImageDataset.__getitem__: ten images", "ImageFolder")
def _(data: Inputs) -> Calls:
    folder = data.folder if data.is_large else data.tiny_folder
    return _ten_of(ofpipe.ImageDataset(folder)), _ten_of(ImageFolder(folder))


def _decoding(kind: str, data: Inputs) -> Calls:
    file = data.encoded(kind)
    return partial(ofpipe.decode_image, file), lambda: np.array(decoded(io.BytesIO(file)))


for kind in "JPEG", "PNG", "WebP":
    row(f"decode_image: {kind}", "Pillow")(partial(_decoding, kind))


@row("convert", "webdataset's writer, which checks no image")
def _(data: Inputs) -> Calls:
    def theirs() -> None:
        (folder := data.fresh()).mkdir()
        with open(folder / "0.tar", "wb") as file, webdataset.TarWriter(file) as shard:
            for number, (path, label) in enumerate(ImageFolder(data.folder).samples):
                shard.write({"__key__": str(number), "jpg": Path(path).read_bytes(), "cls": label})
            os.fsync(file.fileno())

    source = data.folder
    return lambda: ofpipe.convert(source, data.fresh(), num_threads=1), theirs


@row("build_index", "Pillow's check of each image, at an eighth")
def _(data: Inputs) -> Calls:
    def theirs() -> None:
        for message in messages_in(data.parts):
            image = Image.open(io.BytesIO(message.feature["encoded"].bytes_list.value[0]))
            image.draft("RGB", (1, 1))
            image.load()

    return partial(ofpipe.build_index, data.parts, force=True, num_threads=1), theirs


@row("boxes_in_original", "torch")
def _(data: Inputs) -> Calls:
    boxes, window = torch.rand(data.either(4, 100_000), 4), torch.tensor([10.0, 20, 300, 400])
    ours = partial(ofpipe.boxes_in_original, boxes, window, 512)
    return ours, lambda: boxes * (window[2:] / 512).repeat(2) + window[:2].repeat(2)
