"""A DataLoader's state_dict and load_state_dict."""

import io
import json
import multiprocessing
import random

import numpy as np
import pytest
import torch
from support import ROOT
from support.loaders import Made, assert_same, seed_all, training
from torch.utils import data as torchs
from torchdata.stateful_dataloader import sampler as stateful
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import to_tensor

import ofpipe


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


def draws(number):
    return number, torch.rand(()), np.random.rand(), random.random()


def numbers_in(batches):
    return [batch[0].tolist() for batch in batches]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("persistent", [False, True])
def test_the_rest_of_an_epoch_is_the_same(order, persistent):
    def new(workers=2):
        options = {"num_workers": workers, "persistent_workers": persistent and workers > 0}
        return ofpipe.DataLoader(Made(range(23), draws), 6, **options, **ORDERS[order]())

    list(loader := new())
    getattr(loader.sampler, "set_epoch", int)(1)
    batches, states = interrupted(loader)
    for done, state in enumerate(states, 1):
        (resumed := new()).load_state_dict(state)
        assert resumed.state_dict()["batches"] == done
        before = torch.get_rng_state(), random.getstate()
        assert_same(list(resumed), batches[done:])
        assert_same((torch.get_rng_state(), random.getstate()), before)
        assert len(list(resumed)) == 4

    resumed.load_state_dict(states[0])
    _, (later, *_) = interrupted(resumed)
    resumed.load_state_dict(later)
    assert_same(list(resumed), batches[2:])
    for workers in 0, 1:
        (resumed := new(workers)).load_state_dict(states[0])
        assert numbers_in(resumed) == numbers_in(batches[1:])


def test_the_crops_are_the_same(folder, workers):
    def new():
        return ofpipe.DataLoader(ImageFolder(folder, training()), 4, True, num_workers=workers)

    batches = iter(loader := new())
    next(batches)
    state, rest = stored(loader.state_dict()), list(batches)
    seed_all(99)
    (resumed := new()).load_state_dict(state)
    assert_same(list(resumed), rest)


@pytest.mark.parametrize("stop", [1, 4, None])
@pytest.mark.parametrize("persistent", [False, True])
def test_with_a_generator_later_epochs_are_the_same_too(stop, persistent):
    def new():
        options = {"num_workers": 2, "persistent_workers": persistent, **ORDERS["generator"]()}
        return ofpipe.DataLoader(Made(range(23), draws), 6, **options)

    loader, resumed = new(), new()
    _, states = interrupted(loader)
    resumed.load_state_dict(states[stop - 1] if stop else loader.state_dict())
    if stop:
        list(resumed)
    assert_same([*resumed, *resumed], [*loader, *loader])


def test_batches_out_of_order_come_once():
    def slow_at_first(number):
        return number if number or overtaken.wait(60) else None

    overtaken = multiprocessing.Event()
    loader = ofpipe.DataLoader(Made(range(9), slow_at_first), None, num_workers=2, in_order=False)
    batches = iter(loader)
    seen, state = [next(batches), next(batches)], stored(loader.state_dict())
    overtaken.set()
    loader.load_state_dict(state)
    assert seen == [1, 3]
    assert sorted([*seen, *loader]) == list(range(9))


def test_skipped_batches_are_not_decoded(folder):
    labels = []
    dataset = ImageFolder(folder, training(), lambda label: labels.append(label) or label)
    _, states = interrupted(loader := ofpipe.DataLoader(dataset, 6))
    labels.clear()
    loader.load_state_dict(states[2])
    list(loader)
    assert len(labels) == 5


@pytest.mark.parametrize("kind", [tuple, torch.tensor])
def test_a_batch_sampler_need_not_give_lists(kind):
    class Pairs:
        def __iter__(self):
            return (kind([start, start + 1]) for start in (0, 2, 4))

    loader = ofpipe.DataLoader(Made(range(6), draws), batch_sampler=Pairs(), num_workers=1)
    batches, states = interrupted(loader)
    loader.load_state_dict(states[0])
    assert_same(list(loader), batches[1:])


def test_a_state_from_an_epochs_last_batch_fits_any_batch_size():
    _, states = interrupted(ofpipe.DataLoader(range(23), 6))
    (resumed := ofpipe.DataLoader(range(23), 5)).load_state_dict(states[-1])
    assert [len(list(resumed)) for _ in range(2)] == [0, 5]


