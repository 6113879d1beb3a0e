"""Offers steps for `augment=` and `mix=`, under torchvision's names and with its arguments.

They hold settings, and a loader does their work. Loaders also take torchvision's and timm's own
objects, so these are for programs that have neither. docs/augmentation.md has the recipes.
"""

from ofpipe._augment.colors import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    PillowBlur,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from ofpipe._augment.containers import Compose, OnPillow, RandomApply, RandomChoice, RandomOrder
from ofpipe._augment.erasing import RandomErasing
from ofpipe._augment.frames import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)
from ofpipe._augment.mixes import CutMix, MixUp
from ofpipe._augment.policies import AutoAugment, RandAugment, ThreeAugment, TrivialAugmentWide
from ofpipe._augment.timm_policies import TimmRandAugment
from ofpipe._augment.warps import RandomAffine, RandomRotation

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "MixUp",
    "OnPillow",
    "Pad",
    "PillowBlur",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomOrder",
    "RandomPosterize",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "ThreeAugment",
    "TimmRandAugment",
    "TrivialAugmentWide",
]
