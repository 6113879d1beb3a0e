"""Subsets, weights, samplers, fields, views, transforms and changes of size."""

import numpy as np
import pytest
import torch
from support import ONEFLOW, assert_like_pillow, assert_same_batches, expected_crop, write_images
from torch.utils import data as samplers
from torchvision.transforms import v2

from ofpipe import DataError, ImageLoader, View


def numbers(data, **options):
    loader = ImageLoader(data, 16, 2, with_index=True, seed=0, **options)
    return torch.cat([batch[-1] for batch in loader]).tolist()


def test_subsets(data, any_backend):
    subset = [40, 3, 3, 17]
    assert numbers(data, subset=subset, train=False, backend=any_backend) == subset
    for shuffle in True, "block":
        assert sorted(numbers(data, subset=torch.tensor(subset), shuffle=shuffle)) == sorted(subset)


def test_weights(data, any_backend):
    weights = [3, 0, 1] * 200
    drawn = numbers(data, subset=[5, 8, 9] * 200, weights=weights, backend=any_backend)
    assert set(drawn) == {5, 9}
    assert 410 < drawn.count(5) < 490


def test_a_sample_drawn_twice_gets_two_crops(data):
    ((*_, windows, _),) = ImageLoader(data, 8, 2, sampler=[4] * 8, with_window=True, seed=0)
    assert len(windows.unique(dim=0)) == 8


