"""Holds small datasets and transforms, and compares ofpipe's DataLoader with torch's."""

import random
import traceback
from collections.abc import Mapping
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1

import ofpipe

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
KINDS = ofpipe.DataLoader, torch.utils.data.DataLoader
# timm's dataset never closes its files, and the warning names whoever drops one.
with_timms_dataset = pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")


def evaluation(size=32):
    steps = v1.Resize(size + 4), v1.CenterCrop(size), v1.ToTensor(), v1.Normalize(MEAN, STD)
    return v1.Compose(steps)


def training(size=16):
    steps = v1.RandomResizedCrop(size), v1.RandomHorizontalFlip(), v1.TrivialAugmentWide()
    return v1.Compose([*steps, v1.ToTensor()])


class Made(torch.utils.data.Dataset):
    """Gives as each sample what `make` returns for one of `items`."""

    def __init__(self, items, make):
        self.items, self.make = items, make

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.make(self.items[index])


def is_plain(image):
    """Tells whether an image that is no opened file has Pillow's own attributes, and no others."""
    return vars(image).keys() == vars(Image.Image()).keys()


def seed_all(seed):
    torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)


def assert_same(ours, theirs, slack=0):
    """Compares the structure, types, layout and values."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, slack)
    elif isinstance(theirs, Mapping):
        assert_same(list(ours.items()), list(theirs.items()), slack)
    elif isinstance(theirs, Image.Image):
        assert vars(ours).keys() == vars(theirs).keys()
        ours, theirs = (
            (each.mode, each.size, each.info, each.tobytes(), each.getpalette())
            for each in (ours, theirs)
        )
        assert ours == theirs
    elif isinstance(theirs, torch.Tensor):
        assert (ours.shape, ours.stride()) == (theirs.shape, theirs.stride())
        assert vars(ours) == vars(theirs)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=slack, equal_nan=True)
    elif isinstance(theirs, np.ndarray):
        assert ours.flags.writeable == theirs.flags.writeable
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


def assert_as_torch(dataset, batch_size=5, epochs=1, slack=0, **options):
    """Compares the batches, and the generators afterwards. Returns our loader."""
    loaders, results = [kind(dataset, batch_size, **options) for kind in KINDS], []
    for loader in loaders:
        seed_all(5)
        batches = [batch for _ in range(epochs) for batch in loader]
        results.append([batches, torch.rand(()), np.random.rand(), random.random()])
    assert_same(*results, slack)
    return loaders[0]


@contextmanager
def raises_from_workers(kind, match=None):
    """Works as pytest.raises, and then frees the iterator, which the traceback holds in a cycle.

    The garbage collector would close torch's queues twice, and wait 5 seconds for each worker.
    """
    with pytest.raises(kind, match=match) as caught:
        yield
    traceback.clear_frames(caught.tb)
