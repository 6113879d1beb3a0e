"""What has no kernel still works in its place, and says so. And what cannot work is refused."""

import copy
import pickle
import warnings

import pytest
import timm.data
import torch
from PIL import ImageOps
from support import assert_same_batches, run_python
from timm.data import auto_augment
from torchvision import transforms as v1
from torchvision.transforms import v2

from ofpipe import ImageLoader, View, augment


def loader_of(data, steps, **options):
    options = {"size": (14, 18), "dtype": torch.uint8, "seed": 1} | options
    return ImageLoader(data, 16, augment=steps, **options)


def images_of(data, steps, **options):
    return torch.cat([images for images, _ in loader_of(data, steps, **options)])


def negative(image):
    assert image.dtype == torch.uint8 and image.shape[0] == 3
    return 255 - image


class NotReallyEqualize(v2.RandomEqualize):
    def forward(self, image):
        return negative(image)


class NotReallyRandAugment(auto_augment.RandAugment):
    def __call__(self, image):
        return ImageOps.invert(image)


def hooked():
    step = v2.RandomHorizontalFlip(0)
    step.register_forward_hook(lambda _, __, image: v2.functional.invert(image))
    return step


def edited_operation():
    step = auto_augment.AugmentOp("Equalize", 1)
    step.aug_fn = lambda image, **_: ImageOps.invert(image)
    return auto_augment.RandAugment([step], 1)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (negative, "negative in Python.*no kernel.*uint8 tensor"),
        (NotReallyEqualize(1), "NotReallyEqualize in Python.*subclass of RandomEqualize"),
        (NotReallyRandAugment([]), "NotReallyRandAugment in Python.*a Pillow image"),
        (augment.OnPillow(ImageOps.invert), "invert in Python.*a Pillow image"),
        (hooked(), "RandomHorizontalFlip in Python.*hooks"),
        (edited_operation(), "AugmentOp in Python.*not timm's own"),
    ],
    ids=["function", "subclass", "timm's subclass", "on Pillow", "hook", "edited"],
)
def test_a_step_without_a_kernel_runs_in_its_place_and_warns_once(
    classified, engine, step, message
):
    def around(middle):
        inner = v2.Compose([v2.Pad(2, 50), middle, v2.CenterCrop(15)])
        return [v2.RandomPosterize(2, 1), inner, v2.RandomSolarize(99, 1)]

    options = {"dtype": torch.float32, "channels_last": True, **engine}
    with pytest.warns(UserWarning, match=message) as caught:
        loader = loader_of(classified, [*around(step), v2.RandomErasing(0)], **options)
        actual = [list(loader), list(loader)]
    assert len(caught) == 1 and caught[0].filename == __file__
    known = loader_of(classified, around(v2.RandomInvert(1)), **options)
    assert_same_batches(actual, [list(known), list(known)])
    ((name, seconds),) = loader.stats.python_steps.items()
    assert seconds == loader.stats.transform_seconds > 0 and f"In Python: {name} " in str(
        loader.stats
    )
    assert known.stats.transform_seconds == 0 < known.stats.augment_seconds


def test_a_setting_that_is_not_covered_runs_on_pillow(classified):
    step = v2.GaussianBlur((103, 1), 9.0)
    with pytest.warns(UserWarning, match="GaussianBlur in Python.*at most 101"):
        actual = images_of(classified, [step], size=(3, 60))
    assert actual.equal(step(images_of(classified, None, size=(3, 60))))


