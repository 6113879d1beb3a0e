"""Holds the ways in which people write image datasets, with one function for each.

Each takes at least 8 JPEG photos and an empty folder. It gives a dataset, and the arguments that
its loader needs. The classes are local, so the workers must be forked.
"""

import io
import os
import random
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from PIL.Image import open as open_image
from PIL.ImageOps import exif_transpose
from torch.utils.data import Dataset, default_collate
from torchvision import transforms as t
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image
from torchvision.transforms import functional as f
from torchvision.transforms import v2
from torchvision.transforms.functional import normalize, to_tensor

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLASSES = 4
BICUBIC, NEAREST = t.InterpolationMode.BICUBIC, t.InterpolationMode.NEAREST
Setup = tuple[Dataset[Any], dict[str, Any]]
Style = Callable[[list[Path], Path], Setup]
STYLES: dict[str, Style] = {}
TITLES: dict[str, str] = {}
# These give the whole photo to another library than Pillow, which leaves little to gain.
WHOLE_PHOTO = [
    "pasted_for_a_processor",
    "opencv_and_albumentations",
    "arrays_with_masks",
    "tensors_from_the_start",
]
# torchvision's blur may be one level off, and this style then rounds to float16.
SLACK = {"bytes_and_nested_views": 0.021}

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def style(title: str) -> Callable[[Style], Style]:
    def register(function: Style) -> Style:
        STYLES[function.__name__], TITLES[function.__name__] = function, title
        return function

    return register


def class_folders(photos: list[Path], scratch: Path) -> Path:
    for number, photo in enumerate(photos):
        folder = scratch / "classes" / f"class{number % CLASSES}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number:05}.jpg").symlink_to(photo.resolve())
    return scratch / "classes"


def _mask_files(photos: list[Path], scratch: Path) -> list[Path]:
    paths = [scratch / f"mask{number}.png" for number in range(len(photos))]
    for number, (photo, path) in enumerate(zip(photos, paths, strict=True)):
        blocks = np.random.default_rng(number).integers(0, CLASSES, (5, 7), dtype=np.uint8)
        with Image.open(photo) as image:
            mask = Image.fromarray(blocks).resize(image.size, Image.Resampling.NEAREST)
        mask.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0, 0, 0, 200])
        mask.save(path)
    return paths


def _finish() -> list:
    return [t.ToTensor(), t.Normalize(MEAN, STD)]


def _usual(size: int = 224) -> t.Compose:
    return t.Compose([t.RandomResizedCrop(size), t.RandomHorizontalFlip(), *_finish()])


def _tokens(text: str) -> torch.Tensor:
    return torch.tensor(list(text.encode().ljust(24)[:24]))


class _Sized(Dataset):
    def __init__(self, items: list) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)


@style("ImageFolder, the plain transform")
def folder_with_compose(photos: list[Path], scratch: Path) -> Setup:
    """ImageFolder has a random crop, a flip and normalizing."""
    return ImageFolder(class_folders(photos, scratch), _usual()), {}


@style("ImageFolder, DeiT's transform")
def folder_with_policy(photos: list[Path], scratch: Path) -> Setup:
    """ImageFolder has timm's RandAugment and erasing, which draw from `random` and NumPy."""
    from timm.data import create_transform

    settings = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    steps = create_transform(224, is_training=True, interpolation="bicubic", **settings)
    return ImageFolder(class_folders(photos, scratch), steps), {"drop_last": True}


@style("timm's dataset and collate function")
def bytes_copied_in_collate(photos: list[Path], scratch: Path) -> Setup:
    """timm's dataset gives uint8 tensors, which its collate function copies one by one."""
    from timm.data import ImageDataset, create_transform
    from timm.data.loader import fast_collate

    steps = create_transform(224, is_training=True, use_prefetcher=True, interpolation="random")
    dataset = ImageDataset(str(class_folders(photos, scratch)), transform=steps)
    return dataset, {"collate_fn": fast_collate}


