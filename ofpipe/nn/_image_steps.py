"""Defines image.flip, image.normalize and image.batch_align."""

from collections.abc import Sequence
from typing import Any

import torch

from ofpipe._backends.transfer import sent
from ofpipe._base import checks
from ofpipe.nn import _arguments
from ofpipe.nn._module import DataModule, never_compiled
from ofpipe.nn._ragged import RaggedBatch, images_of

_FLIPPED_AXES: dict[int, list[int]] = {0: [], 1: [1], 2: [0], 3: [0, 1]}


class ImageFlip(DataModule):
    """Flips each image by a code: 0 not at all, 1 left-right, 2 top-bottom and 3 both ways.

    Example:
        images = torch.randint(256, (2, 48, 64, 3), dtype=torch.uint8)
        flipped = ofpipe.nn.image.flip()(images, torch.tensor([1, 0], dtype=torch.int8))
    """

    @never_compiled
    def forward(self, images: Any, flip_code: Any) -> RaggedBatch:
        """Takes images and a code for each, and returns a ragged batch."""
        images = images_of(images, "image.flip")
        codes = _arguments.one_per_image("flip_code", flip_code, len(images)).tolist()
        return RaggedBatch(
            image.flip(_FLIPPED_AXES[checks.choice("each flip_code", code, _FLIPPED_AXES)])
            for image, code in zip(images, codes, strict=True)
        )


class ImageNormalize(DataModule):
    """Computes `(x - mean) / std`, with one value or one per channel. `std` comes first.

    Example:
        images = torch.randint(256, (2, 48, 64, 3), dtype=torch.uint8)
        floats = ofpipe.nn.image.normalize(std=[64.0], mean=[128.0])(images)
    """

    def __init__(self, std: Sequence[float], mean: Sequence[float]) -> None:
        super().__init__()
        self.mean, self.std = _arguments.mean_and_std(mean, std, (1, 2, 3, 4))

    @never_compiled
    def forward(self, input: Any) -> RaggedBatch:
        """Takes images, and returns a ragged batch of float32 ones."""
        images = images_of(input, "image.normalize")
        if images[0].dtype == torch.uint8:  # floats may have either scale
            _arguments.check_scale("image.normalize", self.mean, self.std)
        for row, image in enumerate(images):
            if not {len(self.mean), len(self.std)} <= {1, image.shape[2]}:
                raise ValueError(
                    f"image {row} has {image.shape[2]} channels, but mean is {self.mean} "
                    f"and std is {self.std}"
                )
        mean = sent(torch.tensor(self.mean, dtype=torch.float32, device="cpu"), images[0].device)
        std = sent(torch.tensor(self.std, dtype=torch.float32, device="cpu"), images[0].device)
        return RaggedBatch((image - mean) / std for image in images)


class ImageBatchAlign(DataModule):
    """Lays images at the top left of a dense batch of zeros.

    Args:
        shape: Is (height, width, channels). Every image must fit.
        dtype: Is uint8 or float32. Floats become uint8 toward zero, clipped.
        alignment: Must be at least 1. It changes nothing, since `shape` fixes the result's size.

    Example:
        images = torch.randint(256, (2, 48, 64, 3), dtype=torch.uint8)
        padded = ofpipe.nn.image.batch_align((64, 64, 3), torch.uint8, 1)(images)
    """

    def __init__(self, shape: Sequence[int], dtype: torch.dtype, alignment: int) -> None:
        super().__init__()
        self.shape = _arguments.sides("shape", shape, 1)
        if len(self.shape) != 3:
            raise ValueError(f"shape must be (height, width, channels), not {shape!r:.80}")
        self.dtype = checks.choice("dtype", dtype, (torch.uint8, torch.float32))
        self.alignment = checks.integer("alignment", alignment, 1)

    @never_compiled
    def forward(self, input: Any) -> torch.Tensor:
        """Takes images, and returns a tensor `(N, *shape)`."""
        images = images_of(input, "image.batch_align")
        batch = images[0].new_zeros((len(images), *self.shape), dtype=self.dtype)
        for row, image in enumerate(images):
            height, width, channels = image.shape
            if height > self.shape[0] or width > self.shape[1] or channels != self.shape[2]:
                raise ValueError(
                    f"image {row} has shape {tuple(image.shape)}, which does not fit in "
                    f"shape={self.shape}"
                )
            narrows = self.dtype == torch.uint8 and image.dtype != torch.uint8
            batch[row, :height, :width] = image.clamp(0, 255) if narrows else image
        return batch
