"""Replays what OneFlow was recorded to do, and gives the right answer where it was at fault."""

import json
from functools import cache, reduce

import numpy as np
import pytest
import torch
from support import ONEFLOW, distribution_distance, pillow_image

import ofpipe
from ofpipe import _core, nn

pytestmark = pytest.mark.filterwarnings("ignore:.*is an older form of")

CASES = {case["name"]: case for case in json.loads((ONEFLOW / "cases.json").read_text())["cases"]}
RANDOM = ("reader_shuffle", "coin_flip", "crop_")


def named(*starts):
    return [name for name in CASES if name.startswith(starts)]


@cache
def _arrays(file):
    return dict(np.load(ONEFLOW / file))


def recorded(case, group, role):
    keys, arrays = case[group][role], _arrays(case["file"])
    return [arrays[key] for key in keys] if isinstance(keys, list) else keys and arrays[keys]


def build(step):
    args = dict(step["args"])
    for key in args.keys() & {"dtype", "output_dtype"}:
        args[key] = getattr(torch, args[key])
    if "ofrecord_dir" in args:
        args["ofrecord_dir"] = ONEFLOW / args["ofrecord_dir"]
    return reduce(getattr, step["class"].split("."), nn)(**args)


def reader_of(case):
    return build({"class": "OFRecordReader", "args": case["reader"]})


def run_steps(value, steps):
    for step in steps:
        value = build(step)(value)
        value = value[0] if isinstance(value, tuple) else value
    return value


def replay(case, device="cpu"):
    if "input" in case["inputs"]:
        given = recorded(case, "inputs", "input")
        if isinstance(given, list):
            value = [torch.tensor(array, device=device) for array in given]
        else:
            value = torch.tensor(given, device=device)
    else:
        value = run_steps(reader_of(case)(), case["before"])
    extra = [torch.tensor(x, dtype=torch.int8) for x in case.get("call", {}).values()]
    return build(case).to(device)(value, *extra)


def tolerance(case, dtype):
    if "cmyk" in case["name"]:
        return 1
    if case["class"] == "image.Resize" and dtype == np.float32:
        return 0.001
    return int(case["args"].get("interpolation_type") == "bicubic")


def right_answer(case):
    wrong = recorded(case, "outputs", "out")
    if case["name"] == "cmn_nhwc_argument":
        return wrong.transpose(0, 2, 3, 1)
    assert case["name"] == "batch_align_roomy_shape"
    right = np.zeros_like(wrong)
    for room, image in zip(right, recorded(case, "inputs", "input"), strict=True):
        room[: image.shape[0], : image.shape[1]] = image
    return right


