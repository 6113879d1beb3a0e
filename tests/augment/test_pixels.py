"""Each step against torchvision's or timm's own, on a Pillow image."""

import random
import warnings
from functools import cache

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image, ImageFilter
from support import ROOT, SAMPLE_PHOTOS, encode, jpeg, write_images
from timm.data import auto_augment
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from ofpipe import ImageLoader, _core, augment
from ofpipe._backends.pillow.operations import apply_operations
from ofpipe._plan.programs import OperationKind

pytestmark = pytest.mark.filterwarnings("error:augment runs")

SIZES = [(96, 128), (37, 61), (5, 3), (1, 9)]
MODES = [InterpolationMode.NEAREST, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC]
APIS = pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    paths = [*ROOT.glob("examples/photos/*.jpg"), *sorted(SAMPLE_PHOTOS.glob("*/*"))[:2]]
    files = [encode(Image.open(path).convert("RGB").resize((160, 130))) for path in sorted(paths)]
    flat = encode(Image.new("RGB", (9, 9), (255, 7, 90)), "PNG")
    files += [jpeg(128, 96, noise=128), jpeg(70, 50, subsampling="gray"), flat]
    return write_images(tmp_path_factory.mktemp("photos"), files)


def load(data, size, steps, engine, times=1):
    """(N, H, W, 3)"""
    options = {"train": False, "crop_fraction": 1, "dtype": torch.uint8, "fields": (), "seed": 0}
    loader = ImageLoader([data] * times, 4096, size, augment=steps, **options, **engine)
    return next(iter(loader))[0].permute(0, 2, 3, 1).numpy()


def applied(step, pixels):
    return np.asarray(step(Image.fromarray(np.ascontiguousarray(pixels))).convert("RGB"))


def is_alike(actual, expected, exact):
    """Where the original works in floats, most is equal, and the rest one level off."""
    if exact or actual.shape != expected.shape:
        return np.array_equal(actual, expected)
    difference = np.abs(actual.astype(int) - expected)
    return (difference > 1).mean() <= 0.001 and (difference > 0).sum() <= 0.15 * actual.size + 99


def check(data, ours, theirs, engine, exact=True, sizes=SIZES):
    for size in sizes:
        expected = np.stack([applied(theirs, each) for each in load(data, size, None, engine)])
        assert is_alike(load(data, size, [ours], engine), expected, exact), (ours, size)


@cache
def blurred(api, taps, sigma, size, pixels):
    """Makes torchvision's slow reference once for all engines."""
    return api.GaussianBlur(taps, sigma)(Image.frombytes("RGB", size, pixels))


def check_blur(data, api, taps, sigma, engine, sizes):
    def theirs(image):
        return blurred(api, taps, sigma, image.size, image.tobytes())

    check(data, api.GaussianBlur(taps, sigma), theirs, engine, exact=False, sizes=sizes)


def exact_steps(api):
    factors = [0, 0.1, 0.73, 1.3, 1.99, 40, 1e4]
    for name in "brightness", "contrast", "saturation":
        yield from (api.ColorJitter(**{name: (factor, factor)}) for factor in factors)
    yield from (api.RandomAdjustSharpness(factor, 1) for factor in factors)
    yield from (api.RandomSolarize(threshold, 1) for threshold in [0, 0.5, 128, 200.25, 255, 256])
    yield from (api.RandomPosterize(bits, 1) for bits in [1, 3, 8])
    for name in "Grayscale", "Invert", "Equalize", "Autocontrast", "HorizontalFlip", "VerticalFlip":
        yield getattr(api, f"Random{name}")(1)
    yield from [api.Grayscale(3), api.Grayscale(), api.CenterCrop((4, 40)), api.CenterCrop(7)]
    for mode in "constant", "edge", "reflect", "symmetric":
        yield api.Pad([1, 12, 7, 0], (9, 200, 77), mode)
    yield from [api.Pad(2, 99.7), api.Pad([3, 1])]


@APIS
def test_steps_in_integers_give_the_same_bytes(photos, engine, api):
    sizes = SIZES if api is v2 else SIZES[1:2]
    for step in exact_steps(api):
        check(photos, step, step, engine, sizes=sizes)
    # torchvision cuts a negative padding off with NumPy's integers, which Pillow 13.1.0 refuses.
    both, rest = (api.Pad([left, 2, 3, 0], padding_mode="reflect") for left in (-1, 0))
    check(photos, both, lambda image: rest(image.crop((1, 0, *image.size))), engine, sizes=sizes)


