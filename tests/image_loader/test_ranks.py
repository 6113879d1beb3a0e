import json
import os
import subprocess
from contextlib import nullcontext
from itertools import islice

import pytest
import torch
from support import LOOPBACK_ONLY, ROOT, torchrun_command, write_images
from torch.utils.data import DistributedSampler

from ofpipe import ImageLoader


def flat(batches):
    return [number for batch in batches for number in batch]


def test_real_ranks_share_one_part(tmp_path, images, dali):
    data = write_images(tmp_path / "data", images[:44], part_records=100)
    bad = {1, 4, 5}
    damaged = write_images(
        tmp_path / "damaged", [b"" if i in bad else images[i] for i in range(12)]
    )
    backends = ["native", "pillow", dali]
    command = torchrun_command(
        3, ROOT / "tests/image_loader/ranks_script.py", data, damaged, tmp_path, *backends
    )
    subprocess.run(command, check=True, env=os.environ | LOOPBACK_ONLY, timeout=150)
    results = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(3)]
    for rank in range(3):
        refusal = results[rank]["seed + rank"]
        assert f"has the seed {7 + rank}, and another has {7 + (rank + 1) % 3}" in refusal
    assert sorted(flat(result["own share"] for result in results)) == list(range(42))
    assert any("Share draws from torch's global" in result["same share"] for result in results)
    early = [result["early"] for result in results]
    first, looked_at, reseeded, subset, evaluated, announced = (
        flat(flat(ranks)) for ranks in zip(*early, strict=True)
    )
    assert len(set(first)) == len(first) == 42
    assert first == looked_at == announced != reseeded
    assert (sorted(subset), sorted(evaluated)) == (list(range(30)), list(range(44)))
    for backend in backends:
        ranks = [result[backend] for result in results]
        left_out = set()
        for epoch in range(4):
            numbers = [number for rank in ranks for number in flat(rank["train"][epoch])]
            assert len(set(numbers)) == len(numbers) == 42
            left_out.add(frozenset(range(44)) - set(numbers))
        assert len(left_out) > 2
        assert sorted(flat(flat(rank["eval"] for rank in ranks))) == list(range(44))
        for rank in ranks:
            assert list(map(len, rank["skip"])) == [1] * 4
            assert not bad & set(flat(rank["skip"]))
        assert sorted(flat(flat(r["skip_eval"] for r in ranks))) == sorted(set(range(12)) - bad)


@pytest.mark.parametrize("world_size", [2, 7, 44])
@pytest.mark.parametrize("shuffle", [True, False, "block"])
def test_any_split_is_even_in_training_and_exact_in_evaluation(data, world_size, shuffle):
    def numbers(train):
        options = {
            "with_index": True,
            "world_size": world_size,
            "shuffle": shuffle,
            "block_size": 3,
        }
        loaders = [ImageLoader(data, 4, 2, train, rank=r, **options) for r in range(world_size)]
        return [torch.cat([batch[2] for batch in loader]).tolist() for loader in loaders]

    training = numbers(True)
    assert {len(rank) for rank in training} == {45 // world_size}
    assert len(set(flat(training))) == 45 - 45 % world_size
    assert sorted(flat(numbers(False))) == list(range(45))


def test_without_a_shuffle_the_samples_left_out_still_change(data):
    options = {"shuffle": False, "with_index": True, "world_size": 7}
    loaders = [ImageLoader(data, 6, 2, rank=rank, **options) for rank in range(7)]
    left_out = set()
    for _ in range(15):
        shares = [batch[2] for loader in loaders for batch in loader]
        numbers = torch.stack(shares, 1).ravel().tolist()
        assert numbers == sorted(set(numbers))
        left_out |= set(range(45)) - set(numbers)
    assert len(left_out) >= 43


@pytest.mark.parametrize("buckets", [None, [(4, 4), (2, 8), (8, 2)]])
@pytest.mark.parametrize("batch_size", [1, 2, 4, 11])
def test_evaluation_takes_as_many_steps_on_each_rank_and_resumes(data, buckets, batch_size):
    def loaders(world_size, state=None):
        options = {"buckets": buckets} if buckets else {"size": 2}
        options |= {"train": False, "with_index": True, "world_size": world_size}
        made = [ImageLoader(data, batch_size, rank=r, **options) for r in range(world_size)]
        for loader in made if state else ():
            loader.load_state_dict(state)
        return made

    def numbers(batches):
        return [batch[2].tolist() for batch in batches]

    for world_size in 2, 4, 7:
        ranks = [numbers(loader) for loader in loaders(world_size)]
        steps = list(map(len, ranks))
        assert steps == list(map(len, loaders(world_size)))
        assert sorted(flat(flat(ranks))) == list(range(45))
        assert {len(batch) for batch in flat(ranks)} <= set(range(1, batch_size + 1))
        assert len(set(steps)) == 1 or max(steps) * world_size > 45
        first, taken = loaders(world_size)[0], min(steps) - 1
        before = flat(flat(rank[:taken] for rank in ranks))
        list(islice(first, taken))
        same, others = (loaders(size, first.state_dict()) for size in (world_size, 3))
        assert list(map(numbers, same)) == [rank[taken:] for rank in ranks]
        assert sorted(before + flat(flat(map(numbers, others)))) == list(range(45))


def test_a_sampler_from_before_the_ranks_cannot_know_its_share(data, monkeypatch):
    loader = ImageLoader(data, 4, 2, sampler=range(45))
    alone = ImageLoader(data, 4, 2, sampler=range(45), world_size=1)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    for _ in range(2):
        with pytest.raises(ValueError, match="before the process group of 3.*world_size=1"):
            iter(loader)
    assert len(list(alone)) == 12


@pytest.mark.parametrize("is_told", [True, False])
def test_such_a_sampler_is_taken_only_if_it_was_told_the_ranks(data, monkeypatch, is_told):
    ranks = {"num_replicas": 3 if is_told else 1, "rank": 0}
    loader = ImageLoader(data, 5, 2, sampler=DistributedSampler(range(45), **ranks))
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "3")
    with nullcontext() if is_told else pytest.raises(ValueError, match="before the process group"):
        assert len(list(loader)) == 3


def test_more_ranks_than_samples(data):
    assert list(ImageLoader(data, 4, train=False, rank=50, world_size=64)) == []
    with pytest.raises(ValueError, match="no batch.*world_size=64"):
        ImageLoader(data, 4, rank=50, world_size=64)


def test_torchruns_variables_count_before_the_group_is_up(data, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    ((*_, numbers),) = ImageLoader(data, 45, 2, train=False, with_index=True)
    assert numbers.tolist() == list(range(1, 45, 3))
    assert len(ImageLoader(data, 15, 2, world_size=1)) == 3
