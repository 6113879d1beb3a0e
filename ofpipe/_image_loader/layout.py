"""Decides which fields a loader's batches have, and puts each batch together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ofpipe._base import checks
from ofpipe._base.errors import DataError, MachineError
from ofpipe._pipeline.batches import Batch
from ofpipe._pipeline.fields import SAMPLED_RECORDS, Field, FieldValues, TextField, find_fields
from ofpipe._pipeline.spec import Spec
from ofpipe._pipeline.streams import Streams
from ofpipe._pipeline.typed_fields import Boxes, Mask, Text
from ofpipe._plan import crops as plan
from ofpipe._plan.geometry import RandomCrops
from ofpipe._plan.order import Integers
from ofpipe._sources.interface import Needs, StoredSource

Entry = str | Text | Mask | Boxes

_FORMATS_COMPARED = 8


class BatchLayout:
    """Knows the items of a batch, with their order, forms and names."""

    def __init__(
        self,
        image_key: str,
        fields: Sequence[Entry] | Mapping[Any, Entry],
        ragged: Sequence[str],
        with_index: bool,
        with_window: bool,
        has_views: bool,
    ) -> None:
        if not isinstance(image_key, str):
            raise TypeError(f"image_key must be a str, not {image_key!r:.80}")
        given = list(fields.values()) if isinstance(fields, Mapping) else fields
        if not isinstance(given, list | tuple) or not all(isinstance(e, Entry) for e in given):
            raise TypeError(
                "fields must be a list of keys, or a mapping to keys, where a Text, Mask or Boxes "
                f"may stand for a key; not {fields!r:.80}"
            )
        if not isinstance(ragged, list | tuple) or not all(isinstance(key, str) for key in ragged):
            raise TypeError(f"ragged must be a list of keys, not {ragged!r:.80}")
        plain = [entry.key if isinstance(entry, Text) else entry for entry in given]
        if unknown := [key for key in ragged if key not in plain]:
            raise ValueError(f"ragged names {unknown[0]!r:.80}, which is not among fields")
        self.image_key, self._ragged, self._has_views = image_key, tuple(ragged), has_views
        self._with_index = checks.flag("with_index", with_index)
        self._with_window = checks.flag("with_window", with_window)
        self.names = self._names(fields) if isinstance(fields, Mapping) else None
        self._entries = [entry for entry in given if self.names is None or entry != image_key]
        self.keys = [key for entry in self._entries for key in _keys_of(entry)]

    def _names(self, fields: Mapping[Any, Entry]) -> tuple[Any, ...]:
        """Returns the names of a dict batch's items, with that of the images first."""
        names = [name for name, entry in fields.items() if entry == self.image_key]
        if len(names) != 1:
            raise ValueError(
                "a mapping in fields must name the images once, as in "
                f"{{'pixel_values': {self.image_key!r:.80}, 'labels': 'class/label'}}"
            )
        names += [name for name, entry in fields.items() if entry != self.image_key]
        added = ["index"] if self._with_index else []
        added += ["window", "flip"] if self._with_window else []
        if taken := [name for name in added if name in fields]:
            raise ValueError(
                f"with_index and with_window need the name {taken[0]!r} for themselves"
            )
        return (*names, *added)

    def look_up_fields(self, source: StoredSource) -> None:
        """Checks the fields against the data, and sets `columns` and `targets` for the Spec."""
        found = self._found(source)
        for entry in self._entries:
            for key in [] if isinstance(entry, str) else _keys_of(entry):
                has_numbers = found[key].has_numbers
                if found[key].kind is not None and has_numbers != isinstance(entry, Boxes):
                    held = "numbers" if has_numbers else "bytes"
                    raise ValueError(
                        f"{entry!r:.200} does not fit the data: {key!r:.80} holds {held}"
                    )
        self.columns = tuple(
            found[entry] if isinstance(entry, str) else TextField.like(found[entry.key])
            for entry in self._entries
            if isinstance(entry, str | Text)
        )
        targets = [entry for entry in self._entries if isinstance(entry, Mask | Boxes)]
        self.targets = tuple(_with_stated_format(target, source) for target in targets)

    def _found(self, source: StoredSource) -> dict[str, Field]:
        def find(keys: list[str], step: int = 1) -> dict[str, Field]:
            fields = find_fields(source, self.image_key, keys, self._ragged, step)
            return dict(zip(keys, fields, strict=True))

        try:
            return find(self.keys)
        except MachineError:
            raise
        except DataError:  # the first records may all lack boxes, so look throughout the data
            others = [key for e in self._entries if not isinstance(e, Boxes) for key in _keys_of(e)]
            boxes = [key for key in self.keys if key not in others]
            return find(others) | find(boxes, -(-len(source) // SAMPLED_RECORDS))

    def items(
        self,
        spec: Spec,
        batch: Batch,
        block: int,
        rows: Integers | slice,
        images: list[torch.Tensor],
        streams: Streams,
    ) -> Any:
        """Returns what the user gets of those rows, which are batch `block` of a loaded group."""
        if spec.outputs[0].format.channels_last:
            images = [tensor.permute(0, 3, 1, 2) for tensor in images]
        columns = [_collated(values, rows) for values in batch.fields]
        if spec.mixing and batch.mixtures is not None:
            columns[0] = torch.from_numpy(spec.mixing.labels(batch.fields[0], batch.mixtures, rows))
        plain, targets = map(streams.moved, columns), iter(batch.targets)
        items = [self._per_view(images)]
        for entry in self._entries:
            is_target = isinstance(entry, Mask | Boxes)
            items.append(
                self._per_view(next(targets).tensors(block, rows)) if is_target else next(plain)
            )
        if self._with_index:
            items.append(_collated(batch.numbers, rows))
        if self._with_window:
            crops = [output.crops[rows] for output in batch.outputs]
            wanted = [each for each in spec.outputs for _ in range(each.count)]
            are_whole = all(isinstance(each.plan, RandomCrops) for each in wanted)
            dtype = np.int64 if are_whole else np.float32
            windows = [w.shown_windows(c).astype(dtype) for w, c in zip(wanted, crops, strict=True)]
            items.append(self._per_view(list(map(torch.from_numpy, windows))))
            items.append(self._per_view([torch.from_numpy(c[:, plan.FLIP] != 0) for c in crops]))
        return self.packed(items)

    def packed(self, items: list[Any]) -> Any:
        return tuple(items) if self.names is None else dict(zip(self.names, items, strict=True))

    def _per_view(self, items: list[Any]) -> Any:
        return items if self._has_views else items[0]


def _keys_of(entry: Entry) -> list[str]:
    return entry._keys if isinstance(entry, Boxes) else [getattr(entry, "key", str(entry))]


def _with_stated_format(target: Mask | Boxes, source: StoredSource) -> Mask | Boxes:
    """Gives a Boxes that has no format the one that the data states."""
    if not isinstance(target, Boxes) or target.format is not None:
        return target
    numbers = np.unique(np.linspace(0, len(source) - 1, _FORMATS_COMPARED).astype(np.int64))
    samples = source.locate(numbers, Needs(images=False))
    (column,) = source.columns(samples, [f"{target.key}/format"])
    stated = {value for values in column.values.values() for value in values}
    forms = {bytes(value).decode(errors="replace") for value in stated}
    if len(forms | ({"xyxy"} if column.causes else set())) > 1:
        raise ValueError(f"the boxes in {target.key!r:.80} have several formats: load each alone")
    return replace(target, format=forms.pop() if forms else "xyxy")


def _collated(values: FieldValues, rows: Integers | slice) -> Any:
    """Copies those rows, so that a batch that is kept holds nothing of its group."""
    if not isinstance(values, list):
        return torch.from_numpy(values[rows].copy())
    return values[rows] if isinstance(rows, slice) else [values[row] for row in rows]
