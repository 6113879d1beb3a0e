"""Fuzz targets for the parsers that are written in Python. Each may only raise DataError.

python tools/fuzz/parsers.py TARGET CORPUS [libFuzzer options]    # needs atheris
"""

import contextlib
import io
import struct
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

import ofpipe
from ofpipe._backends import jpeg_markers
from ofpipe._backends.canvas import PixelFormat
from ofpipe._backends.choice import choose
from ofpipe._backends.interface import Resampling, upright_sizes
from ofpipe._convert.sources import tfrecord, tfrecord_framing
from ofpipe._convert.sources.interface import Keys
from ofpipe._plan import crops as plan
from ofpipe._records import framing, index
from ofpipe._records.record import Record, locate_image

ROOT = Path(__file__).resolve().parents[2]
_PHOTOS = ["baseline_420_a.jpg", "restart_odd_a.jpg", "gif_a.gif"]


@cache
def _dataset() -> tuple[tempfile.TemporaryDirectory[str], Path, bytes]:
    folder = tempfile.TemporaryDirectory()
    with ofpipe.OFRecordWriter(folder.name) as writer:
        for label, name in enumerate(_PHOTOS):
            image = (ROOT / "tests/data/odd" / name).read_bytes()
            writer.write({"encoded": image, "class/label": label, "filename": name})
    ofpipe.build_index(folder.name)
    path = Path(folder.name, "ofpipe-index/part-00000.idx")
    return folder, path, path.read_bytes()


def _with_right_checksums(data: bytes) -> bytes:
    """So that the fuzzer gets past them, as a faulty writer would."""
    with contextlib.suppress(struct.error):
        count, _, key_size = struct.unpack_from("<QQI", data, 16)
        at = 36 + key_size + 8 * count
        sizes = struct.unpack_from(f"<{min(count, 99)}I", data, min(at - 4 * count, len(data)))
        mended = bytearray(data)
        struct.pack_into("<I", mended, 12, index.checksum(data[16:at]))
        for size in sizes:
            struct.pack_into("<I", mended, at + size - 4, index.checksum(data[at : at + size - 4]))
            at += size
        return bytes(mended)
    return data


def index_file(data: bytes) -> None:
    folder, path, _ = _dataset()
    path.write_bytes(_with_right_checksums(data[1:]) if data[:1] != b"\0" else data[1:])
    backend = choose("native", 0).backend
    with contextlib.suppress(ofpipe.DataError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dataset = ofpipe.OFRecordDataset(folder.name)
        for number in range(len(dataset)):
            images = [dataset[number]._record.image("encoded")]
            if not backend.inspect(images, True):
                sizes, orientations = upright_sizes(images, True)
                crops = plan.window_crops(plan.whole_windows(sizes), (8, 8))
                crops[:, plan.ORIENTATION] = orientations
                canvas = backend.canvas(crops[:, plan.OUTPUT], PixelFormat())
                backend.decode(images, crops, Resampling(), canvas, np.arange(1))


@cache
def _catalog() -> object:
    return ofpipe.OFRecordDataset(ROOT / "tests/data/oneflow/ids")._catalog


def records(data: bytes) -> None:
    with contextlib.suppress(ofpipe.DataError):
        sizes = framing.scan(io.BytesIO(data), len(data), "part").tolist()
        assert sum(sizes) == len(data)
        for end, size in zip(np.cumsum(sizes).tolist(), sizes, strict=True):
            framed = data[end - size : end]
            whole = Record(_catalog(), 0, framed)
            values = {key: whole.values(key) for key in whole.keys()}  # noqa: SIM118
            # The index must never change what a record holds.
            entry = index.pack_entry(framed, locate_image(framed, "encoded")[1], (1, 1), 1)
            cut = Record(_catalog(), 0, framed, "encoded", index.ENTRY.unpack_from(entry), entry)
            assert repr({key: cut.values(key) for key in cut.keys()}) == repr(values)  # noqa: SIM118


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
                tfrecord.parse_example(payload, "name", Keys())


def markers(data: bytes) -> None:
    assert 0 <= jpeg_markers.read_structure(data, 20).last_scan_end <= len(data)
    jpeg_markers.is_whole_baseline(data)


TARGETS: dict[str, Callable[[bytes], None]] = {
    target.__name__: target for target in (index_file, records, tfrecords, markers)
}


def seeds(target: str) -> list[bytes]:
    """Sound files of the project's own, then the inputs that once showed a fault."""
    data = ROOT / "tests/data"
    found = [path.read_bytes() for path in sorted(data.glob(f"fuzz/{target}/*"))]
    if target == "index_file":
        return [b"\1" + _dataset()[2], *found]
    if target == "tfrecords":
        example = ofpipe._records.schema.MESSAGES["ofpipe.tf.Example"]()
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
