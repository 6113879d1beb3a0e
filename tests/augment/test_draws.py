"""The draws have the distributions of the originals, and follow from the plan alone."""

import random
from collections import Counter

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image, ImageEnhance, ImageOps
from support import assert_same_batches, distribution_distance
from timm.data import mixup
from timm.data.random_erasing import RandomErasing as TimmErasing
from torchvision import transforms as v1
from torchvision.transforms import v2

from ofpipe import ImageLoader, View, augment
from ofpipe._augment import program_cache
from ofpipe._augment.translation import read
from ofpipe._plan.program_builder import ProgramBuilder
from ofpipe._plan.programs import NEW_ROUNDING, OperationKind

SIZE = (12, 16)
THEIR_DRAWS = 2000


def drawn(step, count=40_000, size=SIZE):
    """Each sample's operations."""
    read(step)._draw(builder := ProgramBuilder(7, np.arange(count), size))
    assert not builder.callables
    operations, bounds = builder.programs()
    return [operations[start:end] for start, _, end in bounds.tolist()]


@pytest.fixture(autouse=True)
def seeded():
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        yield
    random.setstate(states[0]), np.random.set_state(states[1])


def assert_same_distribution(ours, theirs):
    """Column by column. A sound column passes with a chance of 1 - 1e-5."""
    ours, theirs = (np.round(np.reshape(each, (len(each), -1)), 4) for each in (ours, theirs))
    limit = 2.5 * np.sqrt(1 / len(ours) + 1 / len(theirs))
    for column, pair in enumerate(zip(ours.T, theirs.T, strict=True)):
        assert distribution_distance(*pair) < limit, column


def assert_same_shares(ours, theirs):
    counts = Counter(ours), Counter(theirs)
    for key in counts[0] | counts[1]:
        expected = counts[0][key] / len(ours) * len(theirs)
        assert abs(np.sqrt(counts[1][key]) - np.sqrt(expected)) < 2.5, key


@pytest.fixture
def record(monkeypatch):
    """Gives the operations that a transform asks of Pillow, in the form of ours."""
    found = []

    def spy(owner, name, describe):
        def note(first, *arguments, **options):
            found.append(describe(first, *arguments, **options))
            return first if isinstance(first, Image.Image) else first.image

        monkeypatch.setattr(owner, name, note)

    def warp(_, size, method, matrix, resample, fillcolor):
        return [OperationKind.WARP, *matrix, max(resample - 1, 0)]

    names = {
        "Brightness": OperationKind.BRIGHTNESS,
        "Contrast": OperationKind.CONTRAST,
        "Color": OperationKind.SATURATION,
    }
    for name, kind in (names | {"Sharpness": OperationKind.SHARPNESS}).items():
        spy(
            getattr(ImageEnhance, name),
            "enhance",
            lambda _, by, kind=kind: [kind, by, NEW_ROUNDING],
        )
    monkeypatch.setattr(ImageEnhance.Sharpness, "__init__", ImageEnhance.Brightness.__init__)
    spy(Image.Image, "transform", warp)
    spy(Image.Image, "filter", lambda _, blur: [OperationKind.BOX_BLUR, blur.radius])
    spy(
        Image.Image,
        "point",
        lambda _, t: (
            [OperationKind.POSTERIZE, 0] if callable(t) else [OperationKind.SOLARIZE_ADD, t[0]]
        ),
    )
    spy(ImageOps, "posterize", lambda _, bits: [OperationKind.POSTERIZE, bits])
    spy(ImageOps, "solarize", lambda _, threshold: [OperationKind.SOLARIZE, threshold])
    spy(ImageOps, "invert", lambda _: [OperationKind.SOLARIZE, 0])
    spy(ImageOps, "equalize", lambda _: [OperationKind.EQUALIZE, 0])
    spy(ImageOps, "autocontrast", lambda _: [OperationKind.AUTOCONTRAST, 0, NEW_ROUNDING])

    def operations_of(step):
        found.clear()
        step(Image.new("RGB", SIZE[::-1]))
        return [np.pad(np.array(row, float), (0, 9 - len(row))) for row in found]

    return operations_of


def without_idle_warps(program):
    """Pillow makes no warp of a rotation by 0."""
    return [row for row in program if row[:7].tolist() != [OperationKind.WARP, 1, 0, 0, 0, 1, 0]]


def timm_policy(config):
    make = (
        timm.data.rand_augment_transform if "rand" in config else timm.data.auto_augment_transform
    )
    return make(config, {"translate_const": 5})


