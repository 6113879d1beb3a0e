"""Resizes images: in the core, or with the same result in torch on any device."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._plan.crops import Sizes
from ofpipe.nn._resources import PixelWork, host_arrays, sent
from ofpipe.nn._taps import ResizeSteps, Taps, resize_steps

_MOST_NATIVE_CHANNELS = 4


def resample(
    images: list[torch.Tensor],
    shapes: NDArray[np.int64],
    sizes: Sizes,
    method: str,
    work: PixelWork,
) -> torch.Tensor:
    """Each image at its (width, height) and in its own type, flattened and laid end to end."""
    is_uint8 = images[0].dtype == torch.uint8
    steps = [
        resize_steps(method, (shape[1], shape[0]), (width, height), is_uint8)
        for shape, (width, height) in zip(shapes.tolist(), sizes.tolist(), strict=True)
    ]
    engine = work.engine_for(images[0])
    if engine is None or shapes[:, 2].max() > _MOST_NATIVE_CHANNELS:
        return torch.cat([result.flatten() for result in map(_with_torch, images, steps)])
    out = work.buffers.take(int(sizes.prod(axis=1, dtype=np.int64) @ shapes[:, 2]))
    engine.resample(
        host_arrays(images),
        shapes,
        [each.across.packed for each in steps],
        [each.down.packed for each in steps],
        np.array([each.rounding for each in steps], np.float32),
        sizes,
        out,
    )
    return torch.from_numpy(out)


def _with_torch(image: torch.Tensor, steps: ResizeSteps) -> torch.Tensor:
    # Gathering whole rows is much faster than gathering pixels, so each axis goes first in turn.
    narrow = _added(_terms(image.transpose(0, 1), steps.across)).transpose(0, 1)
    fixed_point, scale, bias = steps.rounding
    if fixed_point:
        terms = _terms(narrow.int() >> 4, steps.down, torch.int32) >> 16
        return ((_added(terms) + 2) >> 2).to(torch.uint8)
    result = _added(_terms(narrow, steps.down))
    if scale != 1:
        result = result * scale + bias
    return to_uint8(result) if image.dtype == torch.uint8 else result


def to_uint8(values: torch.Tensor) -> torch.Tensor:
    return values.round().clamp_(0, 255).to(torch.uint8)


def _terms(image: torch.Tensor, taps: Taps, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """The weighted slices along the first axis: (taps, outputs, ...)."""
    indices, weights = _on_device(taps, image.device, dtype)
    gathered = image.contiguous().index_select(0, indices)
    return gathered.view(*weights.shape[:2], *image.shape[1:]) * weights


def _added(terms: torch.Tensor) -> torch.Tensor:
    """From the first to the last, as the core adds them; torch's sum has an order of its own."""
    total = terms[0]
    for term in terms[1:]:
        total = total + term
    return total


@lru_cache(maxsize=2048)
def _on_device(
    taps: Taps, device: torch.device, dtype: torch.dtype
) -> tuple[torch.Tensor, torch.Tensor]:
    indices = (taps.first + np.arange(taps.weights.shape[1])[:, None]).clip(0, taps.length - 1)
    with torch.inference_mode(False):  # they outlive the call
        weights = torch.tensor(taps.weights.T[:, :, None, None], dtype=dtype, device="cpu")
        return sent(torch.from_numpy(indices.ravel()), device), sent(weights, device)
