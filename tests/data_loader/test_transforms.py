"""A DataLoader's batches against those of torch's, for all kinds of transforms."""

import threading
import time
import warnings

import numpy as np
import pytest
import timm
import torch
from data_loader.helpers import LEVEL, MEAN, STD, assert_as_torch, evaluation, quiet_loader
from PIL import Image, ImageFilter, ImageOps
from support import ROOT, distribution_distance, encode, jpeg
from timm.data import transforms as timms
from torch.utils.data import Subset
from torchvision import models
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import ofpipe

ALL_KNOWN = "ofpipe knows the dataset and all of its steps"
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
FLIP = v1.RandomHorizontalFlip(1)
SQUARE = v1.Resize((32, 40))


def timm_settings():
    """Each way to crop that a model of timm has, at a quarter of the size."""
    found = set()
    for name in timm.list_pretrained():
        config = timm.get_pretrained_cfg(name)
        _, height, width = config.input_size
        size = height // 4, width // 4
        found.add((size, config.crop_pct, config.crop_mode, config.interpolation))
    return sorted(found, key=repr)


def test_every_evaluation_transform_of_timm(folder):
    dataset, settings = ImageFolder(folder), timm_settings()
    assert len(settings) > 80
    assert {mode for _, _, mode, _ in settings} >= {"center", "squash"}
    for number, (size, share, mode, interpolation) in enumerate(settings):
        dataset.transform = timm.data.create_transform(
            (3, *size), crop_pct=share, crop_mode=mode, interpolation=interpolation
        )
        some = Subset(dataset, [number % 23, (number + 7) % 23])
        assert assert_as_torch(some).backend_reason == ALL_KNOWN


@pytest.mark.parametrize(
    "options",
    [
        {"crop_mode": "border"},
        {"crop_mode": "border", "crop_pct": 1.2},
        {"crop_pct": 1.15},
        {"crop_border_pixels": 7},
        {"use_prefetcher": True},
        {"interpolation": "lanczos"},
        {"interpolation": "nearest", "input_size": (3, 31, 50)},
    ],
    ids=str,
)
def test_timms_other_options(folder, options):
    transform = timm.data.create_transform(**{"input_size": 48} | options)
    assert assert_as_torch(ImageFolder(folder, transform)).backend_reason == ALL_KNOWN


EXACT = {
    "v2": [v2.Resize(36, Mode.BICUBIC), v2.CenterCrop(33), *FLOATS, v2.Normalize(MEAN, STD)],
    "a preset": [models.ResNet50_Weights.DEFAULT.transforms(crop_size=30, resize_size=33)],
    "nested": [v2.Compose([torch.nn.Sequential(SQUARE, torch.nn.Identity())]), v1.PILToTensor()],
    "max_size": [v1.Resize(30, max_size=41), v1.CenterCrop(35), v1.ToTensor()],
    "only max_size": [v2.Resize(None, max_size=41), v2.CenterCrop((20, 41)), *FLOATS],
    "Pillow's constant": [v1.Resize((20, 30), Image.BICUBIC), v1.ToTensor()],
    "crop alone": [v1.CenterCrop((71, 60)), v1.ToTensor()],
    "crop first": [v1.CenterCrop((39, 30)), v1.Resize(50), v1.RandomInvert(1), v1.ToTensor()],
    "some too small": [v1.CenterCrop(45), v1.Resize(50), v1.CenterCrop(41), v1.ToTensor()],
    "flip, crop": [v1.Resize(30), FLIP, v1.CenterCrop((29, 47)), v1.ToTensor()],
    "crop, flip": [v1.Resize(30), v1.CenterCrop((29, 47)), FLIP, v1.ToTensor()],
    "pad": [
        FLIP,
        v1.Pad((1, 2, 9, -4), (9, 80, 200)),
        timms.CenterCropOrPad(70, (9, 80, 200)),
        v1.ToTensor(),
    ],
    "crop, pad": [v1.CenterCrop(30), v2.Pad(3, 0), v1.ToTensor()],
    "reflect": [SQUARE, v1.Pad(3, padding_mode="reflect"), v1.ToTensor()],
    "gray first": [v1.Grayscale(), SQUARE, v1.ToTensor(), v1.Normalize([0.5], [0.5])],
    "gray later": [SQUARE, v2.Grayscale(), v2.RGB(), v1.RandomInvert(1), v1.ToTensor()],
    "gray, colour": [
        v1.Grayscale(3),
        v1.CenterCrop(32),
        v1.RandomInvert(0),
        v1.Pad(2, (200, 0, 9)),
        v1.ToTensor(),
    ],
    "unscaled": [SQUARE, v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([128], [-99])],
    "twice": [SQUARE, v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Normalize(STD, [1.5])],
    "convert": [SQUARE, v1.PILToTensor(), v1.ConvertImageDtype(torch.float32), FLIP],
    "upside down": [SQUARE, v1.ToTensor(), v1.RandomVerticalFlip(1), v1.Normalize(0.5, 0.5)],
}


