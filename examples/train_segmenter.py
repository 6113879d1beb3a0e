"""Trains a small segmentation model for a few steps: python train_segmenter.py"""

import tempfile

import torch
from shapes import SHAPES, write_shapes
from torch import nn

import ofpipe
from ofpipe import augment

IGNORED = 255


def main(data: str) -> list[float]:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 5, stride=2, padding=2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=4, dilation=4), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Conv2d(32, len(SHAPES), 1), nn.Upsample(scale_factor=2, mode="bilinear")),
    )
    loader = ofpipe.ImageLoader(
        data,
        8,
        size=64,
        scale_jitter=(0.5, 2),
        augment=[augment.RandomRotation(10, "bilinear"), augment.ColorJitter(0.2, 0.2)],
        fields={"pixel_values": "encoded", "labels": ofpipe.Mask("mask", fill=IGNORED)},
    )
    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-2), []
    for batch in loader:
        scores = model(batch["pixel_values"])
        loss = nn.functional.cross_entropy(scores, batch["labels"], ignore_index=IGNORED)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_shapes(folder)
        print("losses:", *(f"{loss:.2f}" for loss in main(folder)))