@style("a class around the Compose, and MixUp")
def preset_object_and_mixing(photos: list[Path], scratch: Path) -> Setup:
    """A class of the script's own holds the Compose, and the collate function mixes the batch."""

    class Preset:
        def __init__(self) -> None:
            looks = [t.RandomResizedCrop(176), t.RandomHorizontalFlip(), t.TrivialAugmentWide()]
            floats = [t.PILToTensor(), t.ConvertImageDtype(torch.float32), t.Normalize(MEAN, STD)]
            self.pipeline = t.Compose([*looks, *floats, t.RandomErasing(0.3)])

        def __call__(self, image: Image.Image) -> Any:
            return self.pipeline(image)

    mix = v2.RandomChoice([v2.MixUp(num_classes=CLASSES), v2.CutMix(num_classes=CLASSES)])
    dataset = ImageFolder(class_folders(photos, scratch), Preset())
    return dataset, {"collate_fn": lambda samples: mix(*default_collate(samples))}


@style("six views, as in DINO")
def several_views(photos: list[Path], scratch: Path) -> Setup:
    """One photo gives large and small views, with a blur and solarizing written by hand."""

    def soften(image: Image.Image) -> Image.Image:
        if random.random() < 0.5:
            image = image.filter(ImageFilter.GaussianBlur(np.random.uniform(0.1, 2.0)))
        return ImageOps.solarize(image) if random.random() < 0.2 else image

    def view(size: int, area: tuple[float, float]) -> t.Compose:
        colours = [t.RandomApply([t.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8), t.RandomGrayscale(0.2)]
        window = t.RandomResizedCrop(size, area, interpolation=BICUBIC)
        return t.Compose([window, t.RandomHorizontalFlip(), *colours, soften, *_finish()])

    views = 2 * [view(224, (0.4, 1.0))] + 4 * [view(96, (0.05, 0.4))]
    folder = class_folders(photos, scratch)
    return ImageFolder(folder, lambda image: [each(image) for each in views]), {}


@style("a crop through a NumPy array")
def crop_through_an_array(photos: list[Path], scratch: Path) -> Setup:
    """A function resizes twice, slices the centre out of an array, and makes an image again."""

    def centre(image: Image.Image, side: int = 128) -> Image.Image:
        if min(image.size) >= 2 * side:
            image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
        factor = side / min(image.size)
        pixels = np.array(image.resize([round(n * factor) for n in image.size]))
        top, left = ((n - side) // 2 for n in pixels.shape[:2])
        return Image.fromarray(pixels[top : top + side, left : left + side])

    halves = t.Normalize([0.5] * 3, [0.5] * 3, inplace=True)
    steps = t.Compose([t.Lambda(centre), t.RandomHorizontalFlip(), t.ToTensor(), halves])
    return ImageFolder(class_folders(photos, scratch), steps), {}


@style("a subclass of ImageFolder, for evaluation")
def folder_subclass_with_index(photos: list[Path], scratch: Path) -> Setup:
    """A subclass of ImageFolder adds each sample's number and path, for evaluation."""

    class Numbered(ImageFolder):
        def __getitem__(self, index: int) -> Any:
            return *super().__getitem__(index), index, self.samples[index][0]

    steps = t.Compose([t.Resize(256, BICUBIC), t.CenterCrop(224), *_finish()])
    return Numbered(class_folders(photos, scratch), steps), {}


@style("a DataFrame with captions")
def table_of_captions(photos: list[Path], scratch: Path) -> Setup:
    """Rows of a DataFrame give dicts with tokens; the image becomes RGB only after its crop."""
    import pandas as pd

    window = t.RandomResizedCrop(224, (0.9, 1.0), interpolation=BICUBIC)
    steps = t.Compose([window, lambda image: image.convert("RGB"), *_finish()])

    class Captioned(_Sized):
        def __getitem__(self, index: int) -> Any:
            row = self.items.iloc[index]
            return {"image": steps(Image.open(row["file"])), "text": _tokens(row["caption"])}

    captions = [f"photo number {number}" for number in range(len(photos))]
    return Captioned(pd.DataFrame({"file": map(str, photos), "caption": captions})), {}


@style("bytes, nested views and a blur")
def bytes_and_nested_views(photos: list[Path], scratch: Path) -> Setup:
    """Bytes go through BytesIO to a dict of views; collating stacks them all and casts to half."""
    blur = t.RandomApply([t.GaussianBlur(9)])
    large, small = (t.Compose([t.RandomResizedCrop(n), blur, *_finish()]) for n in (224, 96))

    class Blobs(_Sized):
        def __getitem__(self, index: int) -> Any:
            image = Image.open(io.BytesIO(self.items[index].read_bytes())).convert(mode="RGB")
            pair = [large(image), large(image)]
            return {"large": pair, "again": pair, "small": [small(image) for _ in range(3)]}, ()

    def by_view(samples: list[Any]) -> Any:
        def stacked(key: str) -> torch.Tensor:
            columns = zip(*(views[key] for views, _ in samples), strict=True)
            return torch.stack([view for column in columns for view in column]).to(torch.float16)

        return {"large": stacked("large"), "small": stacked("small"), "luck": random.random()}

    return Blobs(photos), {"collate_fn": by_view}


@style("EXIF turns and Lanczos, as in diffusion")
def upright_with_imported_names(photos: list[Path], scratch: Path) -> Setup:
    """Functions that were imported by name open, turn upright, resize and normalize."""
    paths = [scratch / f"turned{number}.jpg" for number in range(len(photos))]
    for number, (photo, path) in enumerate(zip(photos, paths, strict=True)):
        exif = Image.Exif()
        exif[274] = (1, 6, 3, 8)[number % 4]
        with Image.open(photo) as image:
            image.save(path, exif=exif, quality=90)

    class Upright(_Sized):
        def __getitem__(self, index: int) -> Any:
            image = exif_transpose(open_image(self.items[index]))
            if image.mode != "RGB":
                image = image.convert("RGB")
            before, image = image.size, f.resize(image, 256, t.InterpolationMode.LANCZOS)
            window = t.RandomCrop.get_params(image, (256, 256))
            pixels = normalize(to_tensor(f.crop(image, *window)), [0.5], [0.5])
            return {"pixels": pixels, "before": before, "corner": window[:2]}

    def collate(samples: list[Any]) -> Any:
        pixels = torch.stack([sample.pop("pixels") for sample in samples])
        return pixels.to(memory_format=torch.contiguous_format).float(), samples

    return Upright(paths), {"collate_fn": collate}


@style("a photo and its PNG mask")
def image_and_mask(photos: list[Path], scratch: Path) -> Setup:
    """A photo and its palette mask get the same random scale, flip, padding and crop."""

    class Segments(_Sized):
        def __getitem__(self, index: int) -> Any:
            photo, mask = map(Image.open, self.items[index])
            side = random.randint(160, 480)
            pair = f.resize(photo.convert("RGB"), side), f.resize(mask, side, NEAREST)
            if random.random() < 0.5:
                pair = [f.hflip(each) for each in pair]
            margins = [0, 0, *(max(256 - n, 0) for n in pair[0].size)]
            photo, mask = f.pad(pair[0], margins), f.pad(pair[1], margins, fill=255)
            window = t.RandomCrop.get_params(photo, (256, 256))
            pixels = f.convert_image_dtype(f.pil_to_tensor(f.crop(photo, *window)))
            labels = torch.as_tensor(np.array(f.crop(mask, *window)), dtype=torch.int64)
            return f.normalize(pixels, MEAN, STD), labels

    return Segments([*zip(photos, _mask_files(photos, scratch), strict=True)]), {}


@style("boxes, and sizes that are padded")
def boxes_padded_in_collate(photos: list[Path], scratch: Path) -> Setup:
    """Photos are resized to sizes that differ, and collating copies them into a padded batch."""

    class Scenes(_Sized):
        def __getitem__(self, index: int) -> Any:
            image = Image.open(self.items[index]).convert("RGB")
            if random.random() < 0.5:
                image = f.resize(image, 300)
                image = f.crop(image, *t.RandomCrop.get_params(image, (240, 280)))
            image = f.resize(image, random.choice([256, 320, 384]), max_size=600)
            pixels = f.normalize(f.to_tensor(image), MEAN, STD)
            height, width = pixels.shape[-2:]
            return pixels, {"boxes": torch.tensor([[0.2, 0.2, 0.7, 0.6]]) * min(height, width)}

    def padded(samples: list[Any]) -> Any:
        images, targets = zip(*samples, strict=True)
        largest = [max(image.shape[axis] for image in images) for axis in range(3)]
        batch = torch.zeros(len(images), *largest, dtype=images[0].dtype, device=images[0].device)
        for slot, image in zip(batch, images, strict=True):
            slot[:, : image.shape[1], : image.shape[2]].copy_(image)
        return batch, targets

    return Scenes(photos), {"collate_fn": padded}


@style("whole photos with boxes, through v2")
def typed_tensors_in_tuples(photos: list[Path], scratch: Path) -> Setup:
    """v2 transforms take whole photos with their boxes, and a batch is not stacked."""
    steps = v2.Compose([v2.RandomHorizontalFlip(), v2.ToImage(), v2.ToDtype(torch.float32, True)])

    class Scenes(_Sized):
        def __getitem__(self, index: int) -> Any:
            image = Image.open(self.items[index]).convert("RGB")
            corners, canvas = [[2, 3, image.width // 2, image.height // 2]], image.size[::-1]
            boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=canvas)
            return steps(image, {"boxes": boxes, "labels": torch.tensor([1])})

    return Scenes(photos), {"collate_fn": lambda samples: tuple(zip(*samples, strict=True))}


@style("a processor of transformers")
def pasted_for_a_processor(photos: list[Path], scratch: Path) -> Setup:
    """The photo is pasted on a square and goes to an image processor of transformers."""
    from transformers import CLIPImageProcessor

    processor = CLIPImageProcessor()

    class Chats(_Sized):
        def __getitem__(self, index: int) -> Any:
            image = Image.open(self.items[index]).convert("RGB")
            side = max(image.size)
            square = Image.new(image.mode, (side, side), (120, 120, 120))
            square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
            pixels = processor(square, return_tensors="pt")["pixel_values"][0]
            return {"image": pixels, "input_ids": _tokens(f"what is in photo {index}?")}

    return Chats(photos), {}


@style("a dataset that skips broken files")
def passes_over_broken_files(photos: list[Path], scratch: Path) -> Setup:
    """A try around opening and converting gives None for a cut file, and collating drops it."""
    cut, page, steps = scratch / "cut.jpg", scratch / "page.jpg", _usual()
    cut.write_bytes(photos[0].read_bytes()[: photos[0].stat().st_size * 3 // 4])
    page.write_text("<html>not found</html>")

    class Forgiving(_Sized):
        def __getitem__(self, index: int) -> Any:
            try:
                with open(self.items[index], "rb") as file:
                    image = Image.open(file).convert("RGB")
            except OSError:
                return None
            return steps(image), index

    def without_gaps(samples: list[Any]) -> Any:
        good = [sample for sample in samples if sample is not None]
        return default_collate(good) if good else None

    return Forgiving([photos[0], cut, *photos[1:], page]), {"collate_fn": without_gaps}


@style("a Hugging Face dataset")
def arrow_table_with_transform(photos: list[Path], scratch: Path) -> Setup:
    """A Hugging Face dataset embeds the files, and samples keep their image until collating."""
    import datasets

    cells = [{"bytes": photo.read_bytes(), "path": None} for photo in photos]
    labels, steps = [number % CLASSES for number in range(len(photos))], _usual()
    table = datasets.Dataset.from_dict({"image": cells, "label": labels})

    def add_pixels(rows: dict[str, Any]) -> dict[str, Any]:
        rows["pixel_values"] = [steps(image.convert("RGB")) for image in rows["image"]]
        return rows

    def collate(rows: list[Any]) -> Any:
        pixels = torch.stack([row["pixel_values"] for row in rows])
        return {"pixel_values": pixels, "labels": torch.tensor([row["label"] for row in rows])}

    table = table.cast_column("image", datasets.Image())
    return table.with_transform(add_pixels), {"collate_fn": collate}


@style("a WebDataset")
def shards_that_batch_themselves(photos: list[Path], scratch: Path) -> Setup:
    """A WebDataset pipeline decodes, transforms and batches, so the loader has no batch size."""
    import webdataset as wds

    shards = [str(scratch / f"shard{number}.tar") for number in range(2)]
    for first, shard in enumerate(shards):
        with tarfile.open(shard, "w") as archive:
            for number in range(first, len(photos), 2):
                members = {"jpg": photos[number].read_bytes(), "txt": b"photo %d" % number}
                for ending, content in members.items():
                    member = tarfile.TarInfo(f"{number:05}.{ending}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))

    stream = wds.WebDataset(shards, shardshuffle=False, empty_check=False)
    stream = stream.decode("pilrgb", handler=wds.warn_and_continue).to_tuple("jpg", "txt")
    stream = stream.map_tuple(_usual(), _tokens).batched(4)
    return stream, {"batch_size": None, "shuffle": False}


@style("OpenCV and albumentations")
def opencv_and_albumentations(photos: list[Path], scratch: Path) -> Setup:
    """OpenCV reads the files of a DataFrame, and albumentations does all the rest."""
    import albumentations as a
    import cv2
    import pandas as pd
    from albumentations.pytorch import ToTensorV2

    moves = [a.RandomResizedCrop((224, 224)), a.HorizontalFlip(), a.Affine(rotate=(-15, 15), p=0.5)]
    steps = a.Compose([*moves, a.RandomBrightnessContrast(), a.Normalize(), ToTensorV2()], seed=0)

    class Rows(_Sized):
        def __getitem__(self, index: int) -> Any:
            pixels = cv2.cvtColor(cv2.imread(self.items.loc[index, "file"]), cv2.COLOR_BGR2RGB)
            return steps(image=pixels)["image"], self.items.loc[index, "label"]

    labels = np.arange(len(photos)) % CLASSES
    return Rows(pd.DataFrame({"file": map(str, photos), "label": labels})), {}


@style("arrays with masks, in albumentations")
def arrays_with_masks(photos: list[Path], scratch: Path) -> Setup:
    """Photo and mask become arrays at once, and stay arrays through albumentations."""
    import albumentations as a

    steps = a.Compose([a.PadIfNeeded(256, 256), a.RandomCrop(256, 256), a.RandomGamma()], seed=0)

    class Segments(_Sized):
        def __getitem__(self, index: int) -> Any:
            photo, mask = map(Image.open, self.items[index])
            done = steps(image=np.array(photo.convert("RGB")), mask=np.array(mask))
            return done["image"].transpose(2, 0, 1), (done["mask"] == 1).astype(np.float32)

    return Segments([*zip(photos, _mask_files(photos, scratch), strict=True)]), {}


@style("torchvision.io and tensors")
def tensors_from_the_start(photos: list[Path], scratch: Path) -> Setup:
    """torchvision.io decodes to a uint8 tensor, and v2 transforms do the rest."""
    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    steps = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *floats])

    class Tensors(_Sized):
        def __getitem__(self, index: int) -> Any:
            return steps(decode_image(str(self.items[index]), mode="RGB")), index % CLASSES

    return Tensors(photos), {}