def test_samplers(data, any_backend):
    assert numbers(data, sampler=samplers.SequentialSampler(range(9)), backend=any_backend) == [
        *range(9)
    ]
    before = torch.get_rng_state()
    assert sorted(numbers(data, sampler=samplers.SubsetRandomSampler([1, 5, 7]))) == [1, 5, 7]
    assert torch.equal(torch.get_rng_state(), before)
    sampler = samplers.DistributedSampler(range(45), 2, 1)
    sampler.set_epoch(7)
    assert numbers(data, sampler=sampler, rank=1, world_size=2) == list(sampler)
    assert sampler.epoch == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": [45]}, "record 45"),
        ({"subset": [True, False]}, "bool"),
        ({"subset": []}, "empty"),
        ({"weights": [1, 2]}, "45 samples"),
        ({"weights": [float("nan")] * 45}, "nan"),
        ({"weights": [1] * 45, "shuffle": "block"}, "weights"),
        ({"sampler": iter([1])}, "length"),
        ({"sampler": [[1, 2]]}, "single record numbers"),
        ({"sampler": [1], "shuffle": True}, "sampler"),
        ({"views": [View(8)], "area": (0.5, 1)}, "each View"),
        ({"ragged": ["boxes"]}, "not among fields"),
    ],
)
def test_wrong_recipes_are_explained(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        numbers(data, **options)


def test_each_kind_of_field(tmp_path, images, any_backend):
    def extra(i):
        return {
            "pair": np.float32([i, -i]),
            "big": 2**40 + i if i % 2 else i,
            "score": i / 3,
            "boxes": np.arange(i % 3 * 4, dtype=np.float32) + i,
            "tags": [b"a"] * (i % 2),
        }

    write_images(tmp_path, images[:9], extra=extra)
    keys = ["filename", *extra(0)]
    loader = ImageLoader(tmp_path, 2, 4, fields=keys, with_index=True, backend=any_backend)
    for _, names, pairs, bigs, scores, boxes, tags, records in loader:
        assert (pairs.dtype, bigs.dtype, scores.dtype) == (
            torch.float32,
            torch.int64,
            torch.float64,
        )
        assert isinstance(boxes, list)
        for row, i in enumerate(records.tolist()):
            wanted = extra(i)
            assert (names[row], tags[row]) == (f"photo{i}.jpg".encode(), wanted["tags"])
            assert (bigs[row].item(), scores[row].item()) == (wanted["big"], wanted["score"])
            assert pairs[row].tolist() == wanted["pair"].tolist()
            assert boxes[row].tolist() == wanted["boxes"].tolist()
    assert {len(batch) for batch in ImageLoader(tmp_path, 2, 4, fields=())} == {1}


def test_oneflows_boxes_are_always_ragged():
    loader = ImageLoader(ONEFLOW / "imagenet", 1, 4, fields=["object/bbox/xmin"])
    assert {(type(boxes), boxes[0].dtype) for _, boxes in loader} == {(list, torch.float32)}


def test_a_field_that_turns_ragged_late_says_what_to_do(tmp_path, images):
    write_images(tmp_path, images[:1] * 70, extra=lambda i: {"ids": [7] * (1 + i // 69)})
    with pytest.raises(DataError, match=r"photo69.jpg: .*2 int32 values.*ragged=\['ids'\]"):
        list(ImageLoader(tmp_path, 70, 2, fields=["ids"]))
    ((_, ids),) = ImageLoader(tmp_path, 70, 2, False, fields=["ids"], ragged=["ids"])
    assert ids[69].tolist() == [7, 7]


def test_a_field_that_is_empty_in_the_first_records(tmp_path, images):
    write_images(tmp_path, images[:1] * 70, extra=lambda i: {"boxes": [0.1, 2] if i == 69 else []})
    ((_, boxes),) = ImageLoader(tmp_path, 70, 2, False, fields=["boxes"])
    assert [row.tolist() for row in boxes[68:]] == [[], [0.1, 2]]


def test_ranks_that_share_out_one_random_order_stay_disjoint(data):
    class Shard(list):
        def __iter__(self):
            return iter(torch.randperm(45, generator=self.generator)[self[0] :: 3].tolist())

    found = []
    for rank in range(3):
        sampler = Shard([rank] * 15)
        sampler.generator = torch.Generator().manual_seed(4)
        found += numbers(data, sampler=sampler, rank=rank, world_size=3)
    assert sorted(found) == list(range(45))


def test_several_views(data, images, any_backend):
    views = [
        View(32, count=2, area=(0.4, 1)),
        View((12, 16), count=3, area=(0.05, 0.2), flip=False),
    ]
    loader = ImageLoader(
        data,
        9,
        views=views,
        backend=any_backend,
        dtype=torch.uint8,
        with_index=True,
        with_window=True,
        seed=0,
    )
    for outputs, _, records, windows, flips in loader:
        assert [tuple(output.shape[2:]) for output in outputs] == [(32, 32)] * 2 + [(12, 16)] * 3
        assert not torch.equal(windows[0], windows[1])
        assert not any(flip.any() for flip in flips[2:])
        assert windows[4][:, 2:].prod(1).sum() < windows[0][:, 2:].prod(1).sum()
        for view in zip(outputs, windows, flips, strict=True):
            for pixels, window, flip, number in zip(*view, records, strict=True):
                expected = expected_crop(images[number], window, flip, pixels.shape[1:])
                assert_like_pillow(pixels, expected, any_backend)
    assert loader.stats.fallback_images == (0 if any_backend in ("pillow", "native") else 6)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_transform_comes_between_resizing_and_normalizing(data, any_backend, channels_last):
    options = {"size": (16, 20), "seed": 1, "backend": any_backend, "mean": 0.5, "std": 0.25}
    ((plain, _),) = ImageLoader(data, 45, dtype=torch.uint8, **options)
    ((actual, _),) = ImageLoader(
        data, 45, transform=v2.functional.invert, channels_last=channels_last, **options
    )
    torch.testing.assert_close(actual, ((255 - plain) / 255 - 0.5) / 0.25)


def test_rand_augment_leaves_samples_and_windows_as_they_are(data):
    options = {"size": 32, "seed": 1, "with_window": True}
    (plain,) = ImageLoader(data, 45, **options)
    (augmented,) = ImageLoader(data, 45, transform=v2.RandAugment(), **options)
    assert (plain[0] != augmented[0]).flatten(1).any(1).sum() > 35
    assert_same_batches(augmented[1:], plain[1:])


def test_a_failing_transform_reaches_the_caller(data):
    with pytest.raises(ZeroDivisionError):
        list(ImageLoader(data, 8, 8, transform=lambda image: 1 / 0))
    with pytest.raises(TypeError, match="float32"):
        list(ImageLoader(data, 8, 8, transform=lambda image: image / 255))


def test_the_size_can_change_between_epochs(data, any_backend):
    loader = ImageLoader(data, 20, 8, seed=1, backend=any_backend)
    for images, _ in loader:
        assert images.shape[2:] == (8, 8)
        loader.size = (24, 16)
    fresh = ImageLoader(data, 20, (24, 16), seed=1, backend=any_backend)
    fresh.set_epoch(1)
    assert_same_batches(list(loader), list(fresh))
    with pytest.raises(ValueError, match="size"):
        loader.size = 0


def test_the_views_can_change_between_epochs(data):
    loader = ImageLoader(data, 20, seed=1, views=[View(8)])
    loader.views = views = (View(6, count=2), View(4))
    assert loader.views == views
    assert_same_batches(list(loader), list(ImageLoader(data, 20, seed=1, views=views)))
    with pytest.raises(ValueError, match="set loader.views"):
        loader.size = 8
    with pytest.raises(ValueError, match="views is empty"):
        loader.views = None
    with pytest.raises(ValueError, match="set loader.size"):
        ImageLoader(data, 20).views = views


class Shard:
    """Its share of one order, from torch's global generator."""

    def __init__(self, number, **attributes):
        self.number = number
        vars(self).update(attributes)

    def __len__(self):
        return 15

    def __iter__(self):
        return iter(torch.randperm(45)[getattr(self, "rank", self.number) :: 3].tolist())


def test_ranks_that_share_out_one_order_of_the_global_generator_cover_the_data(data, recwarn):
    found = [numbers(data, sampler=Shard(r, rank=r), rank=r, world_size=3) for r in range(3)]
    assert sorted(number for rank in found for number in rank) == list(range(45))
    independent = samplers.RandomSampler(range(45), num_samples=15)
    first, second = (numbers(data, sampler=independent, rank=r, world_size=2) for r in range(2))
    assert first != second
    assert not recwarn.list
    for rank in 0, 1:
        with pytest.raises(ValueError, match="Shard draws from torch's global.*`generator`"):
            numbers(data, sampler=Shard(rank), rank=rank, world_size=3)


@pytest.mark.parametrize(
    "whole",
    [lambda: torch.rand(45).argsort().tolist(), lambda: list(samplers.RandomSampler(range(45)))],
    ids=["argsort", "RandomSampler"],
)
def test_the_order_that_ranks_share_out_may_be_drawn_in_other_usual_ways(data, whole):
    class Slice(Shard):
        def __iter__(self):
            return iter(whole()[self.number :: 3])

    found = [numbers(data, sampler=Slice(r, rank=r), rank=r, world_size=3) for r in range(3)]
    assert sorted(number for rank in found for number in rank) == list(range(45))
    with pytest.raises(ValueError, match="Slice.*`generator`"):
        numbers(data, sampler=Slice(0, rank=1), rank=1, world_size=3)


def test_ranks_that_draw_by_themselves_keep_their_own_seeds(data):
    class WithReplacement(Shard):
        def __iter__(self):
            return iter(torch.randint(10, (15,)).tolist())

    class AnyFifteen(Shard):
        def __iter__(self):
            return iter(torch.randperm(45)[:15].tolist())

    first, second = (
        numbers(data, sampler=WithReplacement(r, rank=r), rank=r, world_size=2) for r in (0, 1)
    )
    assert first != second
    with pytest.raises(ValueError, match="AnyFifteen.*`generator`"):
        numbers(data, sampler=AnyFifteen(1, rank=1), rank=1, world_size=2)


def test_a_sampler_that_ignores_its_rank_never_repeats_another_ranks_samples(data):
    class Weighted(Shard):
        def __iter__(self):
            return iter(torch.multinomial(torch.ones(45), 15).tolist())

    class Chunk(Shard):
        def __iter__(self):
            return iter(torch.randperm(45).chunk(3)[self.rank].tolist())

    with pytest.raises(ValueError, match="Weighted.*`generator`"):
        numbers(data, sampler=Weighted(1, rank=1), rank=1, world_size=3)
    found = [numbers(data, sampler=Chunk(r, rank=r), rank=r, world_size=3) for r in range(3)]
    assert sorted(number for rank in found for number in rank) == list(range(45))


def test_a_sampler_that_shuffles_a_fixed_share_keeps_its_ranks_seed(data):
    class Share(samplers.SubsetRandomSampler):
        rank = 1

    def drawn(kind):
        return numbers(data, sampler=kind(range(1, 45, 3)), rank=1, world_size=3)

    assert drawn(Share) == drawn(samplers.SubsetRandomSampler)


def test_stop_iteration_from_a_sampler_does_not_end_the_epoch_in_silence(data):
    class Scheduled(list):
        def __iter__(self):
            return iter(next(iter([])))

    with pytest.raises(RuntimeError, match="StopIteration"):
        next(iter(ImageLoader(data, 2, 8, sampler=Scheduled([0, 1]))))
