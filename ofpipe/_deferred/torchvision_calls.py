"""Holds our versions of torchvision's functions that would go through an array.

They have the libraries' names, and return NotImplemented as those in `pillow_calls` do.
"""

from itertools import repeat
from typing import Any

import torch
from PIL import Image

from ofpipe._deferred import levels, torch_calls
from ofpipe._deferred.images import new_image, note_of, note_or_copy
from ofpipe._deferred.notes import CHANNELS, Note
from ofpipe._deferred.pillow_calls import GRAY, are_real, are_whole, expand, reframed, with_call
from ofpipe._deferred.tensors import TensorContent, TensorImage, content_of, new_tensor
from ofpipe._plan.programs import MOST_BLUR, PADDINGS, OperationKind

_ALL_NUMBERS = repeat((int, float))


def tensor_of(note: Note | None, divided: bool, channels_last: bool) -> Any:
    """Returns a deferred uint8 tensor (C, H, W), or with `divided` the floats of ToTensor."""
    # With a side of 1 the strides are ambiguous, and torch's choice among them is its own.
    if not note or min(note.size) < 2:
        return NotImplemented
    found: Any = levels.unchanged(CHANNELS[note.mode], channels_last)
    if divided:
        found = levels.apply(found, _as_floats, torch.get_default_dtype())
    if not found:
        return NotImplemented
    shape = CHANNELS[note.mode], *note.size[::-1]
    item = TensorImage(note.source, note.calls, found)
    return new_tensor(TensorContent([item], shape, found.channels_last))


def _as_floats(samples: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return samples.contiguous().to(dtype).div(255)


def to_tensor(pic: Any) -> Any:
    return tensor_of(note_or_copy(pic), divided=True, channels_last=True)


def pil_to_tensor(pic: Any) -> Any:
    return tensor_of(note_or_copy(pic), divided=False, channels_last=True)


def normalize(tensor: Any, mean: Any, std: Any, inplace: bool = False) -> Any:
    if not (content := content_of(tensor)) or content.dtype != torch.float32:
        return NotImplemented
    return torch_calls.on_levels(tensor, inplace, _normalized, _by_channel(mean), _by_channel(std))


def _by_channel(values: Any) -> Any:
    if type(values) in (list, tuple):
        return tuple(values) if all(map(isinstance, values, _ALL_NUMBERS)) else None
    return levels.as_key(values)


def _normalized(values: torch.Tensor, *mean_and_std: Any) -> torch.Tensor:
    given = [torch.as_tensor(each, dtype=values.dtype) for each in mean_and_std]
    mean, std = [each.view(-1, 1, 1) if each.ndim == 1 else each for each in given]
    return values.sub_(mean).div_(std)


def adjust_hue(img: Any, hue_factor: Any) -> Any:
    is_plain = type(hue_factor) in (int, float) and -0.5 <= hue_factor <= 0.5
    if not is_plain or getattr(img, "mode", None) != "RGB" or not (note := note_or_copy(img)):
        return NotImplemented
    return with_call(note, (OperationKind.HUE, int(hue_factor * 255) % 256), {})


def to_grayscale(img: Any, num_output_channels: Any) -> Any:
    has_three = type(num_output_channels) is int and num_output_channels == 3
    if not has_three or not (note := note_of(img)):
        return NotImplemented
    return new_image(Note(note.source, (*note.calls, GRAY), note.size, "RGB"), {})


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: Any = "constant") -> Any:
    if type(padding_mode) is not str or padding_mode not in PADDINGS:
        return NotImplemented
    if padding_mode == "constant":  # with other arguments, it gets to `expand` by itself
        is_plain = type(padding) is int and type(fill) is int and fill == 0
        return expand(img, padding) if is_plain else NotImplemented
    widths = [*padding] if isinstance(padding, list | tuple) else [padding]
    widths *= 4 // max(len(widths), 1)
    is_plain = len(widths) == 4 and all(type(width) is int for width in widths)
    if not is_plain or not isinstance(fill, int | float | list | tuple | None):
        return NotImplemented
    # A gray result would be read-only, as it shares its array's memory.
    if not isinstance(img, Image.Image) or img.mode != "RGB":
        return NotImplemented
    if not 0 <= min(widths) <= max(widths) < min(img.size):
        return NotImplemented
    (left, top, right, bottom), (width, height) = widths, img.size
    box = -left, -top, width + right, height + bottom
    return reframed(img, box, PADDINGS.index(padding_mode), 0, {})


def gaussian_blur(img: Any, kernel_size: Any, sigma: Any = None) -> Any:
    sides = [kernel_size] * 2 if type(kernel_size) is int else kernel_size
    sigmas = [sigma] * 2 if type(sigma) in (int, float) else sigma
    if not (are_whole(sides, 2) and are_real(sigmas, 2)) or not 1e-3 < sigmas[0] == sigmas[1]:
        return NotImplemented
    if not all(side % 2 and 0 < side <= 2 * MOST_BLUR + 1 for side in sides):
        return NotImplemented
    across, down = [int(side) // 2 for side in sides]
    if not (note := note_or_copy(img)) or across >= note.size[0] or down >= note.size[1]:
        return NotImplemented
    return with_call(note, (OperationKind.GAUSSIAN_BLUR, float(sigmas[0]), across, down), {})
