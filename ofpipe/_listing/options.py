"""Holds the user's arguments for listing a source."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ofpipe._base.errors import printable

BY_FOLDER = "folder"  # as a label key: each folder that holds images is a class
SORTED, NUMBERS = "sorted", "numbers"  # as classes: the two ways to number them
PAIRED = "paired"  # as masks: only the images that have one in a folder beside them


@dataclass(frozen=True)
class ListingOptions:
    """Says how to list a source. The first seven fields are the keywords of InPlaceDataset."""

    root: Path | None = None
    labels: Path | Literal[False] | None = None
    classes: list[str] | str | None = None
    image_key: str | None = None
    label_key: str | None = None
    masks: Path | None = None
    boxes: Path | None = None
    needs_labels: bool = True  # if not, a doubt about the labels only leaves them out
    needs_categories: bool = True  # the same for the classes of boxes
    only_paired: bool = False  # for masks="paired"
    only_classes: bool = False  # only its class names are wanted, so its doubts do not matter
    # The repr decides whether a conversion can resume, and the rest must not change that.
    skip_bad: bool = field(default=False, repr=False)
    dest: Path | None = field(default=None, repr=False)  # where a conversion writes
    scratch: Path | None = field(default=None, repr=False)
    # Only a conversion has this. It lists Parquet and TFRecord, and allows compressed archives.
    lister: Callable[..., Any] | None = field(default=None, repr=False)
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
