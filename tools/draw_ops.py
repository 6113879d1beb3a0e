"""Draws the pictures of docs/ops.md with the ops themselves: python tools/draw_ops.py"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ofpipe import ops

ROOT = Path(__file__).resolve().parent.parent
COLORS = ["#00c8ff", "#ffd400", "#ff4fd8", "#3ddc64"]
SIDE, GAP, CAPTION = 192, 16, 24

Panel = tuple[Image.Image, str]


def photo(name: str, width: int = SIDE) -> Image.Image:
    return ImageOps.fit(Image.open(ROOT / f"examples/photos/{name}.jpg"), (width, SIDE))


def pixels_of(image: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.array(image))


def picture_of(pixels: torch.Tensor) -> Image.Image:
    return Image.fromarray(pixels.float().round().byte().numpy())


def random_crop_panels() -> list[Panel]:
    source = photo("coffee", 256)
    image, panels = pixels_of(source), [(source, "(192, 256, 3)")]
    places = torch.cartesian_prod(torch.arange(SIDE), torch.arange(256)).view(SIDE, 256, 2)
    generator = torch.Generator().manual_seed(4)
    for color in COLORS[:3]:
        window = ops.random_crop(torch.cat([image, places], 2), (96, 128), generator=generator)
        (top, left), (bottom, right) = window[0, 0, 3:].tolist(), window[-1, -1, 3:].tolist()
        ImageDraw.Draw(source).rectangle((left, top, right, bottom), outline=color, width=2)
        panels.append((ImageOps.expand(picture_of(window[..., :3]), 3, color), "size=(96, 128)"))
    return panels


def crop_and_resize_panels() -> list[Panel]:
    source = photo("astronaut")
    image, panels = pixels_of(source)[None], [(source, "image and boxes")]
    cases = [
        ("bilinear", [0.02, 0.27, 0.38, 0.63], "bilinear"),
        ("nearest", [0.66, 0.24, 0.84, 0.42], "nearest"),
        ("y1 > y2", [0.56, 0.67, 0.02, 0.93], "bilinear"),
        ("partly outside", [0.65, 0.6, 1.15, 1.1], "bilinear"),
    ]
    for (caption, box, method), color in zip(cases, COLORS, strict=True):
        crop = ops.crop_and_resize(image, [box], [0], 120, method, extrapolation_value=128)[0]
        y1, x1, y2, x2 = (side * (SIDE - 1) for side in box)
        ImageDraw.Draw(source).rectangle((x1, min(y1, y2), x2, max(y1, y2)), outline=color, width=2)
        panels.append((ImageOps.expand(picture_of(crop), 3, color), caption))
    return panels


def patch_panels() -> list[Panel]:
    source = photo("chelsea")
    panels = [(source, "(1, 192, 192, 3), ksizes=48")]
    for stride, rate, padding in [(48, 1, "VALID"), (32, 2, "VALID"), (52, 1, "SAME")]:
        patches = ops.extract_image_patches(pixels_of(source)[None], 48, stride, rate, padding)[0]
        spaced = torch.constant_pad_nd(patches.unflatten(2, (48, 48, 3)), (0, 0, 0, 3, 0, 3), 255)
        sheet = spaced.transpose(1, 2).flatten(0, 1).flatten(1, 2)[:-3, :-3]
        panels.append((picture_of(sheet), f"strides={stride}, rates={rate}, {padding}"))
    return panels


def save(name: str, panels: list[Panel]) -> None:
    height = max(image.height for image, _ in panels)
    width = sum(image.width + GAP for image, _ in panels) + GAP
    page = Image.new("RGB", (width, GAP + height + CAPTION), "white")
    font, left = ImageFont.load_default(13), GAP
    for image, caption in panels:
        page.paste(image, (left, GAP + (height - image.height) // 2))
        middle = (left + image.width / 2, GAP + height + CAPTION / 2)
        ImageDraw.Draw(page).text(middle, caption, "black", font, anchor="mm")
        left += image.width + GAP
    page.save(ROOT / f"docs/images/ops-{name}.jpg", quality=85, subsampling=0, optimize=True)


if __name__ == "__main__":
    save("random-crop", random_crop_panels())
    save("crop-and-resize", crop_and_resize_panels())
    save("patches", patch_panels())
