"""Takes the classes from folder names, and says so where they may be something else."""

import posixpath
from collections.abc import Collection, Iterable, Sequence

from ofpipe._base.errors import warn
from ofpipe._listing import folder_names
from ofpipe._listing.doubts import Certainty, doubt_classes
from ofpipe._listing.interface import (
    BY_FOLDER,
    NO_LABEL,
    Choices,
    Label,
    Labelling,
    unlabelled,
)
from ofpipe._listing.names import Runs, folder_of, folder_runs, in_numeric_order

_AS_CLASSES = f"--label-key {BY_FOLDER} makes each folder a class"
_OR_NONE = "--no-labels stores none"


def wrapper_of(names: Iterable[str]) -> str:
    """The folders around the class folders, as in an archive made by `tar cf a.tar photos/`."""
    folders = {folder_of(name).lstrip("/") for name in names}
    common = posixpath.commonpath(list(folders)) if folders else ""
    if len(folders) == 1:  # the only class
        common = posixpath.dirname(common)
    return f"{common}/" if common else ""


def label_by_folder(
    names: Sequence[str],
    tops: Collection[str],
    choices: Choices,
    has_captions: bool = False,
    runs: Runs | None = None,
) -> Labelling:
    """The classes as torchvision's ImageFolder numbers them, unless they are plainly no classes.

    `tops` are the folders at the top, with the empty ones. Beside class folders, an image that
    lies in none gets NO_LABEL. `runs` are those of the names, from one who knows them.
    """
    runs = folder_runs(names) if runs is None else runs
    folders = {folder for folder, _ in runs} - {""}
    if choices.keys.label == BY_FOLDER:
        return _by_innermost(runs, folders)
    if 2 * sum(count for folder, count in runs if not folder) > len(names) or not names:
        if folders:
            warn("most images lie in no class folder, so all are stored without labels")
        return unlabelled(len(names))
    filled = sorted({folder.partition("/")[0] for folder in folders})
    if len({*tops, *filled}) == 1 and not choices.has_classes and (wrapper := wrapper_of(names)):
        inner = [name.removeprefix(wrapper) for name in names]
        if len(folders) > 1 and all("/" in name for name in inner):
            warn(f"all images lie below {wrapper}, which is taken for the source, not for a class")
            return label_by_folder(inner, (), choices, has_captions)
    if not choices.has_classes and (cause := _why_no_classes(filled, has_captions)):
        remedy = f"--labels takes them from a file, and {_AS_CLASSES}"
        warn(f"no labels are stored, since {cause}; {remedy}")
        return unlabelled(len(names))
    if not choices.has_classes and _are_initials(folders):
        labelling = _by_innermost(runs, folders)
        warn(
            f"the top folders are only initials, so the classes are the folders below them, such "
            f"as {min(folders)}; {_AS_CLASSES} without this warning"
        )
        return labelling
    classes = sorted({*tops, *filled})
    if empty := sorted(set(classes) - set(filled)):
        warn(f"{len(empty):,} folders have no image but still get a label, such as {empty[0]}")
    labels = {name: Label(i, name) for i, name in enumerate(classes)}
    found = _spread(runs, {folder: labels[folder.partition("/")[0]] for folder in folders})
    labelling = Labelling(found, "the top folders", classes)
    if not choices.has_classes:
        _point_out_doubts(labelling, names, filled, folders, has_captions)
    return labelling


def _spread(runs: Runs, labels: dict[str, Label]) -> list[Label]:
    """From the labels of folders to those of their images."""
    found: list[Label] = []
    for folder, count in runs:
        found += [labels.get(folder, NO_LABEL)] * count
    return found


