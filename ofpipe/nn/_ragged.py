"""Defines batches of tensors that differ in shape, like OneFlow's tensor_buffer."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import get_worker_info


class RaggedBatch(list[torch.Tensor]):
    """Is a list of tensors, with the members of a tensor that OneFlow programs use on one."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> torch.Tensor: ...

    @overload
    def __getitem__(self, index: slice) -> "RaggedBatch": ...

    def __getitem__(self, index: SupportsIndex | slice) -> "torch.Tensor | RaggedBatch":
        if isinstance(index, slice):
            return RaggedBatch(super().__getitem__(index))
        return super().__getitem__(index)

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self)])

    @property
    def device(self) -> torch.device:
        return self[0].device if self else torch.device("cpu")

    def numpy(self) -> list[NDArray[Any]]:
        return [tensor.numpy(force=True) for tensor in self]

    def to(self, *args: Any, **kwargs: Any) -> "RaggedBatch":
        return RaggedBatch(tensor.to(*args, **kwargs) for tensor in self)

    def cpu(self) -> "RaggedBatch":
        return self.to("cpu")

    def cuda(self, *args: Any, **kwargs: Any) -> "RaggedBatch":
        return RaggedBatch(tensor.cuda(*args, **kwargs) for tensor in self)

    def __copy__(self) -> "RaggedBatch":
        return RaggedBatch(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # A DataLoader's worker needs a file descriptor for each tensor that it sends.
        if get_worker_info() and len({(item.dtype, item.device) for item in self}) == 1:
            flat = torch.cat([item.flatten() for item in self])
            return unflatten, (flat, [tuple(item.shape) for item in self])
        return RaggedBatch, (list(self),)

    def __repr__(self) -> str:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in self[:4])
        return f"RaggedBatch({len(self)} tensors: {shapes}{', ...' if len(self) > 4 else ''})"


def unflatten(flat: torch.Tensor, shapes: Sequence[tuple[int, ...]]) -> RaggedBatch:
    """Returns views of the tensors that lie end to end in `flat`."""
    parts = flat.split([math.prod(shape) for shape in shapes])
    return RaggedBatch(part.view(shape) for part, shape in zip(parts, shapes, strict=True))


def images_of(batch: Iterable[Any], caller: str) -> list[torch.Tensor]:
    """Returns the (H, W, C) images of a dense batch, or of a list of tensors or arrays."""
    if not isinstance(batch, (list, tuple, torch.Tensor, np.ndarray)):  # torch 2.6 traces no `|`
        raise TypeError(f"{caller} takes a batch of images, not {type(batch).__name__}")
    if not len(batch):
        raise ValueError(f"{caller} takes one or more images, but got an empty batch")
    if isinstance(batch, tuple) and len(batch) == 3 and getattr(batch[1], "shape", ())[1:] == (2,):
        raise TypeError(f"{caller} got all that image.Resize returns: take its first element")
    if isinstance(batch, torch.Tensor) and batch.ndim == 4 and batch.numel():
        return list(batch.unbind())
    images = [_from_array(image) if isinstance(image, np.ndarray) else image for image in batch]
    for i, image in enumerate(images):
        if not isinstance(image, torch.Tensor):
            raise TypeError(f"{caller} takes images, but item {i} is a {type(image).__name__}")
        if image.ndim != 3 or not image.numel():
            raise ValueError(
                f"{caller} takes images of shape (height, width, channels), "
                f"but image {i} has {tuple(image.shape)}"
            )
        if (image.dtype, image.device) != (images[0].dtype, images[0].device):
            raise ValueError(
                f"{caller} takes images of one type and device, but image {i} is {image.dtype} on "
                f"{image.device} and image 0 is {images[0].dtype} on {images[0].device}"
            )
    return images


def shapes_of(images: Iterable[torch.Tensor]) -> NDArray[np.int64]:
    """Returns a row for each image. NumPy reads one flat list much faster than tuples."""
    return np.array([side for image in images for side in image.shape], np.int64).reshape(-1, 3)


def host_arrays(images: list[torch.Tensor] | torch.Tensor) -> list[NDArray[np.uint8]]:
    if isinstance(images, torch.Tensor):
        return list(images.contiguous().numpy())
    return [image.contiguous().numpy() for image in images]


def _from_array(array: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))
