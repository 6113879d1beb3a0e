import copy
import io
import math
import pickle

import pytest
import torch
from torch.autograd import gradcheck
from torch.utils.checkpoint import checkpoint

from ofpipe import nn, ops


def numbered(*shape):
    """Each value tells its place."""
    return torch.arange(math.prod(shape)).view(shape)


def assert_uniform(firsts, possible):
    values, counts = firsts.unique(return_counts=True)
    assert values.equal(possible.flatten())
    mean, freedom = len(firsts) / len(values), len(values) - 1
    chi_square = ((counts - mean) ** 2 / mean).sum()
    assert chi_square < freedom + 4 * math.sqrt(2 * freedom)


def test_all_positions_are_equally_likely():
    volume, generator = numbered(4, 5, 3, 4), torch.Generator().manual_seed(0)
    windows = [ops.random_crop(volume, (2, 3, 3, 3), generator=generator) for _ in range(3000)]
    firsts = torch.stack(windows)[:, 0, 0, 0, 0]
    assert_uniform(firsts, volume[:3, :3, :1, :2])
    assert (torch.stack(windows) - firsts.view(-1, 1, 1, 1, 1) == volume[:2, :3, :, :3]).all()


@pytest.mark.parametrize("shape", [(), (7,), (5, 6), (2, 3, 4, 3, 5)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint16, torch.float16, torch.cfloat], ids=str)
def test_any_rank_and_type(shape, dtype, device):
    values, size = numbered(*shape).to(device) % 5, [side - 1 for side in shape]
    generators = [torch.Generator(device).manual_seed(3) for _ in range(2)]
    window = ops.random_crop(values.to(dtype), size, generator=generators[0])
    assert list(window.shape) == size
    expected = ops.random_crop(values, torch.tensor(size), generator=generators[1])
    torch.testing.assert_close(window, expected.to(dtype))


def test_a_generator_leaves_the_global_one_alone():
    before = torch.get_rng_state()
    ops.random_crop(numbered(9, 9), (2, 2), generator=torch.Generator())
    assert torch.get_rng_state().equal(before)


def test_two_sizes_keep_the_channels_in_either_format():
    image = numbered(6, 8, 3)
    assert ops.random_crop(image, (4, 2)).shape == (4, 2, 3)
    assert ops.random_crop(image, (4, 2), data_format="NCHW").shape == (6, 4, 2)


@pytest.mark.parametrize("crop", [lambda x: ops.random_crop(x, (6, 8)), nn.RandomCrop((6, 8))])
def test_the_result_is_a_copy(crop):
    image = numbered(6, 8, 3)
    crop(image).zero_()
    assert image.any()


