"""Normalizes, erases and mixes in torch, for a GPU and for the Pillow back end.

It gives the very values of ofpipe/_core/augment/finisher.cpp.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from ofpipe._backends.device_output import looked_up
from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.transfer import sent
from ofpipe._plan import draws
from ofpipe._plan.noise import QUANTILES, normal_quantiles
from ofpipe._plan.programs import Filling, Floats, Programs


def finished(
    images: torch.Tensor, form: PixelFormat, erasures: Programs, mixtures: Floats | None
) -> torch.Tensor:
    """Finishes uint8 images in the format's layout. Rows in `mixtures` count from their first."""
    if form.dtype == "uint8":
        values = images.float()
    else:
        values = looked_up(images, replace(form, dtype="float32"))
    planes = values.permute(0, 3, 1, 2) if form.channels_last else values
    scale, bias = _on(images, form.scale_and_bias()).view(2, -1, 1, 1)
    for row, (x, y, width, height), patch, is_noise in _patches(erasures, images):
        patch = patch[: form.channels]
        if is_noise and form.dtype == "uint8":  # noise is drawn as normalized values
            patch = (patch - bias) / scale
        planes[row, :, y : y + height, x : x + width] = patch
    if mixtures is not None:
        _mix(planes, mixtures)
    if form.dtype == "uint8":
        values.clamp_(0, 255).round_()
    dtype: torch.dtype = getattr(torch, form.dtype)
    return values.to(dtype)


def _on(like: torch.Tensor, array: np.ndarray) -> torch.Tensor:
    return sent(torch.from_numpy(np.ascontiguousarray(array)), like.device)


def _patches(
    erasures: Programs, like: torch.Tensor
) -> Iterator[tuple[int, list[int], torch.Tensor, bool]]:
    """Yields each erasure's row, box and values, and whether those are noise.

    All values come from one calculation, since each call to a GPU costs as much as a patch.
    """
    starts, _, ends = erasures.bounds.T
    rows = np.arange(len(starts)).repeat(ends - starts)
    if not len(rows):
        return
    numbers = starts[rows] + np.arange(len(rows)) - rows.searchsorted(rows)
    arguments = erasures.operations[numbers, 1:]
    boxes, fillings = arguments[:, :4].astype(np.int64), arguments[:, 4]
    is_noise = fillings != Filling.VALUE
    pixels = np.where(fillings == Filling.NOISE, boxes[:, 2] * boxes[:, 3], 1)
    noises = _noise((arguments[:, 5] * is_noise).astype(np.int64), pixels, like)
    colors = _on(like, arguments[:, 5:].astype(np.float32))
    for i, (row, box) in enumerate(zip(rows.tolist(), boxes.tolist(), strict=True)):
        shape = (3, box[3], box[2]) if fillings[i] == Filling.NOISE else (3, 1, 1)
        yield row, box, (noises[i] if is_noise[i] else colors[i]).reshape(shape), is_noise[i]


def _noise(keys: np.ndarray, counts: np.ndarray, like: torch.Tensor) -> list[torch.Tensor]:
    """Returns noise (3, count) for each key. It is `draws.words` in int64, which wraps alike."""
    step, total = int(draws.STEP.view(np.int64)), int(counts.sum())
    starts = _on(like, keys - (counts.cumsum() - counts) * step)
    words = torch.arange(total, device=like.device) * step
    words += starts.repeat_interleave(_on(like, counts), output_size=total)
    for shift, factor in [*draws.ROUNDS, (draws.LAST_SHIFT, np.uint64(1))]:
        words ^= words >> int(shift) & (1 << 64 - int(shift)) - 1
        words *= int(factor.view(np.int64))
    picks = torch.stack([words >> 16 * channel & QUANTILES - 1 for channel in range(3)])
    return list(_quantiles(like.device)[picks].split(counts.tolist(), dim=1))


@cache
def _quantiles(device: torch.device) -> torch.Tensor:
    return torch.from_numpy(normal_quantiles()).to(device)  # waits, since all streams will read it


def _mix(planes: torch.Tensor, mixtures: Floats) -> None:
    shares, boxes = mixtures[:, 1], mixtures[:, 2:6].astype(np.int64)
    others = planes[_on(planes, mixtures[:, 0].astype(np.int64))]
    is_shared = (boxes == boxes[0]).all()
    for row in [slice(None)] if is_shared else boxes[:, 2].nonzero()[0].tolist():
        x, y, width, height = boxes[0 if is_shared else row].tolist()
        box = row, slice(None), slice(y, y + height), slice(x, x + width)
        planes[box] = others[box]
    if (shares != 1).any():
        own, other = _on(planes, np.array([shares, 1 - shares], np.float32)).view(2, -1, 1, 1, 1)
        planes.mul_(own).add_(others.mul_(other))