@pytest.mark.parametrize("steps", EXACT.values(), ids=EXACT)
def test_known_steps_give_the_same_pixels(folder, steps):
    dataset = ImageFolder(folder, v1.Compose(steps))
    assert assert_as_torch(dataset).backend_reason == ALL_KNOWN
    assert_as_torch(dataset, collate_fn=list)


ON_TENSORS = {
    "bilinear": [v2.ToImage(), v2.Resize(36), v2.CenterCrop(32), FLOATS[1]],
    "bicubic": [v2.ToImage(), v2.Resize(36, Mode.BICUBIC), v2.CenterCrop(32), FLOATS[1]],
    "aliased": [v2.ToImage(), v2.Resize((30, 30), antialias=False), FLOATS[1]],
    "floats": [v1.ToTensor(), v1.Resize(36), v1.CenterCrop(32)],
    "half": [SQUARE, *FLOATS, v2.ToDtype(torch.float16)],
    "bfloat16": [SQUARE, v2.ToImage(), v2.ToDtype(torch.bfloat16, scale=True)],
}


@pytest.mark.parametrize("steps", ON_TENSORS.values(), ids=ON_TENSORS)
def test_steps_on_tensors_are_within_two_levels(folder, steps):
    loader = assert_as_torch(ImageFolder(folder, v1.Compose(steps)))
    assert loader.backend_reason == ALL_KNOWN


class Upturned(v1.CenterCrop):
    def forward(self, image):
        return ImageOps.flip(image)


def median(image):
    return image.filter(ImageFilter.MedianFilter(3))


def halved(image):
    return image.reduce(2)


def rolled(tensor):
    return tensor.roll(1, 0)


def hooked(step):
    step.register_forward_hook(lambda _, given, result: ImageOps.invert(result))
    return step


IN_PYTHON = {
    "median": [SQUARE, median, v1.RandomInvert(1), v1.ToTensor()],
    "Upturned": [SQUARE, Upturned(9), v1.ToTensor()],
    "RandomHorizontalFlip": [SQUARE, hooked(v1.RandomHorizontalFlip(1)), v1.ToTensor()],
    "halved": [SQUARE, v1.RandomInvert(1), halved, FLIP, v1.ToTensor()],
    "rolled": [SQUARE, v2.ToImage(), rolled, FLOATS[1], rolled, v1.Normalize(MEAN, STD)],
    "invert": [SQUARE, v1.Grayscale(), v1.RandomApply([ImageOps.invert], 1), v1.ToTensor()],
    "Grayscale": [SQUARE, v1.Grayscale(), v1.PILToTensor(), v1.Grayscale(3)],
    "array": [SQUARE, np.array],
    "Resize": [v1.Resize(50), v1.CenterCrop(44), v1.Resize(20), v1.ToTensor()],
    "FiveCrop": [v1.Resize(40), v1.FiveCrop(20), lambda five: [*map(v1.PILToTensor(), five)]],
    "Lambda": [v1.Resize(40), v1.Lambda(median), v1.CenterCrop(32), v1.ToTensor()],
    "Normalize": [SQUARE, v1.ToTensor(), v1.RandomErasing(1, (1, 1), (9, 9)), v1.Normalize(1, 0.5)],
    "RandomInvert": [SQUARE, v1.ToTensor(), v1.Normalize(MEAN, STD), v1.RandomInvert(1)],
    "CenterCrop": [v1.Resize(30), v1.ToTensor(), v1.Normalize(MEAN, STD), v1.CenterCrop(40)],
    "CenterCropOrPad": [
        v1.CenterCrop(50),
        v1.ToTensor(),
        v1.Normalize(MEAN, STD),
        timms.CenterCropOrPad(54),
    ],
    "ToDtype": [SQUARE, v2.ToImage(), v2.ToDtype(torch.float64, scale=True)],
    "Pad": [v1.Resize(30), v1.Pad(2), v1.Resize((9, 9)), v1.ToTensor()],
}


@pytest.mark.parametrize("name", IN_PYTHON)
def test_other_steps_run_in_python_in_their_place(folder, name):
    dataset = ImageFolder(folder, v1.Compose(IN_PYTHON[name]))
    assert f"{name} " in assert_as_torch(dataset).backend_reason


