"""Translates torchvision's objects, of both its APIs, into our steps."""

import copy
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from ofpipe._augment import colors, containers, erasing, frames, mixes, policies, warps
from ofpipe._augment.step import Step
from ofpipe._base import checks
from ofpipe._plan.programs import Size


def _same_settings(ours: Any, theirs: Any, **given: Any) -> Step:
    """Builds the class `ours` from `given`, and from the attributes that its arguments name."""
    names = [each.name for each in fields(ours) if each.name not in given]
    settings = {name: getattr(theirs, name) for name in names} | given
    if isinstance(fill := settings.get("fill"), dict):
        settings["fill"] = fill.get(Image.Image, fill.get("others"))
    if "transforms" in settings:
        settings["transforms"] = list(settings["transforms"])
    step: Step = ours(**settings)
    return step


def _is_v2(theirs: Any) -> bool:
    return ".v2." in type(theirs).__module__


def _crop(theirs: Any) -> Step:
    if not _is_v2(theirs):  # it pads twice, so that the second reflection shows the first
        pad = _same_settings(frames.Pad, theirs, padding=theirs.padding or 0)
        return containers.Compose([pad, _same_settings(frames.RandomCrop, theirs, padding=None)])
    left, right, top, bottom = theirs.padding or [0] * 4
    return _same_settings(frames.RandomCrop, theirs, padding=(left, top, right, bottom))


def _erasing(theirs: Any) -> Step:
    value = "random" if theirs.value is None else theirs.value
    return _same_settings(erasing.RandomErasing, theirs, value=value, count=1)


def _mix(ours: Any, theirs: Any) -> Step:
    if theirs._labels_getter.__name__ != "_find_labels_default_heuristic":
        raise ValueError("it has a labels_getter of its own")
    return _same_settings(ours, theirs, label_smoothing=0.0)


def _policy(ours: Any, theirs: Any) -> Step:
    given = {}
    if ours is policies.AutoAugment:
        given["policy"] = theirs._policies if _is_v2(theirs) else theirs.policies
    policy = _same_settings(ours, theirs, **given)
    assert isinstance(policy, policies.Policy)
    frozen = copy.copy(theirs)  # a change within an epoch waits for the next
    if _is_v2(theirs):
        frozen._AUGMENTATION_SPACE = dict(theirs._AUGMENTATION_SPACE)
    space = partial(_space_of, frozen)
    space((224, 224))  # so that a space which cannot be read is known now
    return policies.ForeignPolicy(policy, space)


def _space_of(theirs: Any, size: Size) -> policies.Space:
    bins = getattr(theirs, "num_magnitude_bins", 10)
    if _is_v2(theirs):
        given = {
            name: (strengths(bins, *size), is_signed)
            for name, (strengths, is_signed) in theirs._AUGMENTATION_SPACE.items()
        }
    elif type(theirs).__name__ == "TrivialAugmentWide":
        given = theirs._augmentation_space(bins)
    else:
        given = theirs._augmentation_space(bins, size)
    space = {}
    for name, (strengths, is_signed) in given.items():
        checks.choice("an operation's name", name, policies.OPERATIONS)
        values = np.zeros(1) if strengths is None else strengths.double().numpy(force=True).ravel()
        space[name] = 255 * values if name == "Solarize" and _is_v2(theirs) else values, is_signed
    return space


_ALIKE = [
    *(containers.Compose, containers.RandomApply, containers.RandomChoice, containers.RandomOrder),
    *(colors.ColorJitter, colors.Grayscale, colors.RandomGrayscale, colors.GaussianBlur),
    *(colors.RandomInvert, colors.RandomSolarize, colors.RandomPosterize, colors.RandomEqualize),
    *(colors.RandomAutocontrast, colors.RandomAdjustSharpness),
    *(frames.RandomHorizontalFlip, frames.RandomVerticalFlip, frames.Pad, frames.CenterCrop),
    *(warps.RandomRotation, warps.RandomAffine),
]
_POLICIES = [policies.TrivialAugmentWide, policies.RandAugment, policies.AutoAugment]
READERS: dict[str, Callable[[Any], Step]] = {
    **{ours.__name__: partial(_same_settings, ours) for ours in _ALIKE},
    **{ours.__name__: partial(_policy, ours) for ours in _POLICIES},
    "Identity": lambda _: containers.Compose([]),
    "RandomCrop": _crop,
    "RandomErasing": _erasing,
    "MixUp": partial(_mix, mixes.MixUp),
    "CutMix": partial(_mix, mixes.CutMix),
}