def _by_innermost(runs: Runs, folders: set[str]) -> Labelling:
    if not folders:
        raise ValueError(f"--label-key {BY_FOLDER} needs images that lie in folders")
    # What all end in, as cat/images and dog/images do, is no part of a class's name.
    ending = posixpath.commonpath(["/".join(folder.split("/")[::-1]) for folder in folders])
    depth = min(ending.count("/") + bool(ending), *(folder.count("/") for folder in folders))
    name_of = {folder: folder.rsplit("/", depth)[0] for folder in folders}
    classes = sorted(name_of.values())
    numbers = {name: number for number, name in enumerate(classes)}
    labels = {folder: Label(numbers[name], name) for folder, name in name_of.items()}
    return Labelling(_spread(runs, labels), "the folders that hold the images", classes)


def _why_no_classes(tops: list[str], has_captions: bool) -> str | None:
    shown = ", ".join(tops[:3]) + ", ..." * (len(tops) > 3)
    plain = [top for top in tops if folder_names.is_plain_folder(top)]
    if len(tops) == 1:
        return f"all images lie in the folder {shown}" if plain or has_captions else None
    if folder_names.are_splits(tops):
        return (
            f"the folders {shown} are splits: convert each by itself (in an archive, with --root)"
        )
    masks = [top for top in tops if folder_names.is_mask_folder(top)]
    if plain and masks and 2 * (len(plain) + len(masks)) > len(tops):
        return f"the folder {masks[0]} holds annotations of {plain[0]}, yet is stored as images"
    if has_captions and folder_names.are_numbered(tops):
        return f"the folders {shown} look like shards of images with captions"
    return None


def _are_initials(folders: set[str]) -> bool:
    """As in a/abbey, a/arena/hockey and b/barn."""
    pairs = [folder.lower().partition("/")[::2] for folder in folders]
    return len(pairs) > 1 and all(len(top) == 1 and rest.startswith(top) for top, rest in pairs)


def _point_out_doubts(
    labelling: Labelling,
    names: Sequence[str],
    tops: list[str],
    folders: set[str],
    has_captions: bool,
) -> None:
    taken = f"the classes are the top folders, such as {tops[0]}"
    classes = labelling.classes or []
    if all(map(str.isdecimal, classes)) and classes != sorted(classes, key=in_numeric_order):
        odd = next((i for i, name in enumerate(classes) if name != str(i)), 0)
        warn(
            f"the classes are sorted as text, as ImageFolder sorts them, so the folder "
            f"{classes[odd]} gets the label {odd}; to keep the folders' numbers, give --classes a "
            ".txt file that has them in order, one a line"
        )
    elif len(tops) == 1:
        warn(f"all images lie in the folder {tops[0]}, so that is their class; {_OR_NONE}")
    elif odd_ones := folder_names.storage_among(tops):
        warn(f"the classes are the top folders, even {' and '.join(odd_ones[:3])}; {_OR_NONE}")
    elif shared := _shared_subfolders(folders):
        warn(f"{taken}, though each holds {shared[0]} and {shared[1]}; {_AS_CLASSES}")
    elif folder_names.are_shard_folders(tops):
        warn(f"{taken}, though they look like numbered shards; {_OR_NONE}")
    elif all(len(top) == 1 for top in tops) and all("/" in folder for folder in folders):
        warn(f"{taken}, though they are single letters above deeper folders; {_AS_CLASSES}")
    elif folder_names.are_buckets(names):
        warn(f"{taken}, though they are only how their images' names start; {_OR_NONE}")
    elif len(folders) > len(tops) and all("/" in folder for folder in folders):
        warn(f"{taken}, though all images lie deeper, as in {min(folders)}; {_AS_CLASSES}")
    elif has_captions:
        warn(f"{taken}, though the images have captions; {_OR_NONE}")
    else:
        doubt_classes(labelling, tops, Certainty.USUAL)


def _shared_subfolders(folders: set[str]) -> list[str]:
    """Those that all of several top folders have, if two or more: they may be the true classes."""
    inside: dict[str, set[str]] = {}
    for folder in folders:
        top, *rest = folder.split("/")
        inside.setdefault(top, set()).update(rest[:1])
    shared = sorted(set.intersection(*inside.values()))
    return shared if len(shared) > 1 else []