def test_gradients_are_the_true_ones(photos):
    images = photos(2, 5, 6, 2).double().requires_grad_()
    seeded = torch.Generator().manual_seed
    assert gradcheck(lambda x: ops.random_crop(x, (1, 3, 2, 2), generator=seeded(1)), images)
    assert gradcheck(lambda x: nn.RandomCrop((3, 2), 1)(x), images)
    assert gradcheck(lambda x: nn.RandomCrop((3, 2), 1)([x[0], x[1, 1:]]), images)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"size": 3}, TypeError, "size must be a sequence of integers, not 3"),
        ({"size": (2, 2.0)}, TypeError, "not 2.0"),
        ({"size": (2, 2, 4)}, ValueError, r"\(2, 2, 4\) does not fit"),
        ({"size": (2,)}, ValueError, r"is \(2,\) for an input of shape \(6, 8, 3\)"),
        ({"size": (2, 2), "generator": 7}, TypeError, "torch.Generator, not 7"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ops.random_crop(numbered(6, 8, 3), **arguments)


def test_the_module_draws_a_uniform_window_per_image(device):
    image = numbered(6, 8, 3)
    windows = nn.RandomCrop((4, 5), seed=1)(image.to(device).expand(3000, 6, 8, 3)).cpu()
    assert_uniform(windows[:, 0, 0, 0], image[:3, :4, 0])
    assert (windows - windows[:, :1, :1, :1] == image[:4, :5]).all()


def test_windows_do_not_depend_on_batching_or_format(device):
    batch = numbered(6, 9, 11, 3).to(device)
    expected = nn.RandomCrop((4, 5), 7)(batch)
    crop = nn.RandomCrop((4, 5), 7)
    assert torch.cat([crop(batch[0])[None], crop(batch[1:3]), crop(list(batch[3:]))]).equal(
        expected
    )
    planar = nn.RandomCrop((4, 5), 7, data_format="NCHW")(batch.movedim(3, 1))
    assert planar.movedim(1, 3).equal(expected)
    assert crop(batch[:0]).shape == (0, 4, 5, 3)


def test_a_ragged_batch_gives_a_dense_one():
    images = [numbered(4, 5, 3), numbered(30, 6, 3), numbered(5, 40, 3)]
    windows = nn.RandomCrop((4, 5), 7)(nn.image.flip()(images, [0] * len(images)))
    for window, image in zip(windows, images, strict=True):
        y, x, _ = (image == window[0, 0, 0]).nonzero()[0]
        assert window.equal(image[y : y + 4, x : x + 5])


def corners(crop, count=8):
    firsts = crop(numbered(100, 100, 1).expand(count, -1, -1, -1))[:, 0, 0, 0]
    return firsts.tolist()


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_gives_no_gradient_of_other_windows(photos, reentrant):
    crop, images = nn.RandomCrop(2, seed=1), photos(4, 9, 9, 3).float().requires_grad_()
    loss = checkpoint(lambda x: crop(x).square().sum(), images, use_reentrant=reentrant)
    with pytest.raises(RuntimeError, match="outside activation checkpointing"):
        loss.backward()


def test_seed_rules():
    runs = [corners(nn.RandomCrop(2, *pair)) for pair in [(7, 0), (0, 7), (7, 9), (-7, 0), (), ()]]
    assert len(set(map(tuple, runs))) == len(runs)
    unseeded = []
    for _ in range(2):
        torch.manual_seed(5)
        unseeded.append(corners(nn.RandomCrop(2)))
    assert unseeded[0] == unseeded[1]


@pytest.mark.parametrize("seed", [0, 7])
def test_state_resumes_the_sequence(seed):
    crop = nn.RandomCrop(2, seed)
    corners(crop)
    file = io.BytesIO()
    torch.save(torch.nn.Sequential(crop).state_dict(), file)
    copies = [copy.deepcopy(crop).half(), pickle.loads(pickle.dumps(crop)), nn.RandomCrop(2, 99)]
    expected = corners(crop)
    file.seek(0)
    torch.nn.Sequential(copies[2]).load_state_dict(torch.load(file, weights_only=True))
    assert [corners(other) for other in copies] == [expected] * 3


def test_a_state_saved_by_the_first_release_gives_the_same_windows():
    crop = nn.RandomCrop(2)
    crop.load_state_dict({"_extra_state": torch.tensor([1, 3386424182327052877, 0, 6])})
    assert corners(nn.RandomCrop(2, 7, 9), 7)[3:] == corners(crop, 4) == [4344, 2537, 7338, 5857]


@pytest.mark.parametrize(
    ("input", "message"),
    [
        (torch.ones(6, 8), r"not a tensor of shape \(6, 8\)"),
        (torch.ones(2, 3, 8, 3), r"\(4, 5, 3\) does not fit images of shape \(3, 8, 3\)"),
        ([torch.ones(6, 8, 3), torch.ones(6, 4, 3)], r"does not fit image 1 of shape \(6, 4, 3\)"),
        ([torch.ones(6, 8, 3), torch.ones(6, 8, 1)], r"channels, but these have \[3, 1\]"),
        ([], "one or more images"),
    ],
)
def test_a_refused_input_uses_no_draws(input, message):
    crop = nn.RandomCrop((4, 5), 7)
    with pytest.raises(ValueError, match=message):
        crop(input)
    assert corners(crop) == corners(nn.RandomCrop((4, 5), 7))
