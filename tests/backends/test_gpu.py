"""Batches on a CUDA device. tools/gpu_check.py runs these."""

import threading
from functools import partial

import pytest
import torch
from support import assert_close_levels, assert_same_batches, write_images

from ofpipe import DataError, ImageLoader, View, augment, nn

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:DALI failed")]
OPTIONS = {"size": (40, 56), "seed": 2, "with_window": True}


@pytest.fixture(params=["native", "pillow", "dali", "cuda"])
def any_backend(request):
    return request.getfixturevalue("dali") if request.param == "dali" else request.param


def on_host(batches):
    return [[item.cpu() for item in batch] for batch in batches]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_cpu_back_ends_deliver_the_same_bits_on_the_device(data, backend, dtype, channels_last):
    options = OPTIONS | {"backend": backend, "dtype": dtype, "channels_last": channels_last}
    batches = list(ImageLoader(data, 8, device="cuda", **options))
    assert all(batch[0].is_cuda and batch[1].is_cuda for batch in batches)
    assert_same_batches(on_host(batches), list(ImageLoader(data, 8, **options)))


@pytest.mark.parametrize("train", [True, False])
def test_dali_gives_the_same_samples(data, dali, train):
    options = OPTIONS | {"train": train, "dtype": torch.uint8, "drop_last": False}
    loader = ImageLoader(data, 8, device="cuda", backend=dali, **options)
    for actual, expected in zip(on_host(loader), ImageLoader(data, 8, **options), strict=True):
        assert_same_batches(actual[1:], expected[1:])
        # Wide enough for unsmoothed chroma; a wrong window or flip is off by tens of levels.
        assert_close_levels(actual[0], expected[0], most=100, mean=3)
    assert loader.stats.fallback_images == 6  # those that are no baseline JPEG


@pytest.mark.parametrize("transform", [None, torch.bitwise_not])
def test_the_default_gives_the_bytes_of_the_cpu(data, transform):
    loader = ImageLoader(data, 8, device="cuda", transform=transform, **OPTIONS)
    assert loader.backend == "native", loader.backend_reason
    assert_same_batches(on_host(loader), list(ImageLoader(data, 8, transform=transform, **OPTIONS)))


@pytest.mark.parametrize("name", ["native", "cuda"])
def test_a_loader_that_is_built_for_each_epoch_strands_no_memory(data, name):
    def reserved_after(epochs):
        for _ in range(epochs):
            for _ in ImageLoader(data, 8, seed=1, device="cuda", backend=name, prefetch=1):
                torch.cuda.synchronize()
        return torch.cuda.memory_reserved()

    torch.cuda.empty_cache()
    before, first = torch.cuda.memory_reserved(), reserved_after(3)
    assert reserved_after(20) - first < first - before


def test_labels_and_mixing_do_not_wait_for_the_models_work(tmp_path, images):
    write_images(tmp_path, images, extra=lambda number: {"class/label": number % 10})
    options = {"mix": augment.MixUp(num_classes=10), "augment": augment.RandomErasing(1)}
    loader = ImageLoader(tmp_path, 8, 32, device="cuda", **options)
    for _ in range(3):  # allocating may wait for the device
        loader.set_epoch(0)
        list(loader)
    loader.set_epoch(0)
    torch.cuda._sleep(4_000_000_000)
    list(loader)
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


@pytest.mark.parametrize("side_stream", [False, True])
def test_a_dropped_batch_stays_intact_while_a_slow_kernel_reads_it(data, any_backend, side_stream):
    def load():
        return ImageLoader(data, 3, 224, seed=1, device="cuda", backend=any_backend)

    expected = [(images.cpu(), labels.cpu()) for images, labels in load()]
    copies = []
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        for images, labels in load():
            torch.cuda._sleep(100_000_000)
            copies.append((images.clone(), labels.clone()))
    torch.cuda.synchronize()
    assert_same_batches(on_host(copies), expected)


