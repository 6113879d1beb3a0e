"""Holds the fuzz targets for the parsers that are written in Python. Each may only raise DataError.

python tools/fuzz/parsers.py TARGET CORPUS [libFuzzer options]    # needs atheris
"""

import atexit
import contextlib
import io
import logging
import shutil
import struct
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

import ofpipe
from ofpipe import _core
from ofpipe._backends.image_files import jpeg_markers
from ofpipe._base.checksums import checksum
from ofpipe._base.encoded import EncodedImage
from ofpipe._convert import tfrecord
from ofpipe._listing.files import tfrecord_framing
from ofpipe._listing.options import ListingOptions
from ofpipe._records import framing
from ofpipe._records.record import Record, locate_image
from ofpipe._records.schema import MESSAGES, OFRecord
from ofpipe._sources.dataset import open_source
from ofpipe._sources.interface import Column
from ofpipe._sources.ofrecord import OFRecordSource
from ofpipe._sources.record_columns import parsed_columns
from ofpipe._sources.samples import SampleTable

ROOT = Path(__file__).resolve().parents[2]
_PHOTOS = ["baseline_420_a.jpg", "restart_odd_a.jpg", "gif_a.gif"]


@cache
def _dataset() -> tuple[str, Path, bytes]:
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    with ofpipe.OFRecordWriter(folder) as writer:
        for label, name in enumerate(_PHOTOS):
            image = (ROOT / "tests/data/odd" / name).read_bytes()
            writer.write({"encoded": image, "class/label": label, "filename": name})
    ofpipe.build_index(folder)
    path = Path(folder, "ofpipe-index/part-00000.idx")
    return folder, path, path.read_bytes()


def _with_right_checksums(data: bytes) -> bytes:
    """Mends the checksums, as a faulty writer would, so that the fuzzer gets past them."""
    with contextlib.suppress(struct.error):
        count, _, key_size = struct.unpack_from("<QQI", data, 16)
        at = 36 + key_size + 8 * count
        sizes = struct.unpack_from(f"<{min(count, 99)}I", data, min(at - 4 * count, len(data)))
        mended = bytearray(data)
        struct.pack_into("<I", mended, 12, checksum(data[16:at]))
        for size in sizes:
            struct.pack_into("<I", mended, at + size - 4, checksum(data[at : at + size - 4]))
            at += size
        return bytes(mended)
    return data