@APIS
def test_hue_and_gaussian_blur(photos, engine, api):
    for turn in -0.5, -0.013, 0.001, 0.1, 0.5:
        step = api.ColorJitter(hue=(turn, turn))
        check(photos, step, step, engine)
    for taps, sigma in (9, 0.1), (9, 0.45), (9, 2), (23, 1.3), ((3, 15), 4), (1, 1), (71, 300):
        check_blur(photos, api, taps, sigma, engine, SIZES[:2])
    check_blur(photos, api, 5, 1.0, engine, [(5, 3)])


def test_the_hue_of_every_colour(kernels):
    """One step of the hue's byte is up to six levels, so its ties must fall as Pillow's do."""
    colors = np.arange(1 << 24, dtype=np.uint32).view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    operations = np.array([[OperationKind.HUE, 37, 0, 0, 0, 0, 0, 0, 0]], np.float64)
    out = np.empty((3, 4096, 4096), np.uint8)
    _core.new_engine(0).get().apply(colors.transpose(2, 0, 1).copy(), operations, out)
    assert np.array_equal(out.transpose(1, 2, 0), apply_operations(colors, operations))


@pytest.mark.parametrize(
    "kind", [OperationKind.BRIGHTNESS, OperationKind.CONTRAST, OperationKind.SATURATION]
)
@pytest.mark.parametrize("new_rounding", [0, 1])
def test_enhancing_by_many_factors(kernels, kind, new_rounding):
    """Whole numbers stand in for Pillow's floats, but must not where those lie near a tie."""
    rng, engine = np.random.default_rng(0), _core.new_engine(0).get()
    planes = rng.integers(256, size=(3, 67, 61), dtype=np.uint8)
    luma = np.float32(Image.fromarray(planes.transpose(1, 2, 0).copy()).convert("L"))
    bases = {
        OperationKind.BRIGHTNESS: 0,
        OperationKind.CONTRAST: int(luma.mean() + 0.5),
        OperationKind.SATURATION: luma,
    }
    base, out = np.float32(bases[kind]), np.empty_like(planes)
    for factor in [*rng.uniform(0, 2, 300), *np.arange(-1, 3, 0.05), 1 + 1e-6, 16.9, 17.1]:
        engine.apply(planes, np.array([[kind, factor, new_rounding, *[0] * 6]], np.float64), out)
        floats = base + np.float32(factor) * (np.float32(planes) - base)
        expected = (floats + np.float32(new_rounding / 2)).clip(0, 255).astype(np.uint8)
        assert np.array_equal(out, expected), factor


@pytest.mark.parametrize("blur", [v2.GaussianBlur(9, 1.5), augment.PillowBlur(1.5)])
def test_blurs_after_gray(photos, engine, blur):
    """One plane is then blurred for all, but not once a step has brought colour back."""
    gray, colored = v2.Grayscale(3), v2.Pad(3, (200, 0, 90))
    for steps in [gray], [gray, colored]:
        apart = load(photos, (37, 61), [*steps, v2.RandomPosterize(8, 1), blur], engine)
        assert np.array_equal(load(photos, (37, 61), [*steps, blur], engine), apart)
        assert (apart[..., 0] == apart[..., 2]).all() == (colored not in steps)


@pytest.mark.parametrize("radius", [0, 0.1, 0.77, 1.4142135, 2, 6.3, 50])
def test_pillows_blur(photos, engine, radius):
    blur = ImageFilter.GaussianBlur(radius)
    check(photos, augment.PillowBlur(radius), lambda image: image.filter(blur), engine)


@APIS
@pytest.mark.parametrize("mode", MODES, ids=lambda mode: mode.value)
def test_warps(photos, engine, api, mode):
    how = {"interpolation": mode, "fill": (124, 16, 204)}
    steps = [api.RandomRotation((by, by), **how) for by in (0, 0.25, 30, -45, 90, 135, 180, 630)]
    steps += [
        api.RandomRotation((17, 17), mode, center=(3, -20), fill=255),
        api.RandomAffine((0, 0), scale=(0.75, 0.75), **how),
        api.RandomAffine((0, 0), scale=(40, 40), shear=(8, 8), **how),
        api.RandomAffine((11, 11), scale=(2**-9, 2**-9), **how),
        api.RandomAffine((0, 0), shear=(88, 88), center=(0, 0), **how),
        api.RandomAffine((0, 0), shear=(0, 0, -21, -21), **how),
        api.RandomAffine((-70, -70), None, (1.25, 1.25), (12, 12, -33, -33), **how),
    ]
    for step in steps:
        sizes = SIZES if api is v2 else SIZES[1:2]
        check(photos, step, step, engine, mode == InterpolationMode.NEAREST, sizes)


