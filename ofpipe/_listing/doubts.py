"""The doubts. Each stops the run, and names the argument that settles it.

A name may raise a doubt, but only structure and arguments decide a result. docs/sources.md has the
same list.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from ofpipe._base.errors import DataError, DoubtError, listed
from ofpipe._listing import names
from ofpipe._listing.annotations.stray_masks import masks_in
from ofpipe._listing.files.beside import TOP_FOLDERS
from ofpipe._listing.files.loose import LooseFiles
from ofpipe._listing.labels import NO_LABEL, OTHER_LABELS, Labels, heading
from ofpipe._listing.manifest import NONE, Manifest
from ofpipe._listing.names import is_image_folder, split_of, top_of
from ofpipe._listing.options import SORTED, ListingOptions
from ofpipe._listing.tables.cells import SPREADSHEET_ERROR
from ofpipe._listing.tables.label_columns import labels_in_columns
from ofpipe._listing.tables.label_files import by_name

_SHARD = re.compile(r"(.*?)([0-9]+)(-of-([0-9]+))?((\.[a-z][a-z0-9]*)*)", re.IGNORECASE)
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


def check_shards(paths: Sequence[Path], folder: Path | None = None) -> None:
    """Looks at the shards that a pattern has given, or that a folder holds."""
    splits = [*filter(None, (split_of(str(path.relative_to(folder))) for path in paths if folder))]
    if len({*splits}) > 1 and 10 * len(splits) > len(paths):  # a class may be named train
        cause = f"it holds several splits ({', '.join(sorted({*splits}))})"
        raise DoubtError(f"{cause}: choose one with a pattern, or all with *", part=str(folder))
    sets: dict[tuple[Path, str, str, str], dict[int, str]] = {}
    for path in paths:
        if m := _SHARD.fullmatch(path.name):
            sets.setdefault((path.parent, m[1], m[4], (m[3] or "") + m[5]), {})[int(m[2])] = m[2]
    for (above, start, total, end), found in sets.items():
        first, last, width = min(found), max(found), len(found[min(found)])
        are_shards = names.are_shard_names([start + digits for digits in found.values()])
        # Other numbers may be years, or those of each shard's first sample.
        are_counted = last - first <= 2 * len(found) or (first <= 1 and first + 1 in found)
        numbers = range(first, last) if are_shards and are_counted else range(0)
        numbers = range(last == int(total), max(int(total), last)) if total else numbers
        for number in islice((n for n in numbers if n not in found), len(found) + 1):
            if not (missing := above / f"{start}{number:0{width}}{end}").exists():
                remedy = "to do without it, name the others in one pattern, as in 'x-{0,1,3}.tar'"
                raise DoubtError(f"the shard is missing: {remedy}", part=str(missing))


def check_names(manifest: Manifest) -> None:
    """Looks for two images of one name, which several archives may hold."""
    rows: dict[str, int] = {}
    for row, name in enumerate(manifest.names):
        if (first := rows.setdefault(name, row)) != row:
            both = f"both this archive and {manifest.error(first, '').part} hold that name"
            raise manifest.error(row, f"{both}: give one, or choose an inner one with `root=`")


def check_samples(manifest: Manifest, options: ListingOptions, has_masks: bool) -> None:
    """Looks at the images of a folder or archive. These doubts stop even a run without labels."""
    for doubt in _about_samples(manifest, options, has_masks):
        raise DoubtError(doubt)


def _about_samples(manifest: Manifest, options: ListingOptions, has_masks: bool) -> Iterator[str]:
    # A raw file may lie beside its JPEG.
    unread = [name for name in manifest.others if name.lower().endswith(names.PLUGIN_SUFFIXES)]
    stems = {*map(names.stem_of, manifest.names)} if unread else set()
    unread = [name for name in unread if name.rpartition(".")[0] not in stems]
    if unread and options.skip_bad and len(manifest):
        manifest.pass_over(unread, "images that Pillow reads only with a plugin")
    elif unread:
        yield (
            f"Pillow needs a plugin for images such as {unread[0]}. For HEIC, call "
            "register_heif_opener() of pillow_heif, or give the command that module as its plugin. "
            "To do without them, convert with `skip_bad=True`, or give a pattern such as */*.jpg"
        )
    archives = [name for name in manifest.others if names.ARCHIVE_SUFFIX.search(name)]
    if isinstance(manifest.files, LooseFiles) and 0 < len(manifest) <= len(archives):
        yield f"{archives[0]} lies beside the image {manifest.names[0]}: choose with a pattern"
    splits = {split_of(top_of(f.partition("/")[2])) for f, _ in manifest.folders if has_masks}
    if len(splits) > 1 and None not in splits:
        yield (
            f"{top_of(manifest.names[0])} holds several splits: give the folders of one, as the "
            "pattern */train does, or take all by giving that folder alone, with `masks=`"
        )
    is_settled = has_masks or options.masks or isinstance(options.classes, str)
    for found in () if is_settled else masks_in(manifest, set(options.classes or ())):
        yield (
            f"the files such as {found} seem to be masks, and no samples: give the images with "
            "`masks=`, or else say with `classes='sorted'` that they are samples"
        )


def check_labels(manifest: Manifest, labels: Labels, options: ListingOptions) -> None:
    """Looks at labels whose names have no numbers yet."""
    found = sorted({name for number, name in labels.values if name and number is None})
    doubts = [_about_column(manifest, labels)] if labels.is_only_column else []
    if found and options.classes is None:
        doubts += [] if options.label_key else [_about_splits(manifest, labels, found)]
        doubts += [_about_folders(manifest, labels, found)] * (labels.origin == TOP_FOLDERS)
        doubts.append(_about_names(found, _AS_THEY_ARE, are_typed=not labels.are_folders))
    if options.label_key is None and not (labels.are_folders and options.classes):
        doubts.append(_about_rivals(manifest, labels))
    for doubt in (doubt for each in doubts for doubt in each):
        raise DoubtError(f"the labels from {labels.origin} are in doubt, since {doubt}")
    if manifest.place and not labels.are_folders:
        hashes = np.fromiter(map(hash, manifest.names), np.int64)
        order = np.argsort(hashes, kind="stable")
        is_twin = np.diff(hashes[order]) == 0
        for at in np.flatnonzero(is_twin & (np.diff(labels.codes[order]) != 0)):
            cause = f"it has another label in {manifest.error(order[at], '').part}"
            raise manifest.error(order[at + 1], f"{cause}; `labels=False` keeps both as a field")


def _about_column(manifest: Manifest, labels: Labels) -> Iterator[str]:
    """Looks at a column that is the label only because there is no other."""
    key, runs = labels.keys[0], manifest.folders
    is_headed, folders = not re.fullmatch("column_[0-9]+", key), Labels.of(f for f, _ in runs)
    folders.codes = folders.codes.repeat([count for _, count in runs])
    crosses_folders = len(folders.values) > 1 and not folders.fixes(labels)
    are_ids = len(labels.values) == len(manifest) > 5
    is_odd = (is_headed or are_ids) and crosses_folders
    is_odd |= are_ids and (is_headed or labels[0].number is None)
    if is_odd or _BOOKKEEPING.fullmatch(heading(key)):
        others = "`label_key='folder'` the folders, " * (len(folders.values) > 1)
        yield f"it may hold other things: `label_key={key!r}` takes it, {others}`labels=False` none"


def _about_splits(manifest: Manifest, labels: Labels, found: list[str]) -> Iterator[str]:
    splits = {split_of(name): name for name in found if split_of(name)}
    are_alike = any(names.is_training_set_of(splits.get("train", ""), n) for n in splits.values())
    splits = {split: name for split, name in splits.items() if are_alike or is_image_folder(name)}
    others = [name for name in found if names.OTHER_SPLIT.fullmatch(name)]
    if splits and len(splits) + bool(others) > 1 and 2 * len([*splits, *others]) >= len(found):
        first = splits.get("train", min(splits.values()))
        remedy = f"`root={first!r}` chooses one" if labels.are_folders else OTHER_LABELS
        if labels.are_folders and isinstance(manifest.files, LooseFiles):
            remedy = f"give one of them, such as {manifest.files.prefix}{first}"
        yield f"they are splits: {remedy}; {_AS_SORTED}"


def _about_folders(manifest: Manifest, labels: Labels, found: list[str]) -> Iterator[str]:
    pairs = {(*f"{folder}/".split("/")[:2],) for folder, _ in manifest.folders}
    inner = Counter(name for _, name in pairs)
    are_initials = all(len(top) == 1 and name[:1].lower() == top.lower() for top, name in pairs)
    are_shared = len(pairs) > len(found) and 2 * max(inner.values()) > len(found)
    if "" not in inner and len(inner) > 1 and (are_initials or are_shared):
        yield (
            f"the classes may lie below, as {'/'.join(min(pairs))} does: `label_key='folder'` "
            "makes each such folder a class, a list in `classes=` joins those of one name, "
            f"{_AS_THEY_ARE}"
        )
    has_captions = any("txt" in attached.keys for attached in manifest.attached)
    are_shards = has_captions and all(name.isdecimal() and name[:2] == "00" for name in found)
    is_wrapper = len(found) == 1 and is_image_folder(found[0])
    if are_shards or is_wrapper or all(map(_STORAGE.fullmatch, found)):
        boxes = "".join(f"; it has {kind}" for kind in manifest.passed_over if "`boxes=`" in kind)
        yield f"a name such as {found[0]!r:.80} says how images are stored; {_AS_THEY_ARE}{boxes}"
    if NO_LABEL in labels.values:
        name = manifest.names[labels.row_of(NO_LABEL)]
        yield f"{name} lies in none; `classes='sorted'` leaves it out, and `labels=False` takes all"
    with_files = {top_of(name) for name in manifest.others if not name.endswith("/")}
    for name in sorted(with_files.intersection(labels.classes or ()).difference(found)):
        yield f"{name!r:.80} holds no image; a list in `classes=` leaves it out, {_AS_THEY_ARE}"


def check_box_classes(found: list[str], path: Path) -> None:
    """Looks at the names of boxes that have no numbers of their own."""
    for doubt in _about_names(found, _AS_SORTED, are_typed=False):
        raise DoubtError(f"the classes of the boxes are in doubt, since {doubt}", part=str(path))


def _about_names(found: list[str], remedy: str, are_typed: bool) -> Iterator[str]:
    if all(map(str.isdecimal, found)) and found != sorted(found, key=names.in_numeric_order):
        yield (
            "they are numbers that sort otherwise as text: `classes='numbers'` gives 10 the label "
            "10, and `classes='sorted'` puts it before 2, as ImageFolder does"
        )
    if are_typed and all(map(names.is_image_name, found)):
        yield f"they name files such as {found[0]!r:.80}, which may be masks; {remedy}"
    seen, every = dict[str, str](), {*found}
    for name in found:
        letters = re.sub(r"[\s_]|[.,]$", "", unicodedata.normalize("NFKC", name).casefold())
        if (twin := seen.setdefault(letters, name)) != name and not letters.isdecimal():
            yield f"{twin!r:.80} and {name!r:.80} differ only in their spelling; {remedy}"
        words = re.split(r"[\s|;,]+", name)
        is_slip = SPREADSHEET_ERROR.fullmatch(name) or "#" in words or name.lower() in _NO_VALUES
        if are_typed and (is_slip or (len(words) > 1 and every.issuperset(words))):
            yield f"{name!r:.80} seems to be a slip, or several classes; {remedy}"


def _about_rivals(manifest: Manifest, labels: Labels) -> Iterator[str]:
    """Compares them with the source's other labels, and with a list among its images."""
    for rival in (rival for rival in labels.rivals if not _agree(labels, rival)):
        folders = ", and `label_key='folder'` takes the folders" * labels.are_folders
        yield f"they disagree with {rival.origin}: `label_key=` chooses by the key{folders}"
    prefix = manifest.files.prefix if isinstance(manifest.files, LooseFiles) else None
    for name in (name for name in manifest.others if labels.are_folders and "/" not in name):
        is_named = bool(_NAMED_FOR_LABELS.search(name))
        if name.lower().endswith((".csv", ".tsv", ".jsonl", *[".txt"] * bool(is_named and prefix))):
            path = f"{prefix or ''}{name}"
            if _disagrees(Path(path), manifest, labels, is_named) if prefix else is_named:
                given = f"`labels={path!r}`" if prefix else "`labels=` with an unpacked copy"
                remedy = f"{given} takes those, and `classes='sorted'` the folders"
                yield f"{path} may give others: {remedy}"


