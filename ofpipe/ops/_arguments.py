"""Checks that the ops and their modules share. torch.compile must be able to trace them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ofpipe._base import checks

Integers = Sequence[int] | Tensor | NDArray[np.integer]
Pair = tuple[int, int]


def tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}")
    return value


def integers(name: str, values: Any, low: int) -> tuple[int, ...]:
    items = values.tolist() if isinstance(values, (Tensor, np.ndarray)) else values
    if not isinstance(items, (list, tuple)):
        raise TypeError(f"{name} must be a sequence of integers, not {values!r:.80}")
    return tuple(checks.integer(f"{name}[{i}]", item, low) for i, item in enumerate(items))


def height_and_width(name: str, value: Any, low: int) -> Pair:
    """One number stands for both."""
    sides = integers(name, _as_sequence(value), low)
    if len(sides) != 2:
        raise ValueError(f"{name} must be one number or (height, width), not {list(sides)}")
    return sides[0], sides[1]


def rows_and_columns(name: str, value: Any) -> Pair:
    """From TensorFlow's four numbers, ND4J's two, or one for both."""
    sides = integers(name, _as_sequence(value), 1)
    if len(sides) == 2:
        return sides[0], sides[1]
    if len(sides) == 4 and sides[0] == 1 and sides[3] == 1:
        return sides[1], sides[2]
    raise ValueError(
        f"{name} must be [1, rows, columns, 1], [rows, columns] or one number, not {list(sides)}"
    )


def _as_sequence(value: Any) -> Any:
    items = value.tolist() if isinstance(value, (Tensor, np.ndarray)) else value
    return items if isinstance(items, (list, tuple)) else (items, items)
