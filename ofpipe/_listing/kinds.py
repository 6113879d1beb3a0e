"""Expands patterns, and tells what kind of source the paths are."""

import glob
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import bracex

from ofpipe._base.errors import printable
from ofpipe._listing import doubts
from ofpipe._listing.files import entries, tfrecord_framing
from ofpipe._listing.files.folders import list_folder
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.names import ARCHIVE_SUFFIX, is_image_name
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.tables.lists import LIST, LIST_SUFFIXES, METADATA_FILES
from ofpipe._listing.tables.rows import read_lines
from ofpipe._listing.unreadable import cause_by_name, raise_true_cause, translate_errors

FOLDER, IMAGES, COCO = "a folder", "image files", "COCO's JSON"
ARCHIVES, PARQUET, TFRECORD = "tar or zip", "Parquet", "TFRecord"
SHARDS = (ARCHIVES, PARQUET, TFRECORD)
_BY_SUFFIX = dict.fromkeys(LIST_SUFFIXES, LIST) | {".json": COCO}
_BY_START = {b"PK\x03\x04": ARCHIVES, b"PAR1": PARQUET}
# A damaged shard is known by its name, so that it is reported and not passed over.
_BY_NAME = {
    ARCHIVES: ARCHIVE_SUFFIX,
    PARQUET: re.compile(r"\.parquet$"),
    TFRECORD: re.compile(r"(\.tfrec(ords?)?|-[0-9]+-of-[0-9]+)(\.gz|\.zlib|\.zz)?$"),
}
_KINDS = "a folder, a .csv, .tsv, .txt or .jsonl list, COCO's JSON, tar, zip, TFRecord or Parquet"
_PATTERN = re.compile(r"^~|[*?[{]")
_MOST_EXPANSIONS, _MOST_PATTERNS = 1_000_000, 64


class NotAtRandomError(ValueError):
    """Says that the source can only be read from start to end."""


class NothingFoundError(ValueError, FileNotFoundError):
    """Says that a folder holds neither images nor shards."""


class FoundSource(NamedTuple):
    kind: str
    paths: Sequence[Path]
    folder: Manifest | None = None  # the listing of the folder that the user gave, if any


def kind_of(path: Path) -> str | None:
    """Tells the kind of a path by its suffix or its first bytes, or returns None."""
    if path.is_dir():
        return FOLDER
    if is_image_name(path.name) or path.suffix.lower() in _BY_SUFFIX:
        return _BY_SUFFIX.get(path.suffix.lower(), IMAGES)
    if not path.is_file():
        return None
    with translate_errors(path), open(path, "rb") as file:
        start = entries.start_of(file)
        with suppress(EOFError, OSError, zlib.error):  # damage is named when it is read
            if unpack := tfrecord_framing.unpacker_for(start):
                start = unpack(file).read(entries.START_BYTES)
    if tfrecord_framing.starts_with_frame(start):
        return TFRECORD
    if entries.is_tar(start):
        return ARCHIVES
    by_name = (kind for kind, end in _BY_NAME.items() if end.search(path.name.lower()))
    return _BY_START.get(start[:4]) or next(by_name, None)


def are_plain_images(locations: Sequence[str]) -> bool:
    """Tells by their names whether these are several images, sparing a look at each file."""

    def is_pattern(path: str) -> bool:
        while _PATTERN.search(path) and not os.path.exists(path):  # a name may hold brackets too
            path, name = os.path.split(path)
            if _PATTERN.search(name):
                return True
        return False

    are_plain = len(locations) > 1 and not any(map(is_pattern, locations[:_MOST_PATTERNS]))
    return are_plain and all(map(is_image_name, locations))


def expand(location: str) -> list[Path]:
    """Returns the paths that a pattern with wildcards or braces stands for."""
    if not location:
        raise ValueError("source and dest must each name a path")
    if "{" not in location or os.path.exists(location):  # bracex is slow on a long text
        return _matches(location)
    try:
        patterns = bracex.expand(location, keep_escapes=True, limit=_MOST_EXPANSIONS)
    except bracex.ExpansionLimitException as error:
        raise ValueError(printable(f"the braces in {location} give too many names")) from error
    return [path for pattern in patterns for path in _matches(pattern)]


