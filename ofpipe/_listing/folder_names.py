"""Names of folders and archives that say how a dataset is stored, and not what an image shows."""

import re
from collections.abc import Collection

from ofpipe._listing.names import SPLIT, splits_in

_IMAGES = re.compile(
    r"(.*[\W_])?(jpeg_?images|images?|imgs?|img_dir|jpe?gs?|pngs?|rgb|inputs?|data)([\W_]?[0-9]+)?"
)
_MASKS = re.compile(
    r"(.*[\W_])?(masks?|labels?|annotations?|annots?|ann_dir|gts?|gtfine|ground_?truths?|segs?"
    r"|segmentation\w*|trimaps?|depths?|targets?|outputs?)"
)
_NUMBERED = re.compile(r"(.*?)([0-9]+)(-of-[0-9]+)?")
_CLASS_WORD = re.compile(r"class|label|categ|digit|grade|level|(^|[\W_])(c|n|id)[\W_]?$")
_SHARD_WORD = re.compile(
    r"(^|[\W_])(shard|part|batch|chunk|split|fold|folder|dir|vol|volume|set|subset|archive|data"
    r"|dataset|images?|imgs?|train|val|test)s?[\W_]?$"
)


def is_plain_folder(name: str) -> bool:
    """Such as images or train2017."""
    return bool(_IMAGES.fullmatch(name.lower()) or (is_split(name) and not is_mask_folder(name)))


def is_mask_folder(name: str) -> bool:
    return bool(_MASKS.fullmatch(name.lower()))


def is_split(name: str) -> bool:
    """Such as train, val2017 or seg_test."""
    return bool(SPLIT.search(name.lower())) and len(re.findall(r"[a-z]+", name.lower())) <= 2


def are_splits(names: Collection[str]) -> bool:
    """Unlike freight_train and toy_train."""
    return all(map(is_split, names)) and len(splits_in(names)) > 1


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
    """Such as part1 and part2, or 00000 and 00001."""
    if (prefix := _prefix(names)) is None:
        return False
    if prefix:
        return bool(_SHARD_WORD.search(prefix))
    return len(min(names)) >= 3 and min(names).startswith("00")


def are_shard_names(stems: Collection[str]) -> bool:
    """Of archives, where a number is a shard's unless it is part of a word."""
    if (prefix := _prefix(stems)) is None:
        return False
    return not re.search("[a-z]{3}$", prefix) or bool(_SHARD_WORD.search(prefix))
