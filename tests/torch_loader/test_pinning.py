"""A DataLoader's batches on their way to a GPU."""

import pytest
import torch
from support.loaders import KINDS, assert_same, evaluation
from torchvision.datasets import ImageFolder

import ofpipe

pytestmark = pytest.mark.gpu


def test_pinned_batches(folder, workers):
    dataset = ImageFolder(folder, evaluation(96))
    ours, theirs = (list(kind(dataset, 8, num_workers=workers, pin_memory=True)) for kind in KINDS)
    assert all(images.is_pinned() and labels.is_pinned() for images, labels in ours)
    assert_same(ours, theirs)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_dropped_batch_stays_intact_until_its_copy_has_ended(folder, pinned):
    dataset, copies = ImageFolder(folder, evaluation(96)), []
    for images, _ in ofpipe.DataLoader(dataset, 3, num_workers=2, pin_memory=pinned):
        torch.cuda._sleep(100_000_000)
        copies.append(images.to("cuda", non_blocking=True))
    assert_same([each.cpu() for each in copies], [images for images, _ in KINDS[1](dataset, 3)])


def test_a_generator_on_the_default_gpu_gives_torchs_order(dataset):
    def labels(kind):
        generator = torch.Generator("cuda").manual_seed(1)
        with torch.device("cuda"):
            return [batch[1].tolist() for batch in kind(dataset, 8, True, generator=generator)]

    assert labels(ofpipe.DataLoader) == labels(torch.utils.data.DataLoader)