@pytest.mark.filterwarnings("ignore:augment runs")
def test_python_steps_in_containers_in_a_row_and_before_transform(classified, engine):
    chain = [v2.ToPILImage(), ImageOps.invert, v2.PILToTensor()]
    steps = [v1.RandomApply(torch.nn.ModuleList([v2.Compose(chain)]), 0.5)]
    plain = images_of(classified, None, **engine)
    actual = images_of(classified, steps, transform=lambda image: image // 2, **engine)
    is_negative = (actual == (255 - plain) // 2).flatten(1).all(1)
    assert 8 < is_negative.sum() < 32 and actual[~is_negative].equal(plain[~is_negative] // 2)


@pytest.mark.filterwarnings("ignore:augment runs")
def test_a_step_must_return_what_it_gets(classified):
    with pytest.raises(TypeError, match="ToDtype must return what it gets.*itself.*normalizes"):
        images_of(classified, [v2.ToDtype(torch.float32)])


ERASING, POSTERIZE = v2.RandomErasing(1, value=7), v2.RandomPosterize(1, 1)


@pytest.mark.parametrize(
    ("steps", "transform"),
    [
        ([ERASING, POSTERIZE], None),
        ([ERASING, negative], None),
        ([ERASING], negative),
        ([v2.RandomApply([ERASING]), v2.RandAugment()], None),
        ([v2.RandomChoice([POSTERIZE, ERASING]), POSTERIZE], None),
        ([v2.RandomOrder([POSTERIZE, ERASING])], None),
    ],
)
def test_no_step_may_come_after_erasing(classified, steps, transform):
    with pytest.raises(ValueError, match="erasing follows normalizing.*put it last"):
        loader_of(classified, steps, transform=transform)


def test_erasing_may_come_last_in_each_branch_and_twice(classified):
    steps = [POSTERIZE, v2.RandomChoice([POSTERIZE, ERASING]), ERASING]
    assert images_of(classified, steps).unique().tolist() == [0, 7, 128]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("rand-m9", "a step must be a transform or a function"),
        ([v2.RandAugment], "a step must be a transform or a function"),
        ([v2.RandomApply([v2.Pad(1)])], "RandomApply can leave 14 x 18 or 16 x 20"),
        ([v2.RandomChoice([v2.Pad(1), v2.Pad(2)])], "RandomChoice can leave"),
        ([v2.RandomCrop(15)], "larger than its image"),
        ([v2.RandomRotation(9, expand=True)], "a size of its own"),
        ([v2.Pad(9000)], "sides from 1 to 16384"),
        ([v2.GaussianBlur(29)], "reaches past"),
        ([v2.RandomErasing(), v2.Pad(1)], "no other step can come after it"),
    ],
)
def test_steps_that_cannot_work_are_refused_at_once(classified, steps, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loader_of(classified, steps)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ColorJitter", {"hue": 0.6}, "hue must be"),
        ("ColorJitter", {"contrast": -1}, "contrast must be"),
        ("GaussianBlur", {"kernel_size": 4}, "odd"),
        ("GaussianBlur", {"kernel_size": (3, 5, 7)}, "one or two"),
        ("PillowBlur", {"radius": 51}, "radius must be"),
        ("RandomSolarize", {"threshold": float("nan")}, "finite"),
        ("RandomInvert", {"p": 2}, "probability"),
        ("RandomRotation", {"degrees": 3, "interpolation": "lanczos"}, "must be one of"),
        ("RandomAffine", {"degrees": 3, "fill": (1, 2)}, "fill must be 1 or 3"),
        ("RandAugment", {"magnitude": 31}, "at most 30"),
        ("AutoAugment", {"policy": "v0"}, "'imagenet'"),
        ("TimmRandAugment", {"config": "rand-m9-x1"}, "pass timm's own object"),
        ("RandomChoice", {"transforms": [negative], "p": [0]}, "weight"),
        ("RandomErasing", {"value": "pixel"}, "'random'"),
        ("MixUp", {"alpha": 0}, "alpha must be"),
    ],
)
def test_our_steps_check_their_settings(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(augment, name)(**arguments)


def test_changed_settings_and_sizes_take_effect_in_the_next_epoch(classified):
    step = v2.RandomPosterize(1, 1)
    loader = loader_of(classified, [step, v2.Pad(1)])
    assert len(next(iter(loader))[0].unique()) == 2
    step.bits, loader.size = 2, 30
    images, _ = next(iter(loader))
    assert len(images.unique()) == 4 and images.shape == (16, 3, 32, 32)


def test_a_policy_changed_within_an_epoch_waits_for_the_next(classified):
    step = v2.TrivialAugmentWide()
    step._AUGMENTATION_SPACE = {"Invert": (lambda *_: None, False)}
    # These are more samples than the loader has drawn for by its first batch.
    options = {"size": 2, "train": False, "subset": [0] * 2000}
    negative = 255 - images_of(classified, None, **options | {"subset": [0]})
    loader = loader_of(classified, step, **options)
    next(batches := iter(loader))
    step._AUGMENTATION_SPACE["Identity"] = lambda *_: None, False
    assert all((images == negative).all() for images, _ in batches)
    assert not (next(iter(loader))[0] == negative).all()


def test_erasing_that_would_run_before_normalizing_is_refused(classified):
    class OwnErasing(v2.RandomErasing):
        pass

    with pytest.raises(ValueError, match="OwnErasing.*before normalizing.*batch_transform"):
        loader_of(classified, [OwnErasing()])


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (v2.Normalize([0.5], [0.5]), "leave that step out"),
        (auto_augment.augment_and_mix_transform("augmix-m3", {}), "does not repeat"),
    ],
)
def test_the_warning_says_what_else_to_expect(classified, step, advice):
    with pytest.warns(UserWarning, match=advice):
        loader_of(classified, [step])


