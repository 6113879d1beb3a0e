"""Holds the rows of ofpipe.nn and ofpipe.ops, each on one batch."""

import io
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import peers
import torch
from torch.nn import functional
from torchvision import ops as vision_ops
from torchvision.transforms import v2

from call_rows.datasets import decoded, messages_in
from call_rows.inputs import Inputs
from call_rows.table import Calls, row
from ofpipe import nn, ops

_MEAN, _STD = ([255 * value for value in values] for values in (peers.MEAN, peers.STD))


def _parts(data: Inputs) -> Any:
    return data.parts if data.is_large else data.tiny_parts


def _reader(data: Inputs) -> Any:
    return nn.OFRecordReader(
        _parts(data), data.batch_size, part_name_suffix_length=5, num_threads=1
    )


def _messages(data: Inputs) -> list[Any]:
    return [*itertools.islice(messages_in(_parts(data)), data.batch_size)]


def _file_of(message: Any) -> bytes:
    return message.feature["encoded"].bytes_list.value[0]


@row("nn.OFRecordReader, nn.OfrecordReader", "protobuf")
def _(data: Inputs) -> Calls:
    endless = itertools.chain.from_iterable(map(messages_in, itertools.repeat(_parts(data))))
    return _reader(data), lambda: [*itertools.islice(endless, data.batch_size)]


@row("nn.OFRecordRawDecoder, nn.OfrecordRawDecoder", "protobuf, parsed already")
def _(data: Inputs) -> Calls:
    messages = _messages(data)
    ours = partial(nn.OFRecordRawDecoder("class/label", (), torch.int32), _reader(data)())
    return ours, lambda: torch.tensor(
        [m.feature["class/label"].int32_list.value[0] for m in messages]
    )


@row("nn.OFRecordBytesDecoder", "protobuf, parsed already")
def _(data: Inputs) -> Calls:
    messages, ours = _messages(data), partial(nn.OFRecordBytesDecoder("encoded"), _reader(data)())
    return ours, lambda: [torch.frombuffer(_file_of(m), dtype=torch.uint8) for m in messages]


def _decoding(module: Any, takes_bytes: bool, step: Callable[[Any], Any], data: Inputs) -> Calls:
    records, files = _reader(data)(), [*map(_file_of, _messages(data))]
    ours = partial(module, nn.OFRecordBytesDecoder("encoded")(records) if takes_bytes else records)
    return ours, lambda: [np.array(step(decoded(io.BytesIO(file)))) for file in files]


def _window(image: Any) -> Any:
    top, left, height, width = v2.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3))
    return image.crop((left, top, left + width, top + height))


for name, arguments, *settings in (
    ("OFRecordImageDecoder", ("encoded", "RGB"), False, lambda image: image),
    ("OFRecordImageDecoderRandomCrop", ("encoded", "RGB"), False, _window),
    ("OFRecordImageGpuDecoderRandomCropResize", (224, 224), True, v2.RandomResizedCrop(224)),
):
    module = getattr(nn, name)(*arguments, num_threads=1)
    row(f"nn.{name}", "Pillow")(partial(_decoding, module, *settings))
row("nn.image.decode", "Pillow")(
    partial(_decoding, nn.image.decode(color_space="RGB", num_threads=1), True, lambda image: image)
)


@row("nn.image.Resize", "OpenCV")
def _(data: Inputs) -> Calls:
    size, images = (data.side, data.side), data.ragged
    ours = partial(nn.image.Resize(size, num_threads=1), images)
    return ours, lambda: torch.from_numpy(np.stack([cv2.resize(x.numpy(), size) for x in images]))


@row("nn.image.flip", "OpenCV")
def _(data: Inputs) -> Calls:
    images = data.ragged
    ours = partial(nn.image.flip(), images, torch.ones(len(images), dtype=torch.int8))
    return ours, lambda: [torch.from_numpy(cv2.flip(image.numpy(), 1)) for image in images]


@row("nn.image.normalize", "torch")
def _(data: Inputs) -> Calls:
    images, mean, std = data.ragged, torch.tensor(_MEAN), torch.tensor(_STD)
    ours = partial(nn.image.normalize(_STD, _MEAN), images)
    return ours, lambda: [(image - mean) / std for image in images]


@row("nn.image.batch_align", "torch")
def _(data: Inputs) -> Calls:
    images = data.ragged
    shape = np.max([image.shape for image in images], axis=0).tolist()

    def theirs() -> None:
        batch = torch.zeros(len(images), *shape, dtype=torch.uint8)
        for place, image in zip(batch, images, strict=True):
            place[: len(image), : image.shape[1]] = image

    return partial(nn.image.batch_align(shape, torch.uint8, 1), images), theirs


@row("nn.CoinFlip", "torch")
def _(data: Inputs) -> Calls:
    count = data.either(4, 4096)
    return nn.CoinFlip(count), lambda: (torch.rand(count) < 0.5).to(torch.int8)


@row("nn.CropMirrorNormalize", "torchvision")
def _(data: Inputs) -> Calls:
    images, flips = data.dense, torch.arange(data.batch_size) % 2 == 1

    def theirs() -> None:
        planes = images.permute(0, 3, 1, 2).contiguous()
        planes[flips] = planes[flips].flip(3)
        v2.functional.normalize(planes.float(), _MEAN, _STD, inplace=True)

    module = nn.CropMirrorNormalize("RGB", mean=_MEAN, std=_STD, num_threads=1)
    return partial(module, images, flips.to(torch.int8)), theirs


@row("ops.random_crop", "torchvision")
def _(data: Inputs) -> Calls:
    images, side = data.dense, data.side * 3 // 4
    crop, planes = v2.RandomCrop(side), images.permute(0, 3, 1, 2)
    ours = partial(ops.random_crop, images, (len(images), side, side, 3))
    return ours, lambda: crop(planes).clone()


@row("nn.RandomCrop", "torchvision")
def _(data: Inputs) -> Calls:
    images, side = data.dense, data.side * 3 // 4
    crop, planes = v2.RandomCrop(side), images.permute(0, 3, 1, 2).contiguous()
    return partial(nn.RandomCrop((side, side)), images), lambda: torch.stack([*map(crop, planes)])


def _boxes(as_module: bool, data: Inputs) -> Calls:
    images, side = data.dense.float(), data.side // 4
    boxes = torch.rand(2 * len(images), 2, 2).sort(dim=1).values.flatten(1)
    indices, planes = torch.arange(len(boxes)) // 2, images.permute(0, 3, 1, 2).contiguous()
    regions = torch.column_stack([indices, boxes * data.side])
    ours = nn.CropAndResize(side) if as_module else partial(ops.crop_and_resize, crop_size=side)
    theirs = partial(vision_ops.roi_align, planes, regions, side, sampling_ratio=1)
    return partial(ours, images, boxes, indices), theirs


def _patches(as_module: bool, data: Inputs) -> Calls:
    images, settings = data.dense.float(), {"ksizes": 16, "strides": 16, "rates": 1}
    make = nn.ExtractImagePatches if as_module else partial(partial, ops.extract_image_patches)
    theirs = partial(functional.unfold, images.permute(0, 3, 1, 2).contiguous(), 16, stride=16)
    return partial(make(**settings, padding="VALID"), images), theirs


row("ops.crop_and_resize", "roi_align")(partial(_boxes, False))
row("nn.CropAndResize", "roi_align")(partial(_boxes, True))
row("ops.extract_image_patches", "unfold")(partial(_patches, False))
row("nn.ExtractImagePatches", "unfold")(partial(_patches, True))