def _disagrees(path: Path, manifest: Manifest, labels: Labels, is_named: bool) -> bool:
    try:
        if not (found := by_name(path, manifest, ListingOptions())):
            return False
        table, column, rows = found
        others = [title for title in table.some if title != column]
        named = [image for image, row in enumerate(rows) if row != NONE]
        rows = [rows[image] for image in named]
        theirs = labels_in_columns(table, others, rows, ListingOptions(), is_named)
    except DataError:
        return is_named and path.suffix != ".txt"
    own = Labels.of(map(labels.__getitem__, named), are_folders=True)
    return bool(theirs and not _agree(own, theirs))


def _agree(first: Labels, second: Labels) -> bool:
    """Tells whether the second says nothing else, though it may say less, or in other words."""
    if (fixed := first.fixes(second)) is None:
        return False
    own, other = ([str(name or n) for n, name in each] for each in (first.values, fixed))
    are_numbers = not first.are_folders and all(word.isdecimal() for word in own + other)
    return own == other or not ({*own} == {*other} or (are_numbers and len({*other}) == len(own)))


def check_validation(
    path: Path,
    own: list[str],
    training: Path | None,
    theirs: list[str],
    kept: str = SORTED,
) -> None:
    """Compares classes with those of the training set.

    Args:
        kept: What as `classes` keeps its own. Unless they are sorted, they have ids, and then only
            other ids are a doubt.
    """
    has_ids = kept != SORTED
    named = {name: i for i, name in enumerate(own) if not has_ids or name != str(i)}
    has_moved = any(named.get(name, i) != i for i, name in enumerate(theirs))
    pairs = enumerate(zip(own, theirs, strict=False))
    has_moved |= any(len({*pair} - {str(i)}) > 1 for i, pair in pairs)  # a label has two meanings
    if has_moved or (own[: len(theirs)] != theirs and not has_ids):
        odd = [name for name in theirs if name not in named and not has_ids]
        cause = f"lacks {listed(odd[:3])} of" if odd else "numbers its classes otherwise than"
        is_enough = training and {*theirs}.issuperset(named)
        given = f"`classes={str(training)!r}`" if is_enough else "a list of all in `classes=`"
        remedy = f"{given} numbers both alike, and `classes={kept!r}` takes its own"
        raise DoubtError(f"it {cause} the training set beside it: {remedy}", part=str(path))
