"""Times detection, segmentation and captions, on the photos with generated targets."""

import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import harness
import in_place
import numpy as np
import peers
import torch
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, Dataset
from torchvision import io as tv_io
from torchvision import tv_tensors
from torchvision.transforms import v2

import ofpipe

SIDE, SCALES = 512, (0.1, 2.0)


def annotate(photos: harness.Photos, folder: Path) -> list[dict[str, Any]]:
    """Makes seven boxes a photo on average, as in COCO, and a mask with an ellipse in each."""
    rng, samples = np.random.default_rng(0), []
    with ofpipe.OFRecordWriter(folder / "data") as writer:
        for number, record in enumerate(ofpipe.OFRecordDataset(photos.indexed[0])):
            mask = Image.new("P", Image.open(io.BytesIO(record["encoded"][0])).size)
            mask.putpalette(rng.bytes(768))
            corners = np.sort(rng.random((rng.integers(1, 14), 2, 2)) * mask.size, axis=1)
            boxes = corners.reshape(-1, 4).astype(np.float32)
            labels = rng.integers(1, 80, len(boxes))
            for box, label in zip(boxes.tolist(), labels.tolist(), strict=True):
                ImageDraw.Draw(mask).ellipse(box, fill=label)
            mask.save(path := folder / f"{number}.png")
            targets = {"boxes": boxes, "labels": labels}
            writer.write(record | targets | {"mask": path.read_bytes()})
            samples.append(targets | {"image": photos.files[number], "mask": path})
    ofpipe.build_index(folder / "data")
    return samples


class Annotated(Dataset[Any]):
    """Follows torchvision's advice: its decoder, and v2 transforms on uint8 tensors."""

    def __init__(self, samples: list[dict[str, Any]], with_masks: bool) -> None:
        self._samples, self._with_masks = samples, with_masks
        steps = [
            v2.RandomHorizontalFlip(),
            v2.ScaleJitter((SIDE, SIDE), SCALES, antialias=True),
            v2.RandomCrop(SIDE, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.Normalize(peers.MEAN, peers.STD, inplace=True),
        ]
        self._transform = v2.Compose(steps if with_masks else [*steps, v2.SanitizeBoundingBoxes()])

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Any:
        sample = self._samples[index]
        image = tv_tensors.Image(tv_io.decode_image(sample["image"], mode="RGB"))
        if self._with_masks:
            image, mask = self._transform(image, tv_tensors.Mask(Image.open(sample["mask"])))
            return image, mask[0].long()
        size = image.shape[1:]
        boxes = tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=size)
        return self._transform(
            image, {"boxes": boxes, "labels": torch.from_numpy(sample["labels"])}
        )


def stacked_images(samples: list[Any]) -> Any:
    images, targets = zip(*samples, strict=True)
    return torch.utils.data.default_collate(images), targets


def theirs(samples: list[Any], with_masks: bool, batch_size: int, workers: int) -> Iterator[int]:
    options = {"num_workers": workers, "persistent_workers": True}
    options |= {} if with_masks else {"collate_fn": stacked_images}
    return harness.endless(DataLoader(Annotated(samples, with_masks), batch_size, True, **options))


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.set_defaults(batch_size=16)
    args = parser.parse_args()

    def ours(data: Any, batch_size: int = args.batch_size, **options: Any) -> Iterator[int]:
        return harness.endless(
            ofpipe.ImageLoader(data, batch_size, num_threads=args.threads, **options)
        )

    with harness.prepared(args.photos) as photos, tempfile.TemporaryDirectory() as scratch:
        times = len(photos.indexed)
        samples, data = annotate(photos, Path(scratch)) * times, [Path(scratch, "data")] * times
        jitter = partial(ours, data, size=SIDE, scale_jitter=SCALES)
        setup = args.batch_size, args.threads
        contenders = {
            "boxes": partial(jitter, fields=[ofpipe.Boxes("boxes", labels="labels")]),
            "boxes, DataLoader": partial(theirs, samples, False, *setup),
            "masks": partial(jitter, fields=[ofpipe.Mask("mask")]),
            "masks, DataLoader": partial(theirs, samples, True, *setup),
        }
        baselines = {name: f"{name}, DataLoader" for name in ("boxes", "masks")}
        shards = ofpipe.InPlaceDataset(in_place.write_shards(photos, Path(scratch, "shards")))
        ofpipe.build_index(shards, index_dir=(index_dir := Path(scratch, "index")))
        from_shards = partial(ours, shards, 64, index_dir=index_dir)
        contenders["captions from tar shards"] = partial(from_shards, fields=[ofpipe.Text("txt")])
        contenders["labels from tar shards"] = from_shards
        baselines["captions from tar shards"] = "labels from tar shards"
        harness.print_table(harness.alternate(contenders, args.rounds, args.seconds), baselines)


if __name__ == "__main__":
    main()
