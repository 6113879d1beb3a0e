"""WebDataset's convention: members whose names agree up to the first dot are one sample."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ofpipe._convert.sources.interface import Keys
from ofpipe._convert.sources.members import Member
from ofpipe._convert.sources.names import is_image_name

_LABEL_MEMBERS = ("cls", "class", "label")
_LABEL_FIELDS = ("label", "cls", "class")  # of a .json member
_LONGEST_LABEL_MEMBER = 1 << 20


class Sample(NamedTuple):
    image: Member
    others: tuple[Member, ...] = ()


def key_and_extension(name: str) -> tuple[str, str]:
    folder, slash, base = name.rpartition("/")
    stem, _, extension = base.partition(".")
    return folder + slash + stem, extension.lower()


def is_label_member(name: str, keys: Keys) -> bool:
    return key_and_extension(name)[1] in (_LABEL_MEMBERS if keys.label is None else [keys.label])


def label_text(member: Member, read: Callable[[], bytes], keys: Keys) -> str | None:
    """The label that this member gives its sample, if it gives one."""
    if member.piece.size > _LONGEST_LABEL_MEMBER:
        return None
    if is_label_member(member.name, keys):
        return read().decode("utf-8-sig", "surrogateescape").strip()
    if key_and_extension(member.name)[1] != "json":
        return None
    try:
        fields = json.loads(read())
    except (ValueError, RecursionError):
        return None  # it is stored as it is
    for field in _LABEL_FIELDS if keys.label is None else [keys.label]:
        if isinstance(fields, dict) and isinstance(fields.get(field), int | float | str):
            return str(fields[field])
    return None


def samples(members: Sequence[Member], keys: Keys) -> Iterator[Sample | None]:
    """None for each member that belongs to no image."""
    groups: dict[tuple[int, str], list[Member]] = {}
    for member in members:
        groups.setdefault((member.piece.file, key_and_extension(member.name)[0]), []).append(member)
    for group in groups.values():
        for run in _without_repeats(group):
            if keys.image is None:
                images = [member for member in run if is_image_name(member.name)]
            else:
                images = [m for m in run if key_and_extension(m.name)[1] == keys.image.lower()]
            if not images:
                yield from [None] * len(run)
                continue
            # x.jpg is the image, and x.mask.png or x.png beside it an annotation.
            image = min(images, key=lambda m: (m.name.count("."), ".jp" not in m.name.lower()))
            yield Sample(image, tuple(member for member in run if member is not image))


def _without_repeats(group: list[Member]) -> Iterator[list[Member]]:
    """A key that is used again starts another sample."""
    run: dict[str, Member] = {}
    for member in group:
        if member.name in run:
            yield list(run.values())
            run = {}
        run[member.name] = member
    yield list(run.values())