def test_a_slow_way_warns_once(folder):
    dataset = ImageFolder(folder, v1.Compose(IN_PYTHON["halved"]))
    with pytest.warns(UserWarning, match="halved runs in Python") as caught:
        loader = ofpipe.DataLoader(dataset, 8)
        list(loader), list(loader)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert "changes the image's type, mode or size" in loader.backend_reason


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([median, SQUARE, v1.ToTensor()], "median and the steps after it run in Python"),
        ([v1.RandomInvert(1), SQUARE, v1.ToTensor()], "no crop or resize stands before it"),
        ([v1.Resize((9, 9), Mode.HAMMING), v1.ToTensor()], "hamming"),
        ([v2.ToImage(), v2.Resize((9, 9), Mode.NEAREST)], "in another way than Pillow"),
        ([], "neither crops"),
    ],
)
def test_work_on_whole_photos_is_left_to_torchs_processes(folder, steps, reason):
    dataset = ImageFolder(folder, v1.Compose(steps))
    assert reason in assert_as_torch(dataset, 0, backend="torch", collate_fn=list).backend_reason


@pytest.mark.parametrize("steps", [[v1.Resize(30)], [SQUARE], [v1.ToTensor()]])
def test_images_of_any_size_and_type_reach_a_collate_fn(folder, steps):
    assert_as_torch(ImageFolder(folder, v1.Compose(steps)), collate_fn=list)


def test_a_crop_that_is_too_large_raises_as_in_torchvision(folder):
    dataset = ImageFolder(folder, v1.Compose([v1.RandomCrop(100), v1.ToTensor()]))
    with pytest.raises(ValueError, match="larger than input image size"):
        list(ofpipe.DataLoader(dataset, 8))


def test_only_the_images_that_one_crop_cannot_make_go_through_python(folder, monkeypatch):
    steps = v1.CenterCrop(60), v1.Resize(20), v1.ToTensor()
    dataset, sizes = ImageFolder(folder, v1.Compose(steps)), []
    loader = assert_as_torch(dataset, batch_size=23)
    small = [size for path, _ in dataset.samples if min(size := dataset.loader(path).size) < 60]
    assert 0 < len(small) < 23
    forward = v1.CenterCrop.forward
    monkeypatch.setattr(
        v1.CenterCrop,
        "forward",
        lambda step, image: sizes.append(image.size) or forward(step, image),
    )
    list(loader)
    assert sorted(sizes) == sorted(small)


class Remembering:
    def __call__(self, given):
        self.given = given
        time.sleep(0.003)
        return self.given


