"""Checks the arguments of the ops and their modules, in ways that torch.compile can trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ofpipe._base import checks

IntegersLike = Sequence[int] | Tensor | NDArray[np.integer]
Pair = tuple[int, int]


def tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}")
    return value


def integers(name: str, values: Any, low: int, one_for_two: bool = False) -> tuple[int, ...]:
    items = values.tolist() if isinstance(values, (Tensor, np.ndarray)) else values
    if not isinstance(items, (list, tuple)):
        if not one_for_two:
            raise TypeError(f"{name} must be a sequence of integers, not {values!r:.80}")
        items = items, items
    return tuple(checks.integer(f"{name}[{i}]", item, low) for i, item in enumerate(items))


def height_and_width(name: str, value: Any, low: int) -> Pair:
    sides = integers(name, value, low, one_for_two=True)
    if len(sides) != 2:
        raise ValueError(f"{name} must be one number or (height, width), not {list(sides)}")
    return sides[0], sides[1]


def rows_and_columns(name: str, value: Any) -> Pair:
    """Takes TensorFlow's four numbers, ND4J's two, or one for both."""
    sides = integers(name, value, 1, one_for_two=True)
    if len(sides) == 2:
        return sides[0], sides[1]
    if len(sides) == 4 and sides[0] == 1 and sides[3] == 1:
        return sides[1], sides[2]
    raise ValueError(
        f"{name} must be [1, rows, columns, 1], [rows, columns] or one number, not {list(sides)}"
    )
