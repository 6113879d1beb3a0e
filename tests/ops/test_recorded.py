"""Replays what TensorFlow did, from tests/data/tensorflow."""

import json

import numpy as np
import pytest
import torch
from support import DATA

from ofpipe import nn, ops

FOLDER = DATA / "tensorflow"
CASES = {case["name"]: case for case in json.loads((FOLDER / "cases.json").read_text())["cases"]}

# What our message must show, for each of TensorFlow's errors.
ERRORS = {
    "crop_index_too_big": r"\[0, 2\).*box_indices\[0\] is 2",
    "crop_index_negative": r"box_indices\[0\] is -1",
    "crop_index_count_mismatch": r"\(4,\).*not \(1,\)",
    "crop_size_zero": r"crop_size\[0\] must be at least 1, not 0",
    "crop_nan_box": r"boxes\[0\] is .*nan",
    "crop_image_rank3": r"4-D.*\(9, 13, 3\)",
    "crop_unknown_method": "'nearest', not 'bicubic'",
    "patches_window_exceeds_by3": "spans 13 pixels.*height is 10",
    "patches_zero_stride": r"strides\[1\] must be at least 1, not 0",
    "patches_channel_window": r"ksizes.*not \[1, 2, 2, 2\]",
    "raw_too_tall": r"\(7, 1, 3\) does not fit .* \(6, 8, 3\)",
    "image_too_tall": r"\(7, 1, 3\) does not fit .* \(6, 8, 3\)",
    "raw_too_wide": r"\(1, 9, 3\) does not fit .* \(6, 8, 3\)",
    "image_too_wide": r"\(1, 9, 3\) does not fit .* \(6, 8, 3\)",
    "image_below_minus_one": r"size\[0\] must be at least 0, not -2",
    "raw_rank4": r"\(4, 5\) for an input of shape \(1, 6, 8, 3\)",
    "raw_three_sizes": r"\(height, width\), not \[4, 5, 3\]",
    # TensorFlow's result here is an accident of slicing.
    "image_negative": r"size\[0\] must be at least 0, not -1",
}
# TensorFlow has removed the op that took two sizes. We keep that form.
ACCEPTED = {"raw_eager": (4, 5, 3), "image_two_sizes": (4, 5, 3)}


def names(*prefixes, repeated=False):
    return [
        name
        for name, case in CASES.items()
        if name.startswith(prefixes) and name not in ERRORS and ("calls" in case) == repeated
    ]


def tensors(case, side, device="cpu"):
    with np.load(FOLDER / case["file"]) as arrays:
        return {
            role: torch.from_numpy(arrays[key]).to(device)
            for role, key in case[side].items()
            if key
        }


def call(case, inputs, **options):
    args = case["args"]
    if case["op"].endswith("CropAndResize"):
        return ops.crop_and_resize(
            inputs["image"], inputs["boxes"], inputs["box_ind"], **args, **options
        )
    if case["op"].endswith("ExtractImagePatches"):
        return ops.extract_image_patches(inputs["images"], **args, **options)
    # The function has the op's rule for ranks, and the module its rule for sizes.
    if case["op"] == "RandomCrop" and inputs["image"].dim() == 3:
        return nn.RandomCrop(**args)(inputs["image"])
    return ops.random_crop(inputs["image"], args["size"])


def replay(name, device, data_format):
    case = CASES[name]
    inputs, outputs = tensors(case, "inputs", device), tensors(case, "outputs", device)
    if data_format == "NCHW":
        for roles in (inputs, outputs):
            roles |= {k: v.movedim(3, 1).contiguous() for k, v in roles.items() if v.dim() == 4}
    sources = {
        role: inputs[role.removeprefix("grad_")].requires_grad_()
        for role in outputs.keys() - {"out"}
    }
    result = call(case, inputs, data_format=data_format)
    torch.testing.assert_close(result, outputs["out"], rtol=0, atol=0)
    if sources:
        result.backward(inputs["grad_out"])
    for role, source in sources.items():
        largest = outputs[role].abs().max().item() if source.numel() else 0
        torch.testing.assert_close(source.grad, outputs[role], rtol=0, atol=1e-5 * largest)


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("name", names("crop_"))
def test_crop_and_resize(name, crop_device, data_format):
    replay(name, crop_device, data_format)


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("name", names("patches_"))
def test_extract_image_patches(name, device, data_format):
    replay(name, device, data_format)


@pytest.mark.parametrize("name", ERRORS)
def test_errors(name, device):
    with pytest.raises(ValueError, match=ERRORS[name]):
        call(CASES[name], tensors(CASES[name], "inputs", device))


def corner_of(window, image):
    """Where `window` lies in `image`, whose values all differ."""
    corner = (image == window.flatten()[0]).nonzero()[0].tolist()
    assert window.equal(
        image[tuple(slice(a, a + n) for a, n in zip(corner, window.shape, strict=True))]
    )
    return corner


@pytest.mark.parametrize("name", names("raw_", "image_"))
def test_one_random_crop(name, device):
    case = CASES[name]
    inputs = tensors(case, "inputs", device)
    window = call(case, inputs)
    assert window.shape == (ACCEPTED.get(name) or tensors(case, "outputs")["out"].shape)
    assert window.dtype == inputs["image"].dtype
    if window.numel():
        corner_of(window, inputs["image"])


def corners_of_a_run(case):
    image, args = tensors(case, "inputs")["image"], case["args"]
    if case["op"] == "RandomCrop":
        crop = nn.RandomCrop(**args)
    else:
        if case["global_seed"] is not None:
            torch.manual_seed(case["global_seed"])
        generator = None if args["seed"] is None else torch.Generator().manual_seed(args["seed"])

        def crop(image):
            return ops.random_crop(image, args["size"], generator=generator)

    return [tuple(corner_of(crop(image), image)[:2]) for _ in range(300)]


@pytest.mark.parametrize("name", names("raw_", "image_", repeated=True))
def test_sequences_of_random_crops(name):
    case = CASES[name]
    torch.manual_seed(0)
    first, second = corners_of_a_run(case), corners_of_a_run(case)
    assert (first == second) == case["repeatable"]
    assert set(first) == {(y, x) for y in range(3) for x in range(4)}
    assert set(first) >= set(map(tuple, tensors(case, "outputs")["yx"].tolist()))


def test_no_case_is_left_out():
    prefixes = ("crop_", "patches_", "raw_", "image_")
    assert {*names(*prefixes), *names(*prefixes, repeated=True), *ERRORS} == CASES.keys()
    assert {name for name, case in CASES.items() if "error" in case} <= {*ERRORS, *ACCEPTED}