def _matches(pattern: str) -> list[Path]:
    if os.path.exists(pattern):
        return [Path(pattern)]
    found = [*map(Path, sorted(glob.glob(os.path.expanduser(pattern), recursive=True)))]
    if pattern.endswith(("**", "**/*")):  # it matches folders and READMEs too
        found = [path for path in found if kind_of(path) in SHARDS] or found[:1]
    if not found:
        raise FileNotFoundError(f"no such file or folder: {printable(pattern)}")
    if "**" in pattern:  # it finds a shard again through a link
        found = sorted({path.resolve(): path for path in reversed(found)}.values(), key=str)
    if kind_of(found[0]) in SHARDS:
        doubts.check_no_gap(found)
    return found


def find_source(paths: Sequence[Path], options: ListingOptions) -> FoundSource:
    """Checks that the paths are of one kind, and looks into folders for what they hold."""
    kinds = {path: kind_of(path) for path in paths}
    kind = kinds[paths[0]]
    if odd := [path for path in paths if kinds[path] != kind or kind is None]:
        raise_true_cause([paths[0], odd[0]])
        cause = f"{odd[0]} is {kinds[odd[0]] or 'of no kind'}, but {paths[0]} is {kind}"
        if IMAGES in kinds.values():
            other = next(path for path in paths if kinds[path] != IMAGES)
            cause = f"{other} has no image's extension, as others do"
        elif kind is None:
            raise ValueError(printable(f"{paths[0]} is none of what ofpipe reads: {_KINDS}"))
        raise ValueError(printable(f"{cause}: choose one kind with a pattern such as *.jpg"))
    if kind == LIST and len(paths) > 1:
        raise ValueError(printable(f"{paths[0]} and {paths[1]} are lists: join them into one"))
    assert kind
    return _in_folders(paths, options) if kind == FOLDER else FoundSource(kind, paths)


def _in_folders(paths: Sequence[Path], options: ListingOptions) -> FoundSource:
    """Finds images or shards. Several folders count as their parent would without the rest."""
    root, inner = paths[0], []
    if len(paths) > 1:
        whole = [Path(os.path.abspath(path)) for path in paths]
        if len({*whole}) < len(whole) or {*whole} & {above for w in whole for above in w.parents}:
            raise ValueError(printable(f"{paths[0]} and {paths[1]} cannot be given together"))
        root = Path(os.path.commonpath(whole))
        inner = [path.relative_to(root).as_posix() for path in whole]
    folder = list_folder(root, options.dest, inner)
    if len(folder):
        if metadata := _metadata(root, folder):
            return FoundSource(kind_of(metadata) or LIST, [metadata], folder)
        return FoundSource(FOLDER, paths, folder)
    shards = {name: kind for name in folder.other_files if (kind := kind_of(root / name)) in SHARDS}
    # img2dataset writes a Parquet file of URLs beside each shard.
    stems = {name.partition(".")[0] for name, kind in shards.items() if kind != PARQUET}
    found = [n for n, kind in shards.items() if kind != PARQUET or n.partition(".")[0] not in stems]
    others = [root / name for name in folder.other_files]
    raise_true_cause(filter(cause_by_name, others) if found else others)
    if not found:
        doubts.check_samples(folder, options, has_masks=False)
        nothing = "no part files (part-00000, ...), no images and no shards"
        raise NothingFoundError(printable(f"{root} has {nothing}"))
    paths = [root / name for name in found]
    doubts.check_one_split(found, root)
    doubts.check_no_gap(paths)
    return find_source(paths, options)._replace(folder=folder)


def _metadata(root: Path, folder: Manifest) -> Path | None:
    """Returns Hugging Face's list at the top of a folder, if it has one."""
    for name in METADATA_FILES:
        if name in folder.other_files and (root / name).is_file():
            start = "".join(islice(read_lines(root / name), 10))
            if "file_name" in start or not start:  # a failed export is empty
                return root / name
    return root / "metadata.parquet" if "metadata.parquet" in folder.other_files else None
