"""Holds the rows of ofpipe.augment. Only a loader runs a step, so each side makes whole batches.

Those are of tiny files, so that decoding hides little. benchmarks/steps.py times kernels alone.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import timm.data
import torch
from PIL import ImageFilter, ImageOps
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import ofpipe
from call_rows.datasets import exhaust
from call_rows.inputs import Inputs
from call_rows.table import Calls, row
from ofpipe import augment

_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "AutoAugment": (),
    "CenterCrop": (24,),
    "ColorJitter": (0.4, 0.4, 0.4, 0.1),
    "GaussianBlur": (9,),
    "Grayscale": (3,),
    "Pad": (4,),
    "RandAugment": (),
    "RandomAdjustSharpness": (1.5, 1),
    "RandomAffine": (20, (0.1, 0.1)),
    "RandomAutocontrast": (1,),
    "RandomCrop": (24, 4),
    "RandomEqualize": (1,),
    "RandomErasing": (1,),
    "RandomGrayscale": (1,),
    "RandomHorizontalFlip": (1,),
    "RandomInvert": (1,),
    "RandomPosterize": (4, 1),
    "RandomRotation": (20,),
    "RandomSolarize": (128, 1),
    "RandomVerticalFlip": (1,),
    "TrivialAugmentWide": (),
}


def _batches(options: dict[str, Any], step: Callable[..., Any], data: Inputs) -> Calls:
    chosen, is_mix = range(data.batch_size), "mix" in options
    steps = [v2.RandomResizedCrop(data.side), v2.PILToTensor(), v2.ToDtype(torch.float32, True)]
    if not is_mix:
        steps.insert(3 if isinstance(step, v2.RandomErasing) else 1, step)
    dataset = torch.utils.data.Subset(ImageFolder(data.tiny_folder, v2.Compose(steps)), chosen)
    theirs = torch.utils.data.DataLoader(dataset, data.batch_size)
    ours = ofpipe.ImageLoader(
        data.tiny_parts, data.batch_size, data.side, subset=chosen, num_threads=1, **options
    )
    return partial(exhaust, ours), lambda: [step(*batch) if is_mix else batch for batch in theirs]


def _add(step: Any, peer: str, theirs: Callable[..., Any], keyword: str = "augment") -> None:
    row(f"augment.{type(step).__name__}", peer)(partial(_batches, {keyword: step}, theirs))


def _blurred(image: Any) -> Any:
    return image.filter(ImageFilter.GaussianBlur(1.5))


for name, arguments in _ARGUMENTS.items():
    _add(getattr(augment, name)(*arguments), "torchvision", getattr(v2, name)(*arguments))
for name in "Compose", "RandomApply", "RandomChoice", "RandomOrder":
    own, other = (getattr(m, name)([m.RandomInvert(), m.ColorJitter(0.4)]) for m in (augment, v2))
    _add(own, "torchvision", other)
for name in "MixUp", "CutMix":
    own, other = (getattr(module, name)(num_classes=1000) for module in (augment, v2))
    _add(own, "torchvision", other, "mix")
_add(augment.PillowBlur(1.5), "Pillow", _blurred)
_add(augment.OnPillow(ImageOps.invert), "Pillow", ImageOps.invert, "transform")
_add(augment.TimmRandAugment("rand-m9"), "timm", timm.data.rand_augment_transform("rand-m9", {}))
one_of_three = v2.RandomChoice([v2.Grayscale(3), ImageOps.solarize, _blurred])
_add(
    augment.ThreeAugment(), "torchvision", v2.Compose([one_of_three, v2.ColorJitter(0.3, 0.3, 0.3)])
)
