"""Fields, which the core gathers: against protobuf, and against what was written."""

import pickle
import random

import numpy as np
import pytest
import torch
from support import assert_same_batches, jpeg, tool, write_images

import ofpipe
from ofpipe import DataError, ImageLoader, _core
from ofpipe._records import features, framing
from ofpipe._records.record import Record

IMAGE = jpeg(16, 16)


def features_of(i):
    rng = np.random.default_rng(i)
    return {
        "small": np.int32([-(2**31), -1, i]),
        "wide": [-(2**63), 2**63 - 1][i % 2],
        "mixed": 2**40 if i % 3 else -i,
        "floats": rng.random(2, np.float32),
        "doubles": rng.random(i % 4),
        "boxes": rng.random(4 * (i % 3), np.float32) if i % 5 else [],
        "large": rng.random(3000 + i, np.float32),
        "name": f"é{i}" * (i % 200),
        "tags": [b"", b"a" * i][: i % 3],
        "late": [[], [1, 2], np.float32([0.5]), [b"x"]][max(i - 66, 0)],
        "": i,
    }


def plain(value):
    value = value.tolist() if hasattr(value, "tolist") else value
    return (
        [value.encode()]
        if isinstance(value, str)
        else value
        if isinstance(value, list)
        else [value]
    )


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("core", [True, False])
@pytest.mark.filterwarnings("ignore:ofpipe decodes with Pillow")
def test_every_kind_comes_as_it_was_written(tmp_path, monkeypatch, index, core):
    write_images(tmp_path, [IMAGE] * 70, index, extra=features_of)
    if core:
        monkeypatch.setattr(Record, "_parse", None)  # no record may need protobuf
    else:
        monkeypatch.setattr(_core, "missing_reason", "it was not built")
    keys = [*features_of(0), "encoded"]
    for fields in keys, keys[:-1]:
        loader = ImageLoader(tmp_path, 9, 4, fields=fields, with_index=True)
        for _, *columns, numbers in loader:
            for key, column in zip(fields, columns, strict=True):
                expected = [(features_of(i) | {"encoded": IMAGE})[key] for i in numbers.tolist()]
                assert list(map(plain, column)) == list(map(plain, expected)), key
            assert [column.dtype for column in columns[:4]] == [torch.int64] * 3 + [torch.float32]
            assert {row.dtype for row in columns[5]} == {torch.float32}
            assert len(pickle.dumps(columns[6][0])) < 20_000


def field(number, body):
    assert len(body) < 128
    return bytes([number << 3 | 2, len(body)]) + body


ODD_BUT_VALID = {
    "unpacked numbers": field(1, field(1, b"n") + field(2, field(4, b"\x08\x07\x08\x09"))),
    "two packed runs": field(
        1, field(1, b"n") + field(2, field(4, field(1, b"\7") + field(1, b"\t")))
    ),
    "value before key": field(1, field(2, field(4, field(1, b"\7\t"))) + field(1, b"n")),
    "an unknown field": features.serialize({"n": [7, 9]}) + field(9, b"?"),
    "the key twice": features.serialize({"n": 0.5}) + features.serialize({"n": [7, 9]}),
}


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("encoding", ODD_BUT_VALID)
def test_other_valid_encodings_give_the_same(tmp_path, index, encoding):
    usual = features.serialize({"encoded": IMAGE, "n": [7, 9]})
    odd = features.serialize({"encoded": IMAGE}) + ODD_BUT_VALID[encoding]
    (tmp_path / "part-0").write_bytes(b"".join(map(framing.frame, [usual, odd, usual])))
    if index:
        ofpipe.build_index(tmp_path)
    ((images, numbers),) = ImageLoader(tmp_path, 3, 4, False, fields=["n"])
    assert numbers.tolist() == [[7, 9]] * 3
    assert images[1].equal(images[0])


@pytest.mark.parametrize("odd_at", [None, 600])
def test_the_fields_of_a_large_batch_are_found_by_several_threads(tmp_path, odd_at):
    records = [features.serialize({"encoded": IMAGE, "n": [i, -i]}) for i in range(650)]
    expected = [[i, -i] for i in range(650)]
    if odd_at:
        records[odd_at] = features.serialize({"encoded": IMAGE}) + ODD_BUT_VALID["unpacked numbers"]
        expected[odd_at] = [7, 9]
    (tmp_path / "part-0").write_bytes(b"".join(map(framing.frame, records)))
    ((_, numbers),) = ImageLoader(tmp_path, 650, 4, False, fields=["n"], num_threads=3)
    assert numbers.tolist() == expected


def test_the_core_and_protobuf_agree_on_changed_records():
    parsers = tool("fuzz/parsers")
    rng, record = random.Random(0), features_of(7) | {"large": 1}
    message = features.serialize(record)
    for _ in range(3000):
        changed = bytearray(message)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(changed))
            changed[at] = rng.choice(
                [rng.randrange(256), changed[at] ^ 1 << rng.randrange(8), 0x80]
            )
        parsers.compare_with_protobuf(framing.frame(bytes(changed)))


@pytest.mark.parametrize("index", [True, False])
def test_only_the_samples_whose_fields_do_not_fit_are_skipped(tmp_path, index):
    odd = {
        65: {"pair": [1]},
        66: {"pair": [0.5, 1]},
        67: {"names": 3},
        68: {"filename": [b"a"] * 2},
    }

    def extra(i):
        usual = {"pair": [i, -i], "names": [b"n"] * (i % 3)}
        return {"names": []} if i == 69 else usual | odd.get(i, {})

    write_images(tmp_path, [IMAGE] * 72, index, extra=extra)
    options = {"fields": ["pair", "names", "filename"], "on_error": "skip", "with_index": True}
    for train in False, True:
        loader = ImageLoader(tmp_path, 72, 4, train, **options)
        ((_, pairs, names, files, numbers),) = loader
        assert set(numbers.tolist()) == {*range(65), 70, 71}
        assert pairs.tolist() == [[i, -i] for i in numbers.tolist()]
        assert names == [[b"n"] * (i % 3) for i in numbers.tolist()]
        assert files == [f"photo{i}.jpg".encode() for i in numbers.tolist()]
    causes = {error.record + 64: error.cause for error in loader.skipped}
    assert "1 int32 value; other records have 2" in causes[65]
    assert "2 double values; other records have int32" in causes[66]
    assert "other records have bytes" in causes[67]
    assert causes[69] == "no feature 'pair'; it has 'class/label', 'encoded', 'filename', 'names'"
    with pytest.raises(DataError, match="photo65.jpg"):
        list(ImageLoader(tmp_path, 72, 4, False, fields=["pair"]))


def test_a_fields_form_does_not_depend_on_the_size_of_the_photos(tmp_path):
    def batch(padding):
        folder = tmp_path / str(padding)
        write_images(
            folder, [IMAGE + bytes(padding)] * 12, extra=lambda i: {"tags": [1] * (1 + i // 11)}
        )
        return next(iter(ImageLoader(folder, 12, 4, False, fields=["tags"])))

    assert_same_batches(batch(4 << 20), batch(0))
