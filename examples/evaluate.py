"""Runs a pretrained ResNet-50 on photos, through ofpipe and through torchvision's transforms, and
prints how often the two predictions agree. Needs `pip install timm`.

python examples/evaluate.py photos/    # a folder per class
"""

import argparse
import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

import ofpipe


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--model", default="hf_hub:timm/resnet50.a1_in1k")
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(args.model, pretrained=True).eval().to(device)
    config = model.pretrained_cfg
    size, fraction = config["input_size"][-1], config["crop_pct"]
    interpolation, mean, std = config["interpolation"], config["mean"], config["std"]
    reference = transforms.Compose(
        [
            transforms.Resize(round(size / fraction), transforms.InterpolationMode(interpolation)),
            transforms.CenterCrop(size),
            transforms.ToTensor(),
            transforms.Normalize(mean, std),
        ]
    )

    with tempfile.TemporaryDirectory() as data:
        ofpipe.convert(args.photos, data)
        loader = ofpipe.ImageLoader(
            data,
            25,
            size,
            train=False,
            device=device,
            fields=["filename"],
            crop_fraction=fraction,
            interpolation=interpolation,
            mean=mean,
            std=std,
        )
        agreed = 0
        for images, names in loader:
            photos = [Image.open(args.photos / name.decode()).convert("RGB") for name in names]
            theirs = torch.stack([reference(photo) for photo in photos]).to(device)
            agreed += int((model(images).argmax(1) == model(theirs).argmax(1)).sum())
    total = loader.stats.images
    print(f"The predictions agree on {agreed} of {total} photos ({agreed / total:.1%})")


if __name__ == "__main__":
    main()
