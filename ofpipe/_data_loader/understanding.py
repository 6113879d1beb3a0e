"""Understanding: what we make of a dataset and its transforms at one moment."""

from dataclasses import dataclass, field
from typing import Any

from ofpipe import _core
from ofpipe._base.errors import warn
from ofpipe._data_loader.datasets import (
    Leaf,
    NotUnderstoodError,
    UnknownDatasetError,
    kind_of,
    leaves_of,
)
from ofpipe._data_loader.recipes import Recipe, all_in_python, read_recipe


@dataclass
class Memory:
    """What lasts from one reading of a dataset to the next."""

    leaves: dict[int, Leaf] = field(default_factory=dict)  # by the dataset's id
    form_changers: list[Any] = field(default_factory=list)
    warned: set[str | None] = field(default_factory=set)


class Understanding:
    """`obstacle` says why torch's own loader has to take the dataset, if it has."""

    def __init__(self, dataset: Any, memory: Memory, obstacle: str | None = None) -> None:
        self.dataset, self._memory = dataset, memory
        self._known: dict[int, tuple[Leaf, Recipe, Recipe]] = {}
        self.doubts: list[str] = []
        try:
            self.obstacle = obstacle or self._read()
        except UnknownDatasetError as error:
            self.obstacle = str(error)

    def _read(self) -> str | None:
        memory, recipes, plain = self._memory, dict[Any, Recipe](), dict[Any, Recipe]()
        for dataset in leaves_of(self.dataset):
            kind = kind_of(dataset)
            leaf = memory.leaves.get(id(dataset)) or kind(dataset)
            if (key := (id(dataset.transform), leaf.form)) not in recipes:
                recipes[key] = read_recipe(dataset.transform, leaf.form, memory.form_changers)
                plain[key] = all_in_python(dataset.transform, leaf.form)
            self._known[id(dataset)] = leaf, recipes[key], plain[key]
        memory.leaves = {key: leaf for key, (leaf, *_) in self._known.items()}
        self.doubts = [*dict.fromkeys(doubt for each in recipes.values() for doubt in each.doubts)]
        if _core.missing_reason:
            return f"the native core is unavailable, because {_core.missing_reason}"
        return next((recipe.obstacle for recipe in recipes.values() if recipe.obstacle), None)

    def of(self, dataset: Any) -> tuple[Leaf, Recipe, Recipe]:
        """The second recipe is for the images that do not fit the first."""
        if id(dataset) not in self._known:  # it has joined since
            raise NotUnderstoodError
        return self._known[id(dataset)]

    def with_form_changer(self, step: Any) -> "Understanding":
        self._memory.form_changers.append(step)
        return Understanding(self.dataset, self._memory)

    def warn_once(self) -> None:
        messages = {self.obstacle: f"is no faster than torch's here: {self.obstacle}"}
        if not self.obstacle:  # a doubt begins with the name of its step
            messages = {doubt.split()[0]: f"is slowed down: {doubt}" for doubt in self.doubts}
        for subject, message in messages.items():
            if subject not in self._memory.warned:
                self._memory.warned.add(subject)
                warn(f"ofpipe.DataLoader {message}")
