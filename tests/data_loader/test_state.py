"""A DataLoader's state_dict and load_state_dict."""

import io
import json
import random

import pytest
import torch
from data_loader.helpers import quiet_loader, training
from support import ROOT, assert_same_batches
from torch.utils import data as torchs
from torchdata.stateful_dataloader import sampler as stateful
from torchvision.datasets import ImageFolder


class Shuffled(torchs.Sampler):
    def __iter__(self):
        return iter(random.sample(range(23), 23))

    def __len__(self):
        return 23


class Noise(torchs.IterableDataset):
    def __iter__(self):
        return iter(torch.rand(23))


ORDERS = {
    "global": lambda: {"shuffle": True},
    "generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(8)},
    "python": lambda: {"sampler": Shuffled()},
    "by epoch": lambda: {"sampler": torchs.DistributedSampler(range(23), 1, 0)},
    "stateful": lambda: {"sampler": stateful.RandomSampler(range(23))},
}


def stored(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def interrupted(loader):
    """The batches of one epoch, and the state before each and after the last."""
    batches, states = [], []
    for batch in loader:
        batches.append(batch)
        states.append(stored(loader.state_dict()))
        torch.rand(3), random.random()  # as a model does
    return batches, states


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("is_known", [True, False])
def test_the_rest_of_an_epoch_is_the_same(folder, order, is_known):
    dataset = ImageFolder(folder, training()) if is_known else range(23)
    loader = quiet_loader(dataset, 6, num_workers=1, **ORDERS[order]())
    list(loader)
    getattr(loader.sampler, "set_epoch", int)(1)
    batches, states = interrupted(loader)
    for done, state in enumerate(states, 1):
        resumed = quiet_loader(dataset, 6, num_workers=done % 2, **ORDERS[order]())
        resumed.load_state_dict(state)
        assert resumed.state_dict()["batches"] == done
        before = torch.get_rng_state(), random.getstate()
        rest, later_states = interrupted(resumed) if done == 1 else (list(resumed), [])
        assert_same_batches(rest, batches[done:])
        if later_states:
            resumed.load_state_dict(later_states[0])
            assert_same_batches(list(resumed), batches[2:])
        else:
            assert torch.equal(torch.get_rng_state(), before[0])
            assert random.getstate() == before[1]
        assert len(list(resumed)) == 4


@pytest.mark.parametrize("stop", [1, 4, None])
def test_with_a_generator_later_epochs_are_the_same_too(folder, stop):
    def new():
        return quiet_loader(
            ImageFolder(folder, training()), 6, num_workers=2, **ORDERS["generator"]()
        )

    loader, resumed = new(), new()
    _, states = interrupted(loader)
    resumed.load_state_dict(states[stop - 1] if stop else loader.state_dict())
    if stop:
        list(resumed)
    assert_same_batches(list(resumed), list(loader))


def test_skipped_batches_are_not_decoded(folder):
    labels = []
    dataset = ImageFolder(folder, training(), lambda label: labels.append(label) or label)
    _, states = interrupted(loader := quiet_loader(dataset, 6))
    labels.clear()
    loader.load_state_dict(states[2])
    list(loader)
    assert len(labels) == 5


@pytest.mark.parametrize("kind", [tuple, iter, torch.tensor])
def test_a_batch_sampler_need_not_give_lists(folder, kind):
    class Pairs:
        def __iter__(self):
            return (kind([start, start + 1]) for start in (0, 2, 4))

    loader = quiet_loader(ImageFolder(folder, training()), batch_sampler=Pairs())
    batches, states = interrupted(loader)
    loader.load_state_dict(states[0])
    assert_same_batches(list(loader), batches[1:])


def test_a_state_from_an_epochs_last_batch_fits_any_batch_size():
    _, states = interrupted(quiet_loader(range(23), 6))
    (resumed := quiet_loader(range(23), 5)).load_state_dict(states[-1])
    assert [len(list(resumed)) for _ in range(2)] == [0, 5]


def test_a_later_set_epoch_begins_that_epoch(folder):
    loader = quiet_loader(ImageFolder(folder, training()), 6, **ORDERS["by epoch"]())
    _, states = interrupted(loader)
    for epoch, count in (0, 2), (1, 4):
        loader.load_state_dict(states[1])
        batches = iter(loader)
        loader.sampler.set_epoch(epoch)
        assert len(list(batches)) == count


def test_an_iterable_dataset_is_read_again_and_its_start_dropped():
    batches, states = interrupted(quiet_loader(Noise(), 6))
    (resumed := quiet_loader(Noise(), 6)).load_state_dict(states[1])
    assert_same_batches(list(resumed), batches[2:])


def test_a_state_that_does_not_fit(folder):
    dataset = ImageFolder(folder, training())
    _, (state, *_) = interrupted(loader := quiet_loader(dataset, 6, shuffle=True))
    with pytest.raises(ValueError, match="23 samples in 4 batches, but this loader has 23 in 5"):
        quiet_loader(dataset, 5).load_state_dict(state)
    with pytest.raises(ValueError, match="upgrade ofpipe"):
        loader.load_state_dict(state | {"version": 2})
    with pytest.raises(ValueError, match="not the state of"):
        loader.load_state_dict({"epoch": 3})
    (unshuffled := quiet_loader(dataset, 6)).load_state_dict(state)
    with pytest.warns(UserWarning, match="does not give the order of the saved epoch"):
        list(unshuffled)


def test_a_state_of_version_1_opens():
    saved = json.loads((ROOT / "tests/data/formats/data-loader-v1.json").read_text())
    loader = quiet_loader(range(23), 6, shuffle=True)
    loader.load_state_dict(saved["state"])
    assert torch.cat(list(loader)).tolist() == saved["rest"]