STEPS = {
    "trivial v1": (v1.TrivialAugmentWide(),),
    "trivial": (v2.TrivialAugmentWide(), augment.TrivialAugmentWide()),
    "rand v1": (v1.RandAugment(3, 5, 11),),
    "rand": (v2.RandAugment(), augment.RandAugment()),
    "imagenet": (v2.AutoAugment(), augment.AutoAugment()),
    "cifar10": (v1.AutoAugment(v1.AutoAugmentPolicy.CIFAR10), augment.AutoAugment("cifar10")),
    "svhn": (v2.AutoAugment(v2.AutoAugmentPolicy.SVHN), augment.AutoAugment("svhn")),
    **{
        config: (timm_policy(config), augment.TimmRandAugment(config))
        for config in ["rand-m9-mstd0.5-inc1", "rand-m14-n1-mmax12-mstd101-p0.9"]
    },
    **{
        config: (timm_policy(config),)
        for config in ["rand-n3-t3aw-p1", "rand-m5-mstd3-tweights", "v0", "originalr-mstd1", "3a"]
    },
    "jitter": (v2.ColorJitter(1.5, 0.4, (0.1, 0.2)), augment.ColorJitter(1.5, 0.4, (0.1, 0.2))),
    "rotation": (v1.RandomRotation(70), augment.RandomRotation(70)),
    "shift": (v2.RandomAffine(0, (0.3, 0.2)),),
    "affine": (
        v2.RandomAffine((5, 40), (0.3, 0.1), (0.5, 2), (-9, 20, 3, 30)),
        augment.RandomAffine((5, 40), (0.3, 0.1), (0.5, 2), (-9, 20, 3, 30)),
    ),
    **{
        f"containers {api.__name__}": (
            api.RandomOrder(
                [
                    api.RandomApply([api.RandomEqualize(0.9), api.RandomPosterize(3)], 0.3),
                    api.RandomChoice([api.RandomAutocontrast(1), api.RandomInvert(0.7)], [1, 4]),
                    api.Compose([api.RandomAdjustSharpness(2, 0.2)]),
                ]
            ),
        )
        for api in (v1, v2)
    },
}


@pytest.mark.parametrize("name", STEPS)
def test_operations_their_order_and_their_strengths(name, record):
    theirs = [without_idle_warps(record(STEPS[name][0])) for _ in range(THEIR_DRAWS)]
    for step in STEPS[name]:
        ours = list(map(without_idle_warps, drawn(step, 10_000)))
        for view in slice(None), slice(1), slice(1, 2):
            sequences = [
                [tuple(r[0] for r in rows[view]) for rows in each] for each in (ours, theirs)
            ]
            assert_same_shares(*sequences)
        rows = [np.array([row for rows in each for row in rows]) for each in (ours, theirs)]
        for kind in set(rows[1][:, 0]):
            assert_same_distribution(*(each[each[:, 0] == kind, 1:8] for each in rows))


def test_hue_blur_and_three_augment():
    jitter, blur = v2.ColorJitter(hue=0.1), v2.GaussianBlur(3, (0.5, 3))
    hues = [int(jitter.make_params([])["hue_factor"] * 255) % 256 for _ in range(THEIR_DRAWS)]
    assert_same_shares(np.concatenate(drawn(jitter))[:, 1].tolist(), hues)
    sigmas = [blur.make_params([])["sigma"][0] for _ in range(THEIR_DRAWS)]
    assert_same_distribution(np.concatenate(drawn(blur))[:, 1], sigmas)
    programs = np.stack(drawn(augment.ThreeAugment(), 3000))
    assert_same_shares(
        [OperationKind.SATURATION, OperationKind.SOLARIZE, OperationKind.BOX_BLUR],
        programs[:, 0, 0].tolist(),
    )
    assert_same_distribution(programs[:, 1:, 1].ravel(), np.linspace(0.7, 1.3, 9999))


@pytest.mark.parametrize(
    "step",
    [
        v2.RandomErasing(0.7),
        v1.RandomErasing(1, (0.7, 1), (0.2, 3)),
        TimmErasing(0.6, 0.1, 0.9, 0.2, 2, min_count=1, max_count=3, device="cpu"),
    ],
    ids=["v2", "v1, often too large", "timm"],
)
def test_erased_boxes(step):
    def measures(mask):
        rows, columns = mask.any(1), mask.any(0)
        return mask.sum(), rows.sum(), columns.sum(), rows.argmax(), columns.argmax()

    def mask_of(program):
        mask = np.zeros(SIZE, bool)
        for x, y, width, height in program[:, 1:5].astype(int):
            mask[y : y + height, x : x + width] = True
        return mask

    theirs = [measures(step(torch.ones(3, *SIZE))[0].numpy() == 0) for _ in range(THEIR_DRAWS)]
    assert_same_distribution([measures(mask_of(each)) for each in drawn(step, 5000)], theirs)


