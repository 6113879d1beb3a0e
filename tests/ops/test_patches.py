import itertools

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from ofpipe import nn, ops
from ofpipe.ops._patches import _patch_axis


def one_by_one(images, size, stride, rate, same):
    """TensorFlow's rule along the height, written out."""
    height, span = images.shape[1], (size - 1) * rate + 1
    count = -(-height // stride) if same else (height - span + stride) // stride
    top = max(0, (count - 1) * stride + span - height) // 2 if same else 0

    def row(y):
        return images[:, y] if 0 <= y < height else images[:, 0] * 0

    patches = [[row(i * stride + k * rate - top) for k in range(size)] for i in range(count)]
    return torch.stack([torch.cat(rows, 2) for rows in patches], 1)


@pytest.mark.parametrize("same", [True, False])
def test_all_small_settings_along_each_axis(photos, same):
    images = photos(2, 14, 3, 2).requires_grad_()
    for size, stride, rate in itertools.product([1, 2, 4], [1, 2, 3, 4, 6, 20], [1, 2, 3, 4]):
        expected = one_by_one(images, size, stride, rate, same)
        upstream = torch.arange(expected.numel()).view(expected.shape).float()
        down = ops.extract_image_patches(images, (size, 1), (stride, 1), (rate, 1), same)
        across = ops.extract_image_patches(
            images.transpose(1, 2), (1, size), (1, stride), (1, rate), same
        ).transpose(1, 2)
        gradient = torch.autograd.grad(expected, images, upstream)[0]
        for patches in (down, across):
            assert patches.equal(expected), (size, stride, rate)
            assert torch.autograd.grad(patches, images, upstream)[0].equal(gradient)


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_gradients_are_the_true_ones(photos, padding, data_format):
    images = photos(1, 6, 5, 4).double().requires_grad_()
    module = nn.ExtractImagePatches((3, 2), (1, 2), (2, 1), padding, data_format=data_format)
    assert gradcheck(module, images, check_forward_ad=True)
    assert gradgradcheck(module, images, fast_mode=True, check_fwd_over_rev=True)


def test_no_step_of_the_gradient_adds_to_a_pixel_twice():
    """One thread would still get the sum right; several, or a GPU, would not."""
    for size, stride, rate in itertools.product(range(1, 7), repeat=3):
        axis = _patch_axis("height", 60, size, stride, rate, same=False)
        for run in axis.disjoint_runs():
            pixels = axis.windows(torch.arange(60), 0)[:, run]
            assert pixels.unique().numel() == pixels.numel()


def test_tensorflow_and_nd4j_forms_agree(photos):
    images = photos(2, 9, 11)
    for word, flag in [("SAME", True), ("VALID", False)]:
        expected = ops.extract_image_patches(images, [1, 3, 3, 1], [1, 2, 1, 1], [1, 2, 2, 1], word)
        assert ops.extract_image_patches(images, [3, 3], [2, 1], [2, 2], flag).equal(expected)
        module = nn.ExtractImagePatches(3, torch.tensor([2, 1]), 2, word.lower())
        assert module(images).equal(expected)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.uint16, torch.bfloat16, torch.complex64], ids=str
)
def test_any_type(photos, device, dtype):
    images = photos(1, 5, 6).to(device) % 3
    expected = ops.extract_image_patches(images, 3, 2, 1, "SAME").to(dtype)
    assert_close(ops.extract_image_patches(images.to(dtype), 3, 2, 1, "SAME"), expected)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_nchw_keeps_the_memory_format(photos, memory_format, channels):
    images = photos(2, 7, 8, channels)
    nchw = images.movedim(3, 1).clone(memory_format=memory_format)
    patches = ops.extract_image_patches(nchw, 3, 2, 1, "SAME", data_format="NCHW")
    assert patches.movedim(1, 3).equal(ops.extract_image_patches(images, 3, 2, 1, "SAME"))
    # With one channel, the input is in both formats.
    expected = memory_format if channels > 1 else torch.contiguous_format
    assert patches.is_contiguous(memory_format=expected)


def test_the_result_is_a_copy(photos):
    images = photos(1, 4, 4)
    ops.extract_image_patches(images, 1, 1, 1, "VALID").zero_()
    assert images.any()


@pytest.mark.parametrize(
    ("shape", "padding", "expected"),
    [((2, 2, 9, 3), "VALID", (2, 0, 4, 27)), ((2, 0, 9, 3), "SAME", (2, 0, 5, 27))],
)
def test_an_empty_result_has_a_zero_gradient(shape, padding, expected):
    images = torch.ones(shape, requires_grad=True)
    patches = ops.extract_image_patches(images, 3, 2, 1, padding)
    assert patches.shape == expected
    patches.sum().backward()
    assert images.grad.equal(torch.zeros(shape))


def test_gradients_per_sample(photos):
    def loss(images):
        return ops.extract_image_patches(images, 3, 2, 1, "SAME").square().sum()

    images = photos(3, 7, 8)
    each = torch.func.vmap(torch.func.grad(loss))(images[:, None])
    assert_close(each[:, 0], torch.autograd.grad(loss(images.requires_grad_()), images)[0])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"images": torch.ones(4, 4, 3)}, ValueError, r"4-D.*\(4, 4, 3\)"),
        ({"ksizes": [2, 2, 2]}, ValueError, r"ksizes .* not \[2, 2, 2\]"),
        ({"ksizes": [2, 9]}, ValueError, "spans 9 pixels.*width is 4"),
        ({"strides": [2, 1, 1, 1]}, ValueError, r"strides .* not \[2, 1, 1, 1\]"),
        ({"rates": [1, -1]}, ValueError, r"rates\[1\] must be at least 1, not -1"),
        ({"rates": None}, TypeError, "not None"),
        ({"padding": "FULL"}, ValueError, "not 'FULL'"),
        ({"padding": 1}, ValueError, "not 1"),  # in torch that would mean one pixel
    ],
)
def test_bad_arguments(change, error, message):
    good = {"images": torch.ones(1, 4, 4, 3), "ksizes": 2, "strides": 1, "rates": 1}
    with pytest.raises(error, match=message):
        ops.extract_image_patches(**good | {"padding": "VALID"} | change)
