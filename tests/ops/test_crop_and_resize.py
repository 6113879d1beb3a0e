import math
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from support import run_python
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from ofpipe import nn, ops
from ofpipe.ops import _native_kernels

# Inside, reversed and partly outside. No sample lies on a pixel, where the derivative jumps.
BOXES = torch.tensor(
    [[0.11, 0.23, 0.83, 0.91], [0.93, 0.71, 0.17, 0.07], [-0.31, 0.43, 0.67, 1.37]]
)
INDICES = torch.tensor([1, 0, 1])


def random_boxes(count, images):
    generator = torch.Generator().manual_seed(count)
    boxes = torch.rand(count, 4, generator=generator) * 1.4 - 0.2
    return boxes, torch.randint(images, (count,), generator=generator)


def crops_and_gradients(image, boxes, *args, **options):
    leaves = [image.detach().requires_grad_(), boxes.detach().requires_grad_()]
    crops = ops.crop_and_resize(*leaves, *args, **options)
    upstream = torch.arange(crops.numel(), device=crops.device).view(crops.shape).sin()
    return [crops.detach(), *torch.autograd.grad(crops, leaves, upstream.to(crops.dtype))]


@pytest.mark.parametrize("size", [(3, 4), (1, 1), (1, 3)])
def test_bilinear_gradients_are_the_true_ones(photos, size, device):
    image = (photos(2, 5, 6, 2) / 255).to(device, torch.float64).requires_grad_()
    boxes = BOXES.to(device, torch.float64).requires_grad_()
    crop = partial(ops.crop_and_resize, box_indices=INDICES, crop_size=size, extrapolation_value=2)
    assert gradcheck(crop, (image, boxes), nondet_tol=1e-12)
    assert gradgradcheck(crop, (image, boxes), fast_mode=True, nondet_tol=1e-12)


def test_positions_have_tensorflows_last_bit(crop_device):
    boxes = random_boxes(50, 1)[0].clamp(0, 0.99)
    ramp = torch.arange(38.0, device=crop_device).view(1, 38, 1, 1)  # its value is the position
    crops = ops.crop_and_resize(ramp, boxes, [0] * 50, (12, 1))
    y1, y2 = boxes[:, :1].numpy(), boxes[:, 2:3].numpy()
    expected = y1 * 37 + np.arange(12, dtype=np.float32) * ((y2 - y1) * 37 / 11)
    np.testing.assert_array_equal(crops.cpu().view(50, 12), expected)


# From TensorFlow 2.22. In these, its forward pass and its box gradient round a sample differently.
@pytest.mark.parametrize(
    ("height", "rows", "expected"),
    [(5, 8, [26.8571, 73.1429]), (5, 14, [52.3077, 119.6923]), (7, 22, [193.1428, 412.8572])],
)
def test_box_gradient_next_to_a_pixel_is_tensorflows(crop_device, height, rows, expected):
    image = torch.arange(height, device=crop_device).square().view(1, height, 1, 1)
    box = torch.tensor([[0, 0, 0.75, 0]], requires_grad=True)
    ops.crop_and_resize(image, box, [0], (rows, 1)).sum().backward()
    assert box.grad[0, ::2].tolist() == pytest.approx(expected, rel=1e-5)


def test_nearest_has_the_true_gradient_to_the_image(photos):
    image = photos(2, 5, 6, 2).double().requires_grad_()
    assert gradcheck(lambda x: ops.crop_and_resize(x, BOXES.double(), INDICES, 4, "nearest"), image)


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize(
    ("channels", "boxes", "size"),
    [(1, 3, (400, 450)), (2, 9, (5, 70)), (3, 5, (190, 201)), (4, 9, (70, 1)), (37, 150, (9, 11))],
)
def test_native_equals_plain_torch(photos, monkeypatch, channels, boxes, size, method, data_format):
    image = photos(2, 31, 45, channels)
    image = image.movedim(3, 1).contiguous() if data_format == "NCHW" else image
    args = (image, *random_boxes(boxes, 2), size, method, -3.0)
    assert _native_kernels.is_built
    native = crops_and_gradients(*args, data_format=data_format)
    monkeypatch.setattr(_native_kernels, "is_built", False)
    plain = crops_and_gradients(*args, data_format=data_format)
    assert native[0].equal(plain[0])
    for ours, expected in zip(native[1:], plain[1:], strict=True):
        assert_close(ours, expected, rtol=0, atol=1e-3 * expected.abs().max().item())