@pytest.mark.filterwarnings("ignore:augment runs")
def test_an_error_in_a_python_step_names_the_step(classified):
    with pytest.raises(AttributeError) as caught:
        images_of(classified, [lambda image: image.filter(3)])
    assert "<lambda>" in caught.value.__notes__[0] and "OnPillow" in caught.value.__notes__[0]

    class Own(v1.Compose):
        pass

    with pytest.raises(TypeError, match="RandomInvert only holds settings"):
        images_of(classified, Own([augment.RandomInvert()]))


@pytest.mark.filterwarnings("error")
def test_more_forms_of_mix_have_kernels(classified):
    cut = v2.CutMix(num_classes=10)
    fast = timm.data.FastCollateMixup(num_classes=10)
    for mix in [v2.Compose([cut]), v2.RandomChoice([cut, v2.Identity()]), fast]:
        assert next(iter(loader_of(classified, None, mix=mix)))[1].shape == (16, 10)
    with pytest.raises(TypeError, match="same num_classes"):
        loader_of(classified, None, mix=v2.RandomChoice([cut, v2.MixUp(num_classes=11)]))


def test_an_edited_space_is_followed(classified):
    step = v2.TrivialAugmentWide()
    step._AUGMENTATION_SPACE = {"Invert": (lambda *_: None, False)}
    assert images_of(classified, step).equal(255 - images_of(classified, None))


def test_a_loader_with_steps_can_be_pickled(classified):
    steps = [timm.data.auto_augment_transform("3a", {}), v2.RandAugment(), augment.RandomErasing()]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loader = loader_of(classified, copy.deepcopy(steps), mix=v2.CutMix(num_classes=10))
        assert_same_batches(list(pickle.loads(pickle.dumps(loader))), list(loader))


@pytest.mark.parametrize("gap", [None, 1])
def test_several_views_are_what_each_is_alone(data, kernels, gap):
    """Their union is decoded once."""
    first, others = View(17, area=(0.5, 1)), [View(5, count=4), View((30, 9), area=(0.01, 1))]
    options = {"seed": 0, "interpolation": "bicubic", "reducing_gap": gap, "shuffle": False}

    def load(views):
        return next(iter(ImageLoader(data, 45, views=views, **options)))[0]

    together, speck = load([first, *others]), View(1, area=(1e-4, 1e-4))
    assert together[0].equal(load([first])[0])
    assert together[-1].equal(load([speck, speck, others[1]])[-1])


def test_dali_feeds_the_same_steps(classified, dali):
    plain = images_of(classified, None, backend=dali)
    actual = images_of(classified, [v2.RandomInvert(1), v2.Pad(1)], backend=dali)
    assert actual.equal(v2.Pad(1)(255 - plain))


def test_our_steps_need_neither_torchvision_nor_timm_nor_the_core(classified):
    code = """
        import sys
        sys.modules.update({"torchvision": None, "timm": None, "ofpipe._core._native": None})
        import ofpipe
        from ofpipe import augment as a
        steps = [a.TimmRandAugment(), a.AutoAugment(), a.RandomErasing(value="random")]
        loader = ofpipe.ImageLoader(sys.argv[1], 40, 9, augment=steps, mix=a.MixUp(num_classes=10))
        images, labels = next(iter(loader))
        print(loader.backend, *images.shape, *labels.shape)
    """
    result = run_python(code, classified)
    assert result.stdout == "pillow 40 3 9 9 40 10\n", result.stderr