@pytest.mark.parametrize("alpha", [1e-3, 0.2, 0.8, 1, 30])
def test_the_share_of_mixup(alpha):
    shares = np.concatenate(drawn(v2.MixUp(alpha=alpha)))[:, 1]
    assert_same_distribution(shares, np.random.beta(alpha, alpha, 40_000))


def test_torchvisions_cutmix_boxes():
    step = v2.CutMix(alpha=0.7)
    theirs = [step.make_params([torch.ones(1, 3, *SIZE)]) for _ in range(THEIR_DRAWS)]
    _, _, x, y, width, height, share, *_ = np.concatenate(drawn(step)).T
    ours = np.stack([x, y, x + width, y + height, share], 1)
    assert_same_distribution(ours, [(*each["box"], each["lam_adjusted"]) for each in theirs])


@pytest.mark.parametrize(
    "options", [{}, {"cutmix_minmax": (0.2, 0.8)}, {"correct_lam": False, "switch_prob": 0.8}]
)
def test_timms_mixes(options):
    step, theirs = timm.data.Mixup(0.8, 0.6, prob=0.7, **options), []
    for _ in range(4 * THEIR_DRAWS):
        share, cuts = step._params_per_batch()
        row = share, 0, 0, 0, 0, share
        if cuts:
            box, share = mixup.cutmix_bbox_and_lam(
                SIZE, share, step.cutmix_minmax, step.correct_lam
            )
            row = 1, box[2], box[0], box[3] - box[2], box[1] - box[0], share
        theirs.append(row)
    ours = [each[0, 1:7] if len(each) else (1, 0, 0, 0, 0, 1) for each in drawn(step)]
    assert_same_distribution(ours, theirs)


def noisy(image):
    return image ^ torch.randint(8, (), dtype=torch.uint8)


RECIPE = [
    timm_policy("rand-m9-mstd0.5-inc1"),
    v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1), v2.GaussianBlur(3)]),
    v2.RandomErasing(value="random"),
]


@pytest.mark.filterwarnings("ignore:augment runs")
@pytest.mark.parametrize(
    "steps", [RECIPE, [v2.RandomApply([noisy]), *RECIPE]], ids=["core", "python"]
)
def test_the_same_on_any_threads_and_after_a_resume_on_any_ranks(classified, steps, monkeypatch):
    monkeypatch.setattr(program_cache, "_DRAWN_AT_ONCE", 16)

    def loader(batch_size, **options):
        views = [View(12, count=2, augment=steps), View(9, augment=steps)]
        return ImageLoader(classified, batch_size, views=views, seed=5, repeats=2, **options)

    def rows(batches):
        return torch.cat([torch.cat([view.flatten(1) for view in b[0]], 1) for b in batches])

    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    whole = loader(4, num_threads=1)
    next(batches := iter(whole))
    state, expected = whole.state_dict(), rows(batches)
    for rank in range(3):
        resumed = loader(5, num_threads=3, prefetch=4, rank=rank, world_size=3)
        resumed.load_state_dict(state)
        assert rows(resumed).equal(expected[(rank - 1) % 3 :: 3])
    assert states == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )


def test_a_mixed_run_resumes(classified):
    def loader(**options):
        mix = v2.RandomChoice([v2.MixUp(num_classes=10), v2.CutMix(num_classes=10)])
        return ImageLoader(classified, 4, 12, seed=2, augment=RECIPE, mix=mix, **options)

    first, resumed = loader(num_threads=1), loader(num_threads=3)
    for _ in zip(range(3), batches := iter(first), strict=False):
        pass
    resumed.load_state_dict(first.state_dict())
    assert_same_batches(list(resumed), list(batches))


def test_each_epoch_seed_view_and_copy_draws_anew(classified):
    steps = [v2.RandomErasing(1, value="random")]
    views = [View(9, count=2, augment=steps), View(9, augment=steps)]
    loaders = [
        ImageLoader(classified, 3, train=False, views=views, subset=[0] * 3) for _ in range(2)
    ]
    images = [torch.cat(views) for loader in 2 * loaders for views, _ in loader]
    assert len(torch.cat(images).unique(dim=0)) == 36
