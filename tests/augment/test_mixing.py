"""Erasing and mixing, which follow normalizing; repeats; batch_transform."""

import itertools
import threading

import numpy as np
import pytest
import timm.data
import torch
from support import assert_same_batches, encode, jpeg, pillow_image, write_images
from timm.data.random_erasing import RandomErasing as TimmErasing
from torchvision import transforms as v1
from torchvision.transforms import v2

from ofpipe import DataError, ImageLoader, View, _core, augment
from ofpipe._backends.device_output import DeviceOutput
from ofpipe._pipeline.runtime import Runtime

MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)


def batches(data, batch_size=8, size=(20, 27), **options):
    return list(ImageLoader(data, batch_size, size, seed=1, **options))


def box_of(mask):
    """(y, x, height, width) of a mask that is one full rectangle."""
    rows, columns = mask.any(1).nonzero()[:, 0], mask.any(0).nonzero()[:, 0]
    assert mask.sum() == len(rows) * len(columns)
    assert not len(rows) or (rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1) == (
        len(rows),
        len(columns),
    )
    return (int(rows[0]), int(columns[0]), len(rows), len(columns)) if len(rows) else (0, 0, 0, 0)


@pytest.mark.parametrize("api", [v1, v2, augment], ids=["v1", "v2", "ours"])
@pytest.mark.parametrize("value", [0, (0.25, -7, 3)])
def test_erasing_writes_its_value_after_normalizing(classified, engine, api, value):
    steps = [v2.RandomInvert(1), api.RandomErasing(1, value=value)]
    ((plain, _),) = batches(classified, 40, augment=steps[:1], **engine)
    ((erased, _),) = batches(classified, 40, augment=steps, **engine)
    for before, after in zip(plain, erased, strict=True):
        y, x, height, width = box_of((before != after).any(0))
        patch = after[:, y : y + height, x : x + width]
        assert patch.numel() and (patch == torch.tensor(value).view(-1, 1, 1)).all()


@pytest.mark.parametrize(
    "step", [v2.RandomErasing(1, value="random"), TimmErasing(1, mode="pixel", device="cpu")]
)
def test_noise_is_normal_and_new_in_each_pixel_channel_and_image(classified, step):
    ((plain, _),) = batches(classified, 40, 64)
    ((erased, _),) = batches(classified, 40, 64, augment=[step])
    ((levels, _),) = batches(classified, 40, 64, augment=[step], dtype=torch.uint8)
    mask = (plain != erased).any(1)
    noise = erased.transpose(0, 1)[:, mask]
    assert abs(noise.mean()) < 0.02 and abs(noise.std() - 1) < 0.02
    assert abs((noise.abs() > 2).float().mean() - 0.0455) < 0.004
    shifted = torch.cat([noise[:, 1:], noise[:, :-1]])
    assert (shifted.corrcoef() - torch.eye(6)).abs().max() < 0.03
    assert len({float(image[0][each][0]) for image, each in zip(erased, mask, strict=True)}) > 35
    assert (levels - ((erased * STD + MEAN) * 255).clamp(0, 255)).abs().max() < 0.501


def test_timms_random_colour(classified, engine):
    ((plain, _),) = batches(classified, 40, **engine)
    ((erased, _),) = batches(classified, 40, augment=TimmErasing(1, mode="rand"), **engine)
    colors = [b[:, (a != b).any(0)].unique(dim=1) for a, b in zip(plain, erased, strict=True)]
    assert torch.stack(colors).shape == (40, 3, 1) and 0.8 < torch.stack(colors).std() < 1.2


@pytest.mark.parametrize("ours", [False, True])
def test_mixup_is_torchvisions_at_the_drawn_share(classified, engine, ours):
    options = {"augment": [v2.RandomErasing(value="random")], **engine}
    mix = (augment if ours else v2).MixUp(num_classes=10)
    mixed = batches(classified, 9, mix=mix, with_index=True, **options)
    shares = set()
    for (images, labels), (*actual, numbers) in zip(
        batches(classified, 9, **options), mixed, strict=True
    ):
        assert (numbers % 10).equal(labels)
        row = (labels != labels.roll(1)).nonzero()[0, 0]
        shares.add(share := float(actual[1][row, labels[row]]))
        given = {"lam": share, "labels": labels, "batch_size": len(labels)}
        expected = [v2.MixUp(num_classes=10).transform(each, given) for each in (images, labels)]
        torch.testing.assert_close(actual, expected)
    assert len(shares) == len(mixed)


