"""Writes a dataset's images back to class folders. Stored names are never trusted as paths."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from ofpipe import _core
from ofpipe._backends.pillow import pillow_files
from ofpipe._base.errors import DataError, printable
from ofpipe._convert.indexing import Progress
from ofpipe._inspect import reading
from ofpipe._listing.names import is_hidden, is_image_name, is_image_suffix
from ofpipe._listing.tables.spreadsheets import LABELS_FILE, could_be_formula, csv_line
from ofpipe._records.description import read_classes
from ofpipe._records.parts import Locations, Part, find_parts
from ofpipe._records.record import Record
from ofpipe._sources.ofrecord import unless_bad

_LONGEST_NAME = 240  # in bytes; file systems allow 255, and a number may have to be added
_MOST_FOLDERS = 3  # for paths so long that the system could refuse them
_LONGEST_PATH = 900
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f/\\]")


@dataclass
class Extracted:
    images: int = 0
    renamed: int = 0
    skipped: int = 0


def extract(
    data: Locations,
    dest: Path,
    image_key: str,
    on_bad: Callable[[DataError], None] | None,
    progress: Progress,
) -> Extracted:
    """A bad record raises, unless `on_bad` takes it. The images themselves are not checked."""
    parts = find_parts(data)
    chunks, count = _open(parts, salvage=on_bad is not None)
    classes = read_classes(parts)
    # An empty folder holds no file to write over, and no link to lead out of it.
    if dest.exists() and os.listdir(dest):
        raise FileExistsError(f"{printable(str(dest))} is not empty: choose a new folder")
    dest.mkdir(parents=True, exist_ok=True)
    result, files = Extracted(), _Files(dest)
    with _new_listing(dest) as listing:
        listing.write(csv_line(["path", "label", "class_name"]))
        for chunk in chunks:
            for item in chunk:
                try:
                    record = unless_bad(item)
                    image, label = record.image(image_key).data, reading.label_of(record)
                except DataError as error:
                    if on_bad is None:
                        raise
                    on_bad(error)
                    result.skipped += 1
                    continue
                name = reading.class_name(record, label, classes)
                folder = None if label is None else files.class_folder(label, name or str(label))
                wanted = _wanted_path(
                    record, result.images + result.skipped, bytes(image), name if folder else None
                )
                path = files.write(folder, wanted, image)
                result.images += 1
                result.renamed += path != posixpath.join(name or folder or "", wanted)
                shown = f"./{path}" if could_be_formula(path) else path
                listing.write(csv_line([shown, label, name]))
            progress(done := result.images + result.skipped, max(count, done))
    return result


def _open(parts: list[Part], salvage: bool) -> tuple[Iterator[list[Record | DataError]], int]:
    """The records, and how many there are if that is known."""
    engine = _core.new_engine(threads=0)

    def part_by_part() -> Iterator[list[Record | DataError]]:
        for state in map(reading.index_state, parts):
            for chunk in reading.salvaged_chunks(state, engine):
                yield [chunk] if isinstance(chunk, DataError) else chunk

    try:
        source = reading.open_parts(parts, engine)
    except DataError:
        if not salvage:
            raise
        return part_by_part(), 0
    return source.read_chunks(chunk_bytes=reading.CHUNK_BYTES), len(source)


@contextmanager
def _new_listing(dest: Path) -> Iterator[TextIO]:
    try:
        with open(dest / LABELS_FILE, "x", encoding="utf-8") as listing:
            yield listing
    except DataError:
        if os.listdir(dest) == [LABELS_FILE]:  # or it would be in the next attempt's way
            (dest / LABELS_FILE).unlink()
        raise


def _wanted_path(record: Record, number: int, image: bytes, class_name: str | None) -> str:
    """Within the class folder."""
    path = reading.filename_of(record) or f"{number:08d}"
    if class_name:
        path = path.removeprefix(f"{class_name}/")
    return path if is_image_name(path) else path + _suffix(image)


def _suffix(image: bytes) -> str:
    try:
        with pillow_files.open_image(image) as opened:
            suffix = f".{opened.format}".lower()
    except Exception:  # Pillow raises many kinds, and the bytes are to be saved whatever they are
        return ""
    return {".jpeg": ".jpg", ".mpo": ".jpg"}.get(suffix, suffix if is_image_suffix(suffix) else "")


class _Files:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._class_folders: dict[int, str] = {}
        self._clashes: Counter[str] = Counter()

    def class_folder(self, label: int, name: str) -> str:
        """Each label has its own, even where two names are the same."""
        if label not in self._class_folders:
            self._class_folders[label] = self._create(_safe(name), os.mkdir)
        return self._class_folders[label]

    def write(self, folder: str | None, wanted: str, data: bytes | memoryview) -> str:
        """Gives the path that the file got."""
        *folders, name = [_safe(p) for p in wanted.split("/") if p not in ("", ".", "..")] or ["_"]
        if len(os.fsencode("/".join(folders))) > _LONGEST_PATH:
            folders = folders[:_MOST_FOLDERS]
        path = folder or ""
        for piece in folders:
            path = posixpath.join(path, piece)
            while (self._root / path).is_file():
                path += "_"
            (self._root / path).mkdir(exist_ok=True)

        def write_new(target: Path) -> None:
            file = open(target, "xb")  # noqa: SIM115
            try:
                with file:
                    file.write(data)
            except BaseException:
                target.unlink()
                raise

        return self._create(posixpath.join(path, name), write_new)

    def _create(self, path: str, make: Callable[[Path], None]) -> str:
        """Under the first free name of x.jpg, x-2.jpg, and so on."""
        stem, suffix = posixpath.splitext(path)
        while True:
            clashes = self._clashes[path]
            candidate = f"{stem}-{clashes + 1}{suffix}" if clashes else path
            try:
                make(self._root / candidate)
            except FileExistsError:
                self._clashes[path] += 1
            else:
                return candidate


def _safe(name: str) -> str:
    """One visible file name."""
    name = _UNSAFE.sub("_", name.encode(errors="replace").decode() if _is_odd(name) else name)
    name = f"_{name}" if is_hidden(name) else name
    if len(os.fsencode(name)) > _LONGEST_NAME:
        suffix = posixpath.splitext(name)[1] if is_image_name(name) else ""
        start = os.fsencode(name)[: _LONGEST_NAME - len(suffix)]
        name = start.decode(errors="ignore") + suffix
    return name or "_"


def _is_odd(name: str) -> bool:
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return True
    return False
