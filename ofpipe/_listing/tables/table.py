"""Table: a list in columns, whatever kind of file it is."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ofpipe._base.errors import DataError, DoubtError, listed
from ofpipe._listing.labels import ID_KEYS, PATH_KEYS, headed, heading
from ofpipe._listing.manifest import Fields
from ofpipe._listing.names import is_image_name, is_mask_folder
from ofpipe._listing.tables.lines import line_error

_SAMPLED = 30


class Table(ABC):
    """Its columns are known by their titles, which are `column_1` and so on without a header."""

    def __init__(self, path: Path) -> None:
        self.path, self.lines = path, array("q")  # of each row
        self.some: dict[str, list[str]] = {}  # a few cells of each column that are not blank
        self.header_line: int | None = None
        self.remarks = 0  # the titles and comments that were left out

    @abstractmethod
    def cells(self, title: str) -> Sequence[str]:
        """Gives a column as text."""

    @abstractmethod
    def fields(self, left_out: Collection[str]) -> Fields:
        """Gives what makes features of a row's cells."""

    def asked_for(self, key: str) -> str:
        """Gives the column that has this heading or this number."""
        numbered = {str(number): title for number, title in enumerate(self.some, 1)}
        found = [key] if key in self.some else headed([heading(key)], self.some)
        if title := found[0] if found else numbered.get(heading(key).removeprefix("column")):
            return title
        raise self.unclear(f"no column is headed or numbered {key!r:.80}")

    def file_columns(self) -> list[str]:
        """Gives those whose cells mostly end in an image's extension."""
        counts = {title: 2 * sum(map(is_path, cells)) for title, cells in self.some.items()}
        return [title for title, cells in self.some.items() if counts[title] >= len(cells) > 0]

    def path_column(self, key: str | None) -> str:
        """Chooses by the cells' form and by the headings, and never by what lies on the disk."""
        if key is not None:
            return self.asked_for(key)
        if not (files := self.file_columns()):
            found = headed([*PATH_KEYS, *ID_KEYS], self.some)
            found += (t for t, cells in self.some.items() if "/" in "".join(cells))
            return [*found, *filter(is_column, self.some), *self.some][0]
        files = headed(PATH_KEYS, files)[:1] or [t for t in files if not is_mask_column(t)] or files
        if len(files) > 1:
            raise self.unclear("several columns hold images: name one with `image_key=`")
        return files[0]

    def error(self, row: int, cause: str) -> DataError:
        return line_error(self.path, self.lines[row], cause)

    def unclear(self, cause: str) -> DataError:
        place = f"{self.path}, line {self.header_line or self.lines[0]}"
        return DoubtError(f"{cause}; the columns are {listed(self.some)}", part=place)


def is_path(cell: str) -> bool:
    return is_image_name(cell) and "://" not in cell


def is_column(title: str) -> bool:
    """Tells a column from the one that pandas writes its index to."""
    return heading(title) not in ("", "unnamed0")


def is_mask_column(title: str) -> bool:
    """Tells whether it has a heading such as `mask`, `mask_path` or `label_file`."""
    name = title.lower().removesuffix("name").rstrip(" _").removesuffix("path").removesuffix("file")
    return is_mask_folder(name.rstrip(" _"))


def sampled(items: Sequence[Any]) -> list[Any]:
    return [items[i] for i in range(0, len(items), -(-len(items) // _SAMPLED) or 1)]
