"""Finds the doubts. Each stops the run, and names the argument that settles it.

A name may raise a doubt, but only structure and arguments decide a result. docs/sources.md has the
same list.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, listed
from ofpipe._listing import names
from ofpipe._listing.annotations.mask_detection import likely_masks
from ofpipe._listing.file_sets import DiskFiles
from ofpipe._listing.labels import NO_LABEL, OTHER_LABELS, TOP_FOLDERS, Labels, heading
from ofpipe._listing.manifest import NONE, Manifest
from ofpipe._listing.names import is_image_folder, split_of, top_folder
from ofpipe._listing.options import SORTED, ListingOptions
from ofpipe._listing.tables.table_labels import labels_in_columns, match_rows
from ofpipe._listing.tables.values import SPREADSHEET_ERROR

_SHARD = re.compile(r"(.*?)([0-9]+)((?:-of-([0-9]+))?(?:\.[a-z][a-z0-9]*)*)", re.IGNORECASE)
_STORAGE = re.compile(
    r"(part|shard|batch|chunk|fold|video|clip|seq|images?|imgs?|train)[\W_]?[0-9]+"
    r"|20[0-9]{2}([\W_]?[0-3][0-9]){2}",
    re.IGNORECASE,
)
_BOOKKEEPING = re.compile(r"\w*id|idx|index|k?fold|split|(sub)?set|width|height|\w*url|date|tags?")
_NAMED_FOR_LABELS = re.compile(r"label|metadata|annot|truth|train", re.IGNORECASE)
_AS_SORTED = "`classes='sorted'` takes them as they are"
_AS_THEY_ARE = f"{_AS_SORTED}, and `labels=False` takes none"
_NO_VALUES = ("na", "n/a", "nan", "null")  # without "none", which is a usual class


def check_one_split(shards: Sequence[str], folder: Path) -> None:
    """Stops if the shards that a folder holds are of several splits."""
    splits = [*filter(None, map(split_of, shards))]
    if len({*splits}) > 1 and 10 * len(splits) > len(shards):  # a class may be named train
        cause = f"it holds several splits ({', '.join(sorted({*splits}))})"
        raise DoubtError(f"{cause}: choose one with a pattern, or all with *", part=str(folder))


def check_no_gap(shards: Sequence[Path]) -> None:
    """Stops if a shard is missing from a numbered series."""
    series: dict[tuple[Path, str, str, str], dict[int, str]] = {}  # has the digits by number
    for path in shards:
        if match := _SHARD.fullmatch(path.name):
            start, digits, end, total = match.groups()
            series.setdefault((path.parent, start, end, total), {})[int(digits)] = digits
    for (folder, start, end, total), found in series.items():
        first, last = min(found), max(found)
        # Numbers that lie far apart may be years, or those of each shard's first sample.
        are_counted = last - first <= 2 * len(found) or (first <= 1 and first + 1 in found)
        if total:
            expected = range(1 if last == int(total) else 0, max(int(total), last))
        elif are_counted and names.are_shard_names([start + each for each in found.values()]):
            expected = range(first, last)
        else:
            continue
        for number in islice((n for n in expected if n not in found), len(found) + 1):
            missing = folder / f"{start}{number:0{len(found[first])}}{end}"
            if not missing.exists():
                remedy = "to do without it, name the others in one pattern, as in 'x-{0,1,3}.tar'"
                raise DoubtError(f"the shard is missing: {remedy}", part=str(missing))


def check_unique_names(manifest: Manifest) -> None:
    """Stops at two images of one name, which several archives may hold."""
    rows: dict[str, int] = {}
    for row, name in enumerate(manifest.names):
        if (first := rows.setdefault(name, row)) != row:
            both = f"both this archive and {manifest.error(first, '').part} hold that name"
            raise manifest.error(row, f"{both}: give one, or choose an inner one with `root=`")


def check_samples(manifest: Manifest, options: ListingOptions, has_masks: bool) -> None:
    """Stops if it is unclear which files of a folder or archive are the samples."""
    unread = [name for name in manifest.other_files if name.lower().endswith(names.PLUGIN_SUFFIXES)]
    stems = {*map(names.stem_of, manifest.names)} if unread else set()  # raw files beside JPEGs
    unread = [name for name in unread if name.rpartition(".")[0] not in stems]
    if unread and not (options.skip_bad and len(manifest)):
        raise DoubtError(
            f"Pillow needs a plugin for images such as {unread[0]}. For HEIC, call "
            "register_heif_opener() of pillow_heif, or give the command that module as its plugin. "
            "To do without them, convert with `skip_bad=True`, or give a pattern such as */*.jpg"
        )
    manifest.pass_over(unread, "images that Pillow reads only with a plugin")
    archives = [name for name in manifest.other_files if names.ARCHIVE_SUFFIX.search(name)]
    if isinstance(manifest.files, DiskFiles) and 0 < len(manifest) <= len(archives):
        cause = f"{archives[0]} lies beside the image {manifest.names[0]}"
        raise DoubtError(f"{cause}: choose with a pattern")
    if has_masks:
        splits = {split_of(top_folder(folder.partition("/")[2])) for folder, _ in manifest.folders}
        if len(splits) > 1 and None not in splits:
            raise DoubtError(
                f"{top_folder(manifest.names[0])} holds several splits: give the folders of one, "
                "as the pattern */train does, or take all by giving that folder alone, with "
                "`masks=`"
            )
    elif not (options.masks or isinstance(options.classes, str)):
        for name in likely_masks(manifest, set(options.classes or ())):
            raise DoubtError(
                f"the files such as {name} seem to be masks, and no samples: give the images with "
                "`masks=`, or else say with `classes='sorted'` that they are samples"
            )


def check_labels(manifest: Manifest, labels: Labels, options: ListingOptions) -> None:
    """Stops if the labels may not be what the user means. Their names have no numbers yet."""
    doubts = []
    if labels.is_only_column:
        doubts.append(_about_only_column(manifest, labels))
    classes = labels.unnumbered_names()
    if classes and options.classes is None:
        if not options.label_key:
            doubts.append(_about_splits(manifest, labels, classes))
        if labels.origin == TOP_FOLDERS:
            doubts.append(_about_top_folders(manifest, labels, classes))
        doubts.append(_about_class_names(classes, _AS_THEY_ARE, are_typed=not labels.are_folders))
    if options.label_key is None and not (labels.are_folders and options.classes):
        doubts.append(_about_other_labels(manifest, labels))
    for doubt in chain(*doubts):
        raise DoubtError(f"the labels from {labels.origin} are in doubt, since {doubt}")
    if manifest.line_error and not labels.are_folders:  # a list may give one image two labels
        hashes = np.fromiter(map(hash, manifest.names), np.int64)
        order = np.argsort(hashes, kind="stable")
        is_repeated = np.diff(hashes[order]) == 0
        for at in np.flatnonzero(is_repeated & (np.diff(labels.codes[order]) != 0)):
            cause = f"it has another label in {manifest.error(order[at], '').part}"
            raise manifest.error(order[at + 1], f"{cause}; `labels=False` keeps both as a field")


def check_box_classes(classes: list[str], path: Path) -> None:
    """Stops at odd class names among boxes that have no numbers of their own."""
    for doubt in _about_class_names(classes, _AS_SORTED, are_typed=False):
        raise DoubtError(f"the classes of the boxes are in doubt, since {doubt}", part=str(path))


def _about_only_column(manifest: Manifest, labels: Labels) -> Iterator[str]:
    """Yields a doubt if a list's only other column is like ids or folds, or crosses the folders."""
    key, runs = labels.keys[0], manifest.folders
    is_headed = not re.fullmatch("column_[0-9]+", key)
    folders = Labels.of(folder for folder, _ in runs).repeated(runs)
    crosses_folders = len(folders.values) > 1 and not folders.translation_to(labels)
    if len(labels.values) == len(manifest) > 5:  # no value repeats
        is_odd = is_headed or crosses_folders or labels[0].number is None
    else:
        is_odd = is_headed and crosses_folders
    if is_odd or _BOOKKEEPING.fullmatch(heading(key)):
        others = "`label_key='folder'` the folders, " if len(folders.values) > 1 else ""
        yield f"it may hold other things: `label_key={key!r}` takes it, {others}`labels=False` none"


