"""OFRecordReader over ranks and through checkpoints."""

import json
import os
import shutil
from collections import Counter
from contextlib import suppress

import pytest
import torch
from support import DATA, ONEFLOW, assert_same_batches, run_python

import ofpipe
from ofpipe import nn
from ofpipe._pipeline import batches
from ofpipe.nn import _decoding

IDS = nn.OFRecordRawDecoder("id", (), torch.int64)
PARTS = [range(4), range(4, 11), range(11, 12), range(12, 17), range(17, 20)]


def reader(batch_size, parts=5, **options):
    return nn.OFRecordReader(ONEFLOW / "ids", batch_size, parts, num_threads=1, **options)


def ids(module):
    return IDS(module()).tolist()


@pytest.mark.parametrize(
    "runs",
    [
        [range(12), range(12, 20)],
        [range(11), range(11, 17), range(17, 20)],
        PARTS,
        [range(start, min(start + 3, 20)) for start in range(0, 20, 3)],  # more ranks than parts
    ],
)
def test_each_rank_repeats_its_own_run(runs):
    for rank, run in enumerate(runs):
        assert ids(reader(3 * len(run), rank=rank, world_size=len(runs))) == [*run] * 3


@pytest.mark.parametrize("world_size", [2, 3, 5, 10])
def test_ranks_share_each_reordered_pass(world_size):
    whole = reader(20, shuffle_after_epoch=True)
    ranks = [
        iter(ids(reader(200, shuffle_after_epoch=True, rank=rank, world_size=world_size)))
        for rank in range(world_size)
    ]
    for _ in range(8):
        order = ids(whole)
        sizes = [len(part) for i in order for part in PARTS if part[0] == i]
        runs = torch.tensor(sizes if world_size <= 5 else [1] * 20).tensor_split(world_size)
        assert order == [
            next(r) for r, run in zip(ranks, runs, strict=True) for _ in range(run.sum())
        ]


def test_too_few_records_for_the_ranks():
    with pytest.raises(ofpipe.DataError, match="4 records are too few to split over 5 ranks"):
        reader(1, parts=1, rank=0, world_size=5)()


def test_the_buffer_empties_its_slots_evenly():
    firsts = Counter(
        ids(reader(1, 2, random_shuffle=True, shuffle_buffer_size=4, random_seed=seed))[0]
        for seed in range(200)
    )
    assert sorted(firsts) == [0, 1, 2, 3]
    assert min(firsts.values()) > 30


@pytest.mark.parametrize("buffer_size", [1, 7, 300])
@pytest.mark.parametrize("before", [5, 4000])
def test_resuming_restores_the_shuffle_buffer(buffer_size, before):
    options = {"random_shuffle": True, "shuffle_buffer_size": buffer_size}
    options |= {"shuffle_after_epoch": True, "rank": 1, "world_size": 2}
    first, second = reader(before, **options), reader(1500, **options)
    first()
    second.load_state_dict(first.state_dict())
    first.batch_size = 1500
    assert ids(second) == ids(first)


def test_a_state_from_another_setup():
    first = reader(3)
    first()
    with pytest.raises(ValueError, match="random_shuffle=False.*this one.*buffer_size=1024"):
        reader(3, random_shuffle=True).load_state_dict(first.state_dict())
    (other := reader(3, 2)).load_state_dict(first.state_dict())  # a model loads for any data
    with pytest.raises(ValueError, match="bytes of data.*data_part_num.*strict=False"):
        other()


def take(modules, count):
    return Counter(number for module in modules for _ in range(count) for number in ids(module))