def index_file(data: bytes) -> None:
    folder, path, _ = _dataset()
    path.write_bytes(_with_right_checksums(data[1:]) if data[:1] != b"\0" else data[1:])
    options = {"fields": ["filename"], "apply_exif_orientation": True, "on_error": "skip"}
    options |= {"index_dir": False}
    with contextlib.suppress(ofpipe.DataError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logging.getLogger("ofpipe").addFilter(_never)
        try:
            loader = ofpipe.ImageLoader(folder, 3, 8, False, num_threads=1, **options)
            list(loader)
            list(loader.dataset)
        finally:
            logging.getLogger("ofpipe").removeFilter(_never)


def _never(_: object) -> bool:
    return False


@cache
def _source() -> OFRecordSource:
    return open_source(ROOT / "tests/data/oneflow/ids", None, _core.new_engine(0))


def records(data: bytes) -> None:
    catalog = _source().catalog
    with contextlib.suppress(ofpipe.DataError):
        sizes = list(framing.scan(io.BytesIO(data), len(data), "part"))
        assert sum(sizes) == len(data)
        for end, size in zip(np.cumsum(sizes).tolist(), sizes, strict=True):
            framed = data[end - size : end]
            compare_with_protobuf(framed)
            whole = Record(catalog, 0, framed)
            values = {key: whole.values(key) for key in whole.keys()}  # noqa: SIM118
            # The index must never change what a record holds.
            image, (cut, _, image_end) = locate_image(framed, "encoded")
            if cut:
                known = "encoded", EncodedImage(image), (cut, image_end)
                rest = Record(catalog, 0, framed, *known)
                assert repr({key: rest.values(key) for key in rest.keys()}) == repr(values)  # noqa: SIM118


def compare_with_protobuf(framed: bytes) -> None:
    """Demands that the core's parser finds what protobuf finds, where it takes the record."""
    keys = ["absent"]
    with contextlib.suppress(ofpipe.DataError):
        keys += Record(_source().catalog, 0, framed).keys()
    samples = SampleTable(np.zeros(1, np.int64))
    samples.data[0] = samples.add_buffer(framed)

    def plain(columns: list[Column]) -> str:
        values = [{kind: list(items) for kind, items in each.values.items()} for each in columns]
        return repr([values, [(each.kinds, each.counts, each.causes) for each in columns]])

    found = plain(_source().columns(samples, keys))
    assert found == plain(
        parsed_columns(samples, keys, lambda _: Record(_source().catalog, 0, framed))
    )
    shapes = np.empty((0, 2, 1), np.int64)
    if _core.new_engine(0).get().gather(samples.table, samples.buffers, [], shapes) is not None:
        OFRecord.FromString(framed[framing.LENGTH.size :])


def tfrecords(data: bytes) -> None:
    def framed(payload: bytes, length: int) -> bytes:
        parts = struct.pack("<Q", length), payload
        return b"".join(
            part + struct.pack("<I", tfrecord_framing._masked_checksum(part)) for part in parts
        )

    claimed = int.from_bytes(data[:8], "little")
    for content in data, framed(data, len(data)), framed(data, claimed):
        with contextlib.suppress(ofpipe.DataError):
            for start, size in list(tfrecord_framing.scan(io.BytesIO(content), "file")):
                assert start + size <= len(content)
                payload = tfrecord_framing.payload(content[start : start + size])
                tfrecord.parse_example(payload, "name", ListingOptions())


def markers(data: bytes) -> None:
    assert 0 <= jpeg_markers.read_structure(data, 20).last_scan_end <= len(data)
    jpeg_markers.is_whole_baseline(data)


TARGETS: dict[str, Callable[[bytes], None]] = {
    target.__name__: target for target in (index_file, records, tfrecords, markers)
}


def seeds(target: str) -> list[bytes]:
    """Returns sound files of the project's own, then the inputs that once showed a fault."""
    data = ROOT / "tests/data"
    found = [path.read_bytes() for path in sorted(data.glob(f"fuzz/{target}/*"))]
    if target == "index_file":
        return [b"\1" + _dataset()[2], *found]
    if target == "tfrecords":
        example = MESSAGES["ofpipe.tf.Example"]()
        example.features.feature["image/encoded"].bytes_list.value.append(b"\xff\xd8")
        example.features.feature["image/class/label"].int64_list.value.append(7)
        example.features.feature["image/filename"].bytes_list.value.append(b"a.jpg")
        return [example.SerializeToString(), *found]
    patterns = ["oneflow/kinds/*", "oneflow/unusual/*", "oneflow/damaged/*"]
    patterns = patterns if target == "records" else ["odd/*_a.jpg"]
    return [
        path.read_bytes() for pattern in patterns for path in sorted(data.glob(pattern))
    ] + found


if __name__ == "__main__":
    import atheris

    name, corpus = sys.argv.pop(1), Path(sys.argv[1])
    for number, seed in enumerate(seeds(name)):
        (corpus / f"seed-{number}").write_bytes(seed)
    for module in [module for key, module in sys.modules.items() if key.startswith("ofpipe.")]:
        for item in list(vars(module).values()):
            for function in vars(item).values() if isinstance(item, type) else [item]:
                if getattr(function, "__module__", "") == module.__name__ and hasattr(
                    function, "__code__"
                ):
                    atheris.instrument_func(function)
    atheris.Setup(sys.argv, TARGETS[name])
    atheris.Fuzz()
