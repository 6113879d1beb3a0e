"""Reads Parquet files, as Hugging Face stores image datasets."""

import json
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError as error:
    raise ImportError("reading Parquet needs pyarrow: pip install pyarrow") from error

from ofpipe._base.errors import DataError
from ofpipe._base.limits import limits
from ofpipe._convert.rows import RowFile, Rows, image_key, label_key
from ofpipe._listing.file_sets import FileStatus, file_status, read_file
from ofpipe._listing.labels import PATH_KEYS, Labels, headed, parsed
from ofpipe._listing.manifest import Manifest, feature_key
from ofpipe._listing.options import ListingOptions
from ofpipe._listing.tables.roots import Root, choose_root
from ofpipe._listing.tables.values import flattened, storable
from ofpipe._listing.texts import Texts
from ofpipe._listing.unreadable import raise_if_machine_fault

_BATCH_BYTES = 8 << 20
_BYTES, _TEXT = (pa.binary(), pa.large_binary()), (pa.string(), pa.large_string())


class ParquetRows(Rows):
    """Streams the rows of files that all have the same columns."""

    def __init__(self, paths: Sequence[Path], options: ListingOptions) -> None:
        super().__init__(options)
        self._root: Root | None = None
        names: list[str] = []
        for path in paths:
            with _opened(path) as file:
                schema, count = file.schema_arrow, file.metadata.num_rows
                if not self._files:
                    self._schema = schema
                if schema != self._schema or _class_names(schema) != _class_names(self._schema):
                    raise DataError(f"its columns or classes differ from those of {paths[0]}")
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                size = sum(group.total_byte_size for group in groups) // max(1, count)
                if size > limits.max_record_bytes:
                    raise DataError(limits.refusal("max_record_bytes", f"a row has {size:,} bytes"))
                if count > limits.max_archive_members:
                    raise DataError(limits.refusal("max_archive_members", "it has too many rows"))
                status = FileStatus(size, path.stat().st_mtime_ns)
                self._files.append(RowFile(str(path), len(names), status, is_streamed=True))
                names += (f"{path.stem}-{number}" for number in range(count))
        self.names = Texts.of(names)

    def manifest(self) -> Manifest:
        schema, options, classes = self._schema, self._options, _class_names(self._schema)
        paths = headed(PATH_KEYS, [field.name for field in schema if field.type in _TEXT])
        images = [field.name for field in schema if _holds_files(field.type)] or paths[:1]
        single = [field.name for field in schema if not _is_list(field.type)]
        with _opened(self._files[0].path):
            # These columns do not become fields. The first holds the images.
            self._taken = [image_key(schema.names, images, options.image_key)]
            keys = [field.name for field in schema if not pa.types.is_struct(field.type)]
            key = label_key(keys, [name for name in classes if name in single], options)
        manifest = Manifest("Parquet", self.names, self)
        manifest.other_classes = next(iter(classes.values())) if len(classes) == 1 else None
        if key is not None and key in single:
            raw = Labels.of(self._column(key), f"the column {key!r:.80}", classes=classes.get(key))
            manifest.labels = parsed(raw, self.error, are_names=True)
            self._taken += [key] if manifest.labels else []
        return manifest

    def _column(self, key: str) -> Iterator[Any]:
        for path, *_ in self._files:
            with _opened(path) as file:
                values = file.read([key]).column(0).to_pylist()
            yield from values

    def stream(self, members: Sequence[int]) -> Iterator[tuple[int, Callable[[], bytes]]]:
        for file, pairs in groupby(enumerate(members), lambda pair: self._file_of(pair[1])):
            wanted = {row: position for position, row in pairs}
            for first, batch in _batches(file, wanted):
                cells = [*map(_bytes_and_path, batch.column(self._taken[0]).to_pylist())]
                columns = _flat_columns(batch, self._taken)
                for row in filter(wanted.__contains__, range(first, first + len(batch))):
                    yield wanted[row], partial(self._packed, row, cells, columns, row - first)

    def _packed(self, row: int, cells: list[Any], columns: dict[str, Any], i: int) -> bytes:
        data, path = cells[i]
        if data is None and not path:
            raise DataError("the row holds no image bytes")
        if data is None:  # the root is confined, so that a download cannot name any file it likes
            first, paths = Path(self._files[0].path), [path for _, path in cells]
            self._root = root = self._root or choose_root(first, paths, self._options.root, True)
            name = root.find(path)
            fault = file_status(root.path(name)).fault if name else f"it is not in {root.folder}"
            if fault:
                raise DataError(f"{path}: {fault}; `root=` says which folder holds the images")
            data = read_file(root.path(name or ""))
        fields = {k: v for name, column in columns.items() for k, v in _features(name, column[i])}
        return pickle.dumps((path or self.names[row], data, fields))


