"""The datasets that a DataLoader knows, and torch's arguments and rules."""

import copy
import inspect
import itertools
import pickle
import shutil
import threading
from pathlib import Path

import pytest
import timm
import torch
from data_loader.helpers import assert_alike, assert_as_torch, evaluation, quiet_loader, training
from support import assert_same_batches
from torch.utils import data as torchs
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder, ImageNet
from torchvision.transforms import v2

import ofpipe


@pytest.fixture
def never_in_python(monkeypatch):
    """For `list(loader)`: the known datasets' own code would give the same batches."""

    def listed(loader):
        with monkeypatch.context() as patch:
            for kind in ImageFolder, timm.data.ImageDataset, ofpipe.ImageDataset:
                patch.setattr(kind, "__getitem__", None)
            return list(loader)

    return listed


def test_it_has_torchs_arguments():
    ours, theirs = (
        inspect.signature(kind).parameters for kind in (ofpipe.DataLoader, torchs.DataLoader)
    )
    assert issubclass(ofpipe.DataLoader, torchs.DataLoader)
    assert [(p.name, p.kind, p.default) for p in ours.values()] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]
    with pytest.raises(ValueError, match="mutually exclusive"):
        ofpipe.DataLoader([1], shuffle=True, sampler=[0])


def test_known_datasets_alone_and_within_each_other(folder, data, dataset, never_in_python):
    as_tensor = v2.Compose([v2.CenterCrop(32), v2.ToDtype(torch.float32, scale=True)])
    leaves = [
        dataset,
        timm.data.ImageDataset(folder, transform=evaluation(), target_transform=lambda n: n + 9),
        ofpipe.ImageDataset(data, evaluation()),
        ofpipe.ImageDataset(folder, as_tensor, lambda n: -n, as_tensor=True),
    ]
    part, _ = torchs.random_split(torchs.ConcatDataset(leaves), [0.4, 0.6])
    nested = torchs.Subset(dataset, torch.tensor([-1, 3, 3])) + part
    for each in [*leaves, nested]:
        assert never_in_python(assert_as_torch(each, shuffle=True))


def test_imagenet(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "val")
    torch.save(({f"class {n}": (f"name {n}",) for n in range(4)}, []), tmp_path / "meta.bin")
    assert_as_torch(ImageNet(tmp_path, "val", transform=evaluation()))


def test_files_and_labels_come_from_the_datasets_own_list(dataset):
    loader = ofpipe.DataLoader(dataset, 4)
    list(loader)
    dataset.samples.reverse()
    dataset.samples[2] = Path(dataset.samples[7][0]), 1.5
    dataset.samples = [(path, float(label)) for path, label in dataset.samples[:-3]]
    assert_alike(list(loader), list(torchs.DataLoader(dataset, 4)))


class Negated(ImageFolder):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return -image, label


class Counting(torchs.IterableDataset):
    def __iter__(self):
        return iter(range(11))

    def __len__(self):
        return 11


def test_unknown_datasets_go_to_torchs_loader(folder, dataset):
    def gray(path):
        return dataset.loader(path).convert("L").convert("RGB")

    unknown = {
        "subclass of ImageFolder": dataset + Negated(folder, evaluation()),
        "reads its files with gray": ImageFolder(folder, evaluation(), loader=gray),
        "input_img_mode='L'": timm.data.ImageDataset(
            folder, input_img_mode="L", transform=v1.Compose(evaluation().transforms[:3])
        ),
        "TensorDataset": torchs.TensorDataset(torch.arange(9)),
        "Counting": Counting(),
    }
    for reason, each in unknown.items():
        assert reason in assert_as_torch(each, 0, backend="torch").backend_reason
    assert "None" in assert_as_torch(dataset, 0, None, "torch").backend_reason


@pytest.mark.parametrize("persistent", [False, True])
def test_torchs_loader_gets_its_workers_and_warns_once(persistent):
    class Where(torchs.Dataset):
        def __len__(self):
            return 6

        def __getitem__(self, index):
            return index, torchs.get_worker_info().id, torch.rand(())

    def two_epochs(kind):
        torch.manual_seed(1)
        loader = kind(Where(), 2, True, num_workers=2, persistent_workers=persistent)
        assert loader.num_workers == 2
        return list(loader) + list(loader)

    with pytest.warns(UserWarning, match="does not know the dataset") as caught:
        ours = two_epochs(ofpipe.DataLoader)
    assert len([each for each in caught if "ofpipe" in str(each.message)]) == 1
    assert_same_batches(ours, two_epochs(torchs.DataLoader))