class Scratching(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scratch", torch.empty(3, 32, 40))

    def forward(self, given):
        self.scratch.copy_(given)
        time.sleep(0.003)
        return self.scratch.clone()


@pytest.mark.parametrize(
    "steps",
    [
        [SQUARE, Remembering(), v1.ToTensor()],
        [SQUARE, v1.Lambda(Remembering().__call__), v1.ToTensor()],
        [SQUARE, v1.ToTensor(), v1.RandomApply(torch.nn.ModuleList([Scratching()]), 1)],
    ],
    ids=["in its place", "a method", "within another"],
)
def test_threads_take_turns_at_an_object_that_keeps_state(folder, steps):
    dataset = ImageFolder(folder, v1.Compose(steps), Remembering())
    assert_as_torch(dataset, batch_size=2, collate_fn=Remembering())


def test_threads_share_an_object_that_only_holds_settings(folder):
    class Meeting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.sigma, self.inner = [0.1, 2.0], v1.Normalize(MEAN, STD)

        def forward(self, image):
            both.wait(60)
            return image

    both = threading.Barrier(2)
    dataset = ImageFolder(folder, v1.Compose([SQUARE, v1.ToTensor(), Meeting()]))
    assert len(list(quiet_loader(Subset(dataset, [0, 1]), 2, num_workers=2))) == 1


def test_odd_files_come_out_as_from_pillow(tmp_path):
    (tmp_path / "odd").mkdir()
    for number, path in enumerate((ROOT / "tests/data/odd").rglob("*.*")):
        try:
            ofpipe.decode_image(path.read_bytes())
            Image.open(path).load()
        except (ofpipe.DataError, OSError):
            continue
        (tmp_path / f"odd/{number}{path.name}").symlink_to(path)
    (tmp_path / "odd/tall.jpg").write_bytes(jpeg(50, 400))
    transform = v1.Compose([v1.Resize(36), v1.CenterCrop(32), v1.PILToTensor()])
    dataset = ImageFolder(tmp_path, transform, is_valid_file=lambda _: True)
    assert len(dataset) > 70
    assert_as_torch(dataset)


RANDOM = {
    "v1": [v1.RandomResizedCrop(8, (0.05, 0.6), (0.5, 3), Mode.NEAREST)],
    "v2": [v2.RandomResizedCrop((8, 9), (0.7, 1), interpolation=Mode.NEAREST), v2.RandomCrop(6)],
    "timm": [timms.RandomResizedCropAndInterpolation(8, interpolation="nearest")],
    "no attempt fits": [v1.RandomResizedCrop(8, (0.9, 1), (0.4, 0.5), Mode.NEAREST)],
    "padded": [v1.RandomHorizontalFlip(0.3), v1.RandomCrop((40, 100), (30, 9), fill=255)],
    "if needed": [v2.RandomCrop((70, 90), pad_if_needed=True), v2.RandomHorizontalFlip(0.8)],
    "resized": [v1.Resize(20, Mode.NEAREST), v1.RandomCrop(12), v1.RandomHorizontalFlip()],
}


@pytest.mark.parametrize("steps", RANDOM.values(), ids=RANDOM)
def test_random_windows_follow_the_class_that_draws_them(tmp_path, steps):
    """Each pixel holds its own place, so the corners of an output show its window."""
    y, x = np.mgrid[:60, :110].astype(np.uint8)
    image = Image.fromarray(np.dstack([x + 1, y + 1, 0 * x]))
    (tmp_path / "a").mkdir()
    (tmp_path / "a/places.png").write_bytes(encode(image, "PNG"))
    transform, count = v1.Compose([*steps, v1.PILToTensor()]), 1200
    torch.manual_seed(0)
    timms.random.seed(0)
    loader = ofpipe.DataLoader(ImageFolder(tmp_path, transform), count, sampler=[0] * count)
    assert loader.backend_reason == ALL_KNOWN

    def measures(images):
        first, last = images[:, :2, 0, 0].int(), images[:, :2, -1, -1].int()
        sides = last - first
        return torch.column_stack([first, last, sides, sides.prod(1), images.sum((1, 2, 3))]).T

    ((ours, _),) = loader
    theirs = torch.stack([transform(image) for _ in range(count)])
    assert max(map(distribution_distance, measures(ours), measures(theirs))) < 0.08


def test_each_sample_takes_one_of_timms_random_interpolations(folder):
    step = timms.RandomResizedCropAndInterpolation(24, (9, 9), (0.01, 100), "random")
    dataset = ImageFolder(folder, v1.Compose([step, v1.PILToTensor()]))
    ((images, labels),) = ofpipe.DataLoader(dataset, 23, num_workers=2)
    assert labels.tolist() == dataset.targets
    taken = []
    for image, (path, _) in zip(images, dataset.samples, strict=True):
        whole = dataset.loader(path)
        ways = [v1.PILToTensor()(whole.resize((24, 24), way)) for way in (2, 3)]
        taken.append([(image - way.int()).abs().max() <= 2 for way in ways].index(True))
    assert 4 < sum(taken) < 19


def test_deits_transform_runs_in_the_core_with_its_statistics(folder):
    transform = timm.data.create_transform(
        32, True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
    )
    dataset, order = ImageFolder(folder, transform), list(range(20)) * 30
    torch.manual_seed(0), np.random.seed(0), timms.random.seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ((ours, _),) = ofpipe.DataLoader(dataset, len(order), sampler=order, num_workers=2)
    theirs = torch.stack([dataset[index][0] for index in order])
    for measure in torch.mean, torch.std, torch.amax:
        values = [measure(images.flatten(1), 1).round(decimals=3) for images in (ours, theirs)]
        assert distribution_distance(*values) < 0.11


def test_a_new_transform_takes_effect_in_the_next_epoch(folder):
    dataset = ImageFolder(folder, evaluation(32))
    loader = quiet_loader(dataset, 4, num_workers=1, persistent_workers=True)
    sides = []
    for images, _ in loader:
        sides.append(images.shape[-1])
        loader.dataset.transform = evaluation(20)
    assert sides == [32] * 6
    assert {images.shape[-1] for images, _ in loader} == {20}
    dataset.transform = v1.Compose([median, evaluation(12)])
    with pytest.warns(UserWarning, match="no faster than torch's"):
        images, _ = next(iter(loader))
    assert loader.backend == "torch"
    assert (images[0] - dataset[0][0]).abs().max() < LEVEL
    dataset.transform = evaluation(9)
    assert (next(iter(loader))[0].shape[-1], loader.backend) == (9, "native")
