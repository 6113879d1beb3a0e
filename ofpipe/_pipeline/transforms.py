"""Runs a user's functions on one image."""

import time
from typing import Any

import torch

from ofpipe._augment.containers import InPython, OnPillow
from ofpipe._pipeline.seeding import call_seeded
from ofpipe._pipeline.turns import turn

_WHOLE_TRANSFORM = (
    "ImageLoader itself crops, resizes, converts and normalizes. For a whole transform, keep your "
    "dataset and take ofpipe.DataLoader. Or pass only the steps between resizing and normalizing, "
    "as augment=[...], and a timm model's settings as data_config"
)


def call_steps(
    calls: list[tuple[InPython, int]], planes: Any, timings: list[Any], takes_turn: bool
) -> Any:
    """Passes a uint8 array (C, H, W) through steps with their seeds, and adds to `timings`.

    Only the last step must return such an image, so the steps may pass anything among them.
    """
    image = torch.from_numpy(planes)
    wanted = image.dtype, image.shape
    with turn(takes_turn):
        for step, seed in calls:
            began = time.perf_counter()
            try:
                image = call_seeded(step.name, step.function, seed, image)
            except Exception as error:  # Python prints notes from 3.11 on
                error.__notes__ = [*getattr(error, "__notes__", []), _hint(step)]
                raise
            timings.append((step.name, time.perf_counter() - began))
        if not isinstance(image, torch.Tensor) or (image.dtype, image.shape) != wanted:
            found = getattr(image, "dtype", type(image)), getattr(image, "shape", "")
            raise TypeError(
                f"{step.name} must return what it gets, {wanted}, not {found}. {_WHOLE_TRANSFORM}"
            )
        return image.numpy().copy() if takes_turn else image.numpy()  # it may be a scratch buffer


def _hint(step: InPython) -> str:
    if not step.reason:
        return f"This came from transform, which got a uint8 tensor (3, H, W). {_WHOLE_TRANSFORM}"
    if isinstance(step.function, OnPillow):
        return f"This came from the step {step.name} of augment, which got a Pillow image."
    return (
        f"This came from the step {step.name} of augment, which got a uint8 tensor (3, H, W). "
        "If it takes a Pillow image, wrap it in ofpipe.augment.OnPillow."
    )