@pytest.mark.parametrize(
    "options",
    [
        {"drop_last": True},
        {"pin_memory": True},
        {"batch_size": 1, "batch_sampler": [[3, 1], [2], [5, 5, -1]]},
        {"sampler": torchs.WeightedRandomSampler(torch.arange(23), 40)},
        {"sampler": torchs.DistributedSampler(range(23), 3, 1)},
        {"collate_fn": lambda rows: dict(zip("xy", torchs.default_collate(rows), strict=True))},
    ],
    ids=lambda options: list(options)[-1],
)
def test_arguments(dataset, options):
    assert_as_torch(dataset, **options)


def test_targets_of_any_kind(dataset):
    dataset.target_transform = lambda label: {"name": str(label), "hot": torch.eye(4)[label]}
    assert_as_torch(dataset)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("seeded", [False, True])
def test_the_order_of_each_epoch_is_torchs(dataset, persistent, seeded):
    dataset.samples = [(path, number) for number, (path, _) in enumerate(dataset.samples)]

    def orders(kind):
        torch.manual_seed(3)
        generator = torch.Generator().manual_seed(4) if seeded else None
        loader = kind(
            dataset, 8, True, num_workers=1, persistent_workers=persistent, generator=generator
        )
        return [[labels.tolist() for _, labels in loader] for _ in range(3)], torch.rand(1)

    assert orders(ofpipe.DataLoader) == orders(torchs.DataLoader)


def test_crops_follow_the_seed_alone_and_are_new_each_epoch(folder):
    def noisy(tensor):
        return tensor + torch.rand(())

    dataset = ImageFolder(folder, v1.Compose([training(), noisy]))

    def epochs(seed, threads):
        torch.manual_seed(seed)
        loader = quiet_loader(dataset, 4, num_workers=threads, persistent_workers=threads == 3)
        return [torch.cat([images for images, _ in loader]) for _ in range(2)]

    first, second = epochs(1, 0)
    assert_same_batches(epochs(1, 2), [first, second])
    persistent = epochs(1, 3)
    assert torch.equal(persistent[0], first)
    for other in second, persistent[1], epochs(2, 0)[0]:
        assert not (first == other).flatten(1).all(1).any()


def test_the_dataset_that_it_shows_stands_for_the_users(dataset):
    loader = ofpipe.DataLoader(dataset, 4, num_workers=2)
    assert isinstance(loader.dataset, ImageFolder)
    assert (loader.dataset, loader.dataset.classes) == (dataset, dataset.classes)
    assert torch.equal(loader.dataset[3][0], dataset[3][0])
    loader.dataset.note = 5
    assert dataset.note == 5
    assert_as_torch(torchs.Subset(loader.dataset, [4, 2]))
    assert "samples" in dir(loader.dataset)
    copy.copy(loader.dataset).transform = None
    assert dataset.transform is not None


def test_a_script_that_looks_for_set_epoch_finds_only_the_samplers(dataset):
    loader = ofpipe.DataLoader(dataset, sampler=torchs.DistributedSampler(dataset, 1, 0))
    assert not hasattr(loader.dataset, "set_epoch")


def rebuilt(loader):
    """As Accelerate does it."""
    parts = {name: getattr(loader, name) for name in ("batch_sampler", "collate_fn", "num_workers")}
    return torchs.DataLoader(loader.dataset, **parts)


def test_a_trainers_epoch_tells_the_crops_of_an_unshuffled_dataset_apart(folder):
    def images(epoch):
        loader = rebuilt(ofpipe.DataLoader(ImageFolder(folder, training()), 23))
        loader.dataset.set_epoch(epoch)
        return next(iter(loader))[0]

    assert images(1).equal(images(1))
    assert not images(1).equal(images(2))


@pytest.mark.parametrize("way", ["own", "whole batches", "split batches"])
def test_ranks_with_one_seed_draw_other_crops_for_each_sample(folder, monkeypatch, way):
    from accelerate.data_loader import BatchSamplerShard

    transform = v1.Compose([v1.RandomResizedCrop(8), v1.ColorJitter(0.5, 0.5), v1.ToTensor()])
    dataset, images = ImageFolder(folder, transform), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        torch.manual_seed(0)
        # Each sample is the same photo, under a number of its own.
        loader = ofpipe.DataLoader(torchs.Subset(dataset, [3] * 16), 4, num_workers=1)
        if way != "own":
            shard = BatchSamplerShard(loader.batch_sampler, 2, rank, way == "split batches")
            loader = torchs.DataLoader(loader.dataset, batch_sampler=shard)
        images += [batch for batch, _ in loader]
    assert len(torch.cat(images).unique(dim=0)) == (32 if way == "own" else 16)


