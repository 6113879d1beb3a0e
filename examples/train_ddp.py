"""Trains a small model with DistributedDataParallel. Kill it at any time and run it again: it goes
on from its last checkpoint, and ends with the weights of a run that was never stopped.

torchrun --nproc-per-node 2 examples/train_ddp.py data/ checkpoint.pt
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import ofpipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--classes", type=int, help="by default as many as the dataset names")
    args = parser.parse_args()

    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(0)

    loader = ofpipe.ImageLoader(args.data, args.batch_size, size=32, device=device)
    classes = args.classes or len(loader.dataset.classes or ())
    model = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(512, classes))
    model.to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    stateful = {"model": model, "optimizer": optimizer, "loader": loader}
    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint, map_location=device, weights_only=True)
        for name, item in stateful.items():
            item.load_state_dict(saved[name])

    parallel = nn.parallel.DistributedDataParallel(model)
    for epoch in range(loader.epoch, args.epochs):
        loader.set_epoch(epoch)
        for images, labels in loader:
            loss = nn.functional.cross_entropy(parallel(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if dist.get_rank() == 0:  # the loader's state is the same on all ranks
                unfinished = args.checkpoint.with_suffix(".tmp")
                torch.save({name: item.state_dict() for name, item in stateful.items()}, unfinished)
                unfinished.replace(args.checkpoint)
                print(f"epoch {epoch}: loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
