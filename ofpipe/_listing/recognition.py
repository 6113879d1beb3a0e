"""Tells what kind of source something is, and lists it."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import bracex

from ofpipe._base.errors import DataError, MachineError, printable, warn
from ofpipe._listing import names, streams
from ofpipe._listing.coco import CocoSource, is_coco_name
from ofpipe._listing.entries import is_tar
from ofpipe._listing.folders import Folder
from ofpipe._listing.interface import Choices, ImageSource, Keys
from ofpipe._listing.label_files import LabelledSource
from ofpipe._listing.list_table import LIST_SUFFIXES
from ofpipe._listing.lists import FILE_COLUMN, METADATA_FILES, ListSource
from ofpipe._listing.mappings import MappingSource, undecoded
from ofpipe._listing.path_lists import PathListSource
from ofpipe._listing.places import NotInPlaceError
from ofpipe._listing.text_files import read_lines
from ofpipe._listing.tfrecord import TFRecordSource
from ofpipe._listing.tfrecord_framing import starts_with_frame
from ofpipe._listing.trees import FolderSource, open_archives
from ofpipe._listing.unreadable import cause_by_name, explained, true_cause
from ofpipe._records.parts import is_part_name

# A damaged shard is known by its name, so that it is reported and not passed over.
_BY_NAME = {
    "tar": re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz)$"),
    "zip": re.compile(r"\.zip$"),
    "Parquet": re.compile(r"\.parquet$"),
    "TFRecord": re.compile(r"(\.tfrec(ords?)?|-[0-9]+-of-[0-9]+)(\.gz|\.zlib|\.zz)?$"),
}
_COCO_NAME = re.compile(r"(?i)(coco|instances|captions|annotations)[^/]*\.json$")
_NUMBERED = re.compile(r"(.*-)([0-9]+)-of-([0-9]+)")
_KINDS = "a folder, a .csv, .tsv, .txt or .jsonl list, COCO's JSON, tar, zip, TFRecord or Parquet"
_MOST_EXPANSIONS = 1_000_000


class NothingFoundError(ValueError):
    """A folder holds nothing that is a source."""

    def __init__(self, folder: Path, remark: str | None) -> None:
        self.remark = f"; {remark}" if remark else ""
        nothing = "no images, archives, TFRecord or Parquet files"
        super().__init__(printable(f"{folder} holds {nothing}{self.remark}"))


def open_source(source: Any, dest: Path | None, choices: Choices) -> ImageSource:
    """`source` is a path or pattern, several of those, or mappings. `dest` is no part of it."""
    rows, class_names = undecoded([source] if isinstance(source, str | os.PathLike) else source)
    rest = iter(rows)
    first = list(islice(rest, 1))
    if not first:
        raise ValueError("the source is empty: it must name a path, or give mappings")
    if not isinstance(first[0], str | os.PathLike):
        _refuse_label_file(choices, "mappings")
        return MappingSource(chain(first, rest), class_names, choices)
    paths = [path for location in chain(first, rest) for path in expand(os.fspath(location))]
    if dest is not None:
        _refuse_to_replace(paths, dest.resolve())
    if choices.label_file is None:
        return _open_paths(paths, dest, choices)
    # The label's key is the file's, not the images' own.
    images = _open_paths(paths, dest, choices._replace(keys=Keys(choices.keys.image)))
    return LabelledSource(images, choices.label_file, choices) if len(images) else images


def _refuse_to_replace(paths: list[Path], dest: Path) -> None:
    for path in paths:
        real = path.resolve()
        if real == dest or (real.parent == dest and is_part_name(real.name)):
            raise ValueError(printable(f"the dataset would replace {path}: choose another folder"))


def _refuse_label_file(choices: Choices, kind: str) -> None:
    if choices.label_file:
        raise ValueError(f"--labels is for folders, archives and lists; {kind} hold their own")


def expand(location: str) -> list[Path]:
    if not location:
        raise ValueError("source and dest must each name a path")
    if os.path.exists(location):
        return [Path(location)]
    try:
        patterns = bracex.expand(location, keep_escapes=True, limit=_MOST_EXPANSIONS)
    except bracex.ExpansionLimitException as error:
        raise ValueError(printable(f"the braces in {location} give too many names")) from error
    return [path for pattern in patterns for path in _matches(pattern)]


def _matches(pattern: str) -> list[Path]:
    if os.path.exists(pattern):
        return [Path(pattern)]
    found = [
        Path(match) for match in sorted(glob.glob(os.path.expanduser(pattern), recursive=True))
    ]
    if pattern.endswith(("**", "**/*")):  # it matches folders and READMEs too
        found = [path for path in found if _kind_of(path)] or found[:1]
    if not found:
        raise FileNotFoundError(f"no such file or folder: {printable(pattern)}")
    if "**" in pattern:  # it finds a shard again through a link
        found = sorted({path.resolve(): path for path in reversed(found)}.values(), key=str)
    return found


def _open_paths(paths: list[Path], dest: Path | None, choices: Choices) -> ImageSource:
    if len(paths) == 1 and paths[0].is_dir():
        return _open_folder(Folder(paths[0], dest, choices.keys), choices)
    if all(map(Path.is_dir, paths)):
        return _open_folders(paths, dest, choices)
    if all(is_coco_name(path.name) for path in paths):
        return CocoSource(paths, choices)
    if len(paths) == 1 and paths[0].suffix.lower() in LIST_SUFFIXES:
        return ListSource(paths[0], choices)
    if all(names.is_image_name(path.name) for path in paths):
        return PathListSource([*map(str, paths)], choices)
    kinds = {path: _kind_of(path) for path in paths}
    for path, kind in kinds.items():
        if kind is None:
            _raise_true_cause([paths[0], path])
            if any(names.is_image_name(other.name) for other in paths):
                odd = next(other for other in paths if not names.is_image_name(other.name))
                advice = (
                    "choose the images with a pattern such as *.jpg, or name them in a .txt list"
                )
                raise ValueError(
                    printable(f"{odd} has no image's extension, as others do: {advice}")
                )
            what = "no shard: only shards can be given together"
            what = what if len(paths) > 1 else f"none of what convert reads: {_KINDS}"
            raise ValueError(printable(f"{path} is {what}"))
    return _open_shards(kinds, choices)


def _open_folders(paths: list[Path], dest: Path | None, choices: Choices) -> ImageSource:
    """As the folder above them would be, if it held nothing else."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    root = Path(os.path.commonpath(whole))
    inner = [path.relative_to(root).as_posix() for path in whole]
    if len({*whole}) == len(whole) and {*whole}.isdisjoint(p for w in whole for p in w.parents):
        source = _open_folder(Folder(root, dest, choices.keys, inner), choices)
        is_deep = any("/" in name for name in inner)
        if not (is_deep and isinstance(source, FolderSource) and not source.has_masks):
            return source
    raise ValueError(
        printable(f"{paths[0]} and {paths[1]} cannot be given together: ")
        + "several folders must be classes within one folder, or hold images and their masks"
    )


