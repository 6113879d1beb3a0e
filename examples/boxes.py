"""Feeds loader batches and their boxes into ofpipe.ops, and saves the crops as a picture.

python examples/boxes.py [PICTURE]    # by default nothing is saved
"""

import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image

import ofpipe

# Model-labelled, as fractions of each photo in the order of BOX_KEYS.
BOXES = {
    "astronaut": [(0.03, 0.29, 0.37, 0.60), (0.67, 0.25, 0.83, 0.41), (0.00, 0.69, 0.55, 0.91)],
    "chelsea": [(0.28, 0.29, 0.50, 0.47), (0.36, 0.65, 0.56, 0.77)],
    "coffee": [(0.04, 0.28, 0.77, 0.69)],
    "rocket": [],
}
BOX_KEYS = [f"object/bbox/{side}" for side in ("ymin", "xmin", "ymax", "xmax")]


def write_dataset(folder: Path) -> None:
    with ofpipe.OFRecordWriter(folder) as writer:
        for name, boxes in BOXES.items():
            path = Path(__file__).parent / "photos" / f"{name}.jpg"
            with Image.open(path) as photo:
                record = {
                    "encoded": path.read_bytes(),
                    "height": photo.height,
                    "width": photo.width,
                }
            sides = torch.tensor(boxes).view(-1, 4).T.numpy()
            writer.write(record | dict(zip(BOX_KEYS, sides, strict=True)))


def boxes_in_batch(
    boxes: torch.Tensor,
    photo_sizes: torch.Tensor,
    windows: torch.Tensor,
    flips: torch.Tensor,
    size: torch.Size,
) -> torch.Tensor:
    """Moves boxes from the stored photos to the loader's images. All have one row per box."""
    corners = boxes.view(-1, 2, 2) * photo_sizes[:, None]  # (box, corner, y and x), in pixels
    corners = (corners - windows[:, None, [1, 0]]) / windows[:, None, [3, 2]]
    corners[flips, :, 1] = 1 - corners[flips, :, 1].flip(1)
    # So far 0 and 1 are the image's edges. For crop_and_resize they are the outer pixels' centres.
    sides = torch.tensor(size)
    return ((corners * sides - 0.5) / (sides - 1)).view(-1, 4)


def main(picture: str | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_dataset(Path(scratch, "data"))
        loader = ofpipe.ImageLoader(
            Path(scratch, "data"),
            batch_size=4,
            dtype=torch.uint8,
            fields=["height", "width", *BOX_KEYS],
            with_window=True,
            area=(0.6, 1.0),
            seed=0,
        )
        images, heights, widths, *sides, windows, flips = next(iter(loader))

    # Each side is a list with one tensor per image.
    boxes = torch.stack([torch.cat(side) for side in sides], dim=1)
    indices = torch.repeat_interleave(torch.tensor([len(values) for values in sides[0]]))
    photo_sizes = torch.stack([heights, widths], dim=1)
    boxes = boxes_in_batch(
        boxes, photo_sizes[indices], windows[indices], flips[indices], images.shape[2:]
    )

    crops = ofpipe.ops.crop_and_resize(images, boxes, indices, (72, 72), data_format="NCHW")
    jittered = ofpipe.nn.RandomCrop((64, 64), seed=1, data_format="NCHW")(crops)
    patches = ofpipe.ops.extract_image_patches(jittered, 16, 16, 1, "VALID", data_format="NCHW")
    tokens = patches.flatten(2).transpose(1, 2)
    print(f"{len(boxes)} boxes in {tuple(images.shape)} -> crops {tuple(crops.shape)}")
    print(f"-> jittered {tuple(jittered.shape)} -> tokens for a transformer {tuple(tokens.shape)}")
    if picture:
        strip = torch.cat(list(crops), dim=2).permute(1, 2, 0)
        Image.fromarray(strip.round().byte().numpy()).save(picture)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
