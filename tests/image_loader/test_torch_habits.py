"""An ImageLoader that is treated like torch's loader works, or says what to do."""

import pytest
import torch

import ofpipe


def test_an_image_loader_that_was_tried_before_the_ranks_started_takes_its_share(data, monkeypatch):
    loader = ofpipe.ImageLoader(data, 4, 8, False)
    next(iter(loader))
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert sum(len(labels) for _, labels in loader) == 15


def test_an_image_loader_tells_accelerate_what_to_do(data):
    from accelerate import skip_first_batches

    with pytest.raises(TypeError, match=r"state_dict.*ofpipe\.DataLoader"):
        skip_first_batches(ofpipe.ImageLoader(data, 4), 2)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("num_workers", "num_threads"),
        ("pin_memory", "device="),
        ("collate_fn", "batch_transform"),
        ("prefetch_factor", "prefetch"),
        ("generator", "seed"),
        ("dataset", "data"),
        ("num_thread", "num_threads"),
    ],
)
def test_an_image_loader_answers_torchs_arguments_with_its_own(data, theirs, ours):
    with pytest.raises(TypeError, match=f"ImageLoader has no argument '{theirs}'.*{ours}"):
        ofpipe.ImageLoader(data, 4, **{theirs: 1})


def test_an_image_loader_sends_torchs_datasets_to_the_data_loader(data):
    for dataset in torch.utils.data.TensorDataset(torch.arange(4)), ofpipe.ImageDataset(data):
        with pytest.raises(TypeError, match=r"ofpipe\.DataLoader"):
            ofpipe.ImageLoader(dataset, 4)
