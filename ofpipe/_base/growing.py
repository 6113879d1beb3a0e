"""For dataclasses that users may pickle, and that later releases give more fields."""

from typing import Any


class Growing:
    """Fields that a pickle lacks get their defaults."""

    __slots__ = ()

    def __setstate__(self, state: Any) -> None:
        values = state[1] if isinstance(state, tuple) else state  # that of a class with slots
        type(self).__init__(self, **values)
