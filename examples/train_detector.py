"""Trains torchvision's FCOS for a few steps, with large-scale jitter: python train_detector.py"""

import tempfile

import torch
from shapes import SHAPES, write_shapes
from torchvision.models import detection, resnet18

import ofpipe

SIZE = 96


def main(data: str) -> list[float]:
    torch.manual_seed(0)
    backbone = torch.nn.Sequential(*list(resnet18().children())[:5])
    backbone.out_channels = 64
    # The loader has resized and normalized, so the model's own transform must do neither.
    model = detection.FCOS(
        backbone,
        len(SHAPES),
        min_size=SIZE,
        max_size=SIZE,
        image_mean=[0, 0, 0],
        image_std=[1, 1, 1],
        anchor_generator=detection.anchor_utils.AnchorGenerator(((8,),), ((1.0,),)),
    )
    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-3), []
    boxes = ofpipe.Boxes("bbox", "xywh", labels="category")
    for images, targets in ofpipe.ImageLoader(data, 6, SIZE, scale_jitter=(0.5, 2), fields=[boxes]):
        loss = sum(model(list(images), targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    model.eval()
    loader = ofpipe.ImageLoader(data, 1, SIZE, train=False, fit="pad", fields=(), with_window=True)
    images, windows, _ = next(iter(loader))
    with torch.no_grad():
        (found,) = model(list(images))
    print("best box:", ofpipe.boxes_in_original(found["boxes"][:1], windows[0], SIZE).tolist())
    return losses


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_shapes(folder)
        print("losses:", *(f"{loss:.2f}" for loss in main(folder)))
