import gzip
import io
import struct

import google_crc32c
import numpy as np
import pytest
from support import jpeg, pillow_image
from support.conversions import TFRECORD, TFRECORD_PATH
from support.sources import files_in, labels_in, records_in

import ofpipe
from ofpipe._listing.files import tfrecord_framing
from ofpipe._records.schema import MESSAGES

NAMES = ["astronaut", "chelsea", "coffee", "rocket"]


def with_checksum(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def read_all(data):
    ranges = list(tfrecord_framing.scan(io.BytesIO(data), "file"))
    return [tfrecord_framing.payload(data[start : start + size]) for start, size in ranges]


def test_imagenets_keys_become_oneflows(dest):
    ofpipe.convert(TFRECORD_PATH, dest)
    records = records_in(dest)
    assert labels_in(dest) == {f"{name}.JPEG": i + 1 for i, name in enumerate(NAMES)}
    assert ofpipe.OFRecordDataset(dest).classes == ["0", *(f"n0000000{i}" for i in range(1, 5))]
    for i, name in enumerate(NAMES):
        record = records[f"{name}.JPEG"]
        assert record["encoded"][0] in TFRECORD
        assert pillow_image(record["encoded"][0]).size == (record["width"], 30) == (40 + i, 30)
        assert record["class/text"] == [name.encode()]
        assert not [key for key in record if key.startswith("image/")]
        for key, expected in ("ymax", np.float32([0.75] * i)), ("label", np.int32([i + 1] * i)):
            np.testing.assert_array_equal(record[f"object/bbox/{key}"], expected, strict=True)


def test_gzip_and_folders(tmp_path, dest):
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/train.gz").write_bytes(gzip.compress(TFRECORD))
    (tmp_path / "shards/train.tfrecord").write_bytes(b"")
    ofpipe.convert(tmp_path / "shards", dest, parts=2)
    ofpipe.convert(TFRECORD_PATH, tmp_path / "plain", parts=2)
    assert files_in(dest) == files_in(tmp_path / "plain")


def test_other_keys_can_be_named(run, tmp_path, dest):
    example = MESSAGES["ofpipe.tf.Example"]()
    example.features.feature["photo"].bytes_list.value.append(jpeg(20, 10))
    example.features.feature["kind"].int64_list.value.append(7)
    data = example.SerializeToString()
    (tmp_path / "own").write_bytes(
        with_checksum(struct.pack("<Q", len(data))) + with_checksum(data)
    )
    run("convert", "own", dest).assert_error("record 0", "'kind', 'photo'", "--image-key")
    run("convert", "own", dest, "--image-key", "photo", "--label-key", "kind")
    assert labels_in(dest) == {"own-0": 7}


def test_a_record_without_a_label_among_others_is_refused(tmp_path, dest):
    example = MESSAGES["ofpipe.tf.Example"]()
    example.features.feature["image"].bytes_list.value.append(jpeg(20, 10))
    data = example.SerializeToString()
    framed = with_checksum(struct.pack("<Q", len(data))) + with_checksum(data)
    (tmp_path / "mixed").write_bytes(TFRECORD + framed)
    with pytest.raises(ofpipe.DataError, match="some records have no label"):
        ofpipe.convert(tmp_path / "mixed", dest)


def test_a_wrong_checksum_names_its_record(run, tmp_path, dest):
    (tmp_path / "a.tfrecord").write_bytes(TFRECORD.replace(b"coffee.JPEG", b"toffee.JPEG"))
    run("convert", "a.tfrecord", dest).assert_error("a.tfrecord, record 2", "checksum")
    assert run("convert", "a.tfrecord", dest, "--skip-bad").status == 0
    assert sorted(labels_in(dest).values()) == [1, 2, 4]


def test_every_flipped_byte_and_every_cut_is_noticed():
    records = read_all(TFRECORD)
    data = TFRECORD[: len(records[0]) + len(records[1]) + 32]
    assert read_all(data) == records[:2]
    for at in range(len(data)):
        with pytest.raises(ofpipe.DataError, match="corrupt"):
            read_all(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        if at not in (0, len(records[0]) + 16):
            with pytest.raises(ofpipe.DataError, match="truncated"):
                read_all(data[:at])


def test_a_length_of_an_exabyte_is_refused(run, tmp_path, dest):
    (tmp_path / "a").write_bytes(TFRECORD + with_checksum(struct.pack("<Q", 2**60)))
    run("convert", "a", dest).assert_error("record 4", "max_record_bytes")