def test_a_collate_fn_that_is_set_later_reaches_a_rebuilt_loader(folder):
    ragged = ImageFolder(folder, v1.Compose([v1.Resize(20), v1.ToTensor()]))
    loader = ofpipe.DataLoader(ragged, 20, num_workers=1)
    loader.collate_fn = len
    assert list(rebuilt(loader)) == list(loader) == [20, 3]


def test_copies_and_pickles_work(dataset, never_in_python):
    loader = ofpipe.DataLoader(dataset, 4, num_workers=2)
    expected = list(loader)
    for same in copy.deepcopy(loader), pickle.loads(pickle.dumps(loader)):
        assert_same_batches(never_in_python(same), expected)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_plain_loader_of_its_dataset_keeps_the_core_and_draws_anew(
    folder, never_in_python, workers
):
    shown = ofpipe.DataLoader(ImageFolder(folder, training()), num_workers=2).dataset
    plain = torchs.DataLoader(shown, 6, num_workers=workers)
    first, second = (torch.cat([x for x, _ in never_in_python(plain)]) for _ in range(2))
    assert first.shape == (23, 3, 16, 16)
    assert not (first == second).flatten(1).all(1).any()


def test_a_rebuilt_loader_gets_batches_that_were_made_ahead(dataset):
    seen, third = [], threading.Event()

    def collate(samples):
        seen.append(threading.current_thread())
        if len(seen) == 3:
            third.set()
        return torchs.default_collate(samples)

    loader = ofpipe.DataLoader(dataset, 4, num_workers=1, collate_fn=collate)
    batches = iter(rebuilt(loader))
    first = next(batches)
    assert third.wait(60)
    assert_alike([first, *batches], list(torchs.DataLoader(dataset, 4)))
    assert len(seen) == 6
    assert threading.current_thread() not in seen


@pytest.fixture
def damaged(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "copy")
    (path := root / "class 1/5.jpg").write_bytes(path.read_bytes()[:900])
    return path


def test_a_bad_file_is_named_and_the_epoch_goes_on(damaged):
    batches = iter(
        ofpipe.DataLoader(ImageFolder(damaged.parents[1], evaluation()), 8, num_workers=1)
    )
    next(batches)
    with pytest.raises(ofpipe.DataError, match=r"class 1/5\.jpg.*truncated"):
        next(batches)
    assert [len(labels) for _, labels in batches] == [7]


def test_timms_dataset_takes_the_next_sample_for_a_bad_one(damaged):
    dataset = timm.data.ImageDataset(str(damaged.parents[1]), transform=evaluation())
    assert_as_torch(dataset)
    with pytest.warns(UserWarning, match=r"5\.jpg"):
        list(ofpipe.DataLoader(dataset, 8))


def test_a_batch_is_made_again_after_a_fault_of_the_machine(dataset):
    faults = [MemoryError()]

    def collate(samples):
        if faults:
            raise faults.pop()
        return [label for _, label in samples]

    batches = iter(ofpipe.DataLoader(dataset, 23, num_workers=1, collate_fn=collate))
    with pytest.raises(MemoryError):
        next(batches)
    assert list(batches) == [dataset.targets]


def test_timeout(dataset):
    release = threading.Event()
    loader = ofpipe.DataLoader(
        dataset, 4, num_workers=1, timeout=0.1, collate_fn=lambda _: release.wait()
    )
    with pytest.raises(RuntimeError, match="timed out after 0.1 seconds"):
        next(iter(loader))
    release.set()


def test_each_worker_collates_a_batch_of_its_own(dataset):
    def collate(samples):
        if next(calls) < 3:
            all_three.wait(60)
        return len(samples)

    calls, all_three = itertools.count(), threading.Barrier(3)
    dataset.samples *= 8
    assert sum(ofpipe.DataLoader(dataset, 12, num_workers=3, collate_fn=collate)) == len(dataset)


@pytest.mark.gpu
def test_a_generator_on_the_default_gpu_gives_torchs_order(dataset):
    def labels(kind):
        generator = torch.Generator("cuda").manual_seed(1)
        with torch.device("cuda"):
            return [batch[1].tolist() for batch in kind(dataset, 8, True, generator=generator)]

    assert labels(ofpipe.DataLoader) == labels(torchs.DataLoader)


def test_a_variable_moves_the_index_or_turns_it_off(dataset, cache_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for value, expected in ("off", []), ("elsewhere", ["elsewhere"]):
        monkeypatch.setenv("OFPIPE_INDEX_DIR", value)
        list(ofpipe.DataLoader(dataset, 8))
        assert [path.name for path in tmp_path.iterdir()] == expected
    assert not cache_folder.exists()