def _open_folder(folder: Folder, choices: Choices) -> ImageSource:
    root, others = folder.root, [folder.names[member] for member in folder.others]
    if image_count := len(folder.names) - len(others):
        if listing := _metadata(root, others):
            source = _open_paths([listing], None, choices)
            if (unlisted := image_count - len(source)) > 0:
                warn(f"{listing} names {len(source):,} of the {image_count:,} images in its folder")
                source.passed_over[f"not samples of {listing.name}"] += unlisted
            return source
        if choices.root or choices.keys.image:
            raise ValueError("a folder of images takes neither --root nor --image-key")
        _point_out_other_sources(folder, others)
        return FolderSource(folder, folder.files, choices)
    shards = {name: kind for name in others if (kind := _kind_of(root / name))}
    # img2dataset writes a Parquet file of URLs beside each shard.
    stems = {name.partition(".")[0] for name, kind in shards.items() if kind != "Parquet"}
    shards = {n: k for n, k in shards.items() if k != "Parquet" or n.partition(".")[0] not in stems}
    if not shards:
        _raise_true_cause(root / name for name in others)
        raise NothingFoundError(root, names.unread_pictures(others))
    # Among many classes, one may be named train and another test.
    telling = [name for name in shards if names.splits_in([name])]
    if len(splits := names.splits_in(telling)) > 1 and 10 * len(telling) > len(shards):
        raise ValueError(
            printable(f"{root} holds several splits ({', '.join(sorted(splits))}): ")
            + "choose one with a glob, or with a glob for all of them merge them"
        )
    source = _open_shards({root / name: kind for name, kind in shards.items()}, choices)
    source.passed_over.update(folder.passed_over)
    source.passed_over[names.NOT_IMAGES] += len(others) - len(shards)
    for name in others:
        if name not in shards and (cause := cause_by_name(root / name)):
            warn(f"{root / name} is passed over: {cause}")
            break
    return source


