"""Epochs, batches, arguments and errors of ImageLoader."""

import inspect
from functools import partial

import pytest
import torch
from support import (
    ONEFLOW,
    assert_close_levels,
    assert_same_batches,
    encode,
    jpeg,
    run_python,
    texture,
    write_images,
)

import ofpipe
from ofpipe import DataError, ImageLoader


def order(loader):
    return torch.cat([batch[-1] for batch in loader]).tolist()


def test_each_epoch_is_a_new_shuffle_of_everything(data):
    loader = ImageLoader(data, 8, 16, seed=1, with_index=True)
    first, second = order(loader), order(loader)
    assert sorted(first) == sorted(second) == list(range(45))
    assert first != second
    assert len({number // 16 for number in first[:8]}) > 1
    loader.set_epoch(1)
    assert order(loader) == second
    assert order(ImageLoader(data, 8, 16, seed=2, with_index=True)) != first


def test_an_abandoned_epoch_is_not_repeated(data):
    loader = ImageLoader(data, 8, 16, seed=1)
    assert not torch.equal(next(iter(loader))[1], next(iter(loader))[1])


def test_without_a_seed_torchs_decides(data):
    def first_order():
        return order(ImageLoader(data, 8, 16, with_index=True))

    torch.manual_seed(5)
    first, second = first_order(), first_order()
    torch.manual_seed(5)
    assert first_order() == first != second


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [20, 20, 5]), (True, [20, 20])])
@pytest.mark.parametrize("train", [False, True])
def test_batch_sizes(data, train, drop_last, sizes):
    loader = ImageLoader(data, 20, 16, train, drop_last=drop_last)
    assert [len(images) for images, _ in loader] == sizes
    assert len(loader) == len(sizes)


def test_the_seed_alone_decides_samples_and_windows(data):
    def load(batch_size, **options):
        loader = ImageLoader(
            data, batch_size, 24, seed=9, with_window=True, dtype=torch.uint8, **options
        )
        return [torch.cat(items) for items in zip(*loader, strict=True)]

    expected = load(8, backend="native", num_threads=1)
    assert_same_batches(load(13, backend="native", num_threads=5, prefetch=4), expected)
    for threads in 1, 3:
        actual = load(7, backend="pillow", num_threads=threads)
        assert_same_batches(actual[1:], expected[1:])
        assert_close_levels(actual[0], expected[0])


@pytest.mark.parametrize(("flip", "low", "high"), [(None, 14, 31), (False, 0, 0), (1.0, 45, 45)])
def test_flip(data, flip, low, high):
    ((*_, flips),) = ImageLoader(data, 45, 8, seed=0, flip=flip, with_window=True)
    assert low <= flips.sum() <= high


def test_area_aspect_ratio_and_shuffle(tmp_path):
    write_images(tmp_path, [jpeg(200, 200)] * 30)
    options = {"area": (0.2, 0.25), "aspect_ratio": (2, 3), "shuffle": False, "with_window": True}
    ((_, labels, windows, _),) = ImageLoader(tmp_path, 30, 8, **options)
    assert labels.tolist() == sorted(labels.tolist())
    width, height = windows[:, 2], windows[:, 3]
    assert ((width * height >= 7800) & (width * height <= 10200)).all()
    assert ((width >= 2 * height) & (width <= 3 * height)).all()


def test_no_batch_or_view_of_one_is_overwritten(data, any_backend):
    def load():
        return ImageLoader(data, 4, 160, seed=1, backend=any_backend)

    expected = [images.clone() for images, _ in load()]
    assert_same_batches([images for images, _ in list(load())], expected)
    views = [images[1:, :, 5].numpy()[0] for images, _ in load() if len(images) > 1]
    for view, images in zip(views, expected, strict=False):
        assert (view == images[1, :, 5].numpy()).all()


def test_fallbacks_are_counted(tmp_path):
    files = [encode(texture(30, 20), name) for name in ("JPEG", "PNG", "WEBP") * 3]
    loader = ImageLoader(write_images(tmp_path, files), 8, 16, backend="native")
    list(loader)
    assert (loader.stats.images, loader.stats.batches, loader.stats.fallback_images) == (9, 2, 3)


@pytest.mark.parametrize(
    ("part", "cause"), [("cut_jpeg-0", "truncated"), ("not_an_image-0", "not an image")]
)
def test_oneflows_bad_images_are_named(any_backend, part, cause):
    with pytest.raises(DataError, match=f"{part}, record 0: {cause}"):
        list(ImageLoader(ONEFLOW / "unusual" / part, 1, fields=(), backend=any_backend))


@pytest.mark.parametrize("index", [False, True])
def test_a_bad_image_is_named_and_the_loader_lives_on(tmp_path, images, any_backend, index):
    write_images(tmp_path, [*images[:18], images[18][:-200], *images[19:30]], index)
    batches = iter(ImageLoader(tmp_path, 10, 16, False, backend=any_backend, with_index=True))
    next(batches)
    with pytest.raises(DataError, match="part-00001, record 2, photo18.jpg: truncated") as caught:
        next(batches)
    assert (caught.value.record, caught.value.filename) == (2, "photo18.jpg")
    assert next(batches)[2].tolist() == list(range(20, 30))


