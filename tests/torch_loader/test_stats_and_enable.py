"""`stats` tells where images left the fast way, and `enable` reaches other libraries' loaders."""

import inspect

import numpy as np
import pytest
import timm.data
import torch
from support import encode, jpeg, pillow_image, texture
from support.loaders import (
    KINDS,
    Made,
    assert_as_torch,
    assert_same,
    is_plain,
    seed_all,
    with_timms_dataset,
)
from torch.utils import data as torchs
from torchvision.transforms import functional as f

import ofpipe
from ofpipe import _core
from ofpipe._deferred.pillow_trial import trial_result
from ofpipe._torch_loader import blocks

FILES = [jpeg(60, 40, seed) for seed in range(4)]


def test_stats_name_the_call_and_the_users_line(workers):
    def load(data):
        image = pillow_image(data)
        if data is FILES[1]:
            np.array(image)
        return f.to_tensor(image), inspect.currentframe().f_lineno - 1

    loader = ofpipe.DataLoader(
        Made([*FILES, encode(texture(60, 40), "WEBP")], load), 5, num_workers=workers
    )
    assert str(loader.stats) == "No batch has been delivered yet."
    ((_, (line, *_)),) = loader
    assert (loader.stats.batches, loader.stats.images, loader.stats.fast_images) == (1, 5, 3)
    first, second = loader.stats.slow_images
    assert first == f"numpy.array in {__file__}:{line}"
    assert second.startswith("loading WEBP in ")
    assert str(loader.stats).startswith("3 of 5 images stayed on the fast way.\n1 left it at numpy")
    assert loader.backend == "native"
    assert first in loader.backend_reason


def test_a_plain_loader_is_fast_only_while_ofpipe_is_enabled(workers):
    def deferred_counts():
        return sum(torchs.DataLoader(dataset, 4, num_workers=workers)).sum()

    dataset = Made(FILES, lambda data: not is_plain(pillow_image(data)))
    ofpipe.DataLoader(dataset)
    assert deferred_counts() == 0
    ofpipe.enable()
    ofpipe.enable()
    try:
        assert deferred_counts() == 4
    finally:
        ofpipe.disable()
    assert deferred_counts() == 0
    assert not hasattr(torchs.DataLoader(dataset), "stats")


@with_timms_dataset
@pytest.mark.parametrize("multi_epoch", [False, True])
def test_enable_reaches_timms_loader(folder, multi_epoch):
    def run():
        seed_all(1)
        loader = timm.data.create_loader(
            timm.data.ImageDataset(folder),
            (3, 32, 32),
            4,
            is_training=True,
            auto_augment="rand-m9-mstd0.5-inc1",
            re_prob=0.25,
            num_workers=2,
            use_multi_epochs_loader=multi_epoch,
            device=torch.device("cpu"),
        )
        return [*loader, *loader], loader.loader

    theirs, _ = run()
    ofpipe.enable()
    try:
        ours, loader = run()
        assert loader.stats.fast_images >= 30
    finally:
        ofpipe.disable()
    assert_same(ours, theirs)


def test_enable_reaches_torchdatas_loader(dataset, workers, enabled):
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader, resumed = (StatefulDataLoader(dataset, 4, num_workers=workers) for _ in "ab")
    batches = iter(loader)
    first = next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert_same([first, *resumed], list(KINDS[1](dataset, 4)))
    assert resumed.stats.fast_images


def test_without_the_core_it_is_torchs_loader_and_says_so(dataset, workers, monkeypatch):
    monkeypatch.setattr(_core, "missing_reason", "it was not built")
    monkeypatch.setattr(blocks, "IS_AVAILABLE", False)
    trial_result.cache_clear()
    try:
        loader = assert_as_torch(dataset, num_workers=workers)
        assert loader.backend == "torch"
        assert "it was not built" in loader.backend_reason
        assert loader.backend_reason in str(loader.stats)
    finally:
        trial_result.cache_clear()