def check_outcomes(data, ours, outcomes, engine, times, size=(45, 50), exact=False):
    """Every result is one of `outcomes(image)`, and each of those comes."""
    plain, results = load(data, size, None, engine), load(data, size, [ours], engine, times)
    expected = [[np.asarray(each) for each in outcomes(Image.fromarray(p))] for p in plain]
    seen = set()
    for i, result in enumerate(results):
        options = enumerate(expected[i % len(plain)])
        matches = {number for number, each in options if is_alike(result, each, exact)}
        assert matches, ours
        seen |= matches
    assert seen == set(range(len(expected[0]))), ours


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("photo"), [jpeg(80, 70, 1)])


@pytest.mark.parametrize("magnitude", [0, 3.7, 10, 19])
def test_each_operation_of_timm(photo, engine, magnitude, monkeypatch):
    names = set(auto_augment.NAME_TO_OP) - {"GaussianBlurRand"}
    hparams = {"img_mean": (124, 116, 104), "translate_const": 21, "magnitude_max": 20}
    hparams |= {"translate_pct": 0.3} if magnitude == 10 else {}
    for name in sorted(names):
        step = auto_augment.AugmentOp(name, 1, magnitude, hparams)

        def outcomes(image, step=step):
            for sign in 0, 1:
                for way in 0, 1:
                    monkeypatch.setattr(random, "random", lambda sign=sign: sign)
                    monkeypatch.setattr(random, "choice", lambda ways, way=way: ways[way])
                    yield step(image)

        is_warp = name.startswith(("Rotate", "Shear", "Translate"))
        check_outcomes(photo, step, outcomes, engine, 40, exact=not is_warp)


def policy_outcomes(policy, level, image):
    bins = getattr(policy, "num_magnitude_bins", 10)
    for name, (strengths_of, is_signed) in policy._AUGMENTATION_SPACE.items():
        strengths = strengths_of(bins, image.height, image.width)
        for strength in [0] if strengths is None else strengths[level].reshape(-1).tolist():
            for sign in [1, -1] if is_signed else [1]:
                how = policy.interpolation, policy._fill
                yield policy._apply_image_or_video_transform(image, name, sign * strength, *how)


@pytest.mark.parametrize("api", [v1, v2, augment], ids=["v1", "v2", "ours"])
@pytest.mark.parametrize("mode", MODES[:2], ids=lambda mode: mode.value)
def test_each_operation_of_torchvisions_policies(photo, api, mode):
    def check_policy(name, arguments, level, times):
        ours, theirs = (getattr(each, name)(*arguments, mode, [1, 2, 250]) for each in (api, v2))
        exact = mode == InterpolationMode.NEAREST
        outcomes = lambda image: policy_outcomes(theirs, level, image)  # noqa: E731
        check_outcomes(photo, ours, outcomes, {}, times, (21, 34), exact)

    check_policy("TrivialAugmentWide", [3], slice(None), 700)
    check_policy("RandAugment", [1, 9, 31], 9, 250)
    check_policy("RandAugment", [1, 30, 31], 30, 250)


@APIS
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_a_random_crop_is_any_window_of_the_padded_image(photo, engine, api, mode):
    step = api.RandomCrop((9, 11), [2, 0, 0, 1], True, 30, mode)

    def outcomes(image):
        for seed in range(150):
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                yield step(image)

    check_outcomes(photo, step, outcomes, engine, 150, (10, 7), exact=True)


@APIS
def test_a_random_crop_pads_each_side_by_its_own_width(photo, api):
    step = api.RandomCrop((16, 11), [1, 2, 3, 4], fill=30)
    check(photo, step, step, {}, sizes=[(10, 7)])


def test_a_fill_by_type_is_that_of_a_pillow_image(photo):
    for fill in {Image.Image: 70, torch.Tensor: 9, "others": 200}, {torch.Tensor: 9, "others": 200}:
        step = v2.Pad(1, fill)
        check(photo, step, step, {}, sizes=[(5, 3)])


def test_a_nearest_warp_does_not_wrap_around_far_from_the_image(photo, engine):
    step = v2.RandomAffine((0, 0), scale=(2**-9, 2**-9), shear=(8, 8))
    check(photo, step, step, engine, sizes=[(5, 301)])


def test_a_whole_recipe_is_the_same_with_every_engine(photos, monkeypatch):
    steps = [
        timm.data.rand_augment_transform("rand-m9-n3-mstd0.5-inc1", {"interpolation": 0}),
        v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        augment.ThreeAugment(),
        v2.RandomCrop(30, 4, padding_mode="reflect"),
        v2.RandomErasing(value="random"),
    ]

    def loaded(backend, kernels):
        monkeypatch.setenv("OFPIPE_KERNELS", kernels)
        options = {"interpolation": "nearest", "seed": 3, "backend": backend, "augment": steps}
        return next(iter(ImageLoader([photos] * 9, 60, 33, **options)))[0]

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        expected = loaded("pillow", "portable")
    for kernels in _core.native.kernel_levels():
        assert loaded("native", kernels).equal(expected)