@pytest.mark.parametrize("mode", ["torchvision", "batch", "pair", "elem"])
def test_cutmix_pastes_a_box_and_weighs_labels_by_its_area(classified, engine, mode):
    mix = timm.data.Mixup(0, 1, mode=mode, label_smoothing=0.2, num_classes=10)
    smoothing, other = 0.2, lambda rows: rows.flip(0)
    if mode == "torchvision":
        mix, smoothing, other = v2.CutMix(num_classes=10), 0, lambda rows: rows.roll(1, 0)
    options = {"augment": [v2.RandomErasing(1, (0.9, 0.95), (0.74, 0.74), "random")], **engine}
    pairs = batches(classified, **options), batches(classified, mix=mix, **options)
    for (images, labels), (mixed, soft) in zip(*pairs, strict=True):
        masks = (mixed != images).any(1)
        assert mixed.equal(torch.where(masks[:, None], other(images), images))
        boxes = list(map(box_of, masks))
        assert len(set(boxes)) == {"pair": 4, "elem": 8}.get(mode, 1)
        assert mode != "pair" or boxes == boxes[::-1]
        own = torch.eye(10)[labels] * (1 - smoothing) + smoothing / 10
        torch.testing.assert_close(soft, own.lerp(other(own), masks.float().mean((1, 2))[:, None]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.uint8])
@pytest.mark.parametrize("channels_last", [False, True])
def test_the_core_and_torch_finish_alike(classified, dtype, channels_last, monkeypatch):
    erasing = [TimmErasing(mode="pixel", max_count=3), v2.RandomErasing(value=(300, 0.5, -1))]
    options = {"augment": [v2.Pad(1), *erasing], "interpolation": "nearest", "size": (51, 45)}
    options |= {"dtype": dtype, "channels_last": channels_last}
    for mix in None, timm.data.Mixup(0.8, 1, prob=0.8, mode="elem", num_classes=10):
        expected = batches(classified, mix=mix, backend="pillow", **options)
        for level in _core.native.kernel_levels():
            monkeypatch.setenv("OFPIPE_KERNELS", level)
            actual = batches(classified, mix=mix, **options)
            assert_same_batches(actual, expected)
            assert actual[0][0].stride() == expected[0][0].stride()


