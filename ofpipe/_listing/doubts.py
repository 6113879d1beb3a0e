"""Signs that what was taken for labels is something else."""

import re
from collections import Counter
from collections.abc import Collection
from enum import Enum, auto

from ofpipe._base.errors import warn
from ofpipe._listing import folder_names
from ofpipe._listing.interface import NO_LABEL, Choices, Label, Labelling, unlabelled

OTHER_LABELS = "--label-key chooses other labels, and --no-labels stores none"
# Below these, a class for each image is no surprise.
_FEWEST_IF_DECLARED, _FEWEST_OTHERWISE = 20, 5
_WORDS_OF_A_SENTENCE = 4
_PROSE = re.compile(r"(an?|the) .*|.*[.!?]", re.IGNORECASE)
WRITTEN_LIST = re.compile(r"\[.*\]")
_TAG = re.compile(r"[^\s|;,]+")


class Certainty(Enum):
    DECLARED = auto()  # the source calls them labels
    USUAL = auto()  # they are where labels mostly are
    GUESSED = auto()


def doubt_labels(
    labelling: Labelling, choices: Choices, certainty: Certainty = Certainty.DECLARED
) -> Labelling:
    """Warns where there is doubt, and takes away labels that only mark their own absence."""
    distinct = set(labelling.labels) - {NO_LABEL}
    if distinct == {Label(-1)}:
        warn(f"{labelling.origin} has only -1, as a test split does, so no labels are stored")
        return unlabelled(len(labelling.labels))._replace(classes=labelling.classes)
    doubt_negative(distinct, labelling.origin)
    if choices.keys.label is not None or choices.has_classes or not distinct:
        return labelling
    names = sorted(label.name for label in distinct if label.name)
    if folder_names.are_splits(names) or folder_names.are_shard_folders(names):
        warn(
            f"the classes in {labelling.origin} look like splits or shards, such as "
            f"{names[0]!r:.80}; {OTHER_LABELS}"
        )
    elif not doubt_classes(labelling, names, certainty) and certainty == Certainty.GUESSED:
        warn(
            f"the labels are taken from {labelling.origin}, which has {_examples(labelling)}; "
            f"{OTHER_LABELS}"
        )
    return labelling


def doubt_classes(labelling: Labelling, names: list[str], certainty: Certainty) -> bool:
    """Whether it has warned that they look like sentences, tags or ids."""
    long = [name for name in names if len(name.split()) >= _WORDS_OF_A_SENTENCE]
    is_prose = 2 * sum(bool(_PROSE.fullmatch(name)) for name in long) > len(names)
    if not is_prose and (tags := _joined_tags(names)):
        warn(
            f"{tags!r:.80} in {labelling.origin} is taken for one class, though it looks like "
            f"several tags; {OTHER_LABELS}"
        )
    elif is_prose or are_sentences(names, len(labelling.labels)):
        warn(
            f"sentences in {labelling.origin} are taken for classes, such as {long[0]!r:.80}; "
            f"{OTHER_LABELS}"
        )
    else:
        return _doubt_count(labelling, certainty)
    return True


def _doubt_count(labelling: Labelling, certainty: Certainty) -> bool:
    """Whether it has warned of nearly as many classes as images."""
    images, classes = len(labelling.labels), len(set(labelling.labels))
    fewest = _FEWEST_IF_DECLARED if certainty == Certainty.DECLARED else _FEWEST_OTHERWISE
    if images < fewest or classes < 0.8 * images:
        return False
    warn(
        f"{images:,} images get {classes:,} classes from {labelling.origin}, such as "
        f"{_examples(labelling)}, so those may be ids; {OTHER_LABELS}"
    )
    return True


def doubt_negative(distinct: Collection[Label], origin: str) -> None:
    if negative := [label.number for label in distinct if (label.number or 0) < 0]:
        warn(f"the label {negative[0]} in {origin} is stored as it is, though it may mean none")


def are_sentences(distinct: Collection[str], images: int) -> bool:
    """Long class names, such as "great white shark, man-eater", are told by their repeats."""
    long = sum(len(text.split()) >= _WORDS_OF_A_SENTENCE for text in distinct)
    return 2 * long > len(distinct) and 2 * len(distinct) > images > 1


def _joined_tags(names: list[str]) -> str | None:
    """A name whose words are all classes too, or one of many that only recombine a few words."""
    tags = {name: _TAG.findall(name) for name in names}
    joined = [name for name in names if len(tags[name]) > 1]
    sure = [name for name in joined if set(tags[name]) <= tags.keys()]
    sure += filter(WRITTEN_LIST.fullmatch, joined)
    if sure and 10 * len(sure) >= len(joined):
        return sure[0]
    uses = Counter(tag for found in tags.values() for tag in found)
    shared = sum(count for count in uses.values() if count > 1)
    # In names such as "Audi A4 2012", each word keeps its place.
    firsts = {tags[name][0] for name in joined}
    moving = [name for name in joined if firsts.intersection(tags[name][1:])]
    wholes = {tuple(found) for found in tags.values()}
    widened = [name for name in joined if tuple(tags[name][:-1]) in wholes]  # "haze", "haze road"
    found = moving + widened if 2 * shared >= uses.total() else widened
    return found[0] if 4 * len(found) > len(joined) else None


def _examples(labelling: Labelling) -> str:
    first = list(dict.fromkeys(labelling.labels))[:3]
    return ", ".join(f"{number if name is None else name!r:.80}" for number, name in first)
