"""Writes a dataset's images back to class folders. Stored names are never trusted as paths."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from ofpipe import _core
from ofpipe._backends.image_files import pillow_files
from ofpipe._base.encoded import Buffer
from ofpipe._base.errors import DataError, printable
from ofpipe._convert.indexing import Progress
from ofpipe._inspect import records
from ofpipe._listing.names import is_hidden, is_image_name, is_image_suffix
from ofpipe._listing.tables.spreadsheets import LABELS_FILE, could_be_formula, csv_line
from ofpipe._records.catalog import Catalog
from ofpipe._records.description import read_classes
from ofpipe._records.parts import Locations, find_parts
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad

_LONGEST_NAME = 240  # in bytes; file systems allow 255, and a number may have to be added
_LONGEST_PATH = 900  # the system could refuse a longer one
_MOST_FOLDERS = 3  # that are kept of such a path
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f/\\]")


@dataclass
class ExtractionReport:
    images: int = 0
    renamed: int = 0
    skipped: int = 0


def extract(
    data: Locations,
    dest: Path,
    image_key: str,
    on_bad: Callable[[DataError], None] | None,
    progress: Progress,
) -> ExtractionReport:
    """Copies the images unchecked. A bad record raises, unless `on_bad` takes it."""
    parts, engine = find_parts(data), _core.new_engine(threads=0)
    chunks: Iterable[records.Chunk]
    try:
        source = OFRecordSource(Catalog(parts), engine)
        chunks, count = source.read_chunks(chunk_bytes=records.CHUNK_BYTES), len(source)
    except DataError:
        if on_bad is None:
            raise
        states = map(records.index_state, parts)
        salvaged = (chunk for state in states for chunk in records.salvaged_chunks(state, engine))
        chunks, count = ([each] if isinstance(each, DataError) else each for each in salvaged), 0
    classes, report, output = read_classes(parts), ExtractionReport(), _OutputFolder(dest)
    with output.new_listing() as listing:
        for chunk in chunks:
            for item in chunk:
                try:
                    record = unless_bad(item)
                    image, label = record.image(image_key).data, records.label_of(record)
                except DataError as error:
                    if on_bad is None:
                        raise
                    on_bad(error)
                    report.skipped += 1
                    continue
                name = records.class_name(record, label, classes)
                folder = None if label is None else output.class_folder(label, name or str(label))
                wanted = records.filename_of(record) or f"{report.images + report.skipped:08d}"
                wanted = wanted.removeprefix(f"{name}/") if name and folder else wanted
                wanted += "" if is_image_name(wanted) else _suffix(image)
                path = output.write(folder, wanted, image)
                report.images += 1
                report.renamed += path != posixpath.join(name or folder or "", wanted)
                shown = f"./{path}" if could_be_formula(path) else path
                listing.write(csv_line([shown, label, name]))
            done = report.images + report.skipped
            progress(done, max(count, done))
    return report


def _suffix(image: Buffer) -> str:
    try:
        with pillow_files.open_image(image) as opened:
            suffix = f".{opened.format}".lower()
    except Exception:  # Pillow raises many kinds, and the bytes are to be saved whatever they are
        return ""
    return {".jpeg": ".jpg", ".mpo": ".jpg"}.get(suffix, suffix if is_image_suffix(suffix) else "")


class _OutputFolder:
    """Creates files and folders under safe names, and never writes over one."""

    def __init__(self, root: Path) -> None:
        # An empty folder holds no file to write over, and no link to lead out of it.
        if root.exists() and os.listdir(root):
            raise FileExistsError(f"{printable(str(root))} is not empty: choose a new folder")
        root.mkdir(parents=True, exist_ok=True)
        self._root = root
        self._class_folders: dict[int, str] = {}
        self._clashes: Counter[str] = Counter()

    @contextmanager
    def new_listing(self) -> Iterator[TextIO]:
        try:
            with open(self._root / LABELS_FILE, "x", encoding="utf-8") as listing:
                listing.write(csv_line(["path", "label", "class_name"]))
                yield listing
        except DataError:
            if os.listdir(self._root) == [LABELS_FILE]:  # or it would be in the next attempt's way
                (self._root / LABELS_FILE).unlink()
            raise

    def class_folder(self, label: int, name: str) -> str:
        """Returns the label's folder, which is its own even if two classes have one name."""
        if label not in self._class_folders:
            self._class_folders[label] = self._create(_safe(name), os.mkdir)
        return self._class_folders[label]

    def write(self, folder: str | None, wanted: str, data: Buffer) -> str:
        """Writes a file as near to `wanted` as is safe, and returns the path that it got."""
        *folders, name = [_safe(p) for p in wanted.split("/") if p not in ("", ".", "..")] or ["_"]
        if len(os.fsencode("/".join(folders))) > _LONGEST_PATH:
            folders = folders[:_MOST_FOLDERS]
        path = folder or ""
        for step in folders:
            path = posixpath.join(path, step)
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
        """Calls `make` with the first free name of x.jpg, x-2.jpg and so on, and returns it."""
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
    """Returns `name` as one file name that is visible and that the file system takes."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        name = name.encode(errors="replace").decode()
    name = _UNSAFE.sub("_", name)
    name = f"_{name}" if is_hidden(name) else name
    if len(os.fsencode(name)) > _LONGEST_NAME:
        suffix = posixpath.splitext(name)[1] if is_image_name(name) else ""
        start = os.fsencode(name)[: _LONGEST_NAME - len(suffix)]
        name = start.decode(errors="ignore") + suffix
    return name or "_"
