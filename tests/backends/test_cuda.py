"""The CUDA back end gives the native one's bytes: its kernels as host C++, and on a GPU."""

import itertools
import os
import pickle

import fsspec
import numpy as np
import pytest
import torch
from support import (
    ODD,
    SUBSAMPLINGS,
    checked_images,
    decode_windows,
    encode,
    jpeg,
    texture,
    write_images,
)
from support.sources import tar_of, write_files, zip_of

from ofpipe import Boxes, DataError, ImageLoader, Mask, View, augment, nn
from ofpipe._backends import table
from ofpipe._backends.cuda import backend as cuda
from ofpipe._backends.interface import BackendError
from ofpipe._backends.native import NativeBackend
from ofpipe._inspect.recipes import recipe_mix, recipe_options
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan.crops import whole_windows

OPTIONS = {"size": (40, 56), "seed": 2, "drop_last": False}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    monkeypatch.setenv(cuda.ON_HOST, os.environ.get(cuda.ON_HOST, "1"))
    return request.param


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def assert_like_native(data, device, left=6, **options):
    """`data` has 6 images that are no baseline JPEG. The kernels must decode all others."""
    options = {key: value for key, value in (OPTIONS | options).items() if value is not None}
    loader = ImageLoader(data, 16, backend="cuda", device=device, **options)
    batches = list(loader)
    assert batches[0][1].device.type == device
    assert_same(batches, list(ImageLoader(data, 16, backend="native", **options)))
    assert (loader.backend, loader.stats.fallback_images) == ("cuda", left)
    return loader


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"antialias": False},
        {"interpolation": "bicubic", "size": (130, 9)},
        {"interpolation": "nearest"},
        {"size": 3},
        {"interpolation": "lanczos", "color": "GRAY"},
        {"interpolation": "box", "color": "GRAY", "augment": [augment.RandomRotation(20)]},
    ],
)
def test_training_and_evaluation(data, device, train, options):
    assert_like_native(data, device, train=train, **options)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_types_and_layouts(data, device, dtype, channels_last):
    assert_like_native(data, device, dtype=dtype, channels_last=channels_last)


@pytest.mark.parametrize(
    "options",
    [
        {"train": False, "fit": "pad", "pad_color": (9, 99, 199)},
        {"fit": "squash", "color": "GRAY"},
        {"scale_jitter": (0.3, 2), "color": "GRAY", "pad_color": 114},
        {"size": None, "buckets": [(16, 32), (32, 16)]},
    ],
)
def test_padding_and_buckets(data, device, options):
    assert_like_native(data, device, **options)


@pytest.mark.parametrize("most_pixels", [1, 30_000])
def test_a_batch_is_launched_in_shares(data, device, monkeypatch, most_pixels):
    counts, run = [], cuda.CudaBackend._run
    monkeypatch.setattr(cuda, "_LAUNCH_PIXELS", most_pixels)
    monkeypatch.setattr(cuda.CudaBackend, "_run", lambda *a: counts.append(a[3]) or run(*a))
    assert_like_native(data, device, size=None, views=[View(24, count=2), View(8)])
    assert max(counts) <= (2 if most_pixels == 1 else 15)


def test_a_png_goes_to_the_native_back_end_in_the_same_batch(tmp_path, device, monkeypatch):
    def noted(self, samples, *others):
        offered.append(samples.numbers[samples.open_in_memory()].tolist())
        decode(self, samples, *others)

    write_images(tmp_path, [jpeg(50, 40), encode(texture(50, 40), "PNG"), jpeg(50, 40, 1)])
    loader = assert_like_native(tmp_path, device, 1, train=False)
    offered, decode = [], NativeBackend.decode
    monkeypatch.setattr(NativeBackend, "decode", noted)
    assert len(list(loader)) == 1
    assert offered == [[1]]


def test_without_an_index(unindexed_data, device):
    assert_like_native(unindexed_data, device)