@pytest.mark.parametrize("options", [{"image_key": "absent"}, {"fields": ["absent"]}])
def test_a_missing_key_shows_those_that_exist(data, options):
    message = "photo0.jpg: no feature 'absent'; it has 'class/label', 'encoded', 'filename'"
    with pytest.raises(DataError, match=message):
        ImageLoader(data, 4, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 2.0},
        {"size": (1, 2, 3)},
        {"size": -1},
        {"train": "no"},
        {"backend": "turbo"},
        {"num_threads": 0},
        {"seed": 1.5},
        {"dtype": torch.int32},
        {"fields": "class/label"},
        {"area": (0.9, 0.1)},
        {"area": (8, 100)},
        {"aspect_ratio": (0, 1)},
        {"flip": 2},
        {"interpolation": "hamming"},
        {"mean": (1, 2)},
        {"std": 0},
        {"on_error": "ignore"},
        {"rank": 2, "world_size": 2},
        {"batch_size": 46, "drop_last": True},
    ],
    ids=str,
)
def test_a_wrong_argument_is_named_at_construction(data, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        ImageLoader(data, **{"batch_size": 4} | options)


def test_every_member_can_be_read_but_none_rebuilds_it_as_torchs_loader(data):
    members = dict(inspect.getmembers(ImageLoader(data, 4)))
    with pytest.raises(TypeError, match="cannot be rebuilt.*load_state_dict"):
        torch.utils.data.DataLoader(members["dataset"], timeout=members["timeout"])


def test_without_the_core_pillow_takes_over_and_says_so_once(data, tmp_path):
    result = run_python(
        """
        import sys, warnings
        sys.modules["ofpipe._core._native"] = None  # as if it were not installed
        import ofpipe, torch
        warnings.simplefilter("always")
        for _ in range(2):
            loader = ofpipe.ImageLoader(sys.argv[1], 8, 16, seed=1)
            torch.save(list(loader), sys.argv[2])
        print(loader.backend)
        ofpipe.ImageLoader(sys.argv[1], 8, backend="native")
        """,
        data,
        tmp_path / "batches",
    )
    assert result.stdout == "pillow\n"
    assert result.stderr.count("decodes with Pillow") == 1
    assert "backend='native' cannot run" in result.stderr
    expected = list(ofpipe.ImageLoader(data, 8, 16, seed=1, backend="pillow"))
    assert_same_batches(torch.load(tmp_path / "batches"), expected)


def test_a_mean_on_the_other_scale_is_refused(data, recwarn):
    for options, wrong in [
        ({"mean": [124, 116, 104], "std": [58, 57, 57]}, ["mean", "std"]),
        ({"mean": 0, "std": 255}, ["std"]),
        ({"mean": [104, 117, 123]}, ["mean"]),
    ]:
        with pytest.raises(ValueError, match="divide .* by 255") as caught:
            ImageLoader(data, 4, **options)
        assert [name for name in ("mean", "std") if name in str(caught.value)] == wrong
    ImageLoader(data, 4, mean=[0.48, 0.46, 0.41], std=1 / 255)  # Caffe's
    ImageLoader(data, 4, mean=124, std=58, dtype=torch.uint8)
    assert not recwarn.list


def test_messages_quote_only_a_little_of_their_input(tmp_path, images, data):
    many, long = {f"k{n}": n for n in range(5000)}, "x" * 10**6
    write_images(tmp_path, images[:1], extra=lambda _: many | {"filename": long, long: 1})
    state = ImageLoader(data, 1).state_dict()
    arguments = ["backend", "size", "mean", "flip", "shuffle", "seed", "train", "device", "fields"]
    arguments += ["weights", "augment", "mix", "repeats", "batch_transform"]
    actions = [
        *(partial(ImageLoader, data, 1, **{name: long}) for name in arguments),
        partial(ImageLoader, data, 1, fields=[long + "y"]),
        partial(ImageLoader, data, 1, transform=long),
        partial(ImageLoader, tmp_path, 1, fields=["missing"]),
        partial(ImageLoader, long, 1),
        partial(ImageLoader(data, 1).load_state_dict, state | {"dataset": long}),
        partial(ofpipe.decode_image, images[0], [0] * 10**6),
        partial(ofpipe.nn.OFRecordBytesDecoder("missing"), [many]),
        partial(ofpipe.nn.OFRecordBytesDecoder, [long]),
        partial(ofpipe.nn.image.Resize, long),
        partial(ofpipe.ops.random_crop, torch.zeros(2, 2), long),
    ]
    for action in actions:
        with pytest.raises((DataError, TypeError, ValueError, OSError)) as caught:
            action()
        assert len(str(caught.value)) < 2000, str(caught.value)[:200]
