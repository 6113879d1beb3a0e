"""torch's arguments and rules hold, and the user's own objects stay in their places."""

import copy
import inspect
import multiprocessing
import pickle
import random

import pytest
import timm.data
import torch
from PIL import Image, ImageFile
from support import jpeg
from support.loaders import (
    KINDS,
    Made,
    assert_as_torch,
    assert_same,
    evaluation,
    raises_from_workers,
    training,
    with_timms_dataset,
)
from timm.data.loader import PrefetchLoader
from torch.utils import data as torchs
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import ofpipe


@pytest.fixture
def crops(folder):
    return ImageFolder(folder, training())


def test_it_has_torchs_arguments():
    ours, theirs = (inspect.signature(kind.__init__) for kind in KINDS)
    assert issubclass(*KINDS)
    assert ours == theirs
    assert list(inspect.signature(ofpipe.DataLoader).parameters) == list(theirs.parameters)[1:]
    assert ofpipe.DataLoader[torch.Tensor]
    with pytest.raises(ValueError, match="mutually exclusive"):
        ofpipe.DataLoader([1], shuffle=True, sampler=[0])


class DrawsAtOnce:
    def __iter__(self):
        return iter(torch.randperm(8).view(4, 2).tolist())


@pytest.mark.filterwarnings("ignore:.*pin_memory")
@pytest.mark.parametrize(
    "options",
    [
        {"drop_last": True},
        {"pin_memory": True},
        {"batch_size": None},
        {"batch_size": 1, "batch_sampler": [[3, 1], [2], [5, 5, -1]]},
        {"batch_size": 1, "batch_sampler": DrawsAtOnce()},
        {"sampler": torchs.WeightedRandomSampler(torch.arange(23), 40)},
        {"sampler": torchs.DistributedSampler(range(23), 3, 1)},
        {"collate_fn": lambda rows: dict(zip("xy", torchs.default_collate(rows), strict=True))},
    ],
    ids=lambda options: list(options)[-1],
)
def test_arguments(crops, workers, options):
    assert assert_as_torch(crops, epochs=2, num_workers=workers, **options).stats.fast_images


@pytest.mark.parametrize("count", [1, 3])
def test_persistent_workers_go_on_drawing_as_torchs_do(crops, count):
    assert_as_torch(crops, epochs=3, shuffle=True, num_workers=count, persistent_workers=True)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_that_are_not_forked(crops, method):
    loader = assert_as_torch(crops, 23, num_workers=1, multiprocessing_context=method)
    assert loader.stats.fast_images >= 20


def test_batches_that_come_out_of_order(dataset):
    batches = ofpipe.DataLoader(
        dataset, 23, sampler=[*range(23)] * 4, num_workers=2, in_order=False
    )
    assert_same(list(batches), list(torchs.DataLoader(dataset, 23)) * 4)


@with_timms_dataset
def test_datasets_within_each_other(folder, data, dataset, workers):
    as_tensor = v2.Compose([v2.CenterCrop(32), v2.ToDtype(torch.float32, scale=True)])
    leaves = [
        dataset,
        timm.data.ImageDataset(folder, transform=evaluation(), target_transform=lambda n: n + 9),
        ofpipe.ImageDataset(data, evaluation()),
        ofpipe.ImageDataset(folder, as_tensor, lambda n: -n, as_tensor=True),
    ]
    part, _ = torchs.random_split(torchs.ConcatDataset(leaves), [0.4, 0.6])
    assert_as_torch(torchs.Subset(dataset, [-1, 3, 3]) + part, shuffle=True, num_workers=workers)


def test_a_tensor_dataset_gets_no_warning(workers, recwarn):
    tensors = torchs.TensorDataset(torch.rand(70, 3, 64, 64), torch.arange(70))
    loader = assert_as_torch(tensors, 8, shuffle=True, num_workers=workers)
    assert not recwarn
    assert str(loader.stats).endswith("opened no image with Pillow in 9 batches.")


def test_images_that_follow_many_other_samples(dataset):
    mixed = torchs.ConcatDataset([range(5), *[dataset] * 3])
    assert assert_as_torch(mixed, 1).stats.fast_images > 30