@pytest.mark.parametrize(("channels", "size"), [(3, (330, 290)), (20, (500, 29))])
@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_threads_change_no_bit(photos, channels, size, data_format):
    image = photos(2, 61, 47, channels)
    image = image.movedim(3, 1).contiguous() if data_format == "NCHW" else image
    args = (image, *random_boxes(5, 2), size)
    before = torch.get_num_threads()
    try:
        results = []
        for threads in (1, 5):
            torch.set_num_threads(threads)
            results.append(crops_and_gradients(*args, data_format=data_format))
    finally:
        torch.set_num_threads(before)
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize(
    "dtype",
    [torch.uint8, torch.uint16, torch.int16, torch.int64, torch.float16, torch.bfloat16],
    ids=str,
)
def test_any_real_image_gives_float32(photos, crop_device, dtype):
    image = photos(2, 9, 13).to(crop_device)
    crops = ops.crop_and_resize(image.to(dtype), BOXES.double(), INDICES, 6)
    assert_close(crops, ops.crop_and_resize(image, BOXES, INDICES, 6), rtol=0, atol=0)


def test_half_precision_gradients_are_summed_in_float32(photos, crop_device):
    image = photos(1, 2, 2).to(crop_device, torch.bfloat16).requires_grad_()
    ops.crop_and_resize(image, [[0, 0, 0, 0]], [0], 32).sum().backward()
    assert image.grad[0, 0, 0].tolist() == [1024] * 3


def test_other_forms_of_the_arguments(photos):
    image = photos(2, 9, 13)
    expected = ops.crop_and_resize(image, BOXES, INDICES, (4, 4), "nearest", 7.0)
    reversed_array = BOXES.flip(0).double().numpy()[::-1]
    for crops in [
        ops.crop_and_resize(image, BOXES.tolist(), [1, 0, 1], 4, "NEAREST", 7),
        ops.crop_and_resize(
            image, reversed_array, np.int32([1, 0, 1]), np.array([4, 4]), "nearest", np.float32(7)
        ),
        nn.CropAndResize(torch.tensor([4, 4]), "nearest", 7)(image, BOXES, INDICES.byte()),
    ]:
        assert_close(crops, expected, rtol=0, atol=0)
    assert ops.crop_and_resize(image, [], [], (4, 5)).shape == (0, 4, 5, 3)
    assert ops.crop_and_resize(image[:0], [], [], (4, 5)).shape == (0, 4, 5, 3)


def test_strided_inputs(photos, crop_device):
    image = photos(2, 18, 13, 4).to(crop_device)[:, ::2, 1:, :3].transpose(1, 2)
    boxes = BOXES.T.contiguous().T
    expected = crops_and_gradients(image.contiguous(), BOXES, INDICES, 5)
    assert_close(crops_and_gradients(image, boxes, INDICES.repeat_interleave(2)[::2], 5), expected)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_nchw_keeps_the_memory_format(photos, crop_device, memory_format):
    image = photos(2, 9, 13).to(crop_device)
    nchw = image.movedim(3, 1).contiguous(memory_format=memory_format)
    crops = nn.CropAndResize((4, 5), data_format="NCHW")(nchw, BOXES, INDICES)
    assert crops.is_contiguous(memory_format=memory_format)
    assert crops.movedim(1, 3).equal(ops.crop_and_resize(image, BOXES, INDICES, (4, 5)))


def test_boxes_so_large_that_positions_overflow_are_outside(photos, crop_device):
    boxes = torch.tensor([[-3e38, 0, 3e38, 1], [0, 1e30, 1, 2e30]])
    image = photos(1, 9, 13).to(crop_device)
    crops, *gradients = crops_and_gradients(image, boxes, [0, 0], 3, extrapolation_value=5)
    assert (crops == 5).all()
    assert not any(gradient.any() for gradient in gradients)