def resumed_on(world_size, module=None, **options):
    modules = [reader(1, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for each in modules if module else ():
        each.load_state_dict(module.state_dict())
    return modules


@pytest.mark.parametrize("reorder", [False, True])
@pytest.mark.parametrize(
    "stages",  # the ranks, and the records that each reads
    [
        [(1, 8), (2, 6)],
        [(2, 4), (1, 12)],
        [(3, 2), (7, 2)],
        [(10, 1), (2, 5)],
        [(1, 2), (3, 2), (3, 1), (2, 1), (1, 7)],
    ],
    ids=str,
)
def test_other_ranks_finish_the_epoch(stages, reorder):
    seen, modules = Counter(), [None]
    for world_size, count in stages:
        modules = resumed_on(world_size, modules[0], shuffle_after_epoch=reorder)
        seen += take(modules, count)
    assert seen == Counter(range(20))
    assert len(take(modules, 20)) == 20


def rest_of_epoch(modules):
    """What resumed readers put into their buffers before their own first epoch."""
    for module in modules:
        module()
    orders = (module._open(*module._rank_among_readers()).order for module in modules)
    return Counter(number for order in orders for number in order._leftovers.tolist())


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize(("before", "after"), [(1, 2), (1, 4), (2, 1), (2, 2), (2, 3)])
def test_the_first_ranks_state_holds_the_buffers_of_all(before, after, seed):
    options = {"random_shuffle": True, "shuffle_buffer_size": 3, "random_seed": seed}
    for program_seed in range(4):
        torch.manual_seed(program_seed)
        modules = resumed_on(before, **options)
        seen = take(modules, 4)
        if before == after:
            assert take(resumed_on(after, modules[0], **options), 9) == take(modules, 9)
        else:  # without a seed of their own, they trust that the old ranks had one
            new = resumed_on(after, modules[0], **options | {"random_seed": None})
            assert seen + rest_of_epoch(new) == Counter(range(20))


def with_seed(seed, rank, world_size, module=None):
    options = {"random_shuffle": True, "shuffle_buffer_size": 3, "random_seed": seed}
    new = reader(1, rank=rank, world_size=world_size, **options)
    if module:
        new.load_state_dict(module.state_dict())
    return new


@pytest.mark.parametrize("after", [1, 2])
def test_ranks_that_cannot_compare_their_seeds_lose_no_record(after):
    for seed in range(4):
        old = [with_seed(seed + rank, rank, 3) for rank in range(3)]
        seen = take(old, 1)
        new = [with_seed(seed + rank, rank, after, old[rank]) for rank in range(after)]
        rest = rest_of_epoch(new)
        # Each old rank has filled its buffer, and so the last has begun its second epoch.
        assert seen + rest >= Counter([*range(20), *PARTS[4]])
        again = [with_seed(seed + rank, rank, after, new[rank]) for rank in range(after)]
        assert take(again, 9) == take(new, 9)


def test_ranks_with_their_own_seeds_resume_again_after_one_ranks_state():
    (alone := with_seed(0, 0, 1))()
    (second := with_seed(1, 1, 2, alone))()
    assert take([with_seed(1, 1, 2, second)], 9) == take([second], 9)


def test_a_state_with_another_ranks_seed_is_refused():
    first, second = (
        reader(2, random_shuffle=True, random_seed=rank, rank=rank, world_size=2) for rank in (0, 1)
    )
    first()
    with pytest.raises(ValueError, match="another random_seed"):
        second.load_state_dict(first.state_dict())


@pytest.mark.parametrize("calls", [0, 1])
def test_a_reader_from_before_the_ranks_started_reads_its_whole_share(monkeypatch, calls):
    take([early := reader(8)], calls)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert ids(early) == list(range(12, 20))


def test_a_state_of_version_2_opens():
    saved = json.loads((DATA / "formats/reader-v2.json").read_text())
    module = reader(20, random_shuffle=True, shuffle_buffer_size=3, rank=1, world_size=3)
    module.load_state_dict({"_extra_state": torch.tensor(saved["state"])})
    assert ids(module) == saved["next"]


def test_distributed_data_parallel_leaves_each_rank_its_state(tmp_path):
    code = """
        import copy, json, os, sys, torch, torch.distributed as dist
        from ofpipe import nn
        folder, store = sys.argv[1:]

        class Model(torch.nn.Module):
            def __init__(self, seed):
                super().__init__()
                self.reader = nn.OFRecordReader(folder + "/imagenet", 4, 3, "part-", 5)
                self.decoder = nn.OFRecordImageDecoderRandomCrop("encoded", random_seed=seed)
                self.coin = nn.CoinFlip(32)
                self.norm = torch.nn.BatchNorm1d(4)

            def forward(self):
                records = self.reader()
                self.decoder(records)
                names = [record["filename"][0].decode() for record in records]
                drawn = names, self.decoder.last_windows.tolist(), self.coin().tolist()
                return self.norm(self.decoder.last_windows.float()).sum(), drawn

        import torch._dynamo  # before the fork, so that it loads once
        rank = int(os.fork() == 0)
        torch.manual_seed(0)
        model = Model(seed=rank)
        alone = copy.deepcopy(model)
        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
        wrapped = torch.nn.parallel.DistributedDataParallel(model)
        for _ in range(2):
            loss, drawn = wrapped()
            loss.backward()
            assert drawn == alone()[1]
        torch.manual_seed(rank)
        (shuffled := nn.OFRecordReader(folder + "/ids", 4, 5, random_shuffle=True))()
        everyone = [None, None]
        dist.all_gather_object(everyone, (*drawn, shuffled.get_extra_state().tolist()))
        if not rank:
            print(json.dumps(everyone), flush=True)
            os.wait()
        os._exit(0)
    """
    result = run_python(code, ONEFLOW, tmp_path / "store", env={"GLOO_SOCKET_IFNAME": "lo"})
    assert result.returncode == 0, result.stderr
    (names, _, flips, state), (other_names, _, other_flips, other_state) = json.loads(result.stdout)
    assert not {*names} & {*other_names}
    assert flips != other_flips
    assert state == other_state  # so that the first rank's checkpoint serves both


def test_a_group_compares_the_seeds_of_its_states(tmp_path):
    code = """
        import os, sys, pytest, torch.distributed as dist
        from ofpipe import nn
        folder, store = sys.argv[1:]

        def resumed(seed):
            options = {"random_shuffle": True, "shuffle_buffer_size": 2, "random_seed": seed}
            (old := nn.OFRecordReader(folder, 1, 5, rank=rank, world_size=3, **options))()
            (new := nn.OFRecordReader(folder, 1, 5, **options)).load_state_dict(old.state_dict())
            new()
            return new._open(rank, 2).order._leftovers

        rank = int(os.fork() == 0)
        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
        assert len(resumed(7)) == [9, 8][rank]  # the 17 that are left, and no more
        with pytest.raises(ValueError, match="random_seed"):
            resumed(7 + rank)
        os._exit(0 if rank else os.wait()[1] > 0)
    """
    result = run_python(code, ONEFLOW / "ids", tmp_path / "store", env={"GLOO_SOCKET_IFNAME": "lo"})
    assert result.returncode == 0, result.stderr


def pass_over_bad_batches(step):
    for _ in range(40):
        with suppress(ofpipe.DataError):
            step()


@pytest.mark.parametrize("calls", [0, 1])
def test_a_loop_that_passes_over_errors_ends_once_a_part_is_cut(tmp_path, calls):
    shutil.copytree(ONEFLOW / "ids", folder := tmp_path / "ids", copy_function=shutil.copyfile)
    take([module := nn.OFRecordReader(folder, 2, 5)], calls)
    os.truncate(folder / "part-3", 11)
    with pytest.raises(RuntimeError, match="10 times in a row.*part-3"):
        pass_over_bad_batches(module)
    shutil.copyfile(ONEFLOW / "ids/part-3", folder / "part-3")
    assert ids(module) == ([12, 13] if calls else [0, 1])


@pytest.mark.parametrize("takes_bytes", [False, True])
def test_such_a_loop_ends_at_a_lasting_fault_in_a_decoder(monkeypatch, takes_bytes):
    def failing(*arguments):
        if next(faults):
            raise ofpipe.MachineError("the GPU has gone")
        return load_batch(*arguments)

    def step():
        decoder(nn.OFRecordBytesDecoder("encoded")(module()) if takes_bytes else module())

    module = nn.OFRecordReader(ONEFLOW / "imagenet", 1, 3, "part-", 5, num_threads=1)
    decoder = nn.image.decode() if takes_bytes else nn.OFRecordImageDecoder("encoded")
    load_batch, faults = _decoding.load_batch, iter(([1] * 9 + [0]) * 4 + [1] * 40)
    monkeypatch.setattr(_decoding, "load_batch", failing)
    pass_over_bad_batches(step)
    with pytest.raises(RuntimeError, match="10 times in a row.*GPU has gone"):
        pass_over_bad_batches(step)


def test_the_first_epoch_makes_an_index_that_gives_the_same_windows(
    unindexed_data, cache_folder, monkeypatch
):
    walked, complete = [], batches.read_headers

    def counting(samples, *arguments):
        complete(samples, *arguments)
        if len(samples) == 45:  # another test's decoder may still be working ahead
            walked.extend(samples.is_walked[samples.seek_points[:, 2] > 0].tolist())

    def epoch(**options):
        walked.clear()
        options |= {"part_name_suffix_length": 5, "num_threads": 2}
        reader = nn.OFRecordReader(unindexed_data, 45, 3, **options)
        return list(nn.OFRecordImageDecoderRandomCrop("encoded", random_seed=1)(reader()))

    monkeypatch.setattr(batches, "read_headers", counting)
    expected = epoch(index_dir=False, random_shuffle=True, random_seed=2)
    assert not cache_folder.exists()
    epoch()
    assert walked == [1] * 39
    assert_same_batches(epoch(random_shuffle=True, random_seed=2), expected)
    assert set(walked) == {0}
    loader = ofpipe.ImageLoader(unindexed_data, 45, 8)
    list(loader)
    assert "no index" not in loader.stats.slow_images