def test_views_share_one_decoding(data, device):
    assert_like_native(data, device, size=None, views=[View(24, count=2), View(8, count=3)])


@pytest.mark.parametrize("train", [True, False])
def test_the_odd_files(tmp_path, device, train):
    paths = sorted(path for path in ODD.iterdir() if path.suffix == ".jpg")
    write_images(tmp_path, [path.read_bytes() for path in paths], index=False)
    options = OPTIONS | {"train": train, "apply_exif_orientation": True, "on_error": "skip"}
    native = ImageLoader(tmp_path, 16, max_skipped=99, **options)
    list(native)
    left = sum(n for cause, n in native.stats.slow_images.items() if cause != "no index")
    assert_like_native(tmp_path, device, left, max_skipped=99, **options)
    assert native.stats.images - left > 30


@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_windows_at_every_edge_and_across_restarts(device, subsampling):
    sizes = [(1, 1), (3, 9), (4, 2), (5, 5), (16, 16), (33, 47), (150, 70)]
    files = [jpeg(*size, 0, subsampling, restart_marker_blocks=n) for size in sizes for n in (0, 3)]
    files.append(jpeg(400, 300, 1, subsampling, noise=127, quality=100))
    images, runtime = checked_images(files * 6), Runtime(2, "cuda", device)

    def windows(sizes):
        rng = np.random.default_rng(0)
        starts = rng.integers(sizes) * rng.integers(2, size=sizes.shape)
        cuts = rng.integers(sizes - starts) * rng.integers(2, size=sizes.shape)
        return np.hstack([starts, sizes - starts - cuts])

    actual, expected = (decode_windows(each, images, windows) for each in (runtime, Runtime(0)))
    assert actual.fallbacks == {}
    assert_same(actual.outputs[0].ragged(), expected.outputs[0].ragged())


def test_a_scan_with_more_markers_than_the_packer_expects(device):
    images = checked_images([jpeg(800, 600, 0, "4:4:4", quality=10, restart_marker_blocks=1)])
    actual, expected = (
        decode_windows(runtime, images, lambda _: [[5, 300, 90, 20]])
        for runtime in (Runtime(0, "cuda", device), Runtime(0))
    )
    assert actual.fallbacks == {}
    assert_same(actual.outputs[0].ragged(), expected.outputs[0].ragged())


def test_masks_and_boxes_follow(tmp_path, device):
    def targets(number):
        mask = encode(texture(60, 50, number).convert("L"), "PNG")
        return {"mask": mask, "boxes": [5.0, 6.0, 30.0 + number, 40.0], "class/label": number}

    write_images(tmp_path, [jpeg(60, 50, seed) for seed in range(9)], extra=targets)
    options = {"scale_jitter": (0.5, 2), "augment": augment.RandomRotation(20)}
    fields = [Mask("mask", fill=255), Boxes("boxes")]
    assert_like_native(tmp_path, device, 0, fields=fields, **options)


@pytest.mark.parametrize("shuffle", [True, "block"])
def test_what_was_read_ahead(data, device, shuffle):
    memory = fsspec.filesystem("memory")
    memory.put(str(data), "/for-cuda", recursive=True)
    try:
        assert_like_native("memory://for-cuda", device, shuffle=shuffle)
    finally:
        memory.rm("/for-cuda", recursive=True)


@pytest.mark.parametrize("source", ["photos", "photos.tar", "photos.zip"])
@pytest.mark.parametrize("index_dir", [None, False])
def test_images_that_are_loaded_where_they_lie(tmp_path, device, source, index_dir):
    files = {f"{'ab'[i % 2]}/{i}.jpg": jpeg(60 + i, 50, i, SUBSAMPLINGS[i % 5]) for i in range(20)}
    files["a/other.png"] = encode(texture(30, 30), "PNG")
    write_files(tmp_path / "photos", files)
    write_files(tmp_path, {"photos.tar": tar_of(files), "photos.zip": zip_of(files)})
    for _ in range(2):  # the second loader finds the index
        assert_like_native(tmp_path / source, device, 1, index_dir=index_dir)


