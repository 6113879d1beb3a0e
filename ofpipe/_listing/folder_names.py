"""Names of folders and archives that say how a dataset is stored, and not what an image shows."""

import re
from collections.abc import Collection, Iterable

from ofpipe._listing.names import in_words, splits_in

_IMAGES = re.compile(
    r"(.*[\W_])?(jpeg_?images|images?|imgs?|img_dir|jpe?gs?|pngs?|rgb|inputs?|data)([\W_]?[0-9]+)?"
)
_MASKS = re.compile(
    r"(.*[\W_])?(masks?|labels?|annotations?|annots?|ann_dir|gts?|gt_?fine|ground.?truths?|segs?"
    r"|segmentation\w*|trimaps?|depths?|targets?|outputs?)"
)
_OTHER_SPLIT = re.compile(
    r"(.*[\W_])?(dev|eval\w*|hold.?out|unlabell?ed|pred(ict\w*)?|query|gallery|extra)"
)
_DATE = re.compile(r"(19|20)[0-9]{2}([\W_]?[0-3][0-9]){2}")
_NUMBERED = re.compile(r"(.*?)([0-9]+)(-of-[0-9]+)?")
_CLASS_WORD = re.compile(r"class|label|categ|digit|grade|level|(^|[\W_])(c|n|id)[\W_]?$")
_SHORT_END = re.compile(r"(?<=[\W_])\w{1,2}$")
_SHARD_WORD = re.compile(
    r"(^|[\W_])(shard|part|batch|chunk|split|fold|folder|dir|vol|volume|set|subset|archive|data"
    r"|dataset|images?|imgs?|train|val|test)s?[\W_]?$"
)
_RECORDING_OR_SHARD = re.compile(
    r"(^|[\W_])(video|clip|seq|sequence|scene|cam|camera|session|patient|study|case)s?[\W_]?$|"
    + _SHARD_WORD.pattern
)


def is_plain_folder(name: str) -> bool:
    """Such as images or train2017."""
    return bool(_IMAGES.fullmatch(in_words(name)) or (is_split(name) and not is_mask_folder(name)))


def is_mask_folder(name: str) -> bool:
    return bool(_MASKS.fullmatch(in_words(name)))


def is_split(name: str) -> bool:
    """Such as train, val2017 or seg_test."""
    return bool(splits_in([name])) and len(re.findall(r"[a-z]+", in_words(name))) <= 2


def are_splits(names: Collection[str]) -> bool:
    """Unlike freight_train and toy_train."""
    usual = [name for name in names if not _OTHER_SPLIT.fullmatch(in_words(name))]
    kinds = len(splits_in(usual)) + (len(usual) < len(names))
    return all(map(is_split, usual)) and kinds > 1


def storage_among(names: Collection[str]) -> list[str]:
    """Those such as images, masks or test, if they are more than a class that is named train."""
    splits = [name for name in names if splits_in([name])]
    found = {name for name in names if _IMAGES.fullmatch(in_words(name))}
    if found or len(splits_in(splits)) > 1:
        found.update(splits)
    if not all("mask" in name.lower() for name in names):  # such as with_mask and without_mask
        found.update(filter(is_mask_folder, names))
    return sorted(found) if 4 * len(found) >= len(names) else []


def _prefix(names: Collection[str]) -> str | None:
    """What several names have before their number, if that is all that they differ in."""
    matches = [_NUMBERED.fullmatch(name.lower()) for name in names]
    prefixes = {match and match[1] for match in matches}
    prefix = prefixes.pop() if len(prefixes) == 1 and len(names) > 1 else None
    return None if prefix is None or _CLASS_WORD.search(prefix) else prefix


def are_numbered(names: Collection[str]) -> bool:
    """Such as s0 and s1, but neither class0 nor WordNet's n01440764."""
    return _prefix(names) is not None


def are_shard_folders(names: Collection[str]) -> bool:
    """Such as part1 and part2, train_0 and train_f, 00000 and 00001, video_1 or dates."""
    if len(names) > 1 and all(map(_DATE.fullmatch, names)):
        return True
    if (prefix := _prefix(names)) == "":
        return min(names).startswith("00")
    prefixes = {prefix} if prefix else {_SHORT_END.sub("", name.lower()) for name in names}
    return len(prefixes) == 1 < len(names) and bool(_RECORDING_OR_SHARD.search(prefixes.pop()))


def are_buckets(paths: Iterable[str]) -> bool:
    """Whether each lies under the start of its name, as in 3f/3fa9.jpg. A/A1.jpg is a class's."""
    for path in paths:
        top, name = path.partition("/")[0].lower(), path.rpartition("/")[2].lower()
        rest = name.removeprefix(top)
        is_counted = len(top) == 1 and top.isalpha() and rest.partition(".")[0].isdecimal()
        if len(top) > 3 or rest == name or not rest[:1].isalnum() or is_counted:
            return False
        if len(top) == 3 and top.isalpha() and top.strip("abcdef"):  # cat/cat1.jpg
            return False
    return True


def are_shard_names(stems: Collection[str]) -> bool:
    """Of archives, where a number is a shard's unless it is part of a word."""
    if (prefix := _prefix(stems)) is None:
        return False
    return not re.search("[a-z]{3}$", prefix) or bool(_SHARD_WORD.search(prefix))