@pytest.mark.parametrize("hiding", ["attribute", "closure"])
def test_so_does_one_that_a_batch_transform_has_wrapped(data, hiding):
    def wrapped(batch):
        if hiding == "closure":
            return lambda: batch[0]
        return partial(torch.neg, -batch[0])  # which holds a new tensor, as an attribute

    options = {"seed": 1, "device": "cuda", "backend": "native"}
    expected = [images.cpu() for images, _ in ImageLoader(data, 3, 224, **options)]
    copies = []
    for unwrapped in ImageLoader(data, 3, 224, batch_transform=wrapped, **options):
        torch.cuda._sleep(100_000_000)
        copies.append(unwrapped().clone())
    assert_same_batches([copy.cpu() for copy in copies], expected)


def test_bad_samples_raise_or_are_skipped_and_the_loader_lives_on(tmp_path, images, any_backend):
    write_images(tmp_path, [*images[:3], images[3][:-200], b"junk", *images[5:16]], index=False)
    options = {
        "size": 16,
        "train": False,
        "device": "cuda",
        "backend": any_backend,
        "with_index": True,
    }
    batches = iter(ImageLoader(tmp_path, 8, **options))
    with pytest.raises(DataError, match="photo3.jpg: truncated"):
        next(batches)
    assert next(batches)[2].tolist() == list(range(8, 16))
    pixels, _, numbers = next(iter(ImageLoader(tmp_path, 8, on_error="skip", **options)))
    assert (len(pixels), numbers.tolist()) == (6, [0, 1, 2, 5, 6, 7])


def test_views_transforms_and_resume(data, any_backend):
    def load():
        views = [View(24, count=2), View(8, transform=lambda image: 255 - image)]
        return ImageLoader(data, 8, views=views, seed=1, device="cuda", backend=any_backend)

    loader, restored = load(), load()
    batches = iter(loader)
    assert all(view.is_cuda for view in next(batches)[0])
    restored.load_state_dict(loader.state_dict())
    assert_same_batches(list(restored), list(batches))


def test_modules_decode_to_the_device(data, any_backend):
    records = nn.OFRecordReader(data, 16, part_name_suffix_length=5)()
    decoder = nn.OFRecordImageDecoderRandomCrop(
        "encoded", random_seed=1, backend=any_backend
    ).cuda()
    expected = nn.OFRecordImageDecoderRandomCrop("encoded", random_seed=1)(records)
    for actual, wanted in zip(decoder(records), expected, strict=True):
        assert actual.is_cuda
        assert_close_levels(actual.cpu(), wanted, most=100, mean=5)


@pytest.mark.parametrize("method", ["auto", "bilinear", "bicubic", "nn"])
@pytest.mark.parametrize(
    "options", [{"target_size": (33, 20)}, {"target_size": 48, "keep_aspect_ratio": True}]
)
def test_resizing_gives_the_bytes_of_the_cpu(data, method, options):
    images = nn.OFRecordImageDecoder("encoded")(
        nn.OFRecordReader(data, 16, part_name_suffix_length=5)()
    )
    resize = nn.image.Resize(interpolation_type=method, **options)
    assert_same_batches(
        [image.cpu() for image in resize(images.cuda())[0]], list(resize(images)[0])
    )


def test_modules_decode_while_the_model_is_still_at_work(data, any_backend):
    records = nn.OFRecordReader(data, 16, part_name_suffix_length=5)()
    decoder = nn.OFRecordImageDecoder("encoded", backend=any_backend).cuda()
    for _ in range(3):  # allocating may wait for the device
        decoder(records)
    torch.cuda._sleep(4_000_000_000)
    decoder(records)
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


@pytest.mark.parametrize("name", ["native", "cuda"])
def test_a_graph_can_be_captured_while_batches_are_made(data, name):
    def load():
        return ImageLoader(data, 8, seed=1, device="cuda", backend=name)

    batches, loader = [], load()
    worker = threading.Thread(target=lambda: batches.extend(loader))
    graph, value = torch.cuda.CUDAGraph(), torch.zeros(4, device="cuda")
    value += 1
    with torch.cuda.graph(graph):
        value += 1
        worker.start()  # its threads allocate, copy and wait, all for the first time
        worker.join()
    graph.replay()
    assert value.tolist() == [2] * 4
    assert_same_batches(batches, list(load()))