def test_a_later_set_epoch_begins_that_epoch(folder):
    loader = ofpipe.DataLoader(ImageFolder(folder, training()), 6, **ORDERS["by epoch"]())
    _, states = interrupted(loader)
    for epoch, count in (0, 2), (1, 4):
        loader.load_state_dict(states[1])
        batches = iter(loader)
        loader.sampler.set_epoch(epoch)
        assert len(list(batches)) == count


@pytest.mark.parametrize("later_workers", [0, 1, 2])
def test_an_iterable_dataset_is_read_again_and_its_start_dropped(workers, later_workers):
    batches, states = interrupted(ofpipe.DataLoader(Noise(), 6, num_workers=workers))
    resumed = ofpipe.DataLoader(Noise(), 6, num_workers=later_workers)
    resumed.load_state_dict(states[2])
    assert_same(list(resumed), batches[3:])


class Photos(torchs.IterableDataset):
    """Shuffles and crops with generators of its own, which have a seed if it is given one."""

    def __init__(self, folder, form, order=None, crops=None):
        self.photos, self.form, self.order, self.crops = ImageFolder(folder), form, order, crops

    def __iter__(self):
        crops = random.Random(self.crops)
        for number in random.Random(self.order).sample(range(23), 23):
            x, y = crops.random() * 8, crops.random() * 8
            image = self.photos[number][0].resize((24, 24)).crop((x, y, x + 15.4, y + 15.4))
            yield self.form(image.resize((8, 8)), number)


FORMS = {
    "pairs": lambda image, number: (to_tensor(image), number),
    "names": lambda image, number: {"image": np.array(image), "key": f"photo {number}"},
    "tensors": lambda image, number: to_tensor(image).bfloat16(),
    "one class": lambda image, number: (to_tensor(image), 0),
    "Pillow's": lambda image, number: image,
}


@pytest.mark.parametrize(
    ("form", "workers"), [*((form, 0) for form in FORMS), ("pairs", 1), ("tensors", 1)]
)
def test_an_iterable_dataset_must_give_its_samples_again(folder, form, workers):
    def new(order, crops):
        collate = list if form == "Pillow's" else None
        photos = Photos(folder, FORMS[form], order, crops)
        return ofpipe.DataLoader(photos, 6, num_workers=workers, collate_fn=collate)

    batches, states = interrupted(new(1, 1))
    for done in 1, 3:
        (resumed := new(1, 1)).load_state_dict(states[done - 1])
        rest, later = interrupted(resumed)
        assert_same(rest, batches[done:])
        assert later[-1]["seen"] == states[-1]["seen"]
        (resumed := new(2, 1)).load_state_dict(states[done - 1])
        with pytest.raises(ValueError, match="IterableDataset does not give.*seed"):
            list(resumed)
        if form in ("pairs", "names"):  # these tell that only the crops are new
            (resumed := new(1, 2)).load_state_dict(states[done - 1])
            assert len(list(resumed)) == 4 - done


class Cropped(torchs.IterableDataset):
    """Draws its crops from the generator that the training loop draws from too."""

    def __init__(self, target, order):
        self.target, self.order = target, order

    def __iter__(self):
        for place, number in enumerate(random.Random(self.order).sample(range(23), 23)):
            yield torch.rand(3, 4, 4), self.target(number, place)


@pytest.mark.parametrize(
    "target",
    [
        lambda number, _: float(number),
        lambda number, _: np.arange(23) == number,
        lambda number, _: (torch.arange(1000) == number).float(),
        lambda number, place: (float(number), place % 6, torch.arange(5.0)),
    ],
    ids=["float", "one-hot", "wide", "beside constants"],
)
def test_any_target_tells_that_only_the_crops_are_new(target):
    batches, states = interrupted(ofpipe.DataLoader(Cropped(target, 1), 6))
    (resumed := ofpipe.DataLoader(Cropped(target, 1), 6)).load_state_dict(states[2])
    assert_same([batch[1] for batch in resumed], [batches[3][1]])
    (resumed := ofpipe.DataLoader(Cropped(target, 2), 6)).load_state_dict(states[2])
    with pytest.raises(ValueError, match="IterableDataset does not give"):
        list(resumed)


@pytest.mark.parametrize("done", [3, 4])  # the last batch is smaller
@pytest.mark.parametrize("kind", [int, float])
def test_a_target_that_is_the_same_in_every_batch_tells_nothing(kind, done):
    def new(order):
        return ofpipe.DataLoader(Cropped(lambda _, place: kind(place % 2), order), 6)

    (resumed := new(2)).load_state_dict(interrupted(new(1))[1][done - 1])
    with pytest.raises(ValueError, match="IterableDataset does not give.*name or number"):
        list(resumed)


