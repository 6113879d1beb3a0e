"""Trains a tiny model through OneFlow's ImageNet input pipeline, and resumes it from a checkpoint.

python examples/oneflow_pipeline.py [DATA]    # part-00000, ...; by default from examples/photos
"""

import sys
import tempfile
from pathlib import Path

import torch

import ofpipe
from ofpipe import nn  # in place of: from oneflow import nn

BATCH_SIZE = 16


class TrainingInput(torch.nn.Module):
    def __init__(self, data: Path) -> None:
        super().__init__()
        self.reader = nn.OFRecordReader(
            data,
            batch_size=BATCH_SIZE,
            data_part_num=len(list(data.glob("part-*"))),
            part_name_suffix_length=5,
            random_shuffle=True,
            shuffle_after_epoch=True,
        )
        self.labels = nn.OFRecordRawDecoder("class/label", shape=(), dtype=torch.int64)
        self.decoder = nn.OFRecordImageDecoderRandomCrop("encoded", color_space="RGB")
        self.resize = nn.image.Resize(target_size=[64, 64])
        self.coin = nn.CoinFlip(batch_size=BATCH_SIZE)
        self.normalize = nn.CropMirrorNormalize(
            color_space="RGB", mean=[123.68, 116.779, 103.939], std=[58.393, 57.12, 57.375]
        )

    def forward(self) -> tuple[torch.Tensor, torch.Tensor]:
        records = self.reader()
        images = self.resize(self.decoder(records))[0]
        return self.normalize(images, self.coin()), self.labels(records)


def make_job(data: Path) -> torch.nn.ModuleDict:
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 4, stride=4),
        torch.nn.ReLU(),
        torch.nn.AdaptiveAvgPool2d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(16, 1001),
    )
    return torch.nn.ModuleDict({"input": TrainingInput(data), "model": model})


def write_sample_data(folder: Path) -> Path:
    with ofpipe.OFRecordWriter(folder) as writer:
        for label, path in enumerate(sorted((Path(__file__).parent / "photos").glob("*.jpg"))):
            writer.write({"encoded": path.read_bytes(), "class/label": label})
    ofpipe.build_index(folder)
    return folder


def main(given: str | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(given) if given else write_sample_data(Path(scratch, "data"))
        job = make_job(data)
        optimizer = torch.optim.Adam(job.parameters(), lr=0.05)
        for step in range(1, 31):
            images, labels = job["input"]()
            loss = torch.nn.functional.cross_entropy(job["model"](images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % 10 == 0:
                print(f"Step {step}: loss {loss.item():.2f}")

        torch.save(job.state_dict(), Path(scratch, "checkpoint.pt"))
        restored = make_job(data)
        restored.load_state_dict(torch.load(Path(scratch, "checkpoint.pt"), weights_only=True))
        same = restored["input"]()[0].equal(job["input"]()[0])
        print(f"The restored job gives the same next batch: {same}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
