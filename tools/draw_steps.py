"""Draws the picture of docs/augmentation.md with a loader: python tools/draw_steps.py"""

import tempfile
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

import ofpipe
from ofpipe import augment as a

ROOT = Path(__file__).resolve().parent.parent
SIDE, GAP, CAPTION, COLUMNS = 136, 8, 22, 6

PANELS: dict[str, dict[str, Any]] = {
    name: {"augment": step}
    for name, step in {
        "as resized": None,
        "brightness": a.ColorJitter(brightness=(1.6, 1.6)),
        "contrast": a.ColorJitter(contrast=(1.9, 1.9)),
        "saturation": a.ColorJitter(saturation=(2, 2)),
        "hue": a.ColorJitter(hue=(0.2, 0.2)),
        "gray": a.Grayscale(),
        "solarize": a.RandomSolarize(128, 1),
        "posterize": a.RandomPosterize(2, 1),
        "invert": a.RandomInvert(1),
        "equalize": a.RandomEqualize(1),
        "sharpness": a.RandomAdjustSharpness(6, 1),
        "blur": a.PillowBlur(2),
        "rotation": a.RandomRotation((25, 25), "bicubic"),
        "shear, with a fill": a.RandomAffine(0, None, None, (17, 17), "bilinear", (124, 116, 104)),
        "padding and a crop": a.RandomCrop(SIDE, 40, padding_mode="reflect"),
        "erasing, with noise": a.RandomErasing(1, (0.15, 0.2), value="random"),
    }.items()
}
PANELS["MixUp"] = {"mix": a.MixUp(alpha=99, num_classes=2)}
PANELS["CutMix"] = {"mix": a.CutMix(alpha=99, num_classes=2)}


def picture(data: str, options: dict[str, Any]) -> Image.Image:
    loader = ofpipe.ImageLoader(
        data, 2, SIDE, False, seed=2, mean=0.5, std=0.25, index_dir=False, **options
    )
    levels = (next(iter(loader))[0][0] * 0.25 + 0.5) * 255
    return Image.fromarray(levels.clamp(0, 255).round().byte().permute(1, 2, 0).numpy())


def main() -> None:
    rows = -(-len(PANELS) // COLUMNS)
    page = Image.new("RGB", (GAP + COLUMNS * (SIDE + GAP), GAP + rows * (SIDE + CAPTION)), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(13)
    with tempfile.TemporaryDirectory() as data:
        with ofpipe.OFRecordWriter(data) as writer:
            for label, name in enumerate(["astronaut", "chelsea"]):
                photo = (ROOT / f"examples/photos/{name}.jpg").read_bytes()
                writer.write({"encoded": photo, "class/label": label})
        for i, (name, options) in enumerate(PANELS.items()):
            left, top = GAP + i % COLUMNS * (SIDE + GAP), GAP + i // COLUMNS * (SIDE + CAPTION)
            page.paste(picture(data, options), (left, top))
            draw.text((left + SIDE / 2, top + SIDE + CAPTION / 2), name, "black", font, anchor="mm")
    page.save(ROOT / "docs/images/steps.jpg", quality=85, subsampling=0, optimize=True)


if __name__ == "__main__":
    main()
