"""The plan: random windows against OneFlow's recorded ones, and the shuffle."""

import json

import numpy as np
import pytest
from support import ONEFLOW, distribution_distance

from ofpipe._plan.geometry import RandomCrops
from ofpipe._plan.permutation import permute
from ofpipe._plan.windows import DEFAULT_AREA, DEFAULT_ASPECT_RATIO, RandomWindows

CASES = [
    case
    for case in json.loads((ONEFLOW / "cases.json").read_text())["cases"]
    if case["name"].startswith("crop_windows")
]


def draw(windows, width, height, count):
    return windows.draw(5, np.arange(count), np.tile(np.int32([width, height]), (count, 1)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_windows_are_distributed_as_oneflows(case):
    args, (height, width) = case["args"], case["image_hw"]
    recorded = np.load(ONEFLOW / case["file"])[case["outputs"]["xywh"]].reshape(-1, 4).astype(int)
    windows = RandomWindows(
        args.get("random_area", DEFAULT_AREA),
        args.get("random_aspect_ratio", DEFAULT_ASPECT_RATIO),
        args.get("num_attempts", 10),
    )
    ours = draw(windows, width, height, 400_000)
    for measure in (*(lambda w, i=i: w[:, i] for i in range(4)), lambda w: w[:, 2] / w[:, 3]):
        assert distribution_distance(measure(ours), measure(recorded)) < 0.03
    theirs, sides = ({*map(tuple, w[:, 2:].tolist())} for w in (recorded, ours))
    assert len(theirs - sides) <= len(theirs) // 500


@pytest.mark.parametrize("area", [(0.08, 1), (1, 1), (0.001, 0.002)])
@pytest.mark.parametrize("ratio", [(0.75, 4 / 3), (1, 1), (0.01, 0.02), (30, 90)])
def test_windows_always_lie_in_the_image(area, ratio):
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.uniform(0, 11, (20_000, 2))).astype(np.int32)
    windows = RandomWindows(area, ratio).draw(1, np.arange(len(sizes)), sizes)
    assert (windows[:, :2] >= 0).all()
    assert (windows[:, 2:] >= 1).all()
    assert (windows[:, :2] + windows[:, 2:] <= sizes).all()


@pytest.mark.parametrize("size", [1, 2, 100, 16384, 16385, 100_003])
def test_a_shuffle_is_a_permutation(size):
    values = permute(3, size, np.arange(size))
    np.testing.assert_array_equal(np.sort(values), np.arange(size))


def test_the_large_shuffle_never_changes():
    # Stored checkpoints rest on it, and tests/data/formats is too small to show it.
    assert permute(1, 1_281_167, np.arange(4)).tolist() == [16014, 538117, 1256690, 722447]


def test_a_large_shuffle_keeps_no_trace_of_the_order():
    size = 200_000
    values, others = (permute(key, size, np.arange(size)) for key in (1, 2))
    for first, second in (values[:-1], values[1:]), (values, np.arange(size)), (values, others):
        counts, *_ = np.histogram2d(first, second, 20)
        assert 0.75 < counts.var() / counts.mean() < 1.1  # independent pairs give about 0.9


@pytest.mark.parametrize("attempts", [1, 3, 10])
def test_a_window_does_not_depend_on_how_many_are_drawn_with_it(attempts):
    sizes = np.exp(np.random.default_rng(0).uniform(0, 8, (3000, 2))).astype(np.int32)
    windows, counters = RandomWindows(attempts=attempts), np.arange(3000)
    few = [windows.draw(5, counters[i : i + 50], sizes[i : i + 50]) for i in range(0, 3000, 50)]
    np.testing.assert_array_equal(windows.draw(5, counters, sizes), np.concatenate(few))


@pytest.mark.parametrize("seed", range(12))
def test_the_core_draws_the_very_crops_of_numpy(seed):
    rng = np.random.default_rng(seed)
    area, ratio = np.sort(rng.uniform(0.001, [1, 1.5])), np.sort(np.exp(rng.uniform(-3, 3, 2)))
    rules = RandomWindows(tuple(area), tuple(ratio), seed % 11 + 1) if seed else RandomWindows()
    keys = rng.integers(2**64, size=2, dtype=np.uint64).tolist()
    crops = RandomCrops(rules, (9, 7) if seed % 2 else None, keys[0], seed / 11, keys[1])
    sizes = np.exp(rng.uniform(0, np.log(65500), (20_000, 2))).astype(np.int32)
    counters = rng.integers(2**40, size=len(sizes))
    np.testing.assert_array_equal(crops(counters, sizes), crops.in_numpy(counters, sizes))
