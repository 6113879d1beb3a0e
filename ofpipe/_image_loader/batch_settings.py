"""What is done to whole batches: mixing, and a function of the user's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ofpipe._augment.containers import Compose, RandomApply, RandomChoice
from ofpipe._augment.mixes import Mix, MixRules
from ofpipe._augment.reading import name_of, read
from ofpipe._augment.step import Step
from ofpipe._pipeline.fields import Field


@dataclass(frozen=True)
class BatchSettings:
    mix: Any
    batch_transform: Callable[[Any], Any] | None

    def __post_init__(self) -> None:
        if self.batch_transform is not None and not callable(self.batch_transform):
            raise TypeError(f"batch_transform must be callable, not {self.batch_transform!r:.80}")
        if isinstance(self.mix, list | tuple):
            raise TypeError("mix takes one object: put several into a RandomChoice")
        if self.mix is None or self.mix_step():
            return
        if isinstance(self.mix, Step) or None not in _rules_in(read(self.mix)):
            raise TypeError(
                "mix must be a MixUp or a CutMix, or a RandomChoice of those with the same "
                f"num_classes and label_smoothing, not {self.mix!r:.200}"
            )

    def mix_step(self) -> tuple[Step, MixRules] | None:
        """None too for a mix that has to run in Python."""
        if self.mix is None:
            return None
        rules = _rules_in(step := read(self.mix))
        only = rules.pop() if rules else None
        return (step, only) if only and not rules else None

    def mix_in_python(self) -> str | None:
        """Its name."""
        return None if self.mix is None or self.mix_step() else name_of(self.mix)

    def functions(self, names: tuple[Any, ...] | None) -> dict[str, Callable[[Any], Any]]:
        """Those that a batch goes through in Python, by name. `names` are a dict batch's."""

        def mixed(batch: Any) -> Any:
            images, labels, *rest = batch if names is None else batch.values()
            items = *self.mix(images, labels), *rest
            return items if names is None else dict(zip(names, items, strict=True))

        functions: dict[str, Callable[[Any], Any]] = {}
        if self.mix_in_python():
            functions["mix"] = mixed
        if self.batch_transform is not None:
            functions["batch_transform"] = self.batch_transform
        return functions


def _rules_in(step: Step) -> set[MixRules | None]:
    if isinstance(step, Mix):
        return {step._rules()}
    if isinstance(step, RandomChoice) or (
        isinstance(step, RandomApply | Compose) and len(step.transforms) <= 1
    ):
        return {rules for each in step.transforms for rules in _rules_in(each)}
    return {None}


def class_count(rules: MixRules, label: Field) -> int:
    """Raises unless the field can be mixed."""
    start = f"mix takes its labels from the first of fields, but {label.key!r:.80}"
    if label.length is None or not label.has_numbers:
        raise ValueError(f"{start} has no fixed count of numbers")
    if label.length > 1:
        if rules.classes not in (None, label.length):
            raise ValueError(
                f"{start} has {label.length} values, and num_classes is {rules.classes}"
            )
        return label.length
    if not label.has_integers or rules.is_multi_label:
        raise ValueError(f"{start} holds neither a class number nor a value for each class")
    if rules.classes is None:
        raise ValueError("mix needs num_classes, since the labels are class numbers")
    return rules.classes
