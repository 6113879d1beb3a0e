"""What the user has said about a source."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ofpipe._base.errors import printable

BY_FOLDER = "folder"  # as a label key: each folder that holds images is a class
SORTED, NUMBERS = "sorted", "numbers"  # as classes: the two ways to number them
PAIRED = "paired"  # as masks: only the images that have one in a folder beside them


@dataclass(frozen=True)
class ListingOptions:
    """The first seven are the keywords of InPlaceDataset."""

    root: Path | None = None
    labels: Path | Literal[False] | None = None
    classes: list[str] | str | None = None
    image_key: str | None = None
    label_key: str | None = None
    masks: Path | None = None
    boxes: Path | None = None
    needs_labels: bool = True  # else a doubt about them only leaves them out
    needs_categories: bool = True  # of boxes
    only_paired: bool = False
    only_classes: bool = False  # of another dataset, so its doubts and its files do not matter
    skip_bad: bool = field(default=False, repr=False)
    dest: Path | None = field(default=None, repr=False)  # of a conversion, so no part of the source
    scratch: Path | None = field(default=None, repr=False)
    cache: Any = field(default=None, repr=False)  # has `get` and `put` for a listing of archives

    def __post_init__(self) -> None:
        has_names = isinstance(self.classes, list) and not self.boxes
        if self.labels is False and (self.label_key or has_names):
            raise ValueError("`labels=False` goes with neither `classes=` nor `label_key=`")
        if self.labels and not self.labels.is_file():
            raise FileNotFoundError(f"no such file of labels: {printable(str(self.labels))}")

    @property
    def own_labels(self) -> bool:
        """Tells whether the labels are to come from the source itself."""
        return self.labels is None and (self.boxes is None or self.label_key is not None)

    def refuse(self, kind: str, *names: str) -> None:
        """Raises if one of these options is given, since they mean nothing for this source."""
        if given := [name for name in names if getattr(self, name)]:
            raise ValueError(f"`{given[0]}=` is not for {kind}")