def test_outside_samples_pass_no_nan_back(photos, crop_device):
    image = photos(2, 9, 13).to(crop_device).requires_grad_()
    boxes = BOXES.clone().requires_grad_()
    crops = ops.crop_and_resize(image, boxes, INDICES, 6, extrapolation_value=math.nan)
    assert crops.isnan().any()
    crops.square().nansum().backward()
    assert image.grad.isfinite().all()
    assert boxes.grad.isfinite().all()


def test_nearest_copies_infinite_pixels(crop_device):
    image = torch.tensor([1, math.inf, -math.inf, 2], device=crop_device).view(1, 2, 2, 1)
    assert ops.crop_and_resize(image, [[0, 0, 1, 1]], [0], 2, "nearest").equal(image)


def test_the_image_is_kept_only_for_the_gradient_of_the_boxes(photos):
    source = photos(2, 9, 13).requires_grad_()
    image = source * 2
    storage = weakref.ref(image.untyped_storage())
    crops = ops.crop_and_resize(image, BOXES, INDICES, 4)
    del image
    assert storage() is None
    crops.relu_().sum().backward()  # the result may be changed in place, too
    assert source.grad.any()


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_function_transforms(photos):
    image = photos(2, 9, 13)
    boxes = BOXES.clone().requires_grad_()

    def loss(boxes):
        return ops.crop_and_resize(image, boxes, INDICES, 4).square().sum()

    loss(boxes).backward()
    assert_close(torch.func.grad(loss)(BOXES), boxes.grad, rtol=1e-4, atol=0)
    twice = torch.func.grad(lambda many: torch.func.vmap(loss)(many).sum())(BOXES.expand(2, 3, 4))
    assert_close(twice[1], boxes.grad, rtol=1e-4, atol=0)
    with pytest.raises(NotImplementedError, match="reverse mode only"):
        torch.func.jvp(loss, (BOXES,), (BOXES,))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"image": np.zeros((2, 4, 4, 3))}, TypeError, "image must be a torch.Tensor, not ndarray"),
        ({"image": torch.ones(2, 0, 4, 3)}, ValueError, r"\(2, 0, 4, 3\)"),
        ({"image": torch.ones(2, 4, 4, 3) * 1j}, TypeError, "complex64"),
        ({"boxes": torch.ones(3, 5)}, ValueError, r"not \(3, 5\)"),
        ({"boxes": [[0, 0, 1, 1], [0]]}, TypeError, r"boxes .* not \[\[0, 0, 1, 1\], \[0\]\]"),
        ({"boxes": BOXES > 0}, TypeError, "torch.bool"),
        ({"boxes": BOXES.to("meta")}, ValueError, "boxes is on the meta device"),
        ({"boxes": BOXES / torch.tensor([[1], [1], [0]])}, ValueError, r"boxes\[2\] is \[-inf"),
        ({"box_indices": [0, 1, 2**32]}, ValueError, r"box_indices\[2\] is 4294967296"),
        ({"box_indices": [0.0, 1.0, 1.0]}, TypeError, "integers, not torch.float32"),
        ({"crop_size": (2, 3, 4)}, ValueError, r"not \[2, 3, 4\]"),
        ({"crop_size": (2, 3.5)}, TypeError, r"crop_size\[1\] must be an integer, not 3.5"),
        ({"extrapolation_value": "0"}, TypeError, "not '0'"),
        ({"data_format": "CHW"}, ValueError, "not 'CHW'"),
    ],
)
def test_bad_arguments(change, error, message):
    good = {"image": torch.ones(2, 4, 4, 3), "boxes": BOXES, "box_indices": INDICES, "crop_size": 3}
    with pytest.raises(error, match=message):
        ops.crop_and_resize(**good | change)


def test_without_the_core_and_without_importing_the_compiler():
    result = run_python("""
        import sys
        sys.modules["ofpipe._core._ops"] = None
        import torch, ofpipe
        image = torch.tensor([0.0, 4.0]).view(1, 1, 2, 1).requires_grad_()
        crops = ofpipe.ops.crop_and_resize(image, [[0, 0, 1, 1]], [0], (1, 3))
        crops.sum().backward()
        print(crops.flatten().tolist(), "torch._dynamo" in sys.modules)
    """)
    assert result.stdout == "[0.0, 2.0, 4.0] False\n", result.stderr