@pytest.mark.parametrize("recipe", ["trivial", "deit", "3-augment", "dino"])
def test_the_recipes(tmp_path, images, device, recipe):
    write_images(tmp_path, images * 2, extra=lambda number: {"class/label": number % 10})
    options = recipe_options(recipe, 32) | {"mix": recipe_mix(recipe, 10)}
    assert_like_native(tmp_path, device, 12, **{"size": None} | options)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_every_other_step(data, device, interpolation):
    steps = [
        augment.RandomAffine(30, (0.2, 0.2), (0.7, 1.3), 10, interpolation=interpolation, fill=99),
        augment.RandomAffine(0, scale=(0.5, 2), interpolation=interpolation),
        augment.RandomVerticalFlip(),
        augment.RandomHorizontalFlip(),
        augment.GaussianBlur((3, 21), (0.1, 6)),
        augment.ColorJitter(0.5, 0.5, 0.5, 0.5),
        augment.RandomEqualize(),
        augment.RandomAutocontrast(),
    ]
    frames = [augment.RandomCrop(44, 9, padding_mode=mode) for mode in ("reflect", "constant")]
    assert_like_native(data, device, augment=[augment.RandomChoice(steps), *frames])


@pytest.mark.parametrize("color", ["BGR", "GRAY"])
def test_the_modules(data, device, color):
    records = nn.OFRecordReader(data, 16, part_name_suffix_length=5)()
    actual, expected = (
        nn.OFRecordImageDecoderRandomCrop("encoded", color, random_seed=1, backend=name).to(place)
        for name, place in [("cuda", device), ("native", "cpu")]
    )
    assert_same(list(actual(records)), list(expected(records)))


def test_a_checkpoint_goes_from_the_cpu_to_the_gpu_and_a_loader_can_be_pickled(data, device):
    first = ImageLoader(data, 8, **OPTIONS)
    batches = iter(first)
    next(batches)
    second = ImageLoader(data, 8, backend="cuda", device=device, **OPTIONS)
    second.load_state_dict(first.state_dict())
    assert_same(list(pickle.loads(pickle.dumps(second))), list(batches))


def test_reduced_decoding_is_left_to_the_native_back_end(tmp_path, device):
    write_images(tmp_path, [jpeg(300, 200), jpeg(20, 20)])
    loader = assert_like_native(tmp_path, device, 1, size=16, train=False, reducing_gap=2)
    assert loader.stats.slow_images == {"refused by the back end": 1}


@pytest.mark.parametrize(("argument", "name"), [("augment", "negative"), ("transform",) * 2])
def test_a_step_in_python_makes_the_loader_take_the_native_back_end(data, device, argument, name):
    def negative(image):
        return 255 - image

    options = OPTIONS | {argument: negative}
    with pytest.warns(Warning) as caught:
        loader = ImageLoader(data, 16, backend="cuda", device=device, **options)
        expected = ImageLoader(data, 16, **options)
        assert loader.backend == "native"
    assert "has no kernel for" in loader.backend_reason and name in loader.backend_reason
    assert any(loader.backend_reason in str(each.message) for each in caught)
    assert_same(list(loader), list(expected))


@pytest.mark.parametrize("most_pixels", [1, 10**9])
def test_the_cpu_judges_what_the_kernels_cannot_follow(device, monkeypatch, most_pixels):
    """Points that are in order, and lie in the scan, but not at its MCUs."""
    good, runtime = checked_images([jpeg(200, 150)])[0], Runtime(0, "cuda", device).checked()
    monkeypatch.setattr(cuda, "_LAUNCH_PIXELS", most_pixels)
    points = np.frombuffer(good.seek_points, np.uint64).copy()
    points[5] -= np.uint64(40)
    images = [good, good._replace(seek_points=points.tobytes())]
    actual, expected = (
        decode_windows(each, images, whole_windows) for each in (runtime, Runtime(0))
    )
    assert actual.errors.keys() == expected.errors.keys()
    assert [*actual.fallbacks, *actual.errors] == [1]
    assert_same(actual.outputs[0].ragged()[0], expected.outputs[0].ragged()[0])


