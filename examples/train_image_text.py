"""Trains a pair of encoders as CLIP does, for a few steps: python train_image_text.py"""

import tempfile

import torch
from shapes import COLORS, SHAPES, write_shapes
from torch import nn
from torch.nn import functional

import ofpipe

WORDS = {word: number for number, word in enumerate(["", *COLORS, *SHAPES])}


def tokenized(batch: tuple[torch.Tensor, list[str]]) -> tuple[torch.Tensor, torch.Tensor]:
    """Runs in the loader's background threads. A real tokenizer would go here."""
    images, captions = batch
    tokens = [torch.tensor([WORDS[word] for word in caption.split()]) for caption in captions]
    return images, nn.utils.rnn.pad_sequence(tokens, batch_first=True)


def main(data: str) -> list[float]:
    torch.manual_seed(0)
    image_encoder = nn.Sequential(
        nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, 16)
    )
    text_encoder = nn.EmbeddingBag(len(WORDS), 16, padding_idx=0)
    parameters = [*image_encoder.parameters(), *text_encoder.parameters()]
    optimizer, losses = torch.optim.AdamW(parameters, 1e-2), []
    loader = ofpipe.ImageLoader(
        data,
        16,
        size=32,
        area=(0.9, 1),
        flip=False,
        interpolation="bicubic",
        fields=[ofpipe.Text("txt")],
        batch_transform=tokenized,
    )
    for _ in range(4):
        for images, tokens in loader:
            pictures, texts = map(
                functional.normalize, [image_encoder(images), text_encoder(tokens)]
            )
            scores, pairs = 10 * pictures @ texts.T, torch.arange(len(images))
            loss = sum(functional.cross_entropy(each, pairs) for each in (scores, scores.T)) / 2
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_shapes(folder)
        print("losses:", *(f"{loss:.2f}" for loss in main(folder)))
