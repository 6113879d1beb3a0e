"""Runs other loaders on the same recipe, set up as their own documentation advises."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import torch
from harness import Photos, endless
from PIL import Image
from torch.utils.data import DataLoader, Dataset

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
IS_PILLOW_SIMD = ".post" in PIL.__version__


def dali(
    photos: Photos, batch_size: int, threads: int, train: bool = True, device_id: int | None = None
) -> Iterator[int]:
    """Runs the pipeline of DALI's ResNet-50 example, on the CPU unless `device_id` is given."""
    from nvidia.dali import fn, pipeline_def, types

    device = "cpu" if device_id is None else "mixed"

    @pipeline_def(batch_size=batch_size, num_threads=threads, device_id=device_id, seed=1)
    def graph() -> Any:
        files, labels = fn.readers.file(
            files=photos.files, labels=photos.labels, shuffle_after_epoch=train
        )
        if train:
            images = fn.decoders.image_random_crop(
                files, device=device, random_area=[0.08, 1.0], random_aspect_ratio=[0.75, 4 / 3]
            )
            images = fn.resize(images, size=[224, 224], interp_type=types.INTERP_TRIANGULAR)
        else:
            images = fn.decoders.image(files, device=device)
            images = fn.resize(images, resize_shorter=256, interp_type=types.INTERP_TRIANGULAR)
        images = fn.crop_mirror_normalize(
            images,
            crop=(224, 224),
            mirror=fn.random.coin_flip() if train else 0,
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in STD],
            dtype=types.FLOAT,
        )
        return images, labels

    pipeline = graph()
    pipeline.build()
    while True:
        # Not even copied into torch, as DALI's own iterator would.
        yield len(pipeline.run()[0])


class _Files(Dataset[tuple[Any, int]]):
    def __init__(self, photos: Photos, load: Callable[[str], Any]) -> None:
        self._photos, self._load = photos, load

    def __len__(self) -> int:
        return len(self._photos.files)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self._load(self._photos.files[index]), self._photos.labels[index]


def _data_loader(files: _Files, batch_size: int, workers: int, **options: Any) -> Iterator[int]:
    return endless(
        DataLoader(files, batch_size, True, num_workers=workers, persistent_workers=True, **options)
    )


def pillow_data_loader(
    photos: Photos, batch_size: int, workers: int, transform: Callable[[Any], Any] | None = None
) -> Iterator[int]:
    files = _pillow_files(photos)
    if transform:
        files = _Files(photos, lambda path: transform(_open_as_rgb(path)))
    return _data_loader(files, batch_size, workers)


def albumentations_views(
    photos: Photos, batch_size: int, workers: int, views: list[Any]
) -> Iterator[int]:
    """Runs Albumentations as its docs advise: OpenCV reads the files, on one thread a worker."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as a
    import cv2

    cv2.setNumThreads(0)
    pipelines = []
    for side, count, area, blur, solarize in views:
        steps = [
            a.RandomResizedCrop((side, side), area, interpolation=cv2.INTER_CUBIC),
            a.HorizontalFlip(),
            a.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8),
            a.ToGray(p=0.2),
            a.GaussianBlur((9, 9), (0.1, 2), p=blur),
            a.Solarize(p=solarize),
            a.Normalize(MEAN, STD),
            a.ToTensorV2(),
        ]
        pipelines += [a.Compose(steps)] * count

    def load(path: str) -> list[torch.Tensor]:
        image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        return [pipeline(image=image)["image"] for pipeline in pipelines]

    return _data_loader(_Files(photos, load), batch_size, workers)


def pillow_simd_data_loader(
    photos: Photos, batch_size: int, workers: int, installed_in: Path
) -> Iterator[int]:
    """Runs pillow-simd. It cannot share a process with Pillow, so the workers are spawned."""
    options = {"multiprocessing_context": "spawn", "worker_init_fn": _require_pillow_simd}
    batches = _data_loader(_pillow_files(photos), batch_size, workers, **options)
    sys.path.insert(0, str(installed_in))
    try:
        first = next(batches)
    finally:
        sys.path.pop(0)
    return itertools.chain([first], batches)


def _require_pillow_simd(_worker: int) -> None:
    if not IS_PILLOW_SIMD:
        raise ImportError(f"{PIL.__file__} is not pillow-simd")


def plain_transform() -> Callable[[Image.Image], torch.Tensor]:
    """Gives the transform of PyTorch's ImageNet example."""
    from torchvision import transforms

    steps = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    return transforms.Compose(steps)


def _pillow_files(photos: Photos) -> _Files:
    """Does what ImageFolder does in PyTorch's ImageNet example."""
    from torchvision import transforms

    return _Files(photos, transforms.Compose([_open_as_rgb, plain_transform()]))


def _open_as_rgb(path: str) -> Image.Image:
    return Image.open(path).convert("RGB")


def torchvision_data_loader(photos: Photos, batch_size: int, workers: int) -> Iterator[int]:
    """Runs what torchvision advises for speed: its decoder, and v2 transforms on uint8 tensors."""
    from torchvision import io

    steps = _v2_steps()
    files = _Files(photos, lambda path: steps(io.decode_image(path, mode="RGB")))
    return _data_loader(files, batch_size, workers)


def torchvision_batches(photos: Photos, batch_size: int, device: str) -> Iterator[int]:
    """Workers read the files; one decode_jpeg call takes a whole batch, as its docs advise."""
    from torchvision import io

    # As arrays: a tensor would cost a shared-memory file each.
    steps, files = _v2_steps(), _Files(photos, lambda path: np.fromfile(path, np.uint8))
    loader = DataLoader(
        files, batch_size, shuffle=True, num_workers=2, persistent_workers=True, collate_fn=list
    )
    while True:
        for samples in loader:
            images = io.decode_jpeg(
                [torch.from_numpy(file) for file, _ in samples], io.ImageReadMode.RGB, device=device
            )
            batch = torch.stack([steps(image) for image in images])
            if batch.is_cuda:
                torch.cuda.synchronize()
            yield len(batch)


def torchvision_decoding(photos: Photos, batch_size: int, device: str) -> Iterator[int]:
    """Decodes from memory and does no more, so no loader around decode_jpeg can be faster."""
    from torchvision import io

    files = itertools.cycle([io.read_file(path) for path in dict.fromkeys(photos.files)])
    while True:
        batch = list(itertools.islice(files, batch_size))
        images = io.decode_jpeg(batch, io.ImageReadMode.RGB, device=device)
        if images[0].is_cuda:
            torch.cuda.synchronize()
        yield len(images)


def _v2_steps() -> Callable[[torch.Tensor], torch.Tensor]:
    from torchvision.transforms import v2

    return v2.Compose(
        [
            v2.RandomResizedCrop(224, antialias=True),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
        ]
    )
