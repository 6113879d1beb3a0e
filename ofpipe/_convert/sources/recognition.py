"""Tells what kind of source some paths are."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ofpipe._base.errors import printable
from ofpipe._convert.sources import folders, names
from ofpipe._convert.sources.archives import ArchiveSource
from ofpipe._convert.sources.interface import ImageSource, Keys
from ofpipe._convert.sources.lists import LIST_SUFFIXES, ListSource
from ofpipe._convert.sources.members import TarArchives, ZipArchives, is_tar
from ofpipe._convert.sources.packed import STREAM_ERRORS, opener_for
from ofpipe._convert.sources.tfrecord import TFRecordSource
from ofpipe._convert.sources.tfrecord_framing import starts_with_frame
from ofpipe._records.parts import is_part_name

# A damaged shard is known by its name, so that it is reported and not passed over.
_BY_NAME = {
    "tar": re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz)$"),
    "zip": re.compile(r"\.zip$"),
    "Parquet": re.compile(r"\.parquet$"),
    "TFRecord": re.compile(r"(\.tfrec(ords?)?|-[0-9]+-of-[0-9]+)(\.gz)?$"),
}
_NUMBERED = re.compile(r"(.*-)([0-9]+)-of-([0-9]+)")
_KINDS = "a folder, a .csv, .tsv or .txt list, tar, zip, TFRecord or Parquet"


def open_source(locations: Sequence[str], dest: Path, keys: Keys) -> ImageSource:
    paths = [path for location in locations for path in _expand(location)]
    for path in paths:
        is_in_dest = path.resolve().parent == dest.resolve() and is_part_name(path.resolve().name)
        if is_in_dest or path.resolve() == dest.resolve():
            raise ValueError(printable(f"the dataset would replace {path}: choose another folder"))
    if len(paths) == 1 and paths[0].is_dir():
        return _open_folder(paths[0], dest, keys)
    if len(paths) == 1 and paths[0].suffix.lower() in LIST_SUFFIXES:
        return ListSource(paths[0], keys)
    kinds = {path: _kind_of(path) for path in paths}
    for path, kind in kinds.items():
        if kind is None and len(paths) > 1:
            raise ValueError(printable(f"{path} is no shard: only shards can be given together"))
        if kind is None:
            raise ValueError(printable(f"{path} is none of what convert reads: {_KINDS}"))
    return _open_shards(kinds, keys)


def _expand(location: str) -> list[Path]:
    if os.path.exists(location):
        return [Path(location)]
    if found := sorted(glob.glob(os.path.expanduser(location), recursive=True)):
        return [Path(match) for match in found]
    raise FileNotFoundError(f"no such file or folder: {printable(location)}")


def _open_folder(root: Path, dest: Path, keys: Keys) -> ImageSource:
    tree = folders.walk(root, dest)
    if tree.images:
        if keys != Keys():
            raise ValueError("a folder of images has no keys: drop --image-key and --label-key")
        if packed := [name for name in tree.others if _kind_by_name(name)]:
            names.warn(f"files such as {root / packed[0]} are passed over; name them as the source")
        return folders.FolderSource(tree)
    shards = {name: kind for name in tree.others if (kind := _kind_of(root / name))}
    if not shards:
        raise ValueError(printable(f"{root} holds no images, archives, TFRecord or Parquet files"))
    if len(splits := names.splits_in(shards)) > 1:
        raise ValueError(
            printable(f"{root} holds several splits ({', '.join(sorted(splits))}): ")
            + "choose one with a glob, or with a glob for all of them merge them"
        )
    source = _open_shards({root / name: kind for name, kind in shards.items()}, keys)
    source.passed_over.update(tree.passed_over)
    source.passed_over[names.NOT_IMAGES] += len(tree.others) - len(shards)
    return source


def _open_shards(kinds: dict[Path, str | None], keys: Keys) -> ImageSource:
    paths = list(kinds)
    kind = kinds[paths[0]]
    if others := [path for path in paths if kinds[path] != kind]:
        mix = f"{paths[0]} is {kind}, but {others[0]} is {kinds[others[0]]}"
        raise ValueError(f"{printable(mix)}: choose one kind with a glob")
    _point_out_missing_shards(paths)
    if kind == "Parquet":
        from ofpipe._convert.sources.parquet import ParquetSource  # pyarrow is an extra

        return ParquetSource(paths, keys)
    if kind == "TFRecord":
        return TFRecordSource(paths, keys)
    return ArchiveSource(TarArchives(paths) if kind == "tar" else ZipArchives(paths), keys)


def _point_out_missing_shards(paths: Sequence[Path]) -> None:
    sets: dict[tuple[Path, int], set[int]] = {}
    for path in paths:
        if match := _NUMBERED.match(path.name):
            sets.setdefault((path.parent / match[1], int(match[3])), set()).add(int(match[2]))
    for (stem, total), numbers in sets.items():
        if len(numbers) < total:
            names.warn(f"only {len(numbers):,} of the {total:,} shards {stem}* are converted")


def _kind_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with open(path, "rb") as file:
        start = file.read(512)
    if (kind := _kind_by_content(start)) is None and (opener := opener_for(start)) is not open:
        try:
            with opener(path, "rb") as file:
                kind = _kind_by_content(file.read(512))
        except STREAM_ERRORS:
            kind = None
    return kind or _kind_by_name(path.name)


def _kind_by_content(start: bytes) -> str | None:
    if starts_with_frame(start):
        return "TFRecord"
    if is_tar(start):
        return "tar"
    return {b"PK\x03\x04": "zip", b"PAR1": "Parquet"}.get(start[:4])


def _kind_by_name(name: str) -> str | None:
    return next((kind for kind, pattern in _BY_NAME.items() if pattern.search(name.lower())), None)
