"""Parquet files, as Hugging Face stores image datasets."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError as error:
    raise ImportError("reading Parquet needs pyarrow: pip install pyarrow") from error

from ofpipe._base.errors import DataError, warn
from ofpipe._base.limits import limits
from ofpipe._listing import parquet_columns, value_labels
from ofpipe._listing.files import read_file
from ofpipe._listing.interface import Choices, ImageSource, Item, unlabelled
from ofpipe._listing.parquet_columns import class_names, is_list
from ofpipe._listing.roots import Root, choose_root, given_root
from ofpipe._listing.spool import Spool
from ofpipe._listing.unreadable import is_machine_fault, machine_error, moved
from ofpipe._records import features

_BATCH_BYTES = 8 << 20
# A row's pieces in the spool. The rest is its name, any path and its features, with zeros between.
_IMAGE, _REST = 0, 1


class ParquetSource(ImageSource):
    kind = "Parquet"

    def __init__(self, paths: Sequence[Path], choices: Choices) -> None:
        super().__init__()
        self._paths = paths
        self._first_rows: list[int] = []
        self._root = given_root(choices.root, paths[0]) if choices.root else None
        with _opened(paths[0]) as file:
            schema = file.schema_arrow
            self._image = parquet_columns.image_column(schema, choices.keys.image)
            column = _label_column(schema, choices) if choices.own_labels else None
        classes = class_names(schema).get(column or "")
        self._label = column
        if column is not None and is_list(schema.field(column).type):
            value_labels.point_out_several(column)
            self._label = None
        values = []
        for path in paths:
            self._first_rows.append(len(self))
            with _opened(path) as file:
                other = file.schema_arrow
                if not other.equals(schema) or class_names(other) != class_names(schema):
                    raise DataError(f"its columns or classes differ from those of {paths[0]}")
                self._list_rows(path, file.metadata)
                if self._label is not None:
                    values += file.read([self._label]).column(0).to_pylist()
        self.labelling = unlabelled(len(self))._replace(classes=classes)
        if self._label is not None:
            self.labelling = value_labels.labels_of_values(
                values, self._label, classes, self.error, choices
            )
            self.faults = value_labels.missing_labels(self.labelling, self.error)

    def _list_rows(self, path: Path, metadata: Any) -> None:
        version, first = path.stat().st_mtime_ns, len(self)
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            size = group.total_byte_size // max(1, group.num_rows)  # all that is known yet
            if size > limits.max_record_bytes:
                raise DataError(limits.refusal("max_record_bytes", f"a row has {size:,} bytes"))
            if len(self) - first + group.num_rows > limits.max_archive_members:
                raise DataError(limits.refusal("max_archive_members", "it has too many rows"))
            for _ in range(group.num_rows):
                self.add(f"{path.stem}-{len(self) - first}", size, version)

    def fill(self, spool: Spool) -> None:
        left_out: set[str] = set()
        with_gaps: set[str] = set()
        for first, batch in self._batches(spool):
            cells = list(map(_bytes_and_path, batch.column(self._image).to_pylist()))
            columns = parquet_columns.flat_columns(batch, [self._image, self._label], left_out)
            for i, (data, path) in enumerate(cells):
                if not spool.wants(row := first + i):
                    continue
                if data is None and not path:
                    self.faults[row] = self.error(row, "the row holds no image bytes")
                    continue
                file = "" if data is not None else self._file(row, path, [p for _, p in cells])
                others = {
                    name: parquet_columns.feature(column[i], name, with_gaps)
                    for name, column in columns.items()
                }
                rest = features.serialize(others) if others else b""
                name = path.replace("\0", "").encode()
                spool.put(row, _IMAGE, data or b"")
                spool.put(row, _REST, b"\0".join([name, os.fsencode(file), rest]))
        if left_out:
            warn(f"these columns fit no kind of feature and are left out: {sorted(left_out)}")
        if with_gaps:
            warn(
                f"nulls in these columns' lists are left out, so later values move up: "
                f"{sorted(with_gaps)}"
            )

    def _file(self, row: int, path: str, batch: list[str]) -> str:
        """The file of a row that has a path. A download must not pull in any file that it likes."""
        if self._root is None:
            self._root = choose_root(self._paths[0], [batch], look_outside=False)
        if (name := _within(self._root, path)) is None:
            cause = (
                f"the row has only the path {path}, which is no file in {self._root.folder}; "
                "--root says which folder holds the images"
            )
            self.faults[row] = self.error(row, cause)
            return ""
        if fault := self._root.status(name).fault:
            self.faults[row] = self.error(row, f"{name}: {fault}")
        return self._root.path(name)

    def _batches(self, spool: Spool) -> Iterator[tuple[int, Any]]:
        """Each with its first row."""
        for path, row in zip(self._paths, self._first_rows, strict=True):
            with _opened(path) as file:
                for group in range(file.num_row_groups):
                    end = row + file.metadata.row_group(group).num_rows
                    if any(map(spool.wants, range(row, end))):
                        count = min(64, 1 + _BATCH_BYTES // max(1, self.sizes[row]))
                        for batch in file.iter_batches(count, [group], use_threads=False):
                            yield row, batch
                            row += len(batch)
                        if row != end:
                            raise DataError(f"corrupt: row group {group} has lost rows")
                    row = end

    def read(self, row: int, spool: Spool) -> Item:
        name, path, rest = spool.get(row, _REST).split(b"\0", 2)
        try:
            data = read_file(os.fsdecode(path)) if path else spool.get(row, _IMAGE)
        except DataError as error:
            raise moved(error, self.error(row, "")) from error
        return Item(name.decode() or self.names[row], data, self.labels[row], features.parse(rest))

    def error(self, row: int, cause: str) -> DataError:
        file = bisect_right(self._first_rows, row) - 1
        return DataError(cause, part=str(self._paths[file]), record=row - self._first_rows[file])


def _label_column(schema: Any, choices: Choices) -> str | None:
    declared = list(class_names(schema))
    single = [
        name for name in declared if name in schema.names and not is_list(schema.field(name).type)
    ]
    return value_labels.label_column(schema.names, single, choices.keys.label) or (
        declared[0] if len(declared) == 1 and declared[0] in schema.names else None
    )


def _bytes_and_path(cell: Any) -> tuple[bytes | None, str]:
    if isinstance(cell, dict):
        return cell["bytes"], cell.get("path") or ""
    return (None, cell) if isinstance(cell, str) else (cell, "")


def _within(root: Root, path: str) -> str | None:
    """An absolute path may be of the machine that wrote the file, so its end counts too."""
    pieces = path.replace("\\", "/").split("/")
    starts = range(1, len(pieces)) if pieces[0] == "" or pieces[0].endswith(":") else [0]
    if ".." in pieces:
        return None
    return next(filter(None, (root.find("/".join(filter(None, pieces[i:]))) for i in starts)), None)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Also gives the file's name to every error inside."""
    try:
        # Without a buffer, pyarrow reads a whole column chunk at once.
        options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        with open(path, "rb") as stream, pq.ParquetFile(stream, **options) as file:
            yield file
    except DataError as error:
        raise DataError(error.cause, part=str(path)) from error
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, OSError) and is_machine_fault(error):
            raise machine_error(error, str(path)) from error
        raise DataError(f"cannot be read as Parquet: {error}", part=str(path)) from error