def _about_splits(manifest: Manifest, labels: Labels, classes: list[str]) -> Iterator[str]:
    """Yields a doubt if the classes are the splits of a dataset, such as train and val."""
    splits = {split_of(name): name for name in classes if split_of(name)}
    are_alike = any(names.is_training_set_of(splits.get("train", ""), n) for n in splits.values())
    splits = {split: name for split, name in splits.items() if are_alike or is_image_folder(name)}
    others = [name for name in classes if names.OTHER_SPLIT.fullmatch(name)]
    if splits and (len(splits) > 1 or others) and 2 * (len(splits) + len(others)) >= len(classes):
        first = splits.get("train", min(splits.values()))
        remedy = f"`root={first!r}` chooses one" if labels.are_folders else OTHER_LABELS
        if labels.are_folders and isinstance(manifest.files, DiskFiles):
            remedy = f"give one of them, such as {manifest.files.prefix}{first}"
        yield f"they are splits: {remedy}; {_AS_SORTED}"


def _about_top_folders(manifest: Manifest, labels: Labels, classes: list[str]) -> Iterator[str]:
    """Yields doubts about folders that seem to be no classes, or that leave files out."""
    pairs = {tuple(f"{folder}/".split("/")[:2]) for folder, _ in manifest.folders}  # two levels
    inner = Counter(name for _, name in pairs)
    are_initials = all(len(top) == 1 and name[:1].lower() == top.lower() for top, name in pairs)
    are_shared = len(pairs) > len(classes) and 2 * max(inner.values()) > len(classes)
    if "" not in inner and len(inner) > 1 and (are_initials or are_shared):
        yield (
            f"the classes may lie below, as {'/'.join(min(pairs))} does: `label_key='folder'` "
            "makes each such folder a class, a list in `classes=` joins those of one name, "
            f"{_AS_THEY_ARE}"
        )
    has_captions = any("txt" in attached.keys for attached in manifest.attached)
    are_shards = has_captions and all(name.isdecimal() and name[:2] == "00" for name in classes)
    is_wrapper = len(classes) == 1 and is_image_folder(classes[0])
    if are_shards or is_wrapper or all(map(_STORAGE.fullmatch, classes)):
        boxes = "".join(f"; it has {kind}" for kind in manifest.passed_over if "`boxes=`" in kind)
        yield f"a name such as {classes[0]!r:.80} says how images are stored; {_AS_THEY_ARE}{boxes}"
    if NO_LABEL in labels.values:
        name = manifest.names[labels.row_of(NO_LABEL)]
        yield f"{name} lies in none; `classes='sorted'` leaves it out, and `labels=False` takes all"
    with_files = {top_folder(name) for name in manifest.other_files if not name.endswith("/")}
    for name in sorted(with_files.intersection(labels.classes or ()).difference(classes)):
        yield f"{name!r:.80} holds no image; a list in `classes=` leaves it out, {_AS_THEY_ARE}"


