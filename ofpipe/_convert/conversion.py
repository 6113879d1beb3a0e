"""Writes a folder of images as indexed parts."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ofpipe._convert.checking import ImageChecker, index_entry
from ofpipe._convert.folders import ImageFile, list_class_folders
from ofpipe._convert.indexing import Progress
from ofpipe._errors import DataError, printable
from ofpipe._plan.draws import derive_key
from ofpipe._plan.permutation import permute
from ofpipe._records import features, framing, index
from ofpipe._records.parts import INCOMPLETE_MARKER, INDEX_FOLDER, INDEX_SUFFIX, part_name
from ofpipe._records.record import EncodedImage, locate_image
from ofpipe._records.writer import close_durably, holds_dataset, replace_file

_IMAGES_PER_PART = 1024
_IMAGES_AT_ONCE = 64


def convert_folder(source: Path, dest: Path, seed: int, progress: Progress) -> tuple[int, int]:
    """Returns the number of images and of classes."""
    classes, files = list_class_folders(source)
    if holds_dataset(dest):
        raise FileExistsError(f"{printable(str(dest))} already holds a dataset")
    order = permute(derive_key(seed, "convert"), len(files), np.arange(len(files)))
    dest.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".ofpipe-", dir=dest))
    try:
        checker, done = ImageChecker(None), 0
        for number, rows in enumerate(np.array_split(order, -(-len(files) // _IMAGES_PER_PART))):
            sizes, entries = [], []
            with open(staging / part_name(number), "wb") as part:
                for start in range(0, len(rows), _IMAGES_AT_ONCE):
                    chunk = [files[row] for row in rows[start : start + _IMAGES_AT_ONCE]]
                    for framed, entry in _records(source, chunk, classes, checker):
                        part.write(framed)
                        sizes.append(len(framed))
                        entries.append(entry)
                    done += len(chunk)
                    progress(done, len(files))
                close_durably(part)
            index_file = staging / INDEX_FOLDER / (part_name(number) + INDEX_SUFFIX)
            replace_file(index_file, index.pack_index("encoded", sizes, entries))
        (dest / INCOMPLETE_MARKER).touch()
        for path in list(staging.iterdir()):
            path.rename(dest / path.name)
        (dest / INCOMPLETE_MARKER).unlink()
    finally:
        shutil.rmtree(staging)
    return len(files), len(classes)


def _records(
    source: Path, files: Sequence[ImageFile], classes: list[str], checker: ImageChecker
) -> list[tuple[bytes, bytes]]:
    images = [EncodedImage((source / file.name).read_bytes()) for file in files]
    for i, cause in sorted(checker.check(images).items()):
        raise DataError(cause, filename=str(source / files[i].name))
    records = []
    for file, image in zip(files, images, strict=True):
        record = {
            "encoded": image.data,
            "class/label": file.label,
            "class/text": classes[file.label],
            "filename": file.name,
            "height": image.height,
            "width": image.width,
        }
        framed = framing.frame(features.serialize(record))
        records.append((framed, index_entry(framed, locate_image(framed, "encoded")[1], image)))
    return records
