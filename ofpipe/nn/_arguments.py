"""Checks the arguments that several of OneFlow's modules take."""

import warnings
from typing import Any

import torch

from ofpipe._backends.formats import COLORS
from ofpipe._base import checks


def ignore_name(name: Any) -> None:
    if name is not None:
        warnings.warn("the argument `name` has no effect", stacklevel=3)


def refuse_placement(placement: Any, sbp: Any) -> None:
    if placement is not None or sbp is not None:
        raise ValueError(
            "placement and sbp are for OneFlow's global tensors, which torch does not have. Leave "
            "them out, start one process per device (torchrun), and give batch_size per rank: "
            "the reader splits its data over the ranks of torch.distributed by itself"
        )


def feature_key(key: Any) -> str:
    if not isinstance(key, str):
        raise TypeError(f"blob_name must be a feature's key as a str, not {key!r:.80}")
    return key


def channels_of(color_space: str) -> int:
    return 1 if checks.choice("color_space", color_space, COLORS) == "GRAY" else 3


def optional_seed(name: str, seed: Any) -> int | None:
    return None if seed is None else checks.integer(name, seed)


def sides(name: str, shape: Any, least: int) -> tuple[int, ...]:
    if not isinstance(shape, list | tuple):
        raise TypeError(f"{name} must be a list or tuple of integers, not {shape!r:.80}")
    return tuple(checks.integer(f"each side of {name}", side, least) for side in shape)


def mean_and_std(mean: Any, std: Any, counts: tuple[int, ...]) -> tuple[list[float], list[float]]:
    means = checks.finite_numbers("mean", mean, counts)
    stds = checks.finite_numbers("std", std, counts)
    if 0 in stds:
        raise ValueError(f"std must not be 0, but is {std!r:.80}")
    return list(means), list(stds)


def check_scale(module: str, mean: list[float], std: list[float]) -> None:
    """Refuses a mean or std that is made for pixels from 0 to 1."""
    wrong = [f"mean={mean}"] * (0 < max(mean) < 1) + [f"std={std}"] * (max(std) < 1)
    if wrong:
        raise ValueError(
            f"{module} normalizes uint8 pixels from 0 to 255, not from 0 to 1: "
            f"multiply {' and '.join(wrong)} by 255"
        )


def one_per_image(name: str, values: Any, count: int) -> torch.Tensor:
    tensor = torch.as_tensor(values)
    if tensor.shape != (count,):
        raise ValueError(
            f"{name} must have shape ({count},), one per image, not {(*tensor.shape,)}"
        )
    return tensor