def _about_class_names(classes: list[str], remedy: str, are_typed: bool) -> Iterator[str]:
    """Yields doubts about odd names. Those that `are_typed` into a list may also be typos."""
    if all(map(str.isdecimal, classes)) and classes != sorted(classes, key=names.natural_order):
        yield (
            "they are numbers that sort otherwise as text: `classes='numbers'` gives 10 the label "
            "10, and `classes='sorted'` puts it before 2, as ImageFolder does"
        )
    if are_typed and all(map(names.is_image_name, classes)):
        yield f"they name files such as {classes[0]!r:.80}, which may be masks; {remedy}"
    seen, every = dict[str, str](), {*classes}
    for name in classes:
        letters = re.sub(r"[\s_]|[.,]$", "", unicodedata.normalize("NFKC", name).casefold())
        if (twin := seen.setdefault(letters, name)) != name and not letters.isdecimal():
            yield f"{twin!r:.80} and {name!r:.80} differ only in their spelling; {remedy}"
        words = re.split(r"[\s|;,]+", name)
        is_slip = SPREADSHEET_ERROR.fullmatch(name) or "#" in words or name.lower() in _NO_VALUES
        if are_typed and (is_slip or (len(words) > 1 and every.issuperset(words))):
            yield f"{name!r:.80} seems to be a slip, or several classes; {remedy}"


