"""Runs a pretrained ResNet-50 on photos, through ofpipe and through timm's own transform, and
prints how the inputs and the predictions agree. Needs `pip install timm`.

python examples/evaluate.py photos/    # a folder per class
"""

import argparse
from pathlib import Path

import timm
import torch
from PIL import Image

import ofpipe


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--model", default="hf_hub:timm/resnet50.a1_in1k")
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(args.model, pretrained=True).eval().to(device)
    config = timm.data.resolve_model_data_config(model)
    loader = ofpipe.ImageLoader(
        args.photos, 25, train=False, data_config=config, device=device, fields=["filename"]
    )

    reference = timm.data.create_transform(**config)
    equal = agreed = 0
    for images, names in loader:
        photos = [Image.open(args.photos / name.decode()).convert("RGB") for name in names]
        theirs = torch.stack([reference(photo) for photo in photos]).to(device)
        equal += int((images == theirs).flatten(1).all(1).sum())
        agreed += int((model(images).argmax(1) == model(theirs).argmax(1)).sum())
    total = loader.stats.images
    print(f"Of {total} photos, {equal} give exactly timm's input, and {agreed} its prediction")


if __name__ == "__main__":
    main()
