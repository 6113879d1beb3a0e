"""Makes the small and the large input of the rows.

Each form is made when a row first asks for it.
"""

import argparse
import io
import itertools
import os
import shutil
import zipfile
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import harness
import in_place
import numpy as np
import storage
import torch
from PIL import Image

import ofpipe

T = TypeVar("T")


class Inputs:
    """Has 16 or 1,000 photos, and 16 or 20,000 tiny images for calls that work by the sample."""

    def __init__(self, args: argparse.Namespace, scratch: Path, is_large: bool) -> None:
        self.threads, self.scratch, self.is_large = args.threads, scratch, is_large
        self.batch_size, self.side = self.either(4, args.batch_size), self.either(32, 224)
        found = sorted(p for p in args.photos.glob("*/*") if p.suffix.lower() in (".jpg", ".jpeg"))
        self.files = [*map(str, itertools.islice(itertools.cycle(found), self.either(16, 1000)))]
        self.tiny_count = self.either(16, 20_000)
        scratch.mkdir()

    def either(self, small: T, large: T) -> T:
        return large if self.is_large else small

    def fresh(self) -> Path:
        """Gives the name of a folder that does not exist, and removes the last such folder."""
        shutil.rmtree(folder := self.scratch / "fresh", ignore_errors=True)
        return folder

    def _folder(self, name: str, files: list[str]) -> str:
        labels = [number % 4 for number in range(len(files))]
        return storage.write_folder(
            harness.Photos(files, labels, [], [], Path()), self.scratch / name
        )

    def _converted(self, folder: str) -> Path:
        ofpipe.convert(folder, parts := Path(f"{folder}-parts"), parts=1)
        return parts

    @cached_property
    def folder(self) -> str:
        return self._folder("photos", self.files)

    @cached_property
    def parts(self) -> Path:
        return self._converted(self.folder)

    @cached_property
    def unindexed(self) -> Path:
        (folder := self.scratch / "unindexed").mkdir()
        os.link(self.parts / "part-00000", folder / "part-00000")
        return folder

    @cached_property
    def shards(self) -> str:
        return in_place.write_tars(self.files, 1, self.scratch / "shards")

    @cached_property
    def _tiny_files(self) -> list[str]:
        Image.open(self.files[0]).resize((32, 32)).save(path := f"{self.scratch}/tiny.jpg")
        return [path] * self.tiny_count

    @cached_property
    def tiny_folder(self) -> str:
        return self._folder("tiny", self._tiny_files)

    @cached_property
    def tiny_parts(self) -> Path:
        return self._converted(self.tiny_folder)

    @cached_property
    def tiny_shards(self) -> str:
        files = self._tiny_files[: self.tiny_count // 8]
        return in_place.write_tars(files, 8, self.scratch / "tiny-shards")

    @cached_property
    def tiny_zip(self) -> Path:
        with zipfile.ZipFile(path := self.scratch / "tiny.zip", "w") as archive:
            for number, file in enumerate(self._tiny_files):
                archive.write(file, f"class{number % 4}/{number}.jpg")
        return path

    @cached_property
    def tiny_list(self) -> Path:
        names = sorted(Path(self.tiny_folder).glob("*/*"))
        lines = [f"{name.relative_to(self.scratch)},{name.parent.name}\n" for name in names]
        (path := self.scratch / "tiny.csv").write_text("".join(["path,label\n", *lines]))
        return path

    def encoded(self, kind: str) -> bytes:
        """Gives a file of 32 x 32, or of 1600 x 1200."""
        image = Image.open(self.files[0]).resize(self.either((32, 32), (1600, 1200)))
        image.save(file := io.BytesIO(), kind)
        return file.getvalue()

    @cached_property
    def ragged(self) -> list[torch.Tensor]:
        """Gives a batch of whole images, which are thumbnails in the small input."""
        images = [Image.open(file).convert("RGB") for file in self.files[: self.batch_size]]
        for image in self.either(images, []):
            image.thumbnail((48, 48))
        return [torch.from_numpy(np.array(image)) for image in images]

    @cached_property
    def dense(self) -> torch.Tensor:
        """Gives a batch of uint8 in the shape (N, side, side, 3)."""
        images = [Image.fromarray(image.numpy()).resize((self.side,) * 2) for image in self.ragged]
        return torch.from_numpy(np.stack(images))
