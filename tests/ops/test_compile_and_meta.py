from functools import partial

import pytest
import torch
from torch.testing import assert_close

from ofpipe import nn, ops

BOXES = torch.tensor([[0.1, 0.2, 0.8, 0.9], [0.9, 0.7, -0.2, 0.1], [0, 0, 1, 1]])
INDICES = torch.tensor([1, 0, 1])


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Everything(torch.nn.Module):
    def __init__(self, data_format):
        super().__init__()
        self.random = nn.RandomCrop((4, 5), seed=7, data_format=data_format)
        self.resize = nn.CropAndResize((22, 3), extrapolation_value=-1, data_format=data_format)
        self.patches = nn.ExtractImagePatches((3, 2), 2, (2, 1), "SAME", data_format=data_format)

    def forward(self, images, boxes, indices):
        return self.random(images), self.resize(images, boxes, indices), self.patches(images)


def batch(photos, data_format, *shape):
    images = photos(*shape) / 255
    return images.movedim(3, 1).contiguous() if data_format == "NCHW" else images


def results_and_gradients(model, images, boxes):
    leaves = [images.detach().requires_grad_(), boxes.detach().requires_grad_()]
    results = model(*leaves, INDICES[: len(boxes)])
    return results, torch.autograd.grad(sum(x.square().sum() for x in results), leaves)


def assert_same_model(compiled, eager, images, boxes):
    results, gradients = results_and_gradients(compiled, images, boxes)
    expected, expected_gradients = results_and_gradients(eager, images, boxes)
    assert_close(results, expected, rtol=0, atol=0, check_stride=True)
    assert_close(gradients, expected_gradients)


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_modules_compile_whole_and_once(photos, data_format, device):
    compiled = torch.compile(Everything(data_format), fullgraph=True, backend="aot_eager")
    eager = Everything(data_format)
    # With 12 rows, the last of 22 samples of the whole image rounds to just outside.
    images = batch(photos, data_format, 2, 12, 9).to(device)
    assert_same_model(compiled, eager, images, BOXES)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_model(compiled, eager, images, BOXES)
        assert_close(compiled.random.state_dict(), eager.random.state_dict())
        for model in (compiled, eager):
            model.random.load_state_dict(nn.RandomCrop(1, seed=8).state_dict())
        assert_same_model(compiled, eager, images, BOXES)


def test_dynamic_shapes(photos):
    compiled = torch.compile(Everything("NHWC"), fullgraph=True, backend="eager", dynamic=True)
    eager = Everything("NHWC")
    assert_same_model(compiled, eager, photos(2, 12, 9) / 255, BOXES)
    assert_same_model(compiled, eager, photos(4, 15, 7) / 255, BOXES[:2])


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.filterwarnings("ignore:Skipping serialization")  # torch 2.6, about its own settings
def test_the_default_compiler_keeps_numbers_and_errors(photos, data_format):
    resize = nn.CropAndResize((22, 3), extrapolation_value=-1, data_format=data_format)
    compiled, images = torch.compile(resize, fullgraph=True), batch(photos, data_format, 2, 12, 9)
    assert compiled(images, BOXES, INDICES).equal(resize(images, BOXES, INDICES))
    with pytest.raises(ValueError, match=r"box_indices\[0\] is 2"):
        compiled(images, BOXES, INDICES + 1)


def test_compiled_random_crop_draws_as_the_eager_one(photos):
    crop = partial(ops.random_crop, size=(4, 5, 2))
    image, runs = photos(1, 9, 11)[0].requires_grad_(), []
    for function in (crop, torch.compile(crop, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(0)
        windows = torch.stack([function(image) for _ in range(5)])
        runs.append([windows, *torch.autograd.grad(windows.sum(), image)])
    assert_close(*runs)


def test_a_ragged_batch_compiles(photos):
    images = nn.image.flip()([photos(1, 9, 11)[0], photos(1, 4, 30)[0]], [0, 0])  # a ragged batch
    compiled = torch.compile(nn.RandomCrop((4, 5), 7), fullgraph=True, backend="aot_eager")
    assert compiled(images).equal(nn.RandomCrop((4, 5), 7)(images))


@pytest.mark.parametrize("planar", [False, True])
def test_the_operator_agrees_with_its_description(photos, crop_device, planar):
    images = photos(2, 9, 11).to(crop_device, torch.float16).requires_grad_()
    boxes, indices = BOXES.to(crop_device), INDICES.to(crop_device)
    gradient = photos(3, 4, 5).to(crop_device)
    for name, args in {
        "crop_and_resize": (images, boxes, indices, 4, 5, False, 0.0),
        "crop_and_resize_image_gradient": (gradient, images.detach(), boxes, indices, False),
        "crop_and_resize_box_gradient": (gradient, images.detach(), boxes, indices),
    }.items():
        operator = getattr(torch.ops.ofpipe, name).default
        with torch.no_grad():
            real = operator(*args, planar)
        fake = operator(*(x.to("meta") if torch.is_tensor(x) else x for x in args), planar)
        assert (fake.shape, fake.dtype, fake.stride()) == (real.shape, real.dtype, real.stride())


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float64], ids=str)
def test_meta_tensors_give_shape_and_type(photos, data_format, dtype):
    def results(device):
        images = batch(photos, data_format, 2, 12, 9).to(device, dtype)
        images.requires_grad_(dtype.is_floating_point)
        found = [*Everything(data_format)(images, BOXES.to(device), INDICES.to(device))]
        found.append(ops.random_crop(images[0], (2, 3), data_format=data_format))
        if images.requires_grad:
            found += torch.autograd.grad(sum(x.sum() for x in found), images)
        assert all(x.device.type == device for x in found)
        return [(x.shape, x.dtype) for x in found]

    assert results("meta") == results("cpu")


def test_export(photos):
    resize, inputs = nn.CropAndResize(4), (photos(2, 9, 11), BOXES, INDICES)
    assert torch.export.export(resize, inputs).module()(*inputs).equal(resize(*inputs))