def test_numbers_in_batches_of_any_size_vouch_for_new_crops():
    class Batched(torchs.IterableDataset):
        def __iter__(self):
            draws = np.random.default_rng()
            return ((draws.random((len(n), 3)), n) for n in torch.arange(20).split([8, 3, 5, 4]))

    (resumed := ofpipe.DataLoader(Batched(), None)).load_state_dict(interrupted(resumed)[1][2])
    assert [numbers.tolist() for _, numbers in resumed] == [[16, 17, 18, 19]]


def test_a_stream_that_shuffles_with_the_models_generator_is_refused():
    class Buffered(torchs.IterableDataset):
        def __iter__(self):
            waiting = list(range(60))
            return (waiting.pop(random.randrange(len(waiting))) for _ in range(60))

    _, states = interrupted(loader := ofpipe.DataLoader(Buffered(), 6))
    loader.load_state_dict(states[4])
    with pytest.raises(ValueError, match="generator that the training loop does not draw from"):
        list(loader)


@pytest.mark.parametrize("kind", ["by epoch", "global", "stream", "seeded stream"])
def test_the_first_ranks_state_serves_only_where_it_holds_the_order(folder, monkeypatch, kind):
    def on_rank(rank, seed):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        seed_all(seed)
        if "stream" in kind:
            photos = Photos(folder, FORMS["pairs"], rank, 1)
            return ofpipe.DataLoader(Noise() if kind == "stream" else photos, 6)
        return ofpipe.DataLoader(range(100 * rank, 100 * rank + 23), 6, **ORDERS[kind]())

    _, (state, *_) = interrupted(on_rank(0, seed=1))
    for seed in 1, 2:
        expected = list(on_rank(1, seed))[1:]
        (resumed := on_rank(1, seed)).load_state_dict(state)
        if seed == 1 or kind in ("by epoch", "seeded stream"):
            assert_same(list(resumed), expected)
        else:
            with pytest.raises(ValueError, match="another rank.*its own state"):
                list(resumed)


def test_ranks_keep_the_generators_that_they_seeded_differently(monkeypatch):
    def on_rank(rank):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        return ofpipe.DataLoader(range(23), 23, True, generator=torch.Generator().manual_seed(rank))

    list(first := on_rank(0))
    state = first.state_dict()
    (second := on_rank(1)).load_state_dict(state)
    assert not next(iter(second)).equal(next(iter(first)))


def test_a_state_that_does_not_fit(folder):
    dataset = ImageFolder(folder, training())
    _, (state, *_) = interrupted(loader := ofpipe.DataLoader(dataset, 6, shuffle=True))
    with pytest.raises(ValueError, match="23 samples in 4 batches, but this loader has 23 in 5"):
        ofpipe.DataLoader(dataset, 5).load_state_dict(state)
    with pytest.raises(ValueError, match="upgrade ofpipe"):
        loader.load_state_dict(state | {"version": 3})
    with pytest.raises(ValueError, match="not the state of"):
        loader.load_state_dict({"epoch": 3})
    (unshuffled := ofpipe.DataLoader(dataset, 6)).load_state_dict(state)
    with pytest.raises(ValueError, match="does not give the order of the saved epoch"):
        list(unshuffled)


def test_a_state_of_version_1_opens():
    saved = json.loads((ROOT / "tests/data/formats/data-loader-v1.json").read_text())
    loader = ofpipe.DataLoader(range(23), 6, shuffle=True)
    loader.load_state_dict(saved["state"])
    assert torch.cat(list(loader)).tolist() == saved["rest"]


def test_a_state_of_version_2_opens():
    saved = json.loads((ROOT / "tests/data/formats/data-loader-v2.json").read_text())
    loader = ofpipe.DataLoader(Made(range(23), draws), 6, shuffle=True, num_workers=1)
    loader.load_state_dict(saved["state"])
    assert [[column.tolist() for column in batch] for batch in loader] == saved["rest"]


@pytest.mark.parametrize("stop", [1, 6])
def test_a_sampler_that_draws_as_it_goes(workers, stop):
    class Pairs:
        def __iter__(self):
            return (random.sample(range(100), 2) for _ in range(12))

    def new():
        return ofpipe.DataLoader(range(100), batch_sampler=Pairs(), num_workers=workers)

    batches = iter(loader := new())
    for _ in range(stop):
        next(batches)
    state, expected = stored(loader.state_dict()), [*batches, *loader]
    seed_all(99)
    (resumed := new()).load_state_dict(state)
    assert_same([*resumed, *resumed], expected)
