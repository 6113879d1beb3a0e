"""A DataLoader's batches in pinned memory."""

import copy

import pytest
import torch
from data_loader.helpers import assert_alike
from support import assert_same_batches
from torch.utils import data as torchs

import ofpipe
from ofpipe._data_loader import threads


@pytest.mark.gpu
def test_pinned_batches(dataset):
    batches = list(ofpipe.DataLoader(dataset, 8, num_workers=2, pin_memory=True))
    assert all(images.is_pinned() and labels.is_pinned() for images, labels in batches)
    assert_alike(batches, list(torchs.DataLoader(dataset, 8)))


@pytest.mark.gpu
@pytest.mark.parametrize("joined", [False, True])
def test_a_dropped_pinned_batch_stays_intact_until_its_copy_has_ended(dataset, joined):
    dataset = torchs.ConcatDataset([dataset, copy.copy(dataset)]) if joined else dataset
    expected, copies = [batch[0][1:] for batch in ofpipe.DataLoader(dataset, 3)], []
    for images, _ in ofpipe.DataLoader(dataset, 3, num_workers=2, pin_memory=True):
        torch.cuda._sleep(100_000_000)
        copies.append(images[1:].to("cuda", non_blocking=True))
    assert_same_batches([each.cpu() for each in copies], expected)


@pytest.mark.parametrize("joined", [False, True])
def test_images_are_decoded_straight_into_pinned_memory(dataset, joined, monkeypatch):
    """Plain memory stands in for it here."""

    def empty(*size, pin_memory=False, **options):
        memory = plain_empty(*size, **options)
        if pin_memory:
            pinned.append(memory)
        return memory

    dataset = torchs.ConcatDataset([dataset, copy.copy(dataset)]) if joined else dataset
    pinned, plain_empty, expected = [], torch.empty, list(ofpipe.DataLoader(dataset, 7))
    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(threads, "_can_pin", lambda: True)
    monkeypatch.setattr(threads, "pin_memory", lambda batch: batch)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda _: None)
    batches = list(ofpipe.DataLoader(dataset, 7, num_workers=2, pin_memory=True))
    assert_same_batches(batches, expected)
    storages = [memory.untyped_storage() for memory in pinned]
    assert all(any(images.untyped_storage() is s for s in storages) for images, _ in batches)
