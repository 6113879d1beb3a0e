"""Checks arguments. Each check returns the value in its plain form, or raises and shows it."""

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any, TypeVar

T = TypeVar("T")


def settle(settings: object, **checked: Any) -> None:
    """Stores the checked values in a frozen dataclass, in place of those that it was given."""
    vars(settings).update(checked)


def integer(name: str, value: Any, low: int | None = None, high: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r:.80}")
    number = operator.index(value)
    if low is not None and number < low:
        raise ValueError(f"{name} must be at least {low}, not {number}")
    if high is not None and number > high:
        raise ValueError(f"{name} must be at most {high}, not {number}")
    return number


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r:.80}")
    return bool(value)


def choice(name: str, value: T, valid: Collection[T]) -> T:
    if not any(value == option for option in valid):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, valid))}, not {value!r:.80}")
    return value


def finite_numbers(name: str, values: Any, counts: Collection[int]) -> tuple[float, ...]:
    """Accepts a sequence whose length is in `counts`. A lone number is a sequence of one."""
    items = values.tolist() if hasattr(values, "tolist") else values
    items = [items] if isinstance(items, numbers.Real) else items
    if not isinstance(items, list | tuple) or not all(isinstance(x, numbers.Real) for x in items):
        raise TypeError(f"{name} must be numbers, not {values!r:.80}")
    if len(items) not in counts or not all(map(math.isfinite, items)):
        wanted = " or ".join(map(str, sorted(set(counts))))
        raise ValueError(f"{name} must be {wanted} finite numbers, not {values!r:.80}")
    return tuple(map(float, items))


def positive_range(name: str, values: Any) -> tuple[float, float]:
    low, high = finite_numbers(name, values, [2])
    if not 0 < low <= high:
        raise ValueError(f"{name} must be (low, high) with 0 < low <= high, not {values!r:.80}")
    return low, high


def probability(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a probability from 0 to 1, not {value!r:.80}")
    return float(value)


def height_and_width(name: str, size: Any) -> tuple[int, int]:
    sides = size if isinstance(size, list | tuple) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"{name} must be one number or (height, width), not {size!r:.80}")
    return integer(name, sides[0], 1, 16384), integer(name, sides[1], 1, 16384)