def test_a_damaged_record_is_named(tmp_path, device):
    (part,) = write_images(tmp_path, [jpeg(90, 70, seed) for seed in range(3)]).glob("part-*")
    damaged = bytearray(part.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    part.write_bytes(damaged)
    with pytest.raises(DataError, match="record 1.*checksum"):
        list(ImageLoader(tmp_path, 3, 16, backend="cuda", device=device))


def test_kernels_that_give_other_pixels_are_refused_at_the_start(data, monkeypatch):
    def without_augmenting(self, launches, batch):
        run(self, [*launches[:-2], launches[-1], launches[-2]], batch)

    run = cuda.HostLauncher.run
    monkeypatch.setenv(cuda.ON_HOST, "1")
    monkeypatch.setattr(cuda.HostLauncher, "run", without_augmenting)
    with pytest.raises(RuntimeError, match="backend='cuda' cannot run.*otherwise than the CPU"):
        ImageLoader(data, 8, backend="cuda")


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Lets "auto" take the kernels, in their host build."""

    def on_device(self, *arguments):
        build(self, *arguments)
        self.delivers_on_device = True

    build, entries = (
        Runtime.__init__,
        [entry._replace(needs_gpu=False, for_auto=True) for entry in table.BACKENDS],
    )
    monkeypatch.setenv(cuda.ON_HOST, "1")
    monkeypatch.setattr(table, "BACKENDS", entries)
    monkeypatch.setattr(Runtime, "__init__", on_device)
    table._warn_once.cache_clear()


def failing(error, after=0):
    """Gives a HostLauncher.run that raises from its call number `after` on."""
    run, calls = cuda.HostLauncher.run, itertools.count()

    def maybe(*arguments):
        if next(calls) >= after:
            raise error
        run(*arguments)

    return maybe


@pytest.mark.parametrize("after", [0, 1])
def test_after_a_failed_launch_the_cpu_decodes_the_whole_batch(
    data, as_on_a_gpu, monkeypatch, after
):
    loader = ImageLoader(data, 16, prefetch=1, **OPTIONS)
    assert loader.backend == "cuda"
    monkeypatch.setattr(cuda, "_LAUNCH_PIXELS", 30_000)
    monkeypatch.setattr(cuda.HostLauncher, "run", failing(BackendError("no launch"), after))
    with pytest.warns(RuntimeWarning, match="goes on with the native back end: no launch"):
        batches = list(loader)
    assert_same(batches, list(ImageLoader(data, 16, backend="native", **OPTIONS)))


def test_auto_says_why_the_kernels_do_not_start(data, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(cuda.HostLauncher, "run", failing(BackendError("no launch")))
    with pytest.warns(RuntimeWarning, match="goes on without its cuda back end.*no launch"):
        assert ImageLoader(data, 8).backend == "native"
    monkeypatch.setattr(cuda.HostLauncher, "run", failing(torch.OutOfMemoryError("full")))
    with pytest.raises(torch.OutOfMemoryError):
        ImageLoader(data, 8)


def test_on_a_cpu_auto_does_not_take_it(data, monkeypatch):
    monkeypatch.setenv(cuda.ON_HOST, "1")
    assert ImageLoader(data, 8).backend == "native"
    monkeypatch.delenv(cuda.ON_HOST)
    with pytest.raises(RuntimeError, match="pass device='cuda'"):
        ImageLoader(data, 8, backend="cuda")