@pytest.mark.parametrize("device", ["simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("mix", [None, v2.MixUp(num_classes=10), v2.CutMix(num_classes=10)])
@pytest.mark.parametrize("erasing", [[], [v2.RandomErasing(value="random")]])
def test_on_a_device(classified, device, mix, erasing, monkeypatch):
    options = {"augment": [v2.RandAugment(), *erasing], "mix": mix, "backend": "native"}
    expected = batches(classified, **options)
    if device == "simulated":  # the code for a GPU, with its tensors on the CPU
        monkeypatch.setattr(
            Runtime, "output", lambda self, *given: DeviceOutput("cpu", *given, self.buffers)
        )
        loader = ImageLoader(classified, 8, (20, 27), seed=1, **options)
        loader._epochs.runtime.delivers_on_device = True
    else:
        loader = ImageLoader(classified, 8, (20, 27), seed=1, device=device, **options)
    assert_same_batches([[item.cpu() for item in batch] for batch in loader], expected)


def test_soft_labels_and_the_other_fields(classified):
    options = {"fields": ["soft", "filename"], "batch_size": 40}
    ((images, soft, names),) = batches(classified, **options)
    ((mixed, blended, same_names),) = batches(classified, mix=v2.MixUp(), **options)
    soft = soft.float()
    share = ((blended - soft.roll(1, 0)) / (soft - soft.roll(1, 0)))[:, 0].median()
    torch.testing.assert_close(blended, soft.roll(1, 0).lerp(soft, share))
    torch.testing.assert_close(mixed, images.roll(1, 0).lerp(images, share), atol=1e-4, rtol=0)
    assert same_names == names


def test_timms_multi_labels_are_smoothed_towards_a_half(tmp_path):
    data = write_images(tmp_path, [jpeg(20, 20)] * 2, extra=lambda _: {"tags": [1, 0, 0, 1]})
    mix = timm.data.Mixup(num_classes=4, label_smoothing=0.2, multi_label=True)
    ((_, labels),) = batches(data, mix=mix, fields=["tags"])
    torch.testing.assert_close(labels, torch.tensor([[0.9, 0.1, 0.1, 0.9]] * 2))


def test_a_negative_label_is_not_mixed_as_the_last_class(tmp_path):
    data = write_images(tmp_path, [jpeg(20, 20)] * 2, extra=lambda i: {"class/label": -i})
    with pytest.raises(DataError, match="its label is -1"):
        batches(data, mix=v2.MixUp(num_classes=4))


def test_timms_mixup_can_be_switched_off_between_epochs(classified):
    mix = timm.data.Mixup(num_classes=10)
    loader = ImageLoader(classified, 40, 8, mix=mix, seed=0)
    assert next(iter(loader))[1].amax(1).min() < 0.9
    mix.mixup_enabled = False
    torch.testing.assert_close(next(iter(loader))[1].amax(1), torch.full((40,), 0.91))


def test_bad_samples_are_mixed_with_none(tmp_path, engine):
    files = [jpeg(40, 30, i) for i in range(8)]
    files[3] = files[3][:700]
    data = write_images(
        tmp_path, files, index=False, extra=lambda i: {"class/label": i + 2 * (i == 5)}
    )
    options = {"train": False, "mix": v2.MixUp(num_classes=7, alpha=50), **engine}
    with pytest.raises(DataError, match="photo5.jpg: its label is 7, but mix has num_classes=7"):
        batches(data, subset=[4, 5], **options)
    ((images, labels),) = batches(data, on_error="skip", **options)
    assert_same_batches([(images, labels)], batches(data, subset=[0, 1, 2, 4, 6], **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mix": v2.MixUp()}, "needs num_classes"),
        ({"mix": v2.MixUp(num_classes=9), "fields": ()}, "first of fields, but there is none"),
        ({"mix": v2.MixUp(num_classes=9), "fields": ["filename"]}, "'filename' has no fixed"),
        ({"mix": v2.MixUp(num_classes=9), "fields": ["soft"]}, "has 2 values"),
        ({"mix": v2.MixUp(num_classes=9), "views": [View(8)]}, "drop views"),
        ({"mix": [v2.MixUp(num_classes=9)]}, "RandomChoice"),
        ({"mix": augment.RandomInvert()}, "must be a MixUp"),
        ({"augment": [v2.CutMix(num_classes=9)]}, "pass them as mix"),
        ({"repeats": 0}, "repeats must be at least 1"),
        ({"repeats": 2, "shuffle": False}, "needs a shuffled order"),
        ({"repeats": 2, "sampler": range(4)}, "drop repeats"),
        ({"batch_transform": 3}, "must be callable"),
    ],
)
def test_what_cannot_work_is_refused_at_once(classified, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ImageLoader(classified, 4, **options)


@pytest.mark.parametrize("views", [None, [View(12, count=2), View(9, augment=v2.Grayscale(3))]])
def test_repeats_share_a_decode_and_keep_their_own_crops(tmp_path, views):
    """A damaged record fails in each of its copies, and harms no neighbour."""
    images = [jpeg(90 + i, 70, i, progressive=i == 5) for i in range(30)]
    images[7] = encode(pillow_image(images[7]), "PNG")
    data = write_images(tmp_path, images, part_records=30)
    part = bytearray((data / "part-00000").read_bytes())
    for image in images[10:20]:
        part[part.index(image) + len(image) - 9] ^= 1
    (data / "part-00000").write_bytes(part)

    def epochs(**how):
        options = {"fields": ["class/label", "filename"], "on_error": "skip", "max_skipped": 999}
        sized = {"views": views} if views else {"size": 20}
        loader = ImageLoader(data, 30, seed=1, repeats=3, **sized, **options, **how)
        return [batch for _ in range(6) for batch in loader]

    # With so many threads, each copy is a task of its own.
    shared, apart = epochs(num_threads=1), epochs(num_threads=16)
    for (ours, labels, names), (theirs, *fields) in zip(shared, apart, strict=True):
        assert all(map(torch.equal, ours, theirs))
        assert labels.equal(fields[0])
        assert names == fields[1]
        assert len(set(names)) < len(names)
        assert not set(map(str, names)) & {f"photo{i}.jpg" for i in range(10, 20)}


def test_an_unknown_mix_runs_in_python(classified):
    class Doubling(v2.MixUp):
        def forward(self, images, labels):
            return 2 * images, -labels

    with pytest.warns(UserWarning, match="mix runs Doubling in Python"):
        loader = ImageLoader(classified, 8, (20, 27), seed=1, mix=Doubling(), with_index=True)
    expected = [(2 * a, -b, c) for a, b, c in batches(classified, with_index=True)]
    assert_same_batches(list(loader), expected)
    assert loader.stats.python_steps["mix"] > 0


def numbers_of(data, ranks, **options):
    """By rank."""
    options |= {"size": 4, "fields": (), "with_index": True, "world_size": ranks}
    return [torch.cat([n for _, n in batches(data, 5, rank=r, **options)]) for r in range(ranks)]


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_repeats_are_dealt_to_the_ranks_as_by_deits_sampler(classified, ranks):
    (order,) = numbers_of(classified, 1)
    dealt = [order.repeat_interleave(3)[rank:40:ranks] for rank in range(ranks)]
    assert_same_batches(numbers_of(classified, ranks, repeats=3), dealt)


def test_in_blocks_repeats_stay_on_their_rank(classified):
    options = {"shuffle": "block", "block_size": 4, "mixed_blocks": 2}
    expected = [each.repeat_interleave(3)[:20] for each in numbers_of(classified, 2, **options)]
    assert_same_batches(numbers_of(classified, 2, repeats=3, **options), expected)


def test_repeats_differ_in_their_pixels_and_belong_to_the_state(classified):
    loader = ImageLoader(classified, 6, 16, repeats=3, with_index=True, seed=0)
    images, _, numbers = next(iter(loader))
    assert len(numbers.unique()) == 2 and len(images.unique(dim=0)) == 6
    with pytest.raises(ValueError, match="another order.*3 repeats"):
        ImageLoader(classified, 6).load_state_dict(loader.state_dict())


def test_batch_transform_runs_in_the_background_with_its_own_generator(classified):
    def change(batch):
        assert threading.current_thread() is not threading.main_thread()
        return {"x": batch[0].mean(), "y": batch[1], "noise": torch.rand(())}

    options = {"mix": v2.CutMix(num_classes=10), "batch_size": 4}
    before, plain = torch.get_rng_state(), batches(classified, **options)
    changed = batches(classified, batch_transform=change, **options)
    assert_same_batches([(b["x"], b["y"]) for b in changed], [(x.mean(), y) for x, y in plain])
    assert len({float(batch["noise"]) for batch in changed}) == 10
    assert_same_batches(batches(classified, batch_transform=change, prefetch=5, **options), changed)
    assert torch.get_rng_state().equal(before)


def test_an_error_in_batch_transform_costs_only_its_batch(classified):
    def change(batch):
        if 9 in batch[-1]:
            raise StopIteration
        return batch[-1].tolist()

    options = {"train": False, "with_index": True, "batch_transform": change}
    iterator = iter(ImageLoader(classified, 4, 8, **options))
    assert list(itertools.islice(iterator, 2)) == np.arange(8).reshape(2, 4).tolist()
    with pytest.raises(RuntimeError, match="batch_transform raised StopIteration"):
        next(iterator)
    assert next(iterator) == [12, 13, 14, 15]