def _metadata(root: Path, others: list[str]) -> Path | None:
    """Hugging Face's list at the top of a folder."""
    for name in METADATA_FILES:
        if name in others and (root / name).is_file():
            try:
                if any(FILE_COLUMN in line for line in islice(read_lines(root / name), 10)):
                    return root / name
            except DataError as error:
                if isinstance(error, MachineError):
                    raise
                warn(f"{error}; it is passed over")
    return root / "metadata.parquet" if "metadata.parquet" in others else None


def _point_out_other_sources(folder: Folder, others: list[str]) -> None:
    for name in others:
        is_table_of_folder = name.endswith(".parquet") and name.partition(".")[0] in folder.folders
        if (_kind_by_name(name) and not is_table_of_folder) or _COCO_NAME.search(name):
            warn(f"files such as {folder.root / name} are passed over; name them as the source")
            break


def _open_shards(kinds: dict[Path, str | None], choices: Choices) -> ImageSource:
    paths = list(kinds)
    kind = str(kinds[paths[0]])
    if others := [path for path in paths if kinds[path] != kind]:
        mix = f"{paths[0]} is {kind}, but {others[0]} is {kinds[others[0]]}"
        raise ValueError(f"{printable(mix)}: choose one kind with a glob")
    _point_out_missing_shards(paths)
    # The last piece of a split zip has the whole directory, and so passes for a damaged zip.
    _raise_true_cause(path for path in paths if kind == "zip" and path.with_suffix(".z01").exists())
    try:
        if kind in ("tar", "zip"):
            return open_archives(paths, kind, choices)
        if choices.in_place:
            raise NotInPlaceError(f"{paths[0]} is a {kind} file")
        _refuse_label_file(choices, f"{kind} files")
        if kind == "TFRecord":
            if choices.root:
                raise ValueError("TFRecord files hold their images, and take no --root")
            return TFRecordSource(paths, choices)
        from ofpipe._listing.parquet import ParquetSource  # pyarrow is an extra

        return ParquetSource(paths, choices)
    except DataError as error:
        if not isinstance(error, MachineError):
            _raise_true_cause(path for path in paths if str(path) == error.part)
        raise


def _raise_true_cause(paths: Iterable[Path]) -> None:
    for path in paths:
        if cause := true_cause(path):
            raise DataError(cause, part=str(path))


def _point_out_missing_shards(paths: Sequence[Path]) -> None:
    sets: dict[tuple[Path, int], set[int]] = {}
    for path in paths:
        if match := _NUMBERED.match(path.name):
            sets.setdefault((path.parent / match[1], int(match[3])), set()).add(int(match[2]))
    for (stem, total), numbers in sets.items():
        if len(numbers) < total:
            warn(f"only {len(numbers):,} of the {total:,} shards {stem}* are converted")


def is_source_file(path: Path) -> bool:
    by_name = names.is_image_name(path.name) or path.suffix.lower() in LIST_SUFFIXES
    return by_name or is_coco_name(path.name) or _kind_of(path) is not None


def _kind_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    try:
        with explained(path), open(path, "rb") as file:
            start = streams.start_of(file)
            if (kind := _kind_by_content(start)) is None and (
                unpack := streams.unpacker_for(start)
            ):
                kind = _kind_by_content(unpack(file).read(streams.START_BYTES))
    except MachineError:
        raise
    except DataError:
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
