"""Resizes images in the core, or with the same result in torch on any device."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from ofpipe import _core
from ofpipe._backends.transfer import sent
from ofpipe._base.memory import BufferPool
from ofpipe._plan.crops import Sizes
from ofpipe.nn._ragged import host_arrays
from ofpipe.nn._taps import ResizeSteps, ResizeTaps, resize_steps

_MOST_NATIVE_CHANNELS = 4
# These bound the terms of one torch call. On a CPU they must fit the cache, and a GPU wants many.
_MOST_TERMS_ON_CPU, _MOST_TERMS_ON_GPU = 1 << 18, 1 << 25


def resample(
    images: list[torch.Tensor],
    shapes: NDArray[np.int64],
    sizes: Sizes,
    method: str,
    engine: "_core.native.Engine | None",
    buffers: BufferPool,
) -> torch.Tensor:
    """Returns each image at its (width, height), flattened and laid end to end."""
    is_uint8 = images[0].dtype == torch.uint8
    steps = [
        resize_steps(method, (shape[1], shape[0]), (width, height), is_uint8)
        for shape, (width, height) in zip(shapes.tolist(), sizes.tolist(), strict=True)
    ]
    if engine is None or shapes[:, 2].max() > _MOST_NATIVE_CHANNELS:
        results: dict[int, torch.Tensor] = {}
        for rows in _groups(images, steps):
            resized = _with_torch([images[row] for row in rows], [steps[row] for row in rows])
            for row, image in zip(rows, resized, strict=True):
                width, height = sizes[row].tolist()
                results[row] = image[:height, :width].flatten()
        return torch.cat([results[row] for row in range(len(images))])
    out = buffers.take(int(sizes.prod(axis=1, dtype=np.int64) @ shapes[:, 2]))
    engine.resample(
        host_arrays(images),
        shapes,
        [each.across.packed for each in steps],
        [each.down.packed for each in steps],
        np.array([value for each in steps for value in each.rounding], np.float32).reshape(-1, 3),
        sizes,
        out,
    )
    return torch.from_numpy(out)


def _groups(images: list[torch.Tensor], steps: list[ResizeSteps]) -> Iterator[list[int]]:
    """Yields the rows of images that take the same arithmetic, and are of about one height."""
    most = _MOST_TERMS_ON_CPU if images[0].is_cpu else _MOST_TERMS_ON_GPU
    alike = defaultdict(list)
    for row in sorted(range(len(images)), key=lambda row: steps[row].down.length):
        across, down, rounding = steps[row]
        alike[images[row].shape[2], across.count, down.count, rounding].append(row)
    for (channels, *counts, _), rows in alike.items():
        group, width, height = list[int](), 0, 0
        for row in rows:
            across, down, _ = steps[row]
            sides = max(across.length, across.outputs), max(down.length, down.outputs)
            width, height = max(width, sides[0]), max(height, sides[1])
            if group and (len(group) + 1) * width * height * channels * max(counts) > most:
                yield group
                group, (width, height) = [], sides
            group.append(row)
        yield group


def _with_torch(images: list[torch.Tensor], steps: list[ResizeSteps]) -> torch.Tensor:
    """Resizes one group. Each result lies at the top left of (count, height, width, channels)."""
    # Gathering whole rows is much faster than gathering pixels, so each axis goes first in turn.
    narrow = _added(_terms(_transposed(images), [each.across for each in steps])).transpose(1, 2)
    down, (fixed_point, scale, bias) = [each.down for each in steps], steps[0].rounding
    if fixed_point:
        terms = _terms(narrow.int() >> 4, down, np.int32) >> 16
        return ((_added(terms) + 2) >> 2).to(torch.uint8)
    result = _added(_terms(narrow, down))
    if scale != 1:
        result = result * scale + bias
    return to_uint8(result) if images[0].dtype == torch.uint8 else result


def _transposed(images: list[torch.Tensor]) -> torch.Tensor:
    """Stacks images as (count, width, height, channels). No tap reads the padding."""
    heights, widths, channels = zip(*(image.shape for image in images), strict=True)
    columns = images[0].new_empty(len(images), max(widths), max(heights), channels[0])
    for i, image in enumerate(images):
        columns[i, : widths[i], : heights[i]] = image.transpose(0, 1)
    return columns


def to_uint8(values: torch.Tensor) -> torch.Tensor:
    return values.round().clamp_(0, 255).to(torch.uint8)


def _terms(
    images: torch.Tensor, taps: list[ResizeTaps], dtype: DTypeLike = np.float32
) -> torch.Tensor:
    """Returns the weighted slices along the images' first axis: (taps, images, outputs, ...)."""
    shape = taps[0].count, len(taps), max(each.outputs for each in taps)
    indices, weights = np.zeros(shape, np.int64), np.zeros(shape, dtype)
    for i, each in enumerate(taps):
        indices[:, i, : each.outputs], weights[:, i, : each.outputs] = each.sources, each.weights.T
    indices += np.arange(len(taps))[:, None] * images.shape[1]
    slices = images.contiguous().flatten(0, 1)
    gathered = slices.index_select(0, sent(torch.from_numpy(indices.ravel()), images.device))
    factors = sent(torch.from_numpy(weights[..., None, None]), images.device)
    return gathered.view(*shape, *images.shape[2:]) * factors


def _added(terms: torch.Tensor) -> torch.Tensor:
    """Adds the terms in the core's order, since torch's sum would round otherwise."""
    total = terms[0]
    for term in terms[1:]:
        total = total + term
    return total