def assert_replays(case, monkeypatch, device="cpu"):
    for name, value in case.get("env", {}).items():
        monkeypatch.setenv(name, value)
    results = replay(case, device)
    results = results if isinstance(results, tuple) else (results,)
    for role, result in zip(case["outputs"], results, strict=True):
        expected = right_answer(case) if "fault" in case else recorded(case, "outputs", role)
        if expected is None:
            assert result is None
            continue
        assert result.device.type == device
        assert isinstance(result, torch.Tensor) == isinstance(expected, np.ndarray)
        for ours, theirs in zip(result.cpu().numpy(), expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            if most := role == "out" and tolerance(case, ours.dtype):
                assert np.abs(ours.astype(float) - theirs).max() <= most
            else:
                np.testing.assert_array_equal(ours, theirs)


FEATURES = named("raw_", "bytes_")
DECODING = named("decoder_", "image_decode_")
PIXELS = named("resize_", "flip", "normalize", "batch_align", "cmn_")
IN_ORDER = [name for name in named("reader_") if not name.startswith(RANDOM)]


def test_no_case_is_left_out():
    assert {*FEATURES, *DECODING, *PIXELS, *IN_ORDER, *named(*RANDOM)} == CASES.keys()


@pytest.mark.parametrize("name", FEATURES + DECODING + PIXELS)
def test_with_the_core(name, monkeypatch):
    assert_replays(CASES[name], monkeypatch)


@pytest.mark.filterwarnings("ignore:ofpipe decodes with Pillow")
@pytest.mark.parametrize("name", DECODING + PIXELS)
def test_without_the_core(name, monkeypatch):
    """The pixel steps then take the path that they take on a GPU."""
    monkeypatch.setattr(_core, "missing_reason", "this test hides it")
    assert_replays(CASES[name], monkeypatch)


@pytest.mark.gpu
@pytest.mark.parametrize("name", PIXELS + named("raw_label"))
def test_on_a_gpu(name, monkeypatch):
    assert_replays(CASES[name], monkeypatch, "cuda")


@pytest.mark.parametrize("name", named("cmn_dense0", "cmn_ragged0", "cmn_gray", "normalize"))
def test_whole_chains_from_the_reader(name, monkeypatch):
    assert_replays(CASES[name] | {"inputs": {}}, monkeypatch)


def read(case):
    reader, decode = build(case), nn.OFRecordRawDecoder(case["feature"], (), torch.int32)
    return np.array([decode(reader()).numpy() for _ in range(case["calls"])])


@pytest.mark.parametrize("name", [*IN_ORDER, "reader_shuffle_buffer1"])
def test_readers_in_order(name):
    np.testing.assert_array_equal(read(CASES[name]), recorded(CASES[name], "outputs", "out"))


def test_later_passes_reorder_whole_parts():
    case = CASES["reader_shuffle_after_epoch"]
    parts = {0: range(4), 4: range(4, 11), 11: [11], 12: range(12, 17), 17: range(17, 20)}
    for passes in read(case).tolist(), recorded(case, "outputs", "out").tolist():
        assert passes[0] == list(range(20))
        assert len(set(map(tuple, passes))) >= 5
        for ids in passes:
            assert sorted(ids) == passes[0]
            assert ids == [i for first in ids for i in parts.get(first, [])]


@pytest.mark.parametrize("name", ["reader_shuffle_buffer4", "reader_shuffle_buffer1024"])
def test_shuffled_records_come_out_of_a_buffer(name):
    case = CASES[name]
    size = case["args"]["shuffle_buffer_size"]
    for ids in read(case).ravel(), recorded(case, "outputs", "out").ravel():
        buffer = [i % 20 for i in range(size)]
        for step, number in enumerate(ids):
            buffer[buffer.index(number)] = (size + step) % 20
        assert (np.diff(ids) % 20 != 1).mean() > 0.5


@pytest.mark.parametrize("name", named("coin_flip"))
def test_coin_flips(name):
    case = CASES[name]
    coin, chance, theirs = (
        build(case),
        case["args"]["probability"],
        recorded(case, "outputs", "out"),
    )
    ours = np.array([coin().numpy() for _ in range(400)])
    assert (ours.dtype, ours.shape[1:]) == (theirs.dtype, theirs.shape[1:])
    assert set(ours.flat) == set(theirs.flat)
    assert abs(ours.mean() - chance) < 0.012
    assert len({row.tobytes() for row in ours}) == (400 if 0 < chance < 1 else 1)


@pytest.mark.parametrize("name", named("crop_windows"))
def test_windows_by_distribution(name):
    case = CASES[name]
    records, decoder, windows = reader_of(case)(), build(case), []
    for _ in range(12):  # tests/plan/test_windows.py holds the rules to a much closer match
        shapes = [list(crop.shape) for crop in decoder(records)]
        assert shapes == [[h, w, 3] for _, _, w, h in decoder.last_windows.tolist()]
        windows.append(decoder.last_windows.numpy())
    ours, theirs = np.concatenate(windows), recorded(case, "outputs", "xywh").reshape(-1, 4)
    for measure in (*(lambda w, i=i: w[:, i] for i in range(4)), lambda w: w[:, 2] / w[:, 3]):
        assert distribution_distance(measure(ours), measure(theirs)) < 0.075


def test_crops_are_slices_of_the_full_decode():
    case = CASES["crop_pixels"]
    records, decoder = reader_of(case)(), build(case)
    wholes = [np.asarray(pillow_image(record["encoded"][0])) for record in records]
    ours = decoder(records).numpy(), decoder.last_windows.tolist(), 0
    theirs = recorded(case, "outputs", "out"), recorded(case, "outputs", "xywh").reshape(-1, 4), 4
    for crops, windows, most in ours, theirs:
        for whole, crop, (x, y, w, h) in zip(wholes, crops, windows, strict=True):
            assert np.abs(whole[y : y + h, x : x + w] - crop.astype(int)).max() <= most


FAULTS = {fault["name"]: fault for fault in json.loads((ONEFLOW / "faults.json").read_text())}
DATA_ERRORS = {
    "decoder_cut_jpeg": "cut_jpeg-0, record 0.*truncated",
    "decoder_not_an_image": "not_an_image-0, record 0.*not an image",
    "image_decode_cut_jpeg": "cut_jpeg-0, record 0.*truncated",
    "image_decode_not_an_image": "not_an_image-0, record 0.*not an image",
    "cut_payload": r"cut_payload-0, record \d: truncated",
    "cut_header": r"cut_header-0, record \d: truncated",
    "zero_length": r"zero_length-0, record \d: .*length is 0",
    "negative_length": r"negative_length-0, record \d: .*length is -5",
    "bad_protobuf": r"bad_protobuf-0, record \d: .*protobuf",
    "empty_part": "no records: empty-0 is empty",
    "record_straddles_parts": r"straddle-0, record \d: truncated",
    "raw_missing_feature": "part-0, record 0: no feature 'absent'",
    "raw_wrong_length": r"record 0: .*'i32' has 6 values, but shape \(4,\)",
    "raw_multi_bytes": "record 0: .*one bytes value, but has 3",
    "raw_no_kind": "record 0: .*'no_kind' has no kind",
    "bytes_multi_bytes": "record 0: .*one bytes value, but has 3",
    "bytes_i32": "record 0: .*one bytes value, but has 6 int32",
}
ERRORS = {name: (ofpipe.DataError, cause) for name, cause in DATA_ERRORS.items()} | {
    "missing_part": (FileNotFoundError, "part-1; check data_part_num=2"),
    "random_crop_area_reversed": (ValueError, r"random_area.*\[0.9, 0.1\]"),
    "resize_unknown_interpolation": (ValueError, "interpolation_type.*lanczos"),
    "batch_align_zero_alignment": (ValueError, "alignment must be at least 1"),
    "cmn_ragged_without_crop": (ValueError, "needs both crop_h and crop_w"),
    "cmn_ragged_crop_too_big": (ValueError, r"image 0 has shape \(64, 96, 3\).*\(300, 8\)"),
}


@pytest.mark.parametrize("name", ERRORS)
def test_faults_that_raise(name):
    with pytest.raises(ERRORS[name][0], match=ERRORS[name][1]):
        run_steps(reader_of(FAULTS[name])(), FAULTS[name]["steps"])


def as_image_decode_gives(fault, records):
    args = fault["steps"][-1]["args"]
    files = nn.OFRecordBytesDecoder("encoded")(records)
    images = nn.image.decode(color_space=args.get("color_space", "BGR"))(files)
    return images.to(getattr(torch, args.get("dtype", "uint8")))


def padded(fault, records):
    args = fault["steps"][0]["args"]
    rows = [record[args["blob_name"]] for record in records]
    rows = [np.frombuffer(row[0], np.int8) if isinstance(row, list) else row for row in rows]
    rows = np.array([np.pad(row, (0, args["shape"][0] - len(row))) for row in rows])
    return torch.tensor(rows).to(getattr(torch, args["dtype"]))


def before_last_step(fault, records):
    return run_steps(records, fault["steps"][:-1])


RESULTS = {
    **dict.fromkeys(
        [name for name in FAULTS if name.startswith("decoder_") and name not in ERRORS],
        as_image_decode_gives,
    ),
    "image_decode_float": as_image_decode_gives,
    "raw_short_bytes": padded,
    "raw_varying_length": padded,
    "raw_float16": padded,
    "empty_middle_part": lambda *_: torch.tensor([0, 1, 2, 0], dtype=torch.int32),
    "bytes_empty_string": lambda *_: [torch.empty(0, dtype=torch.uint8)] * 4,
    "resize_dense_input": before_last_step,
    "normalize_uint8": lambda *given: [(image - 1.0) / 2 for image in before_last_step(*given)],
    "cmn_float16": lambda *given: before_last_step(*given).permute(0, 3, 1, 2).half(),
}


@pytest.mark.parametrize("name", sorted(FAULTS.keys() - ERRORS.keys()))
def test_faults_that_give_the_right_result(name):
    fault = FAULTS[name]
    records = reader_of(fault)()
    if name.startswith("random_crop"):
        decoder = build(fault["steps"][0])
        result, wholes = decoder(records), as_image_decode_gives(fault, records)
        windows = zip(wholes, decoder.last_windows.tolist(), strict=True)
        expected = [whole[y : y + h, x : x + w] for whole, (x, y, w, h) in windows]
    else:
        result, expected = run_steps(records, fault["steps"]), RESULTS[name](fault, records)
    torch.testing.assert_close(result, expected, rtol=0, atol=0)
