"""Parquet files, as Hugging Face stores image datasets."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
from ofpipe._convert.sources.interface import NO_LABEL, OWN_KEYS, ImageSource, Item, Keys, Label
from ofpipe._convert.sources.label_texts import label_names, whole_number
from ofpipe._convert.sources.names import warn
from ofpipe._convert.spool import Spool
from ofpipe._records import features
from ofpipe._records.schema import OFRecord

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError as error:
    raise ImportError("reading Parquet needs pyarrow: pip install pyarrow") from error

_IMAGE_COLUMNS = ("image", "img", "jpg", "png")
_LABEL_COLUMNS = ("label", "labels", "class", "cls", "target")
_BATCH_BYTES = 8 << 20


class ParquetSource(ImageSource):
    kind = "Parquet"

    def __init__(self, paths: Sequence[Path], keys: Keys) -> None:
        super().__init__()
        self._paths = paths
        self._first_rows: list[int] = []
        with _opened(paths[0]) as file:
            schema = file.schema_arrow
            self._image = _image_column(schema, keys.image)
            self._label = _label_column(schema, keys.label)
        self.classes = _class_names(schema).get(self._label or "")
        values = []
        for path in paths:
            self._first_rows.append(len(self))
            with _opened(path) as file:
                other = file.schema_arrow
                if not other.equals(schema) or _class_names(other) != _class_names(schema):
                    raise DataError(f"its columns or classes differ from those of {paths[0]}")
                self._list_rows(path, file.metadata)
                if self._label is not None:
                    values += file.read([self._label]).column(0).to_pylist()
        if any(value is not None for value in values):
            self._set_labels(values)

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

    def _set_labels(self, values: list[Any]) -> None:
        values = [None if value == "" else value for value in values]
        present = [value for value in values if value is not None]
        if all(isinstance(value, str) for value in present):
            self.classes, labels = label_names(present)
            if any(
                whole_number(name) not in (None, i) for i, name in enumerate(self.classes)
            ) and all(map(str.isdecimal, self.classes)):
                warn(
                    f"column {self._label!r:.80} holds text, so its numbers are class names, "
                    "labelled in sorted order"
                )
            known = dict(zip(present, labels, strict=True))
        elif all(isinstance(value, int) for value in present):
            names = dict(enumerate(self.classes or []))
            known = {value: Label(int(value), names.get(value)) for value in set(present)}
        else:
            cause = (
                f"column {self._label!r:.80} holds neither whole numbers nor names; see --label-key"
            )
            raise DataError(cause, part=str(self._paths[0]))
        self.labels = [known.get(value, NO_LABEL) for value in values]
        for row, value in enumerate(values):
            if value is None:
                self.faults[row] = self.error(row, "the label is missing")

    def fill(self, spool: Spool) -> None:
        left_out: set[str] = set()
        with_gaps: set[str] = set()
        for row, batch in self._batches(spool):
            images = batch.column(self._image).to_pylist()
            columns = _flat_columns(batch, [self._image, self._label], left_out)
            for i, image in enumerate(images):
                if not spool.wants(row + i):
                    continue
                cell = image if isinstance(image, dict) else {"bytes": image}
                self.names[row + i] = cell.get("path") or self.names[row + i]
                if cell["bytes"] is None:
                    self.faults[row + i] = self.error(row + i, "the row holds no image bytes")
                    continue
                others = {
                    name: _feature(column[i], name, with_gaps) for name, column in columns.items()
                }
                spool.put(row + i, (row + i, "image"), cell["bytes"])
                spool.put(row + i, row + i, features.serialize(others) if others else b"")
        if left_out:
            warn(f"these columns fit no kind of feature and are left out: {sorted(left_out)}")
        if with_gaps:
            warn(
                f"nulls in these columns' lists are left out, so later values move up: "
                f"{sorted(with_gaps)}"
            )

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
        parsed = OFRecord.FromString(spool.get(row, row)).feature
        others = {key: features.to_value(*features.kind_and_values(parsed[key])) for key in parsed}
        return Item(self.names[row], spool.get(row, (row, "image")), self.labels[row], others)

    def error(self, row: int, cause: str) -> DataError:
        file = bisect_right(self._first_rows, row) - 1
        return DataError(cause, part=str(self._paths[file]), record=row - self._first_rows[file])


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
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"cannot be read as Parquet: {error}", part=str(path)) from error


def _is_bytes(kind: Any) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _holds_files(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _is_bytes(field.type) for field in kind)
    return _is_bytes(kind)


def _image_column(schema: Any, key: str | None) -> str:
    able = [field.name for field in schema if _holds_files(field.type)]
    usual = [name for name in _IMAGE_COLUMNS if name in able][:1]
    found = (usual or able) if key is None else [name for name in able if name == key]
    if len(found) != 1:
        raise DataError(
            f"choose the column of images with --image-key: of {schema.names}, {able} hold files"
        )
    return str(found[0])


def _label_column(schema: Any, key: str | None) -> str | None:
    if key is not None and key not in schema.names:
        raise DataError(f"no column {key!r:.80}; it has {schema.names}")
    declared = list(_class_names(schema))
    likeliest_first = key, "label", *declared * (len(declared) == 1), *_LABEL_COLUMNS
    found = [name for name in likeliest_first if name in schema.names][:1] or declared
    if len(found) > 1:
        raise DataError(f"choose the column of labels with --label-key: one of {found}")
    return found[0] if found else None


def _class_names(schema: Any) -> dict[str, list[str]]:
    """By column, from Hugging Face's description of the features."""
    try:
        described = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: [str(name) for name in feature["names"]]
            for column, feature in described.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def _is_list(kind: Any) -> bool:
    types = pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _flat_columns(batch: Any, taken: list[str | None], left_out: set[str]) -> dict[str, Any]:
    """The other columns. A struct's fields become `column/field`."""
    flat = {}
    waiting = [(name, batch.column(name)) for name in batch.schema.names if name not in taken]
    while waiting:
        name, column = waiting.pop()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        leaf = column.type
        while _is_list(leaf):
            leaf = leaf.value_type
        if pa.types.is_struct(column.type):
            fields = zip(column.type, column.flatten(), strict=True)
            waiting += [(f"{name}/{field.name}", values) for field, values in fields]
        elif _is_number(leaf) or _is_bytes(leaf) or leaf in (pa.string(), pa.large_string()):
            flat[f"source/{name}" if name in OWN_KEYS else name] = column
        else:
            left_out.add(name)
    return flat


def _is_number(kind: Any) -> bool:
    types = pa.types
    is_integer = types.is_integer(kind) and not types.is_uint64(kind)
    return bool(is_integer or types.is_floating(kind) or types.is_boolean(kind))


def _feature(cell: Any, name: str, with_gaps: set[str]) -> Any:
    values = pa.repeat(cell, 1)
    while _is_list(values.type):
        values = values.flatten()
    if values.null_count and _is_list(cell.type):
        if pa.types.is_floating(values.type):
            return values.to_numpy(zero_copy_only=False)  # with NaN
        with_gaps.add(name)
    values = values.drop_null()
    if _is_number(values.type):
        return np.asarray(values.to_numpy(zero_copy_only=False))
    return values.to_pylist()
