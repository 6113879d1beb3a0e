"""Layout: which fields a loader's batches have, and in which form and order."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ofpipe._base import checks
from ofpipe._base.errors import DataError, MachineError
from ofpipe._pipeline.batches import Batch
from ofpipe._pipeline.fields import SAMPLED_RECORDS, Field, Rows, TextField, find_fields
from ofpipe._pipeline.spec import Spec
from ofpipe._pipeline.streams import Streams
from ofpipe._pipeline.typed_fields import Boxes, Mask, Text
from ofpipe._plan import crops as plan
from ofpipe._plan.order import Integers
from ofpipe._sources.in_place import LABEL_FIELDS
from ofpipe._sources.interface import Needs, StoredSource

Entry = str | Text | Mask | Boxes

_FORMATS_COMPARED = 8


@dataclass(frozen=True)
class FieldSettings:
    image_key: str
    fields: Sequence[Entry] | Mapping[Any, Entry]
    ragged: Sequence[str]
    with_index: bool
    with_window: bool
    entries: tuple[Entry, ...] = field(init=False)  # all but the images
    names: tuple[Any, ...] | None = field(init=False)  # of a dict batch's items, the images first

    def __post_init__(self) -> None:
        if not isinstance(self.image_key, str):
            raise TypeError(f"image_key must be a str, not {self.image_key!r:.80}")
        checks.flag("with_index", self.with_index)
        checks.flag("with_window", self.with_window)
        given = list(self.fields.values()) if isinstance(self.fields, Mapping) else self.fields
        if not isinstance(given, list | tuple) or not all(isinstance(e, Entry) for e in given):
            raise TypeError(
                "fields must be a list of keys, or a mapping to keys, where a Text, Mask or Boxes "
                f"may stand for a key; not {self.fields!r:.80}"
            )
        ragged = self.ragged
        if not isinstance(ragged, list | tuple) or not all(isinstance(key, str) for key in ragged):
            raise TypeError(f"ragged must be a list of keys, not {ragged!r:.80}")
        plain = [entry.key if isinstance(entry, Text) else entry for entry in given]
        if unknown := [key for key in ragged if key not in plain]:
            raise ValueError(f"ragged names {unknown[0]!r:.80}, which is not among fields")
        names = None
        if isinstance(self.fields, Mapping):
            names, given = self._names(self.fields), [e for e in given if e != self.image_key]
        checks.settle(self, entries=tuple(given), names=names, ragged=tuple(ragged))

    def _names(self, fields: Mapping[Any, Entry]) -> tuple[Any, ...]:
        names = [name for name, entry in fields.items() if entry == self.image_key]
        if len(names) != 1:
            raise ValueError(
                "a mapping in fields must name the images once, as in "
                f"{{'pixel_values': {self.image_key!r:.80}, 'labels': 'class/label'}}"
            )
        names += [name for name, entry in fields.items() if entry != self.image_key]
        added = ["index"] if self.with_index else []
        added += ["window", "flip"] if self.with_window else []
        if taken := [name for name in added if name in fields]:
            raise ValueError(
                f"with_index and with_window need the name {taken[0]!r} for themselves"
            )
        return (*names, *added)

    @property
    def targets(self) -> tuple[Mask | Boxes, ...]:
        return tuple(entry for entry in self.entries if isinstance(entry, Mask | Boxes))

    @property
    def keys(self) -> list[str]:
        return [key for entry in self.entries for key in _keys_of(entry)]

    @property
    def has_labels(self) -> bool:
        return not set(self.keys).isdisjoint(LABEL_FIELDS)

    def with_formats(self, source: StoredSource) -> "FieldSettings":
        """Gives each Boxes that has no format the one that the data states."""
        settled = copy.copy(self)
        checks.settle(settled, entries=tuple(self._with_format(e, source) for e in self.entries))
        return settled

    def _with_format(self, entry: Entry, source: StoredSource) -> Entry:
        if not isinstance(entry, Boxes) or entry.format is not None:
            return entry
        numbers = np.unique(np.linspace(0, len(source) - 1, _FORMATS_COMPARED).astype(np.int64))
        samples = source.locate(numbers, Needs(images=False))
        (column,) = source.columns(samples, [f"{entry.key}/format"])
        stated = {value for values in column.values.values() for value in values}
        forms = {bytes(value).decode(errors="replace") for value in stated}
        if len(forms | ({"xyxy"} if column.causes else set())) > 1:
            raise ValueError(
                f"the boxes in {entry.key!r:.80} have several formats: load each alone"
            )
        return replace(entry, format=forms.pop() if forms else "xyxy")

    def columns(self, source: StoredSource) -> tuple[Field, ...]:
        """Of all entries but the targets, which are checked too."""
        found = self._found(source)
        for entry in self.entries:
            for key in [] if isinstance(entry, str) else _keys_of(entry):
                has_numbers = found[key].has_numbers
                if found[key].kind is not None and has_numbers != isinstance(entry, Boxes):
                    held = "numbers" if has_numbers else "bytes"
                    raise ValueError(
                        f"{entry!r:.200} does not fit the data: {key!r:.80} holds {held}"
                    )
        return tuple(
            found[entry] if isinstance(entry, str) else TextField.like(found[entry.key])
            for entry in self.entries
            if isinstance(entry, str | Text)
        )

    def _found(self, source: StoredSource) -> dict[str, Field]:
        def find(keys: list[str], step: int = 1) -> dict[str, Field]:
            fields = find_fields(source, self.image_key, keys, self.ragged, step)
            return dict(zip(keys, fields, strict=True))

        try:
            return find(self.keys)
        except MachineError:
            raise
        except DataError:  # the first records may all lack boxes, so look throughout the data
            others = [key for e in self.entries if not isinstance(e, Boxes) for key in _keys_of(e)]
            boxes = [key for key in self.keys if key not in others]
            return find(others) | find(boxes, -(-len(source) // SAMPLED_RECORDS))


def _keys_of(entry: Entry) -> list[str]:
    return entry._keys if isinstance(entry, Boxes) else [getattr(entry, "key", str(entry))]


@dataclass(frozen=True)
class Layout:
    fields: FieldSettings
    has_views: bool
    has_whole_windows: bool
    streams: Streams

    def items(
        self,
        spec: Spec,
        batch: Batch,
        block: int,
        rows: Integers | slice,
        images: list[torch.Tensor],
    ) -> Any:
        if spec.outputs[0].format.channels_last:
            images = [tensor.permute(0, 3, 1, 2) for tensor in images]
        columns = [_collated(values, rows) for values in batch.fields]
        if spec.mixing and batch.mixtures is not None:
            columns[0] = torch.from_numpy(spec.mixing.labels(batch.fields[0], batch.mixtures, rows))
        plain, targets = map(self.streams.moved, columns), iter(batch.targets)
        items = [self._per_view(images)]
        for entry in self.fields.entries:
            is_target = isinstance(entry, Mask | Boxes)
            items.append(
                self._per_view(next(targets).tensors(block, rows)) if is_target else next(plain)
            )
        if self.fields.with_index:
            items.append(_collated(batch.numbers, rows))
        if self.fields.with_window:
            crops = [output.crops[rows] for output in batch.outputs]
            wanted = [each for each in spec.outputs for _ in range(each.count)]
            dtype = np.int64 if self.has_whole_windows else np.float32
            windows = [w.shown_windows(c).astype(dtype) for w, c in zip(wanted, crops, strict=True)]
            items.append(self._per_view(list(map(torch.from_numpy, windows))))
            items.append(self._per_view([torch.from_numpy(c[:, plan.FLIP] != 0) for c in crops]))
        names = self.fields.names
        return tuple(items) if names is None else dict(zip(names, items, strict=True))

    def _per_view(self, items: list[Any]) -> Any:
        return items if self.has_views else items[0]


def _collated(values: Rows, rows: Integers | slice) -> Any:
    """In memory of its own, so that a batch that is kept holds nothing of its group."""
    if not isinstance(values, list):
        return torch.from_numpy(values[rows].copy())
    return values[rows] if isinstance(rows, slice) else [values[row] for row in rows]
