"""Users' functions take turns, unless they are known to be safe in threads."""

import threading
import time

import pytest
import torch
from support import assert_same_batches
from torchvision.transforms import v2

from ofpipe import ImageLoader
from ofpipe._pipeline import turns

OPTIONS = {"seed": 1, "dtype": torch.uint8, "num_threads": 3, "prefetch": 3}


def through_scratch():
    scratch = torch.empty((3, 8, 8), dtype=torch.uint8)

    def transform(image):
        scratch.copy_(image)
        time.sleep(0.001)  # lets the other threads run
        return scratch

    return transform


@pytest.mark.filterwarnings("ignore:augment runs")
@pytest.mark.parametrize("argument", ["transform", "augment"])
@pytest.mark.parametrize(
    "wrap",
    [lambda f: f, v2.Lambda, lambda f: v2.Compose([v2.RandomApply([v2.Lambda(f)], 1)])],
    ids=["plain", "Lambda", "nested"],
)
def test_a_scratch_buffer_swaps_no_images_even_between_loaders(data, argument, wrap):
    function = wrap(through_scratch())
    step = {argument: function if argument == "transform" else [function]}
    loaders = [ImageLoader(data, 5, 8, train, **step, **OPTIONS) for train in (True, False)]
    found = zip(*zip(*loaders, strict=True), strict=True)
    for train, batches in zip((True, False), found, strict=True):
        assert_same_batches(batches, list(ImageLoader(data, 5, 8, train, **OPTIONS)))


def test_batch_functions_take_turns_too(data):
    def with_scratch(batch):
        scratch[:] = batch
        time.sleep(0.002)
        return tuple(scratch)

    scratch = []
    loader = ImageLoader(data, 5, 8, backend="pillow", batch_transform=with_scratch, **OPTIONS)
    assert_same_batches(list(loader), list(ImageLoader(data, 5, 8, **OPTIONS)))


def test_a_batch_function_that_returns_its_buffer_is_stopped(data):
    buffer, constant = torch.empty(5, 3, 8, 8), torch.tensor([float("nan"), 1])
    loader = ImageLoader(data, 5, 8, batch_transform=lambda batch: buffer.copy_(batch[0]))
    with pytest.raises(RuntimeError, match=r"batch_transform has overwritten.*clone\(\)"):
        list(loader)

    def harmless(batch):
        return {"in place": batch[0].mul_(2), "new": batch[1] + 1, "constant": constant}

    assert len(list(ImageLoader(data, 5, 8, batch_transform=harmless))) == 9


@pytest.mark.parametrize("is_marked", [True, False], ids=["marked", "torchvision's"])
def test_safe_functions_run_while_another_has_the_turn(data, is_marked):
    def marked(image):
        return image

    marked.thread_safe = True
    transform = marked if is_marked else v2.Compose([v2.RandomPerspective(), v2.RandAugment()])
    with turns.turn(True):
        loader = ImageLoader(data, 45, 8, transform=transform)
        thread = threading.Thread(target=list, args=[loader], daemon=True)
        thread.start()
        thread.join(60)
        assert loader.stats.images == 45


def test_a_function_may_take_batches_from_another_loader(data):
    def mixed(batch):
        return batch[0] // 2 + next(others)[0] // 2

    others = iter(ImageLoader(data, 5, 8, transform=through_scratch(), **OPTIONS))
    assert len(list(ImageLoader(data, 5, 8, batch_transform=mixed, **OPTIONS))) == 9
