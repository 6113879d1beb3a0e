"""A restored loader goes on exactly as the saved one would have."""

import io
import json
from itertools import islice

import pytest
import torch
from support import DATA, assert_same_batches, write_images
from torch.utils import data as samplers

from ofpipe import ImageLoader

DETAILS = {"size": 12, "with_index": True, "with_window": True}


def run(loader, epochs):
    """Batches and end-of-epoch marks, each with the state after it."""
    while loader.epoch < epochs:
        for batch in loader:
            yield batch, loader.state_dict()
        yield (), loader.state_dict()


def assert_resumes_everywhere(make):
    loader = make(seed=4)
    states, batches = [loader.state_dict()], []
    for batch, state in run(loader, 3):
        batches.append(batch)
        states.append(state)
    for done, state in enumerate(states):
        restored = make(seed=99, num_threads=3)
        restored.load_state_dict(state)
        assert_same_batches([batch for batch, _ in run(restored, 3)], batches[done:])
    return batches


@pytest.mark.parametrize("train", [True, False])
def test_at_every_step(data, any_backend, train):
    assert_resumes_everywhere(
        lambda **options: ImageLoader(
            data, 20, train=train, backend=any_backend, **DETAILS | options
        )
    )


@pytest.mark.parametrize(
    "make_options",
    [
        lambda: {"drop_last": True},
        lambda: {"subset": range(3, 40)},
        lambda: {"weights": range(45)},
        lambda: {"shuffle": "block", "block_size": 4, "mixed_blocks": 2},
        lambda: {"sampler": samplers.RandomSampler(range(45))},
        lambda: {
            "sampler": samplers.RandomSampler(range(45), generator=torch.Generator().manual_seed(1))
        },
        lambda: {"sampler": samplers.WeightedRandomSampler(range(45), 30)},
        lambda: {"sampler": samplers.DistributedSampler(range(45), 2, 1)},
    ],
)
def test_with_any_order(data, make_options):
    batches = assert_resumes_everywhere(
        lambda **options: ImageLoader(data, 16, **DETAILS | make_options() | options)
    )
    assert not torch.equal(batches[0][2], batches[len(batches) // 3][2])


def test_with_replacements_for_bad_samples(tmp_path, images):
    write_images(tmp_path, [b"junk" if i % 5 == 2 else data for i, data in enumerate(images[:20])])
    assert_resumes_everywhere(
        lambda **options: ImageLoader(tmp_path, 8, on_error="skip", **DETAILS | options)
    )


def by_record(batches):
    rows = [row for batch in batches for row in zip(*batch, strict=True)]
    return sorted(rows, key=lambda row: int(row[2]))


@pytest.mark.parametrize("order", [{}, {"shuffle": "block", "block_size": 4, "mixed_blocks": 2}])
def test_on_other_batch_and_world_sizes(data, any_backend, order):
    def loaders(batch_size, world_size, state=None):
        for rank in range(world_size):
            loader = ImageLoader(
                data,
                batch_size,
                seed=1,
                rank=rank,
                world_size=world_size,
                backend=any_backend,
                **DETAILS | order,
            )
            if state:
                loader.load_state_dict(state)
            yield loader

    expected = [batch for loader in loaders(7, 3) for batch in loader]
    actual, state = [], None
    for batch_size, world_size, steps in (2, 3, 2), (3, 2, 1), (1, 5, 2), (4, 1, None):
        stage = list(loaders(batch_size, world_size, state))
        actual += [batch for loader in stage for batch in islice(loader, steps)]
        state = stage[0].state_dict()
        assert all(loader.state_dict() == state for loader in stage)
    assert_same_batches(by_record(actual), by_record(expected))


def test_set_epoch_keeps_a_restored_position(data):
    loader = ImageLoader(data, 8, **DETAILS)
    loader.set_epoch(5)
    batches = iter(loader)
    next(batches)
    restored = ImageLoader(data, 8, **DETAILS)
    restored.load_state_dict(loader.state_dict())
    restored.set_epoch(5)
    assert_same_batches(list(restored), list(batches))
    restored.sampler.set_epoch(9)
    assert (restored.epoch, restored.state_dict()["position"]) == (9, 0)


def test_at_step_0_after_a_break(data):
    loader, restored = ImageLoader(data, 8, **DETAILS), ImageLoader(data, 8, **DETAILS)
    next(iter(loader))
    batches = iter(loader)
    restored.load_state_dict(loader.state_dict())
    assert_same_batches(list(restored), list(batches))


def test_the_state_is_small_and_plain(data, unindexed_data):
    loader = ImageLoader(data, 8, subset=range(40), weights=range(40))
    next(iter(loader))
    state, file = loader.state_dict(), io.BytesIO()
    assert state["position"] == 8
    assert len(json.dumps(state)) < 1000
    torch.save(state, file)
    file.seek(0)
    moved = ImageLoader(unindexed_data, 8, subset=range(40), weights=range(40))
    moved.load_state_dict(torch.load(file, weights_only=True))
    assert moved.state_dict() == state


def test_a_state_that_does_not_fit_is_refused_showing_both(data, images, tmp_path):
    state = ImageLoader(data, 8).state_dict()
    write_images(tmp_path / "fewer", images[:9])
    with pytest.raises(ValueError, match="another dataset.*45 records.*9 records"):
        ImageLoader(tmp_path / "fewer", 8).load_state_dict(state)
    write_images(tmp_path / "relabelled", images, extra=lambda i: {"class/label": 2000 + i})
    with pytest.raises(ValueError, match="another dataset"):
        ImageLoader(tmp_path / "relabelled", 8).load_state_dict(state)
    with pytest.raises(ValueError, match="shuffled.*in sequence"):
        ImageLoader(data, 8, train=False).load_state_dict(state)
    for change, message in [
        ({"version": 2}, "format version 2"),
        ({"position": 46}, "position"),
        ({"epoch": -1}, "epoch"),
        ({"format": None}, "no state"),
    ]:
        with pytest.raises(ValueError, match=message):
            ImageLoader(data, 8).load_state_dict(state | change)


def test_a_sampler_that_cannot_repeat_its_order_is_refused(data):
    loader = ImageLoader(data, 8, sampler=list(range(45)))
    next(iter(loader))
    with pytest.raises(ValueError, match="another order"):
        ImageLoader(data, 8, sampler=list(range(45))[::-1]).load_state_dict(loader.state_dict())


class Shard:
    def __len__(self):
        return 6

    def __iter__(self):
        return iter(torch.randperm(12)[1::2].tolist())


@pytest.mark.parametrize("name", ["sampler", "buckets"])
def test_a_stored_state_ends_its_epoch_in_an_order_that_is_no_longer_made(name):
    stored = json.loads((DATA / "formats/orders-v1.json").read_text())[name]
    buckets = [(8, 8), (4, 12), (12, 6), (1, 40)]  # the last has one image
    options = {
        "sampler": {"batch_size": 2, "size": 8, "sampler": Shard(), "rank": 1, "world_size": 2},
        "buckets": {"batch_size": 3, "buckets": buckets, "drop_last": True},
    }[name]
    loader = ImageLoader(DATA / "formats/v1/data", with_index=True, **options)
    loader.load_state_dict(stored["state"])
    assert [batch[-1].tolist() for batch in loader] == stored["rest"]
    if name == "buckets":
        assert loader.state_dict()["order"] != stored["state"]["order"]


def passes_of(loader, epochs):
    passes = []
    while loader.epoch < epochs:
        passes.append(list(loader))
    return passes


@pytest.mark.parametrize("looks", [1, 3])
def test_a_look_at_the_first_batch_uses_up_no_epoch(data, looks):
    loader = ImageLoader(data, 8, seed=1, **DETAILS)
    seen = [next(iter(loader))[0] for _ in range(looks)]
    passes = passes_of(loader, 3)
    assert [len(batches) for batches in passes] == [len(loader)] * 3
    firsts = [*seen, *(batches[0][0] for batches in passes)]
    assert len({images.numpy().tobytes() for images in firsts}) == len(firsts)
    assert_same_batches(passes[2], passes_of(ImageLoader(data, 8, seed=1, **DETAILS), 3)[2])


def test_a_look_leaves_a_resumed_position_and_a_ranks_order_as_they_are(data):
    loader, restored = ImageLoader(data, 8, **DETAILS), ImageLoader(data, 8, **DETAILS)
    next(iter(loader))
    next(batches := iter(loader))
    restored.load_state_dict(loader.state_dict())
    next(iter(restored))
    restored.set_epoch(0)
    next(iter(restored))
    assert_same_batches(list(restored), list(batches))
    looked_at, other = (ImageLoader(data, 8, rank=0, world_size=2, **DETAILS) for _ in range(2))
    next(iter(looked_at))
    assert_same_batches(list(looked_at), list(other))


@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize("is_kept", [False, True])
def test_looks_from_within_the_loop_change_neither_its_batches_nor_its_state(
    data, world_size, is_kept
):
    loader, plain = (ImageLoader(data, 2, 8, seed=1, rank=0, world_size=world_size) for _ in "ab")
    seen, held = set(), iter(loader)
    if world_size > 1:
        next(held)
    for _ in range(2):
        for found, expected in zip(loader, plain, strict=True):
            assert found[0].equal(expected[0])
            assert loader.state_dict() == plain.state_dict()
            seen.add(next(kept := iter(loader))[0].numpy().tobytes())
            if not is_kept:
                del kept
                assert loader.state_dict() == plain.state_dict()
        assert loader.epoch == plain.epoch
    assert world_size > 1 or len(seen) >= len(loader)


@pytest.mark.parametrize("is_read", [False, True])
def test_reading_the_state_after_a_look_changes_nothing(data, is_read):
    loader = ImageLoader(data, 8, 8)
    for step, _ in enumerate(loader):
        if step == 2:
            next(iter(loader))
            if is_read:
                loader.state_dict()
            break
    assert (loader.epoch, loader.state_dict()["position"]) == (0, 24)


def test_set_epoch_begins_an_epoch_again_after_any_break(data):
    loader, plain = (ImageLoader(data, 8, seed=1, **DETAILS) for _ in range(2))
    list(islice(loader, 3))
    for epoch in range(loader.epoch, 2):
        loader.set_epoch(epoch)
        assert_same_batches(list(islice(loader, 4)), list(plain)[:4])


@pytest.mark.parametrize("taken", [1, 2])
def test_an_old_iterator_keeps_no_loop_from_ending(data, taken):
    loader = ImageLoader(data, 8, **DETAILS)
    list(islice(held := iter(loader), taken))
    for _ in range(15):
        next(iter(loader))
    assert loader.epoch > 3 and next(held)


def test_loops_that_break_move_on_and_end(data):
    loader = ImageLoader(data, 8, **DETAILS)
    list(islice(loader, 2))
    iter(loader)
    assert loader.epoch == 1
    for _ in range(14):
        next(iter(loader))
    assert loader.epoch == 4