def _about_other_labels(manifest: Manifest, labels: Labels) -> Iterator[str]:
    """Compares the labels with their alternatives, and with any list beside the class folders."""
    for other in labels.alternatives:
        if not _agree(labels, other):
            folders = ", and `label_key='folder'` takes the folders" if labels.are_folders else ""
            yield f"they disagree with {other.origin}: `label_key=` chooses by the key{folders}"
    if not labels.are_folders:
        return
    prefix = manifest.files.prefix if isinstance(manifest.files, DiskFiles) else ""
    for name in (name for name in manifest.other_files if "/" not in name):
        is_named = bool(_NAMED_FOR_LABELS.search(name))
        is_text_list = is_named and prefix and name.lower().endswith(".txt")
        if not (is_text_list or name.lower().endswith((".csv", ".tsv", ".jsonl"))):
            continue
        path = prefix + name
        # A list within an archive is not read, so only its name can speak against it.
        if _list_disagrees(Path(path), manifest, labels, is_named) if prefix else is_named:
            given = f"`labels={path!r}`" if prefix else "`labels=` with an unpacked copy"
            yield f"{path} may give others: {given} takes those, and `classes='sorted'` the folders"


def _list_disagrees(path: Path, manifest: Manifest, labels: Labels, is_named: bool) -> bool:
    """Tells whether a list labels the images otherwise. `is_named` means a name like labels.csv."""
    try:
        if not (found := match_rows(path, manifest, ListingOptions())):
            return False
        table, column, rows = found
        images = [image for image, row in enumerate(rows) if row != NONE]
        rows = [rows[image] for image in images]
        theirs = labels_in_columns(table, table.others(column), rows, ListingOptions(), is_named)
    except DataError:
        return is_named and path.suffix != ".txt"
    own = Labels.of(map(labels.__getitem__, images), are_folders=True)
    return bool(theirs and not _agree(own, theirs))


def _agree(first: Labels, second: Labels) -> bool:
    """Tells whether the second labels are the first, or other names for them, or groups of them."""
    if (translated := first.translation_to(second)) is None:
        return False
    own, other = ([str(name or n) for n, name in each] for each in (first.values, translated))
    are_numbers = not first.are_folders and all(word.isdecimal() for word in own + other)
    are_renumbered = are_numbers and len({*other}) == len(own)
    return own == other or not ({*own} == {*other} or are_renumbered)


def check_against_training(
    path: Path, own: list[str], training: Path | None, theirs: list[str], kept: str = SORTED
) -> None:
    """Stops if the set at `path` numbers its classes otherwise than its training set does.

    Args:
        training: What `classes=` would take to get `theirs`, if there is such a path.
        kept: What `classes=` would take to keep `own`. Unless that is SORTED, the classes have
            stored ids, so a class that one set lacks does no harm.
    """
    has_ids = kept != SORTED
    named = {name: i for i, name in enumerate(own) if not has_ids or name != str(i)}
    has_two_labels = any(named.get(name, i) != i for i, name in enumerate(theirs))
    pairs = enumerate(zip(own, theirs, strict=False))
    has_two_names = any(len({*pair} - {str(i)}) > 1 for i, pair in pairs)
    if has_two_labels or has_two_names or (own[: len(theirs)] != theirs and not has_ids):
        absent = [name for name in theirs if name not in named and not has_ids]
        cause = f"lacks {listed(absent[:3])} of" if absent else "numbers its classes otherwise than"
        is_enough = training and {*theirs}.issuperset(named)
        given = f"`classes={str(training)!r}`" if is_enough else "a list of all in `classes=`"
        remedy = f"{given} numbers both alike, and `classes={kept!r}` takes its own"
        raise DoubtError(f"it {cause} the training set beside it: {remedy}", part=str(path))
