"""Defines the decoders of features that are no images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ofpipe._backends.transfer import sent
from ofpipe._base import checks
from ofpipe._records.features import KINDS, describe
from ofpipe._sources.interface import Column
from ofpipe.nn import _arguments
from ofpipe.nn._module import DataModule, SourceModule, never_compiled
from ofpipe.nn._ragged import RaggedBatch
from ofpipe.nn._record_batch import BatchRecord, BytesBatch, column_of, records_of

_INTEGERS = KINDS.index("int64_list")
_GATHERED_AS = {
    torch.float32: np.float32,
    torch.float64: np.float64,
    torch.float16: np.float32,
    torch.bfloat16: np.float32,
    **dict.fromkeys([torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64], np.int64),
}


class OFRecordRawDecoder(SourceModule):
    """Decodes one feature of each record into a dense tensor of `dtype`.

    Floats become integers toward zero, integers wrap, and each byte is one signed number.

    Args:
        blob_name: Names the feature.
        shape: Is that of one record's values, and `()` for one number.
        dim1_varying_length: Pads a short list with zeros.
        truncate: Pads a short list with zeros, and cuts a long one.
        auto_zero_padding: Is an older name for `truncate`.
        name: Has no effect.

    Example:
        records = ofpipe.nn.OFRecordReader("data/", 8, part_name_suffix_length=5)()
        labels = ofpipe.nn.OFRecordRawDecoder("class/label", (), torch.int32)(records)
    """

    def __init__(
        self,
        blob_name: str,
        shape: Sequence[int],
        dtype: torch.dtype,
        dim1_varying_length: bool = False,
        truncate: bool = False,
        auto_zero_padding: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        _arguments.ignore_name(name)
        self.blob_name = _arguments.feature_key(blob_name)
        self.shape = _arguments.sides("shape", shape, 0)
        self.dtype = checks.choice("dtype", dtype, _GATHERED_AS)
        self.dim1_varying_length = checks.flag("dim1_varying_length", dim1_varying_length)
        self.auto_zero_padding = checks.flag("auto_zero_padding", auto_zero_padding)
        self.truncate = checks.flag("truncate", truncate) or self.auto_zero_padding

    @never_compiled
    def forward(self, input: Any) -> torch.Tensor:
        """Takes records, and returns a tensor `(N, *shape)`."""
        table = self._from_column(column_of(input, self.blob_name))
        if table is None:
            table = self._from_records(records_of(input, type(self).__name__))
        values = torch.from_numpy(table).reshape(len(table), *self.shape)
        return sent(values.to(self.dtype), self._device)

    def _from_column(self, column: Column | None) -> NDArray[Any] | None:
        """Returns the values in bulk, if they are integers that fill the shape, as labels do."""
        if not column or column.common_kind != _INTEGERS or self.dtype.is_floating_point:
            return None
        count = math.prod(self.shape)
        return column.values[_INTEGERS].reshape(-1, count) if column.common_count == count else None

    def _from_records(self, records: Sequence[BatchRecord]) -> NDArray[Any]:
        count = math.prod(self.shape)
        table: NDArray[Any] = np.zeros((len(records), count), _GATHERED_AS[self.dtype])
        with np.errstate(over="ignore"):  # a double beyond float32 becomes infinite
            for row, record in enumerate(records):
                values = self._values(record, count)
                table[row, : len(values)] = values
        return table

    def _values(self, record: BatchRecord, count: int) -> Any:
        kind, values = record.values(self.blob_name)
        may_be_longer = self.truncate
        if kind is None:
            raise record.error(f"feature {self.blob_name!r} has no kind, and so no values")
        if kind == "bytes_list":
            values, may_be_longer = np.frombuffer(record.image(self.blob_name).data, np.int8), True
        may_be_shorter = self.truncate or self.dim1_varying_length
        if len(values) != count and not (may_be_longer if len(values) > count else may_be_shorter):
            found = f"{len(values)} bytes" if kind == "bytes_list" else describe(None, len(values))
            raise record.error(
                f"feature {self.blob_name!r} has {found}, but shape {self.shape} takes {count}; "
                "truncate=True cuts or pads it"
            )
        values = values[:count]
        if kind in ("float_list", "double_list") and not self.dtype.is_floating_point:
            values = np.asarray(values, np.float64)
            if (unfit := ~(np.abs(values) < 2.0**63)).any():
                cause = f"feature {self.blob_name!r} holds {values[unfit][0]}, which is no integer"
                raise record.error(f"{cause} of {self.dtype}")
        # As an array, a large integer is rounded once on its way to float32, and not twice.
        return np.asarray(values) if self.dtype.is_floating_point else values


class OFRecordBytesDecoder(DataModule):
    """Takes the bytes of the feature `blob_name` out of each record. `name` has no effect.

    Example:
        records = ofpipe.nn.OFRecordReader("data/", 8, part_name_suffix_length=5)()
        files = ofpipe.nn.OFRecordBytesDecoder("encoded")(records)
    """

    def __init__(self, blob_name: str, name: str | None = None) -> None:
        super().__init__()
        _arguments.ignore_name(name)
        self.blob_name = _arguments.feature_key(blob_name)

    @never_compiled
    def forward(self, input: Any) -> RaggedBatch:
        """Takes records, and returns a ragged batch of 1-D uint8 tensors in host memory."""
        return BytesBatch(records_of(input, type(self).__name__), self.blob_name)