@with_timms_dataset
@pytest.mark.parametrize("allows_cut_files", [False, True])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_timms_dataset_replaces_only_what_pillow_refuses(
    tmp_path, monkeypatch, allows_cut_files, ending
):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", allows_cut_files)
    for name, file in ("cut", jpeg(90, 70)[:-300] + ending), ("whole", jpeg(90, 70, 1)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.jpg").write_bytes(file)
    assert_as_torch(timm.data.ImageDataset(str(tmp_path), transform=evaluation()))


def test_many_folders_share_one_index(tmp_path, monkeypatch):
    monkeypatch.setenv("OFPIPE_INDEX_DIR", str(tmp_path / "index"))
    for number in range(10):
        (tmp_path / f"{number}/class").mkdir(parents=True)
        (tmp_path / f"{number}/class/0.jpg").write_bytes(jpeg(200, 150, number))
    folders = [ImageFolder(tmp_path / str(number), evaluation()) for number in range(10)]
    assert assert_as_torch(torchs.ConcatDataset(folders)).stats.fast_images == 10
    assert len(list(tmp_path.glob("index/*.keys"))) == 1


def test_files_and_labels_come_from_the_datasets_present_list(dataset, workers):
    loader = ofpipe.DataLoader(dataset, 4, num_workers=workers)
    list(loader)
    dataset.samples.reverse()
    assert_same(list(loader), list(torchs.DataLoader(dataset, 4)))


def test_the_dataset_and_the_collate_function_are_the_users_own(folder):
    mix = timm.data.FastCollateMixup(1.0, num_classes=4, label_smoothing=0)
    dataset = ImageFolder(folder, v1.Compose([v1.RandomResizedCrop(16), v1.PILToTensor()]))
    inner = ofpipe.DataLoader(dataset, 16, collate_fn=mix, drop_last=True)
    assert (inner.dataset, inner.collate_fn, inner.worker_init_fn) == (dataset, mix, None)
    loader = PrefetchLoader(inner, device=torch.device("cpu"))
    loader.mixup_enabled = False
    assert next(iter(loader))[1].max(1).values.eq(1).all()
    inner.collate_fn = len
    assert list(inner) == [16]


def test_steps_run_in_torchs_workers(dataset):
    def prepare(worker):
        prepared["worker"] = worker

    def where(_):
        return prepared["worker"], torchs.get_worker_info().id, torch.get_num_threads()

    prepared, dataset.target_transform = {}, where
    assert_as_torch(dataset, num_workers=2, worker_init_fn=prepare)


def test_a_step_that_seeds_torch_leaves_the_shuffle_alone(crops):
    crops.target_transform = lambda label: (torch.manual_seed(42), random.random(), label)[1:]
    assert_as_torch(crops, epochs=3, shuffle=True, num_workers=2)


def test_copies_and_pickles_keep_the_speed(dataset):
    loader = ofpipe.DataLoader(dataset, 4, num_workers=2)
    expected = list(loader)
    for same in copy.copy(loader), copy.deepcopy(loader), pickle.loads(pickle.dumps(loader)):
        before = same.stats.fast_images
        assert_same(list(same), expected)
        assert same.stats.fast_images > before


def test_a_subclass_whose_sampler_never_ends(crops):
    """This is how YOLO keeps its workers."""

    def batches(kind):
        class Endless(kind):
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
                object.__setattr__(self, "batch_sampler", repeated(self.batch_sampler))
                self.iterator = super().__iter__()

        torch.manual_seed(0)
        loader = Endless(crops, 8, True, num_workers=1)
        return [next(loader.iterator) for _ in range(7)]

    def repeated(sampler):
        while True:
            yield from sampler

    assert_same(*map(batches, KINDS))


def test_an_error_comes_with_its_batch_and_the_epoch_goes_on(dataset, workers):
    dataset.samples[9] = "missing.jpg", 0
    batches = iter(ofpipe.DataLoader(dataset, 8, num_workers=workers))
    next(batches)
    with pytest.raises(FileNotFoundError, match="missing.jpg"):
        next(batches)
    assert_same(list(batches), list(torchs.DataLoader(dataset, 8, sampler=range(16, 23))))


def test_a_batch_that_cannot_be_pickled_raises():
    with raises_from_workers(AttributeError, match="local object"):
        list(ofpipe.DataLoader(Made([0], lambda _: lambda: 0), num_workers=1, collate_fn=list))


def test_timeout():
    release = multiprocessing.Event()
    batches = iter(ofpipe.DataLoader(Made([60], release.wait), num_workers=1, timeout=0.1))
    with pytest.raises(RuntimeError, match="timed out after 0.1 seconds"):
        next(batches)
    release.set()


def test_pillows_limit_of_pixels_holds(dataset, workers, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with raises_from_workers(Image.DecompressionBombError):
        list(ofpipe.DataLoader(dataset, num_workers=workers))


class CountsByDrawing(DrawsAtOnce):
    def __len__(self):
        return sum(1 for _ in self)

    def state_dict(self, consumed): ...

    def load_state_dict(self, state): ...


class Short(torchs.IterableDataset):
    def __iter__(self):
        return iter(range(4))


@pytest.mark.parametrize(
    ("dataset", "options"),
    [(Short() + Short(), {}), (range(8), {"batch_sampler": CountsByDrawing()})],
)
def test_only_a_state_asks_for_lengths_and_that_changes_nothing(dataset, options, workers):
    loader = assert_as_torch(dataset, 1, num_workers=workers, **options)
    before = torch.get_rng_state()
    loader.load_state_dict(loader.state_dict())
    assert torch.get_rng_state().equal(before)