def _batches(source: RowFile, wanted: dict[int, int]) -> Iterator[tuple[int, Any]]:
    """Yields the batches of the row groups that have a wanted row, each with its first row."""
    row, count = source.first_row, min(64, 1 + _BATCH_BYTES // max(1, source.row_status.size))
    with _opened(source.path) as file:
        for group in range(file.num_row_groups):
            end = row + file.metadata.row_group(group).num_rows
            if not wanted.keys().isdisjoint(range(row, end)):
                for batch in file.iter_batches(count, [group], use_threads=False):
                    yield row, batch
                    row += len(batch)
                if row != end:
                    raise DataError(f"corrupt: row group {group} has lost rows")
            row = end


def _holds_files(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and field.type in _BYTES for field in kind)
    return kind in _BYTES


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _bytes_and_path(cell: Any) -> tuple[bytes | None, str]:
    if isinstance(cell, dict):
        return cell["bytes"], cell.get("path") or ""
    return (cell, "") if isinstance(cell, bytes) else (None, str(cell or ""))


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Returns the class names by column, from Hugging Face's description of the features."""
    found = {}
    with suppress(TypeError, KeyError, ValueError, AttributeError, IndexError):
        described = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column, feature in described.items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item, dict) and item.get("_type") == "ClassLabel":
                found[column] = [str(name) for name in item["names"]]
    return found


def _flat_columns(batch: Any, taken: list[str]) -> dict[str, Any]:
    """Returns the columns that are not `taken`. A struct's fields become `column/field`."""
    flat = {}
    waiting = [(name, batch.column(name)) for name in batch.schema.names if name not in taken]
    while waiting:
        name, column = waiting.pop()
        if pa.types.is_struct(column.type):
            fields = zip(column.type, column.flatten(), strict=True)
            waiting += [(f"{name}/{field.name}", values) for field, values in fields]
        else:
            is_coded = pa.types.is_dictionary(column.type)
            flat[name] = column.dictionary_decode() if is_coded else column
    return flat


def _features(name: str, cell: Any) -> Iterator[tuple[str, Any]]:
    """Yields a cell's features. A null in a list becomes NaN or an empty text."""
    values = pa.repeat(cell, 1)
    while _is_list(values.type):
        values = values.flatten()
    kind, values = values.type, values if _is_list(cell.type) else values.drop_null()
    if kind in (*_BYTES, *_TEXT):
        yield feature_key(name), [value or b"" for value in values.to_pylist()]
    elif pa.types.is_floating(kind) or (pa.types.is_integer(kind) and kind != pa.uint64()):
        yield feature_key(name), values.to_numpy(zero_copy_only=False)
    else:
        yield from ((feature_key(k), storable(v)) for k, v in flattened({name: cell.as_py()}))


@contextmanager
def _opened(path: Path | str) -> Iterator[Any]:
    """Opens a Parquet file, and adds its name to every error that the block raises."""
    try:
        # Without a buffer, pyarrow reads a whole column chunk at once.
        options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        with open(path, "rb") as stream, pq.ParquetFile(stream, **options) as file:
            yield file
    except DataError as error:
        raise type(error)(error.cause, part=str(path)) from error
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise_if_machine_fault(error, path)
        raise DataError(f"cannot be read as Parquet: {error}", part=str(path)) from error
